"""The arithmetic of `make bench-latency`."""

from bench.latency import figures, paths


def run(histogram, maximum, beyond=0):
    thread = {"histogram": histogram, "max_us": maximum, "avg_us": 10, "samples": sum(histogram.values()) + beyond}
    thread["min_us"] = min(map(int, histogram))
    return {"scenario": "cpu", "max_us": maximum, "threads": [thread]}


def test_percentiles_are_of_all_samples_and_an_overflow_is_a_lower_bound():
    runs = [run({"10": 500}, 10), run({"10": 490, "20": 8}, 9000, beyond=2)]
    assert figures.summarise(runs) == {"samples": 1000, "mean": 10, "p99": 10, "p99.9": 400, "min": 10, "max": 9000}
    assert "| ≥ 400 | 9,000 |" in figures.table({"one": figures.row([runs])}, {"one": "One"})


def test_a_missed_reach_is_named():
    maxima = {"ordinary": 4000, "rt": 100, "tuned": 45, "standard": 50, "guest-untuned": 3000, "guest-tuned": 300}
    verdict = figures.verdict({name: figures.row([[run({str(us): 9}, us)]]) for name, us in maxima.items()})
    assert (verdict["gain_vs_ordinary"], verdict["tail_vs_rt"]) == (80, 0.5)
    assert verdict["failed"] == ["gain_vs_ordinary", "tail_vs_tuned", "max_vs_tuned"]
    assert (verdict["gain_in_guest"], verdict["missed"]) == (10, [*verdict["failed"], "gain_in_guest"])


def test_a_late_wake_up_is_shown_with_what_it_has_beyond_the_usual_one():
    def cycle(second, late_us, *more):
        events = [
            ("cyclictest", 0, f"hrtimer_start: hrtimer=1 function=hrtimer_wakeup softexpires={second}000100000"),
            ("<idle>", 50, "irq_handler_entry: irq=3 name=early"),
            ("<idle>", 101, "hrtimer_expire_entry: hrtimer=1 function=hrtimer_wakeup now=1"),
            *(("<idle>", 102, event) for event in more),
            ("cyclictest", 100 + late_us, "sys_clock_nanosleep -> 0x0"),
        ]
        return "".join(f"  {task}-7  [001]  {second}.{us:06}: {text}\n" for task, us, text in events)

    found = paths.longest(cycle(1, 40) + cycle(2, 70, "irq_handler_entry: irq=9 name=disk") + cycle(3, 41), count=1)
    assert (found["median"], found["usual"]) == (41, ["hrtimer_expire_entry hrtimer_wakeup"])
    assert found["latest"] == [{"after_s": 1.0, "late": 70, "also": ["irq_handler_entry disk"]}]

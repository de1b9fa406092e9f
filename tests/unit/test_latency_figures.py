"""The arithmetic of `make bench-latency`."""

from latency import figures


def run(histogram, maximum, beyond=0):
    thread = {"histogram": histogram, "max_us": maximum, "avg_us": 10, "samples": sum(histogram.values()) + beyond}
    return {"scenario": "cpu", "max_us": maximum, "threads": [thread]}


def test_percentiles_are_of_all_samples_and_an_overflow_is_a_lower_bound():
    runs = [run({"10": 500}, 10), run({"10": 490, "20": 8}, 9000, beyond=2)]
    assert figures.summarise(runs) == {"samples": 1000, "mean": 10, "p99": 10, "p99.9": 400, "max": 9000}
    assert "| ≥ 400 | 9,000 |" in figures.table({"one": figures.row([runs])}, {"one": "One"})


def test_a_missed_reach_is_named():
    maxima = {"ordinary": 4000, "rt": 100, "tuned": 45, "standard": 50}
    verdict = figures.verdict({name: figures.row([[run({str(us): 9}, us)]]) for name, us in maxima.items()})
    assert (verdict["gain_vs_ordinary"], verdict["tail_vs_rt"]) == (80, 0.5)
    assert verdict["missed"] == ["gain_vs_ordinary", "tail_vs_tuned", "max_vs_tuned"]

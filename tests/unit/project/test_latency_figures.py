"""The arithmetic of `make bench-latency` and `make bench-guest`."""

import pytest
from bench.guest import figures as guest_figures
from bench.guest import measure
from bench.latency import figures, instructions, paths
from bench.latency.machine import interval_of


def run(histogram, maximum, beyond=0):
    thread = {"histogram": histogram, "max_us": maximum, "avg_us": 10, "samples": sum(histogram.values()) + beyond}
    thread["min_us"] = min(map(int, histogram))
    return {"scenario": "cpu", "max_us": maximum, "threads": [thread]}


def test_percentiles_are_of_all_samples_and_an_overflow_is_a_lower_bound():
    runs = [run({"10": 500}, 10), run({"10": 490, "20": 8}, 9000, beyond=2)]
    assert figures.summarise(runs) == {"samples": 1000, "mean": 10, "p99": 10, "p99.9": 400, "min": 10, "max": 9000}
    assert "| ≥ 400 | 9,000 (9,000 to 9,000) |" in figures.table({"one": figures.row([runs])}, {"one": "One"}, {})


def rows_of(**tails):
    return {name.replace("_", "-"): figures.row([[run({str(us): 9}, us)]]) for name, us in tails.items()}


def test_a_missed_goal_is_named_and_only_a_limit_fails():
    rows = rows_of(ordinary=250, rt=100, tuned=64, standard=48, aggressive=48)
    verdict = figures.verdict(rows)
    assert (verdict["tail_vs_tuned"], verdict["missed"], verdict["failed"]) == (0.75, ["tail_vs_tuned"], [])
    assert figures.verdict({**rows, **rows_of(aggressive=70, tuned=50)})["failed"] == [
        *["tail_vs_tuned", "aggressive_tail_vs_standard"]
    ]


def test_one_rare_path_moves_no_verdict_and_no_quoted_maximum():
    rows = rows_of(ordinary=250, rt=100, tuned=64, aggressive=48)
    rows["standard"] = figures.row([[run({"48": 5000}, us, beyond=us > 400)] for us in (60, 14947, 66)])
    assert figures.verdict(rows)["failed"] == []
    table = figures.table(rows, {"standard": "Ours"}, {"standard": {"one": 3000, "other": 800}})
    assert table.endswith("| 48; 48; 48 | 66 (60 to 14,947) | 48 | 15.2 |")


def exits_trace(*events, lost=0):
    lines = [
        f"# entries-in-buffer/entries-written: 9/{9 + lost}   #P:3",
        "x-1 [002] 4.5: kvm_exit: vcpu 1 reason hlt rip",
    ]
    lines += ["sh-2 [000] 5.000000: tracing_mark_write: start", *(f"CPU 1/KVM-1 [002] 5.5: {one}" for one in events)]
    return "\n".join([*lines, "sh-2 [000] 5.997000: tracing_mark_write: end"])


def test_exits_are_counted_between_the_marks_by_reason_and_register():
    timer = [
        "kvm_exit: vcpu 1 reason interrupt rip 0x1",
        *["kvm_exit: vcpu 1 reason msr rip", "kvm_msr: msr_write 6e0 = 0x5"] * 2,
    ]
    periodic = measure.exits_in(exits_trace(*timer * 1000))
    assert periodic == {"seconds": 0.997, "by_reason": {"write TSC deadline": 2000, "interrupt": 1000}}
    idle = measure.exits_in(exits_trace("kvm_exit: vcpu 1 reason msr rip", "kvm_msr: msr_read 3b = 0x0"))
    exits = {"standard": {"idle": idle, "periodic": periodic, "polling": measure.exits_in(exits_trace())}}
    assert guest_figures.exits_table(exits, {"standard": "Ours", "other": "Not counted"}).endswith(
        "| Ours | **1**: read TSC_ADJUST 1 | **3**: write TSC deadline 2, interrupt 1 | **0** |"
    )
    verdict = guest_figures.verdict(rows_of(untuned=300, tuned=390, tuned_polling=260, standard=195), exits)
    assert (verdict["tail_vs_tuned"], verdict["exits_per_wakeup"]) == (0.5, 3)
    assert verdict["failed"] == ["idle_exits_per_second"]
    with pytest.raises(AssertionError, match="lost events"):
        measure.exits_in(exits_trace(lost=1))


def test_a_wake_ups_instructions_run_from_the_timers_exit_to_the_task():
    host = [(0x100, "svm_vcpu_run"), (0x200, "asm_sysvec_apic_timer_interrupt")]
    guest = [(0x100, "poll_idle"), (0x200, "hrtimer_interrupt")]
    in_guest, user = 1 << 21, 3
    ran = [(0x100, 0), (0x101, in_guest), (0x100, 0), (0x1FF, 0), (0x200, 0), (0x200, in_guest), (0x100, 0)]
    ran += [(0x5000, in_guest | user), (0x200, in_guest), (0x100, 0)]
    log = "".join(
        f"Trace {cpu}: 0x7f00 [00000000/{address:016x}/{flags:08x}/ff022201] \n"
        for address, flags in ran
        for cpu in (0, 2)
    )
    (path,) = instructions.wake_ups(instructions.steps(log, 2, host, guest))
    assert instructions.by_function(path) == {
        "svm_vcpu_run": 3,
        "asm_sysvec_apic_timer_interrupt": 1,
        "guest: hrtimer_interrupt": 1,
    }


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


@pytest.mark.parametrize("machine", [{"realtime": True}], indirect=True)
def test_the_interval_is_read_from_a_real_report(rt, machine):
    rt.settle()
    assert not rt.verify(rt_verify_interval_us=211).error
    assert interval_of(rt.report("latency")["runs"][0]) == 211

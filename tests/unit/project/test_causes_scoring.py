"""The rule by which `make bench-causes` scores us and rtla."""

import pytest
from bench.causes import faults, scoring


def planted(label, tells_senders=True, **changes):
    fields = {"name": "hog", "device": "nic", "cpu": 2, "us": 300, "module_us": 150, "period_us": 900, **changes}
    return scoring.expected(faults.Drawn(label, faults.FAULTS[label], **fields), 2, "kvm1", tells_senders)


def cause(kind, name=None, **more):
    return {"kind": kind, "name": name, "cpu": 2, "us": 1, "host": None, "sender": None, **more}


def analysis(late, held, thread, more=""):
    """Return an analysis in the layout of rtla 6.12."""
    return f"""rtla timerlat hit stop tracing
## CPU 2 hit stop tracing, analyzing it ##
  IRQ handler delay:                                    {late} us (99.84 %)
  IRQ latency:                                          {late} us
  Timerlat IRQ duration:                                   215.15 us (0.07 %)
  Blocking thread:                                         {held} us (0.05 %)
                        {thread}                      {held} us
    Blocking thread stack trace
                -> timerlat_irq
{more}------------------------------------------------------------------------
  Thread latency:                                       291325.46 us (100%)
"""


INTERRUPT = """  IRQ interference                                      150000.10 us (33.00 %)
                             nic:37                     150000.10 us
"""


@pytest.mark.parametrize(
    ("label", "causes", "outcome"),
    [
        ("thread", [cause("thread", "hog")], "named"),
        ("thread", [cause("thread", "sshd"), cause("thread", "hog")], "wrong"),
        ("thread", [cause("thread", "hog", cpu=1)], "wrong"),
        ("thread", [], "none"),
        ("irqs-off", [cause("thread", "hog")], "wrong"),
        ("ipi", [cause("ipi", "function call", sender="hog")], "named"),
        ("ipi", [cause("ipi", "function call")], "vague"),
        ("stopped", [cause("stall", cpu=1)], "named"),
        ("two", [cause("thread", "hog"), cause("irq", "nic")], "named"),
        ("two", [cause("irq", "nic"), cause("thread", "hog")], "vague"),
        ("two", [cause("thread", "hog")], "vague"),
        ("vcpu", [cause("hypervisor", "hog", host="kvm1")], "named"),
        ("vcpu", [cause("hypervisor", "hog", host="kvm2")], "wrong"),
        ("vcpu", [cause("stall")], "vague"),
        ("quiet", [], "none"),
        ("quiet", [cause("stall")], "wrong"),
    ],
)
def test_our_first_cause_needs_the_planted_kind_name_and_place(label, causes, outcome):
    assert scoring.outcome(scoring.our_answers({"causes": causes}), planted(label)) == outcome


def test_no_sender_is_asked_of_a_kernel_that_does_not_tell_it():
    answers = scoring.our_answers({"causes": [cause("ipi", "function call")]})
    assert scoring.outcome(answers, planted("ipi", tells_senders=False)) == "named"


@pytest.mark.parametrize(
    ("label", "output", "outcome"),
    [
        ("thread", analysis(161.47, 403317.93, "hog:558"), "named"),
        ("thread", analysis(161.47, 403317.93, "sshd:558"), "wrong"),
        ("preempt-off", analysis(161.47, 403317.93, "hog:558"), "named"),
        ("irqs-off", analysis(290894.47, 142.83, "hog:558"), "named"),
        ("stopped", analysis(410415.33, 135.1, "swapper/2:0"), "named"),
        ("irq", analysis(345015.92, 46.5, "swapper/2:0"), "vague"),
        ("two", analysis(161.47, 300000.5, "hog:558", INTERRUPT), "named"),
        ("two", analysis(161.47, 300000.5, "hog:558"), "vague"),
        ("ordinary", "Failed to enable timerlat tracer", "none"),
    ],
)
def test_rtla_gets_the_best_reading_of_its_largest_share(label, output, outcome):
    assert scoring.outcome(scoring.rtla_answers(output), planted(label)) == outcome


def test_each_reach_can_be_missed():
    def missed(ours, rtla, control="none"):
        rows = [{"planted": ["x"], "ours": one, "rtla": other} for one, other in zip(ours, rtla)]
        return scoring.verdict([*rows, {"planted": [], "ours": control, "rtla": "none"}])["missed"]

    nine = ["named"] * 9 + ["none"]
    assert missed(nine, ["none"] * 10) == []
    assert missed(["vague", *nine[1:]], ["none"] * 10) == ["named"]
    assert missed(nine, ["none"] * 10, control="wrong") == ["wrong"]
    assert missed(nine, nine) == ["named_by_rtla"]


def test_a_seed_repeats_its_faults_and_another_changes_them():
    assert faults.draw("irq", "7") == faults.draw("irq", 7)
    drawn = [faults.draw("irq", seed) for seed in range(20)]
    assert all(len({getattr(one, key) for one in drawn}) > 1 for key in ("name", "device", "cpu", "us", "period_us"))
    assert all(faults.LIMIT_US < one.us < one.period_us / 2 for one in drawn)

"""Traces of planted faults, recorded in the lab's emulated machines, and cut down to the wake-ups around the spike."""

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._machine.fixture import FixtureHost
from ansible_collections.quietcore.linux.plugins.module_utils._measure.stopped import last_wake_up
from ansible_collections.quietcore.linux.plugins.module_utils._measure.trace.events import parse
from ansible_collections.quietcore.linux.plugins.plugin_utils._verify import causes
from lab.places import PROJECT

# The CPU and cyclictest's figure, then what was planted: its kind, its name and its length in milliseconds.
TRACES = {
    "6.1-rt-thread": (1, 404_218, [("thread", "sopepali", 404)]),
    "6.1-rt-ipi": (1, 426_120, [("ipi", "function call", 425)]),
    "6.1-rt-throttling": (1, 302_047, [("throttling", "rt", 329)]),
    "6.1-rt-stopped": (1, 411_498, [("stall", "", 410)]),
    "6.1-rt-two": (2, 488_886, [("irq", "kavipoma", 324), ("thread", "nimakili", 162)]),
    "6.1-ordinary-system-call": (1, 360_385, [("kernel", "gudadike", 365)]),
    "6.12-rt-brief": (2, 354_132, [("thread", "petidigo", 354)]),
    "6.12-rt-irq": (1, 347_778, [("irq", "tonimoso", 346)]),
    "6.12-rt-preempt-off": (2, 404_510, [("kernel", "lakadeko", 404)]),
    "6.12-rt-stopped": (2, 410_639, [("stall", "", 410)]),
}


def recorded(name):
    return (PROJECT / f"tests/samples/traces/{name}.txt").read_bytes()


def named(machine, name, data):
    """Return the kind, the name and the milliseconds of each cause that this part of a trace gives."""
    cpu, us, _planted = TRACES[name]
    host = FixtureHost(str(machine.root))
    spike = last_wake_up(host, parse(data), cpu, tool="cyclictest", us=us, usual_us=200)
    shares = causes._named(list(map(causes.Share, spike["parts"])), us) if spike else []
    return [(share.kind, share.part["name"], share.part["us"] / 1000) for share in shares]


@pytest.mark.parametrize("name", TRACES)
def test_the_planted_fault_is_named_with_its_length(machine, name):
    planted = [(kind, who, pytest.approx(ms, rel=0.1)) for kind, who, ms in TRACES[name][2]]
    assert named(machine, name, recorded(name)) == planted


def test_a_spike_whose_trace_another_cpu_has_stopped_is_unknown(machine):
    events = parse(recorded("6.1-rt-cut-off"))
    spike = last_wake_up(FixtureHost(str(machine.root)), events, 2, tool="cyclictest", us=413_187, usual_us=200)
    assert (spike["parts"][-1]["kind"], spike["parts"][-1]["us"] > 410_000) == ("unknown", True)


def assert_right_or_silent(machine, name, damaged):
    planted = {(kind, who) for kind, who, _ms in TRACES[name][2]}
    answers = [{(kind, who) for kind, who, _ms in named(machine, name, data)} for data in damaged]
    assert [answer for answer in answers if not answer <= planted] == []
    assert set() in answers


@pytest.mark.parametrize("name", TRACES)
def test_a_trace_that_is_cut_off_anywhere_names_no_wrong_cause(machine, name):
    data = recorded(name)
    assert_right_or_silent(machine, name, (data[:end] for end in range(0, len(data), 23)))


@pytest.mark.parametrize("name", TRACES)
def test_a_trace_that_lost_events_anywhere_names_no_wrong_cause(machine, name):
    lines = recorded(name).splitlines(keepends=True)
    lost = b"".join(b"CPU:%d [LOST 5 EVENTS]\n" % cpu for cpu in range(3))
    gaps = (b"".join([*lines[:start], lost, *lines[start + 5 :]]) for start in range(len(lines)))
    overwritten = (b"".join(lines[start:]) for start in range(len(lines)))
    assert_right_or_silent(machine, name, [*gaps, *overwritten])

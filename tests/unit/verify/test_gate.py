"""The gate, against a scripted cyclictest that runs detached, as the real one does."""

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._errors import RtError
from ansible_collections.quietcore.linux.plugins.plugin_utils._plan.input.durations import parse_duration


@pytest.fixture
def tuned(rt):
    rt.settle()
    return rt


def test_a_pass(tuned, machine):
    machine.update(cyclictest={"maxima": {"6": 70}})
    assert "at most 70 us, limit 70 us [1 s, no load, 15,075 samples]\nlatency PASSED" in tuned.verify().text
    report = tuned.report("latency")
    assert (report["passed"], report["reasons"], report["limit_us"], report["max_us"]) == (True, [], 70, 70)
    assert [thread["cpu"] for thread in report["runs"][0]["threads"]] == [5, 6, 7]
    assert {"--affinity=5-7", "--threads=3", "--default-system"} <= set(machine.calls("cyclictest")[-1].split())
    assert "var/lib/quietcore/measurement" not in machine


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ({"maxima": {"5": 12, "6": 410, "7": 15}}, "CPU 6: cyclictest measured 410 us, over the limit of 70 us"),
        ({"maxima": {"5": 71}}, "measured 71 us"),
        ({"fails": True}, "exited with status 1"),
        ({"maxima": {"7": 900}, "options": ""}, "CPU 7: cyclictest measured 900 us"),
        ({"cpus": [0, 1, 2, 3, 4]}, "did not measure CPU 5-7"),
        ({"cpus": [5, 6], "options": ""}, "did not measure CPU"),
        ({"fails": True, "stderr": "Unable to change scheduling policy!"}, "Unable to change scheduling policy"),
        ({"cycles": 0, "maxima": {"5": 0}}, "no samples on CPU 5"),
        ({"cycles": 40}, "only 40 samples"),
        ({"cut": 0}, "printed no result"),
        ({"cut": 300}, "cut off"),
        ({"prints_help": True}, "printed its help"),
        ({"stderr": "WARN: Could not set CPU affinity to CPU #6"}, "could not pin"),
    ],
)
def test_failures_replace_the_last_pass(tuned, machine, script, reason):
    (tuned.folder / "node1/latency.json").write_text('{"passed": true}')
    machine.update(cyclictest=script)
    assert reason in tuned.verify(rt_max_latency_us="70").error
    assert tuned.report("latency")["passed"] is False
    assert any(reason in line for line in tuned.report("latency")["reasons"])


def test_a_run_that_ends_early_fails(tuned, machine):
    machine.update(cyclictest={"seconds": 0})
    assert "s of 60 s" in tuned.verify(rt_verify_duration="1m").error


def test_an_old_cyclictest_is_said_to_hold_power_saving_off(tuned, machine):
    machine.update(cyclictest={"options": "--nanosleep"})
    assert "holds power saving off" in tuned.verify().text
    assert tuned.report("latency")["passed"] is True


def test_no_limit_is_an_error(tuned):
    assert "rt_max_latency_us is not set" in tuned.verify(rt_max_latency_us=None).error
    assert tuned.report("latency")["passed"] is False


def test_a_pending_reboot_or_drift_never_passes(rt, machine):
    assert "not live" in rt.verify().error
    rt.tune()
    assert "pending: grub default kernel" in rt.verify().error
    rt.settle()
    machine["proc/irq/61/smp_affinity_list"] = 6
    assert "IRQ 61 (lan7-rx-0) on CPU 6" in rt.verify().error
    assert machine.calls("cyclictest") == []


def test_without_the_gate_an_untuned_machine_is_measured_and_not_judged(rt, machine):
    machine.update(cyclictest={"maxima": {"5": 900}})
    assert not rt.verify(rt_verify_gate=False).error
    assert (rt.report("latency")["passed"], rt.report("latency")["max_us"]) == (None, 900)


def test_a_binary_from_the_controller_needs_no_package(tuned, machine, tmp_path):
    (machine.root / "stubs/cyclictest").rename(tmp_path / "mine")
    del machine["stubs/apt-get"]
    assert "rt_verify_binary" in tuned.verify().error
    assert "PASSED" in tuned.verify(rt_verify_binary=str(tmp_path / "mine")).text


def test_a_load_that_cannot_be_installed_is_named_and_not_taken_for_cyclictest(tuned, machine):
    del machine["stubs/apt-get"]
    error = tuned.verify(rt_verify_scenarios="cpu").error
    assert "this measurement needs stress-ng: cannot install" in error
    assert "cyclictest" not in error


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        (90, 90),
        ("90", 90),
        ("10m", 600),
        (" 12 H ", 43200),
        ("3d", 259200),
        ("1h30m", 5400),
        ("1.5 hours", 5400),
        ("2 mins", 120),
    ],
)
def test_durations(value, seconds):
    assert parse_duration("x", value) == seconds


@pytest.mark.parametrize("value", [0, -5, True, "", "soon", "10ms", "1h30", "31d", "1:30", "1,5h"])
def test_bad_durations(value):
    with pytest.raises(RtError, match="x="):
        parse_duration("x", value)

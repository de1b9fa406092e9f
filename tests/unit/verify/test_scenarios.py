"""Scenarios, long runs, causes and labels, against scripted tools."""

import os
import signal
import time
from pathlib import Path

import pytest
from ansible_collections.quietcore.linux.plugins.plugin_utils._verify.percentiles import percentile
from fake import outputs
from fake.machine import IRQS

JOB = "var/lib/quietcore/measurement/own"
SETTINGS = {"rt_max_latency_us": 70, "rt_verify_duration": 2}


@pytest.fixture(autouse=True)
def settled(rt):
    rt.settle()


def stub(machine, name, script):
    machine[f"stubs/{name}"] = f"#!/bin/sh\n{script}"
    (machine.root / "stubs" / name).chmod(0o755)
    return str(machine.root / "stubs" / name)


def start(rt, **variables):
    return [rt.step(do, **{**SETTINGS, **variables}) for do in ("prepare_measuring", "start_measuring")][-1]


def is_alive(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and ") Z" not in stat.read_text()


def test_each_tool_has_its_own_limit(rt, machine):
    stub(
        machine,
        "hwlatdetect",
        f"sleep 3; echo '{outputs.hwlatdetect([30])}'",
    )
    own = {
        "binary": {"amd64": stub(machine, "mine", 'sleep 3; echo "on $1: worst 90000 ns"'), "arm64": "absent"},
        "arguments": "{cpus}",
        "pattern": r"on 5-7: worst (\d+)",
        "unit": "ns",
    }
    ran = rt.verify(
        rt_verify_tools="Cyclictest, hwlatdetect, custom",
        rt_verify_limits_us={"hwlatdetect": 20, "custom": 100},
        rt_verify_custom=own,
        rt_verify_duration=3,
    )
    assert rt.report("latency")["reasons"] == ["hwlatdetect measured 30 us, over the limit of 20 us"], ran.error
    assert [(run["tool"], run["max_us"]) for run in rt.report("latency")["runs"]] == [
        ("cyclictest", 9),
        ("hwlatdetect", 30),
        ("custom", 90),
    ]


def test_a_binary_for_another_architecture(rt, tmp_path):
    (tmp_path / "arm").write_bytes(b"\x7fELF\x02\x01" + bytes(12) + (183).to_bytes(2, "little"))
    assert (
        "another architecture: aarch64, and this host is x86_64"
        in rt.verify(rt_verify_binary=str(tmp_path / "arm")).error
    )
    (tmp_path / "junk").write_bytes(bytes(64))
    assert "no program for this machine's architecture" in rt.verify(rt_verify_binary=str(tmp_path / "junk")).error


def test_a_load_runs_for_its_scenario_and_leaves_nothing_behind(rt, machine):
    stub(machine, "stress-ng", f"sleep 600 & echo $! $* > {machine.root}/stubs/load; wait")
    machine["sys/class/watchdog/watchdog0/state"] = "active"
    assert "a watchdog is active" in rt.verify(rt_verify_scenarios=["idle", "CPU"]).text
    assert [(run["scenario"], bool(run["load"])) for run in rt.report("latency")["runs"]] == [
        ("idle", False),
        ("cpu", True),
    ]
    child, *arguments = machine["stubs/load"].split()
    assert (arguments[:2], is_alive(child)) == (["--cpu", "5"], False)


def test_a_load_that_dies_fails_the_run(rt, machine):
    stub(machine, "brief", "exit 0")
    assert (
        "the load mine ended early"
        in rt.verify(rt_verify_scenarios="mine", rt_verify_loads={"mine": "brief 'a b'"}).error
    )


def test_a_run_is_collected_by_the_next_verify_and_only_once(rt, machine):
    assert not start(rt).error
    assert "other settings has been running" in rt.verify(rt_verify_duration=3).error
    assert "found again" in rt.verify(**SETTINGS).text
    assert (rt.report("latency")["passed"], len(machine.calls("cyclictest --mlockall"))) == (True, 1)
    assert "found again" not in rt.verify(**SETTINGS).text


def test_a_long_run_can_be_cancelled_and_revert_ends_it(rt, machine):
    start(rt, rt_verify_duration="3d")
    assert "PASSED" in rt.verify(rt_verify_cancel=True).text
    start(rt, rt_verify_duration="3d")
    runner = machine[f"{JOB}/alive"]
    rt.revert()
    time.sleep(0.5)
    assert ("var/lib/quietcore" in machine, is_alive(runner)) == (False, False)


@pytest.mark.parametrize(("reboots", "reason"), [(True, "rebooted in the middle"), (False, "killed before its end")])
def test_a_run_that_was_cut_short_never_passes(rt, machine, reboots, reason):
    start(rt)
    os.kill(int(machine[f"{JOB}/alive"]), signal.SIGKILL)
    if reboots:
        rt.reboot()
    assert reason in rt.verify(**SETTINGS).error


def test_a_result_from_before_the_last_boot_is_not_collected(rt, machine):
    start(rt)
    rt.step("wait", **SETTINGS)
    rt.reboot()
    machine.update(cyclictest={"maxima": {"5": 99}})
    assert "measured 99 us" in rt.verify(**SETTINGS).error


def test_stopping_at_the_first_excess_skips_the_other_runs(rt, machine):
    machine.update(cyclictest={"maxima": {"5": 99}, "seconds": 0})
    rt.verify(
        rt_verify_duration="1h",
        rt_verify_stop_on_excess=True,
        rt_verify_scenarios="idle,mine",
        rt_verify_loads={"mine": "absent"},
    )
    assert rt.report("latency")["reasons"] == ["CPU 5: cyclictest measured 99 us, over the limit of 70 us"]
    assert "--breaktrace=70" in machine.calls("cyclictest")[-1]
    machine.update(cyclictest={"seconds": 0})
    assert "ran for only" in rt.verify(rt_verify_duration="1h", rt_verify_stop_on_excess=True).error


def test_a_failure_leads_with_its_cause_and_names_what_is_not_live(rt, machine):
    machine.set_irqs(IRQS, counts={61: {6: 4000}})
    during = {"proc/interrupts": machine["proc/interrupts"], "proc/irq/61/smp_affinity_list": 6}
    machine.set_irqs(IRQS, counts={})
    for number, name, priority, nanoseconds in ((7_000_000, "hog", 99, 400_000), (7_000_001, "cron", 0, 9_000_000)):
        machine.add_thread(number, name, 0, priority, kernel=False)
        task = f"proc/{number}/task/{number}"
        fields = machine[f"{task}/stat"].split()
        during.update(
            {f"{task}/stat": " ".join([*fields[:38], "6", *fields[39:]]), f"{task}/schedstat": f"{nanoseconds} 0 1"}
        )
    machine.update(cyclictest={"maxima": {"6": 410}, "meanwhile": during})
    message = rt.verify(rt_verify_explain=0).error
    assert "Cause: thread hog (fifo 99) may have taken 400 us of CPU 6. Remedy: stop it" in message
    assert message.index("Cause") < message.index("measured 410 us, over the limit of 70 us") < message.index("Report")
    (run,) = rt.report("latency")["runs"]
    assert [(cause["name"], cause["evidence"]) for cause in run["causes"]] == [("hog", "counts")]
    assert [one["what"] for one in run["disturbances"]] == [
        "thread cron (other 0) ran for 9.0 ms",
        "thread hog (fifo 99) ran for 0.4 ms",
        "IRQ 61 (lan7-rx-0) fired 4000 times",
    ]
    assert "Not live: drift: interrupts" in message


def test_busy_cpus_need_consent_and_are_measured_from_below(rt, machine):
    machine.add_thread(7_000_000, "robot", 6, 80, kernel=False)
    assert "robot (thread 7000000) on CPU 6" in rt.verify().error
    assert not rt.verify(rt_verify_cpus="5,7").error
    assert "below a running workload, at priority 79" in rt.verify(rt_verify_allow_busy=True).text
    assert "--priority=79" in machine.calls("cyclictest")[-1]
    assert "oslat cannot give way" in rt.verify(rt_verify_allow_busy=True, rt_verify_tools="oslat").error


def test_percentiles_beyond_the_histogram_are_lower_bounds():
    thread = {"histogram": {"3": 900, "20": 99}, "samples": 1000, "max_us": 900}
    found = [percentile(thread, share, 60) for share in (90, 99.9, 99.99)]
    assert [(one["us"], one["lower_bound"]) for one in found] == [(3, False), (20, False), (60, True)]


def test_a_lower_bound_never_proves_a_percentile_limit_kept(rt, machine):
    machine.update(cyclictest={"maxima": {"5": 900_000}})
    assert (
        "99.999th percentile of cyclictest is at least"
        in rt.verify(rt_verify_percentile_limits_us={99.999: 800_000}).error
    )


def test_percentile_limits(rt, machine):
    machine.update(cyclictest={"maxima": {"5": 50}})
    assert not rt.verify(rt_verify_percentile_limits_us={"p99.9": 5}).error
    assert (
        "CPU 5: the 99.999th percentile of cyclictest is 50 us"
        in rt.verify(rt_verify_percentile_limits_us={99.999: "20"}).error
    )


def test_labels_keep_runs_apart_and_a_regression_fails(rt, machine):
    assert not rt.verify(rt_verify_label="../before").error
    machine.update(cyclictest={"maxima": {"5": 12}})
    after = {"rt_verify_label": "after", "rt_verify_baseline": "../before"}
    assert "more than 10% over the 9 us of the label ../before" in rt.verify(**after).error
    assert not rt.verify(**after, rt_verify_max_regression_percent=35).error
    assert sorted(path.name for path in (rt.folder / "node1/runs").iterdir()) == ["%2E.%2Fbefore", "after"]
    assert '"max": 12' in (rt.folder / "node1/runs/after/raw/cyclictest-idle.json").read_text()


@pytest.mark.parametrize(
    "variables",
    [
        {"rt_verify_tools": ["ping"]},
        {"rt_verify_tools": []},
        {"rt_verify_scenarios": ["gpu"]},
        {"rt_verify_limits_us": {"oslat2": 5}},
        {"rt_verify_limits_us": {"cyclictest": "5ms"}},
        {"rt_verify_percentile_limits_us": {100: 5}},
        {"rt_verify_baseline": "absent"},
        {"rt_verify_cpus": "9"},
        {"rt_verify_load_on": "hypervisor", "rt_verify_scenarios": "cpu"},
        {"rt_verify_custom": {"binary": "/bin/sh", "pattern": "x"}, "rt_verify_tools": "custom"},
        {"rt_verify_after_tasks": "absent.yml"},
        {"rt_max_latency_us": 0},
    ],
)
def test_bad_input_starts_nothing(rt, machine, variables):
    assert next(iter(variables)) in rt.verify(**variables).error
    assert (machine.calls("cyclictest"), rt.report("latency")["passed"]) == ([], False)


def test_timerlat_is_refused_a_period_that_the_kernel_would_not_take(rt):
    rt.settle()
    assert (
        "rt_verify_interval_us"
        in rt.verify(rt_verify_tools="rtla-timerlat", rt_verify_interval_us=99, rt_max_latency_us=40).error
    )

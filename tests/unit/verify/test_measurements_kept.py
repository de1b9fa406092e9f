"""What counts as a result, and that no run is lost."""

import json
import os
import time

import pytest
from fake import outputs

JOB = "var/lib/quietcore/measurement/own"
SETTINGS = {"rt_max_latency_us": 70, "rt_verify_duration": 1}


@pytest.fixture(autouse=True)
def settled(rt):
    rt.settle()


def program(machine, name, script):
    machine[f"stubs/{name}"] = f"#!/bin/sh\n{script}"
    (machine.root / "stubs" / name).chmod(0o755)
    return str(machine.root / "stubs" / name)


def kept(rt):
    """Each stored run's maximum, with the one in its raw output."""
    return sorted(
        (
            json.loads(path.read_text())["max_us"],
            max(one["max"] for one in json.loads(raw.read_text())["thread"].values()),
        )
        for path in rt.folder.glob("node1/*/*/latency.json")
        for raw in path.parent.glob("raw/cyclictest-*.json")
    )


def finish_uncollected(rt, machine, worst):
    machine.update(cyclictest={"maxima": {"5": worst}})
    for do in ("prepare_measuring", "start_measuring", "wait"):
        assert not rt.step(do, **SETTINGS).error
    machine.update(cyclictest={})


def test_a_retry_erases_no_run(rt, machine):
    for worst in (410, 20, 30):
        machine.update(cyclictest={"maxima": {"5": worst}})
        rt.verify()
    machine.update(cyclictest={"fails": True, "stderr": "no FIFO"})
    assert rt.verify().error
    assert kept(rt) == [(20, 20), (30, 30), (410, 410)]
    assert json.loads((rt.folder / "node1/runs/default/latency.json").read_text())["max_us"] == 30
    assert [path for path in rt.folder.glob("node1/history/*/raw/*") if "no FIFO" in path.read_text()]


@pytest.mark.parametrize("event", ["reboot", "other settings", "tune", "cancel", "months", "revert"])
def test_a_finished_run_that_can_no_longer_be_judged_is_fetched(rt, machine, event):
    finish_uncollected(rt, machine, 55)
    if event == "reboot":
        rt.reboot()
    elif event == "tune":
        rt.settle(rt_memory_stat_interval=5)
    elif event == "months":
        os.utime(machine.root / JOB / "result.json", (0, time.time() - 90 * 86400))
    if event == "revert":
        ran = rt.step("revert", rt_revert_confirm=True)
    else:
        ran = rt.verify(rt_verify_cancel=event == "cancel", rt_verify_priority=90 if event == "other settings" else 95)
        assert (rt.report("latency")["passed"], rt.report("latency")["max_us"]) == (True, 9)
    assert ((55, 55) in kept(rt), "is not judged, because" in ran.text, JOB in machine) == (True, True, False)


def test_a_baseline_must_have_passed_on_the_same_cpus(rt, machine):
    assert rt.verify(rt_verify_label="failed", rt_max_latency_us=5).error
    assert not rt.verify(rt_verify_label="other", rt_verify_cpus="5-6").error
    assert not rt.verify(rt_verify_label="unjudged", rt_verify_gate=False).error
    del machine["stubs/calls.log"]
    assert "that run failed" in rt.verify(rt_verify_baseline="failed").error
    assert "it measured CPU 5-6, and this run measures 5-7" in rt.verify(rt_verify_baseline="other").error
    assert "no run of cyclictest (cpu)" in rt.verify(rt_verify_baseline="unjudged", rt_verify_scenarios="cpu").error
    assert machine.calls("cyclictest") == []
    assert not rt.verify(rt_verify_baseline="unjudged").error


@pytest.mark.parametrize(
    "variables", [{"rt_verify_limits_us": {"hwlatdetect": 10}}, {"rt_verify_round_trip": {"limits": {"lost": 0}}}]
)
def test_a_limit_for_a_tool_that_is_not_run_is_refused(rt, variables):
    assert "is not run" in rt.verify(**variables).error


@pytest.mark.parametrize(
    ("arguments", "words"),
    [("--for {duration}", "no such placeholder"), ("", "ran for only"), ("--for { Seconds }", "ran for only")],
)
def test_a_custom_tool_that_exits_at_once_never_passes(rt, machine, arguments, words):
    own = {"binary": program(machine, "mine", 'echo "worst: 3"'), "arguments": arguments, "pattern": r"worst: (\d+)"}
    assert words in rt.verify(rt_verify_tools="custom", rt_verify_custom=own, rt_verify_duration="12h").error


@pytest.mark.parametrize(("cpus", "unvisited"), [("5-7", "5,7"), ("6", None)])
def test_hwlatdetect_must_have_time_for_every_cpu(rt, machine, cpus, unvisited):
    program(machine, "hwlatdetect", f"sleep 1; echo '{outputs.hwlatdetect([3])}'")
    error = rt.verify(rt_verify_tools="hwlatdetect", rt_verify_cpus=cpus).error
    assert f"never visited CPU {unvisited}:" in error if unvisited else not error


@pytest.mark.parametrize("machine", [{"cpus": 40}], indirect=True)
def test_hwlatdetect_is_confined_beyond_cpu_31_and_leaves_no_tracer_when_it_crashes(rt, machine):
    tracing = machine.root / "sys/kernel/tracing"
    program(machine, "hwlatdetect", f"cd {tracing}; echo hwlat > current_tracer; cat tracing_cpumask; exit 1")
    assert (
        "exited with status 1: 00000002,00000000" in rt.verify(rt_verify_tools="hwlatdetect", rt_verify_cpus=33).error
    )
    assert [machine[f"sys/kernel/tracing/{name}"] for name in ("current_tracer", "tracing_cpumask")] == [
        "nop",
        "ff,ffffffff",
    ]

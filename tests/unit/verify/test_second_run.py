"""When a failed gate gets a second run, and that nothing in that run changes the verdict."""

import os
import shutil
import signal
from types import SimpleNamespace

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._engine import requests
from ansible_collections.quietcore.linux.plugins.module_utils._measure import busy, job
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.session.scratch import Scratch
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.session.session import UnreachableError
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.verify import collect
from ansible_collections.quietcore.linux.plugins.plugin_utils._verify.limits import search_seconds
from fake import outputs

JOB = "var/lib/quietcore/measurement/own"
OVER = ["CPU 5: cyclictest measured 99 us, over the limit of 70 us"]


@pytest.fixture
def asked(rt, monkeypatch):
    """The requests about measurements. A test can set `after_explain` to a function that sees each later one."""

    class Asked(list):
        after_explain = None

        def searches(self):
            return [request["explain"] for request in self if request["step"] == "explain"]

    seen, answer = Asked(), requests.answer

    def answering(request, program):
        if seen.searches() and seen.after_explain:
            seen.after_explain()
        seen.extend([request] if request["do"] == "measure" else [])
        return answer(request, program)

    rt.settle()
    monkeypatch.setattr(requests, "answer", answering)
    return seen


def explanation(rt):
    return Scratch(rt.folder / "scratch").measurements["node1"]["result"]["explanation"]


@pytest.mark.parametrize(
    ("duration", "given", "seconds"),
    [("45", None, 45), ("12h", None, 120), ("1m", " 1H 30m ", 5400), ("1m", 0, 0), ("1m", "0s", 0), ("1m", False, 0)],
)
def test_how_long_the_search_lasts(duration, given, seconds):
    assert search_seconds({"rt_verify_duration": duration, "rt_verify_explain": given}) == seconds


@pytest.mark.parametrize("given", ["soon", -1, "31d", [1]])
def test_a_bad_duration_is_refused_before_anything_starts(rt, asked, given):
    assert "rt_verify_explain" in rt.verify(rt_verify_explain=given).error
    assert asked == []


@pytest.mark.parametrize(
    "variables", [{"rt_max_latency_us": 99}, {"rt_verify_explain": 0}, {"rt_verify_gate": False}], ids=str
)
def test_no_request_is_added_where_no_cause_is_wanted(rt, machine, asked, variables):
    machine.update(cyclictest={"maxima": {"5": 99}})
    rt.verify(**variables)
    assert [request["step"] for request in asked] == ["start", "wait", "clear"]
    assert rt.report("latency")["runs"][0]["exits"] is None


@pytest.mark.parametrize("leaves", [True, False])
def test_the_search_waits_for_the_end_of_a_burst_and_names_a_thread_that_stays(rt, machine, asked, monkeypatch, leaves):
    start_search, waits = job._start_search, []

    def in_a_burst(*arguments):
        machine.add_thread(7_000_000, "sweep", 5, 99, kernel=False)
        machine["proc/7000000/task/7000000/cgroup"] = "0::/system.slice/sweep.service"
        return start_search(*arguments)

    def sleep(seconds):
        waits.append(seconds)
        if leaves and len(waits) == 2:
            shutil.rmtree(machine.root / "proc/7000000")

    monkeypatch.setattr(job, "_start_search", in_a_burst)
    monkeypatch.setattr(busy, "time", SimpleNamespace(sleep=sleep))
    machine.update(cyclictest={"maxima": {"5": 99}})
    error = rt.verify().error
    assert ("in use: sweep (thread 7000000, sweep.service) on CPU 5" in error, sum(waits)) == (
        (False, 2) if leaves else (True, 10)
    )


def test_the_run_furthest_over_its_limit_is_repeated_but_never_hwlatdetect(rt, machine, asked):
    for name, text in (("hwlatdetect", outputs.hwlatdetect([900])), ("mine", "worst 60")):
        machine[f"stubs/{name}"] = f"#!/bin/sh\nsleep 1; echo '{text}'"
        (machine.root / "stubs" / name).chmod(0o755)
    machine.update(cyclictest={"maxima": {"5": 99}})
    rt.verify(
        rt_verify_tools="cyclictest,hwlatdetect,custom",
        rt_verify_limits_us={"custom": 20},
        rt_verify_custom={"binary": str(machine.root / "stubs/mine"), "pattern": r"worst (\d+)"},
        rt_verify_explain="2s",
    )
    (search,) = asked.searches()
    assert [search[key] for key in ("run", "over_us", "worst_us", "seconds")] == [2, 20, 60, 2]


def test_a_percentile_or_a_baseline_gives_the_limit_to_look_for(rt, machine, asked):
    assert not rt.verify().error
    machine.update(cyclictest={"maxima": {"5": 50}})
    assert rt.verify(rt_verify_percentile_limits_us={99.999: 20}).error
    assert rt.verify(rt_verify_baseline="previous").error
    figures = [(one["over_us"], one["worst_us"], one["usual_us"]) for one in asked.searches()]
    assert figures == [(20, 50, 3), (9 + 2, 50, 3)]


def test_a_host_that_is_lost_in_the_second_run_still_gets_its_report(rt, machine, asked, monkeypatch):
    def lose():
        raise UnreachableError("no route")

    asked.after_explain = lose
    monkeypatch.setattr(collect, "_RECONNECT_SECONDS", -1)
    machine.update(cyclictest={"maxima": {"5": 99}})
    ran = rt.verify()
    assert (rt.report("latency")["reasons"], ran.outcome["unreachable"]) == (OVER, False)
    assert explanation(rt)["why"] == "the connection to the host was lost"


def test_a_second_run_that_loses_its_files_leaves_the_gated_result(rt, machine, asked):
    def destroy():
        asked.after_explain = None
        if (runner := machine[f"{JOB}/alive"]) and os.path.exists(f"/proc/{runner}"):
            os.kill(int(runner), signal.SIGKILL)
        (machine.root / JOB).rename(machine.root / "gone")

    asked.after_explain = destroy
    machine.update(cyclictest={"maxima": {"5": 99}})
    rt.verify()
    assert (rt.report("latency")["reasons"], rt.report("latency")["max_us"]) == (OVER, 99)
    assert "left no result" in explanation(rt)["why"]


def test_a_rollouts_gate_looks_for_the_cause_too(rt, machine, asked):
    machine.update(cyclictest={"maxima": {"5": 99}})
    rt.variables.update(rt_boot_extra_args=["x=1"], rt_allow_reboot=True, rt_reboot_verify=True)
    rt.variables.update(rt_max_latency_us=70, rt_verify_duration=1)
    rt.tune()
    assert rt.roll().error
    assert (rt.report("latency")["reasons"], [search["over_us"] for search in asked.searches()]) == (OVER, [70])

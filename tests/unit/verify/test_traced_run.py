"""The host's side of the second run, against a folder that stands for a trace instance."""

import os
import signal
import time

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._errors import RtError
from ansible_collections.quietcore.linux.plugins.module_utils._machine.fixture import FixtureHost
from ansible_collections.quietcore.linux.plugins.module_utils._measure import tracing
from ansible_collections.quietcore.linux.plugins.module_utils._measure.folder import Folder
from ansible_collections.quietcore.linux.plugins.module_utils._measure.tools.table import TOOLS
from fake.traces import INSTANCE, Trace, offer_instance

SETTINGS = {"rt_max_latency_us": 70, "rt_verify_duration": 1, "rt_verify_explain": 5}
HOG = ("hog", 9_000_700, 0)


@pytest.fixture(autouse=True)
def settled(rt, machine):
    rt.settle()
    offer_instance(machine)


def held_up(us):
    """Return a trace in which a thread makes the tool this late."""
    trace = Trace().cycles(3).sleep(task=HOG).wake(preempts=False)
    assert trace.end(after=us - 5) == us
    return trace.text


def spikes_at(machine, us, trace, **more):
    files = {f"{INSTANCE}/per_cpu/cpu5/trace": trace}
    machine.update(cyclictest={"maxima": {"5": us}, "seconds": 1, "meanwhile": files, **more})


def failed_run(rt, **variables):
    assert rt.verify(**{**SETTINGS, **variables}).error
    (run,) = rt.report("latency")["runs"]
    return run


def is_off(machine):
    return (machine[f"{INSTANCE}/tracing_on"], machine[f"{INSTANCE}/events/enable"]) == ("0", "0")


def test_the_second_run_stops_at_the_limit_and_names_the_thread(rt, machine):
    spikes_at(machine, 900, held_up(900))
    (cause,) = failed_run(rt)["causes"]
    assert (cause["name"], cause["us"], cause["evidence"]) == ("hog", 896, "trace")
    gated, second = (call for call in machine.calls("cyclictest") if "--duration" in call)
    assert ("--breaktrace" in gated, "--breaktrace=70" in second) == (False, True)
    assert machine[f"{INSTANCE}/events/sched/sched_switch/filter"] == "(CPU>=5&&CPU<=7)"
    assert is_off(machine)


def test_a_passed_gate_is_never_traced(rt, machine):
    assert not rt.verify(**SETTINGS).error
    assert machine[f"{INSTANCE}/events/sched/sched_switch/enable"] == ""


def test_a_spike_that_the_trace_does_not_hold_gets_no_cause(rt, machine):
    spikes_at(machine, 900, "")
    run = failed_run(rt, rt_verify_explain=30)
    assert (run["causes"], "the trace did not hold it" in run["explanation"]) == ([], True)


@pytest.mark.parametrize(
    ("files", "why"),
    [
        ({}, "/sys/kernel/tracing is not mounted"),
        ({"sys/kernel/security/lockdown": "none integrity [confidentiality]"}, "lockdown forbids tracing"),
    ],
)
def test_without_tracefs_the_reason_is_given_and_the_tool_is_not_run_again(rt, machine, files, why):
    (machine.root / "sys/kernel/tracing/instances").rename(machine.root / "aside")
    spikes_at(machine, 900, "", meanwhile=files)
    assert why in failed_run(rt)["explanation"]
    assert sum("--duration" in call for call in machine.calls("cyclictest")) == 1


def test_no_trace_takes_a_quarter_of_the_free_memory(rt, machine):
    for cpu in range(8):
        machine[f"sys/kernel/tracing/per_cpu/cpu{cpu}/trace"] = ""
    machine["proc/meminfo"] = f"MemAvailable: 40000 kB\n{machine['proc/meminfo']}"
    spikes_at(machine, 900, held_up(900))
    assert "a trace takes 11 MiB" in failed_run(rt)["explanation"]


def test_the_users_own_program_is_followed_while_it_runs(rt, machine, tmp_path):
    (tmp_path / "trace").write_text(held_up(900) + Trace(time=8_000_000).cycles(1).text)
    program = tmp_path / "loop"
    pipe = machine.root / INSTANCE / "trace_pipe"
    # As rtla does, it prints more than a pipe holds before it cleans up.
    ending = f"trap 'head -c 200000 /dev/zero; touch {tmp_path}/cleaned; exit' INT"
    program.write_text(
        f"#!/bin/sh\n{ending}\n"
        f'sed "s/(    500)/( $$)/" {tmp_path}/trace > {pipe}.new; mv {pipe}.new {pipe}\n'
        # The shell would put off a signal that came just before a long sleep until its end.
        "for _ in $(seq $1); do for _ in $(seq 10); do sleep 0.1; done; done; echo 900\n"
    )
    own = {"binary": str(program), "arguments": "{seconds}", "pattern": r"(\d+)"}
    run = failed_run(rt, rt_verify_tools=["custom"], rt_verify_custom=own, rt_verify_explain=10)
    assert [(cause["name"], cause["evidence"]) for cause in run["causes"]] == [("hog", "trace")]
    assert (tmp_path / "cleaned").exists()


def test_a_requested_trace_is_read_and_needs_no_second_run(rt, machine):
    machine["stubs/trace-cmd"] = '#!/bin/sh\necho "$*" > "$5"'
    (machine.root / "stubs/trace-cmd").chmod(0o755)
    spikes_at(machine, 900, held_up(900), seconds=0)
    assert failed_run(rt, rt_verify_trace="ftrace")["causes"][0]["name"] == "hog"
    assert sum("--duration" in call for call in machine.calls("cyclictest")) == 1
    assert (rt.folder / "node1/runs/default/raw/trace.dat").read_text().startswith("extract -B quietcore-own -o")


def test_a_slow_wake_up_under_tracing_does_not_end_the_search(rt, machine):
    trace = Trace().cycles(3).sleep().wake(late=75)
    spikes_at(machine, trace.end(), trace.text.replace(f" expires={trace.due}", f" expires={trace.due + 75}"))
    assert failed_run(rt)["causes"] == []
    assert "--breaktrace=80" in machine.calls("cyclictest")[-1]


def test_the_search_never_runs_the_program_that_an_earlier_release_left_with_the_job(rt, machine):
    spikes_at(machine, 900, held_up(900))
    for step in ("prepare_measuring", "start_measuring", "wait"):
        rt.step(step, **SETTINGS)
    machine["var/lib/quietcore/measurement/own/engine.pyz"] = "print(1, file=open(__file__[:-10] + 'alive', 'w'))"
    for step in ("start_search", "wait_search", "judge"):
        rt.step(step, **SETTINGS)
    assert [cause["name"] for cause in rt.report("latency")["runs"][0]["causes"]] == ["hog"]


def test_a_crash_of_the_search_is_shown_and_keeps_the_gated_result(rt, machine):
    spikes_at(machine, 900, held_up(900).replace("target_cpu=005", "target_cpu=five"))
    run = failed_run(rt)
    assert (run["max_us"], "ValueError" in run["explanation"], is_off(machine)) == (900, True, True)


def test_the_instance_of_a_killed_rtla_is_removed_but_never_a_users(machine):
    folder, names = Folder(FixtureHost(str(machine.root)), "own"), TOOLS["rtla-timerlat"].instances
    instance = machine.root / "sys/kernel/tracing/instances/timerlat_hist"
    tracing.reserve_instances(folder, names)
    instance.mkdir()
    tracing.tidy_after_runner(folder)
    assert not instance.exists()
    instance.mkdir()
    with pytest.raises(RtError, match="timerlat_hist is in use by someone else"):
        tracing.reserve_instances(folder, names)
    tracing.tidy(folder)
    assert instance.exists()


def test_a_search_that_is_stopped_switches_its_trace_off_and_keeps_the_gated_result(rt, machine):
    spikes_at(machine, 900, "")
    for step in ("prepare_measuring", "start_measuring", "wait"):
        rt.step(step, **{**SETTINGS, "rt_verify_explain": 100})
    rt.step("start_search", **SETTINGS)
    while machine[f"{INSTANCE}/tracing_on"] != "1":
        time.sleep(0.05)
    os.kill(int(machine["var/lib/quietcore/measurement/own/alive"]), signal.SIGTERM)
    for step in ("wait_search", "judge"):
        rt.step(step, **SETTINGS)
    report = rt.report("latency")
    assert report["reasons"] == ["CPU 5: cyclictest measured 900 us, over the limit of 70 us"]
    assert "stopped before its end" in report["runs"][0]["explanation"]
    assert is_off(machine)

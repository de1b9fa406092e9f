"""The real tools, loads and tracers. The tests run in order, and none of their figures says anything about hardware."""

import json
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from lab import plays, vms
from lab.places import RUN

INVENTORY = Path(__file__).parents[1] / "inventory"
REPORTS = RUN / "rt-reports/measure"
TOOLS = ["cyclictest", "oslat", "hwlatdetect", "rtla-timerlat"]
MEASURING = "timeout 600 sh -c 'until pgrep -f [c]yclictest.--mlockall; do sleep 1; done'"
HOG = """import os, time
open("/proc/self/comm", "w").write("hog")
os.sched_setaffinity(0, {3})
os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(99))
for _burst in range(4):
    end = time.monotonic() + 0.3
    while time.monotonic() < end: pass
    time.sleep(2)
"""
ONE_BURST = "import time; end = time.monotonic() + 0.3\nwhile time.monotonic() < end: pass"


def run(playbook, **options):
    return plays.play(playbook, INVENTORY, **options)


def sh(script):
    return vms.sh("measure", script)


def latency():
    return json.loads((REPORTS / "latency.json").read_text())


@contextmanager
def in_a_unit(name, command):
    sh(f"systemd-run --quiet --unit={name} {command}")
    try:
        yield
    finally:
        sh(f"systemctl stop {name}")


def assert_nothing_is_left():
    assert (
        sh(
            "pgrep -l 'stress|hackbench|cyclictest|oslat|rtla|hwlat|timerlat' "
            "|| ls /var/lib/quietcore | grep -v json || true"
        )
        == ""
    )
    assert sh("cd /sys/kernel/tracing; cat current_tracer set_event; ls instances") == "nop"


def test_an_untuned_machine_is_measured_without_a_verdict_and_then_tuned():
    assert run("verify", rt_verify_gate=False, rt_verify_label="untuned").status == 0
    assert (latency()["passed"], latency()["max_us"] > 0) == (None, True)
    assert run("tune", rt_allow_reboot=True).status == 0


def test_the_first_trace_of_a_boot_does_not_hang_beside_a_poller_and_leaves_the_users_tracing_alone():
    with in_a_unit("poller", "taskset -c 2 chrt --fifo 1 sh -c 'while :; do :; done'"):
        assert run("verify", rt_max_latency_us=1, rt_verify_cpus="3").status == 2
    assert latency()["runs"][0]["spike"]["cpu"] == 3
    assert_nothing_is_left()
    state = "cd /sys/kernel/tracing; cat set_event tracing_on trace_clock trace_options; grep -c mine trace"
    before = sh(f"cd /sys/kernel/tracing; echo module:* > set_event; echo mine > trace_marker; {state}")
    assert run("verify", rt_max_latency_us=1).status == 2
    assert (latency()["runs"][0]["spike"] is not None, sh(state)) == (True, before)
    sh("cd /sys/kernel/tracing; : > set_event; : > trace")


def test_a_search_that_is_killed_leaves_no_trace_on_and_the_verdict_as_it_was():
    settings = {"rt_max_latency_us": 100_000, "rt_verify_explain": 100}
    with ThreadPoolExecutor() as pool:
        played = pool.submit(run, "verify", **settings)
        sh(f"{MEASURING}; sleep 1; taskset -c 3 chrt --fifo 99 python3 -c '{ONE_BURST}'")
        sh("timeout 600 sh -c 'until pgrep -f [c]yclictest.*--breaktrace; do sleep 1; done'")
        assert sh("ls /sys/kernel/tracing/instances") == "quietcore-own"
        sh("kill -KILL $(cat /var/lib/quietcore/measurement/own/alive)")
    assert played.result().status == 2
    (reason,) = latency()["reasons"]
    assert ("over the limit" in reason, "cut off" in latency()["runs"][0]["explanation"]) == (True, True)
    sh("while systemctl is-active 'quietcore-measure-*' | grep -q activ; do sleep 1; done")
    assert_nothing_is_left()


@pytest.mark.parametrize("tool", ["oslat", "rtla-timerlat"])
def test_a_tool_that_does_not_stop_is_followed_in_the_trace(tool):
    # A thread that may also run on the housekeeping CPUs is no workload, and needs no consent. It stays where it is.
    stray = HOG.replace("for _burst in range(4)", "os.sched_setaffinity(0, {0, 1, 3})\nwhile True")
    settings = {"rt_max_latency_us": 100_000, "rt_verify_duration": 8, "rt_verify_explain": 60}
    with in_a_unit("hog", f"python3 -c '{stray}'"):
        assert run("verify", **settings, rt_verify_tools=[tool], rt_verify_interval_us=5000).status == 2
    first = latency()["runs"][0]["causes"][0]
    assert (first["name"], first["unit"], first["evidence"]) == ("hog", "hog.service", "trace")
    assert_nothing_is_left()


def test_each_tool_passes_idle_and_under_load():
    assert run("verify", rt_verify_tools=TOOLS, rt_verify_scenarios="idle,cpu").status == 0
    runs = latency()["runs"]
    assert [(run["scenario"], run["tool"]) for run in runs] == [
        (scenario, tool) for scenario in ("idle", "cpu") for tool in TOOLS
    ]
    assert all([thread["cpu"] for thread in run["threads"]] == [2, 3] for run in runs if run["tool"] != "hwlatdetect")
    assert_nothing_is_left()


def test_each_tool_fails_one_microsecond():
    played = run("verify", rt_verify_tools=TOOLS, rt_max_latency_us=1)
    assert played.status == 2
    assert [tool for tool in TOOLS if not any(f"{tool} measured" in reason for reason in latency()["reasons"])] == []


def test_the_other_loads_last_and_leave_nothing():
    assert run("verify", rt_verify_scenarios="memory,disk,hackbench").status == 0
    assert_nothing_is_left()


def test_a_run_outlives_its_controller_in_flat_memory_and_is_collected():
    argv = plays.command("verify", INVENTORY, rt_verify_duration="130")
    with subprocess.Popen(
        argv,
        cwd=RUN,
        env=plays.environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    ) as first:
        tool = sh(MEASURING)
        os.killpg(first.pid, signal.SIGKILL)
    memory = f"ps -o rss= -p {tool} -p $(cat /var/lib/quietcore/measurement/own/alive)"
    time.sleep(15)
    early = sum(map(int, sh(memory).split()))
    with ThreadPoolExecutor() as pool:
        second = pool.submit(run, "verify", rt_verify_duration="130")
        time.sleep(70)
        late = sum(map(int, sh(memory).split()))
    print(f"tool and runner: {early} KiB early, {late} KiB late")
    assert late - early < 1024
    assert (second.result().status, "found again" in second.result(), "worst so far" in second.result()) == (
        0,
        True,
        True,
    )


def test_a_hog_is_the_cause_and_a_busy_irq_is_counted_but_not_in_a_control_run():
    settings = {"rt_max_latency_us": 100_000, "rt_verify_duration": 25}
    affinity = "/proc/irq/$(awk '/virtio.-input[.]0/ {print $1 + 0}' /proc/interrupts)/smp_affinity_list"
    with ThreadPoolExecutor() as pool:
        played = pool.submit(run, "verify", **settings, rt_verify_label="disturbed")
        sh(f"{MEASURING}; echo 3 > {affinity}; python3 -c '{HOG}' & head -c 3M /dev/zero | base64; wait")
    sh(f"echo 0-1 > {affinity}")
    assert played.result().status == 2
    assert "Cause: thread hog (fifo 99" in played.result()
    (disturbed,) = latency()["runs"]
    assert [(cause["cpu"], cause["name"]) for cause in disturbed["causes"]] == [(3, "hog")]
    assert any(one["kind"] == "irq" and "-input" in one["what"] for one in disturbed["disturbances"])
    assert "-input" in latency()["not_live"][0]
    (RUN / "rt-reports/report.html").replace(RUN / "rt-reports/disturbed.html")
    assert run("verify", **settings).status == 0
    (control,) = latency()["runs"]
    assert (control["causes"], control["spike"]) == ([], None)
    assert [one for one in control["disturbances"] if "hog" in one["what"] or "-input" in one["what"]] == []


def test_an_ftrace_ends_at_the_spike():
    assert run("verify", rt_verify_trace="ftrace", rt_max_latency_us=1, rt_verify_duration="1h").status == 2
    report = subprocess.check_output(["trace-cmd", "report", REPORTS / "runs/default/raw/trace.dat"], text=True)
    assert "sched_switch" in report
    assert "sched_process_exit" in "".join(report.splitlines()[-40:])
    assert latency()["runs"][0]["spike"]["timeline"]
    assert_nothing_is_left()


def test_an_lttng_trace_opens(tmp_path):
    assert run("verify", rt_verify_trace="lttng", rt_max_latency_us=1, rt_verify_duration="1h").status == 2
    subprocess.run(["tar", "-xzf", REPORTS / "runs/default/raw/ctf.tar.gz", "-C", tmp_path], check=True)
    assert 'next_comm = "cyclictest"' in subprocess.check_output(["babeltrace2", tmp_path], text=True)
    assert sh("pgrep -l lttng || true") == ""

"""The passive watch, pins that hold, and runs beside a thread that never sleeps."""

import threading
import time

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._machine import relief
from ansible_collections.quietcore.linux.plugins.module_utils._machine.fixture import FixtureHost
from ansible_collections.quietcore.linux.plugins.module_utils._machine.host import Host

POLLER, WORKER, LOOP, STUCK = range(6_000_000, 6_000_004)
HEADER = "".join(f" CPU{cpu}" for cpu in range(8))


def interrupts(machine, **on_cpu_6):
    names = {"61": "PCI-MSI 1-edge lan7-rx-0", "LOC": "Local timer interrupts", "CAL": "Function call interrupts"}
    rows = (f"{label}: 9 9 9 9 9 9 {9 + on_cpu_6.get(label.lower(), 0)} 9 {name}" for label, name in names.items())
    machine["proc/interrupts"] = "\n".join([HEADER, f"0: {'9 ' * 8} IO-APIC 2-edge timer", *rows])


@pytest.fixture
def meanwhile(rt, machine, monkeypatch):
    rt.settle()
    interrupts(machine)
    machine.add_thread(LOOP, "loop", 6, 80, kernel=False, switches=(500, 5))
    return lambda event: monkeypatch.setattr(time, "sleep", lambda _seconds: event())


def test_interruptions_are_counted_by_source_without_the_workloads_own_timer(rt, machine, meanwhile):
    def noise():
        interrupts(machine, loc=1007, cal=3, **{"61": 11})
        machine.add_thread(LOOP, "loop", 6, 80, kernel=False, switches=(1500, 7))

    meanwhile(noise)
    ran = rt.step("audit", rt_audit_watch="1s", rt_audit_max_interruptions=22)
    assert "CPU 6 got more than rt_audit_max_interruptions=22" in ran.error
    assert "no interruption on CPU 5,7" in ran.text
    report = rt.report("audit")
    sources = {one["kind"]: one["count"] for one in report["watch"]["cpus"][1]["sources"]}
    assert (report["passed"], sources) == (False, {"irq": 11, "tick": 7, "ipi": 3, "switch": 2})


def test_the_limit_itself_passes_and_nothing_is_written(rt, machine, meanwhile):
    meanwhile(lambda: interrupts(machine, cal=3))
    before = machine.snapshot("proc/interrupts")
    assert not rt.step("audit", rt_audit_watch=1, rt_audit_max_interruptions=3).error
    assert machine.snapshot("proc/interrupts") == before


@pytest.mark.parametrize(("ran", "named"), [(0, True), (1, False)])
def test_a_starved_kernel_thread_is_named_with_what_it_hangs(rt, machine, meanwhile, ran, named):
    machine.add_thread(POLLER, "pmd", 7, 1, kernel=False, state="R")
    machine.add_thread(WORKER, "kworker/7:1-events", 7, state="R", switches=(4, 0))
    meanwhile(lambda: machine.add_thread(WORKER, "kworker/7:1+mm_percpu_wq", 7, state="R", switches=(4 + ran, 0)))
    text = rt.step("audit", rt_audit_watch=1).text
    assert ("pmd starves kworker/7:1. That hangs whatever waits for every CPU" in text) == named


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"rt_audit_max_interruptions": 0}, "nothing is watched"),
        ({"rt_audit_watch": "11m"}, "1s to 10m"),
        ({"rt_audit_watch": True}, "not a duration"),
        ({"rt_audit_watch": 1, "rt_audit_max_interruptions": 0, "rt_isolated_cpus": "none"}, "no CPU is isolated"),
    ],
)
def test_a_watch_that_could_not_fail_is_refused(rt, variables, words):
    assert words in rt.step("audit", **variables).error


@pytest.mark.parametrize("name", ["kworker/7:1", "cpuhp/7", "ksoftirqd/7"])
@pytest.mark.parametrize("state", ["D", "S"])
def test_a_starved_kernel_thread_gets_a_turn_only_while_something_is_stuck(rt, machine, name, state):
    turns = [name] if state == "D" else []
    machine.add_thread(POLLER, "pmd", 7, 1, kernel=False, state="R")
    machine.add_thread(WORKER, name, 7, state="R")
    machine.add_thread(STUCK, "grub-probe", 0, kernel=False, state=state)
    host = FixtureHost(str(machine.root))
    assert relief.relieve(host, relief.look(host), relief.look(host)) == turns
    assert machine.calls("chrt") == [f"chrt --fifo --pid 99 {WORKER}", f"chrt --other --pid 0 {WORKER}"] * len(turns)


def test_a_tune_that_hangs_on_a_starved_kernel_thread_gets_through(rt, machine, monkeypatch):
    """Here update-grub waits, as the real one does, until the worker has had its turn."""
    had_its_turn, run = threading.Event(), Host.run

    def hanging(host, *argv, **options):
        if argv == ("update-grub",) and not had_its_turn.is_set():
            machine.add_thread(POLLER, "pmd", 7, 1, kernel=False, state="R")
            machine.add_thread(WORKER, "kworker/7:1", 7, state="R")
            machine.add_thread(STUCK, "grub-probe", 0, kernel=False, state="D")
            assert had_its_turn.wait(30), "update-grub would hang"
        if argv == ("chrt", "--other", "--pid", "0", str(WORKER)):
            del machine[f"proc/{STUCK}"]
            had_its_turn.set()
        return run(host, *argv, **options)

    monkeypatch.setattr(Host, "run", hanging)
    monkeypatch.setattr(relief, "_LOOK_SECONDS", 0.05)
    assert "briefly interrupted for kworker/7:1, or this run would have hung" in rt.tune("boot").text


@pytest.fixture
def pinned(rt, machine):
    machine.add_command("taskset")
    machine["sys/fs/cgroup/cgroup.controllers"] = "cpuset cpu"
    rt.variables["rt_workload_services"] = [{"name": "loop", "cpus": 6, "priority": 80}]
    machine.add_thread(LOOP, "loop", 6, 80, kernel=False)
    return lambda: machine[f"proc/{LOOP}/task/{LOOP}/status"].split()[1]


def test_the_cpuset_controller_waits_for_the_boot_and_keeps_the_pins(rt, machine, pinned):
    assert "held from the next boot" in rt.tune("scheduler").text
    assert machine.calls("systemctl set-property") == []
    rt.reboot()
    assert (len(machine.calls("systemctl set-property")), pinned()) == (1, "6")
    assert "next boot" not in rt.tune("scheduler").text


@pytest.mark.parametrize(
    ("variables", "release", "held"),
    [
        ({}, "6.1.0-9-rt-amd64", True),
        ({}, "6.12.8-rt-amd64", False),
        ({"rt_isolation": "affinity"}, "6.1.0-9-rt-amd64", False),
        ({"rt_workload_services": []}, "6.1.0-9-rt-amd64", False),
        ({"rt_workload_services": [], "rt_scheduler_hold_cpusets": True}, "6.12.8-rt-amd64", True),
    ],
)
def test_where_it_is_held(rt, machine, pinned, variables, release, held):
    machine.install_kernel(release)
    rt.tune("scheduler", rt_allow_disruption=True, **variables)
    assert (bool(machine.calls("systemctl set-property")), pinned()) == (held, "6")

"""Without consent, running work is not disturbed."""

import time

import pytest
from fake.machine import CPU

SERVICE, POLLER = 6_000_000, 6_000_001
THIS_BOOT = "run/systemd/system.conf.d/quietcore_this_boot.conf"


def shields(machine):
    """Where interrupts, new interrupts and deferred work may go, and what irqbalance is kept from."""
    masks = (machine[path] for path in ("proc/irq/default_smp_affinity", "sys/devices/virtual/workqueue/cpumask"))
    banned = machine["etc/default/irqbalance"].partition("CPULIST=")[2].partition("\n")[0]
    return machine["proc/irq/61/smp_affinity_list"], *(int(mask, 16) for mask in masks), banned


def protects_cpu_5(machine):
    return (machine.priority("ksoftirqd/5"), machine[f"{CPU}/cpu5/power/pm_qos_resume_latency_us"]) == (2, "n/a")


def test_a_cpu_stays_protected_while_the_running_kernel_isolates_it(rt, machine):
    rt.settle(rt_isolated_cpus="4-5")
    machine.add_thread(SERVICE, "robot", 5, 80, kernel=False)
    rt.variables["rt_isolated_cpus"] = "6-7"
    assert f"robot (thread {SERVICE}) on CPU 5 is left on a housekeeping CPU" in rt.tune().text
    assert (shields(machine), protects_cpu_5(machine)) == (("0-3", 0b1111, 0b1111, "4-7"), True)
    assert machine[THIS_BOOT].endswith("CPUAffinity=0-3")
    machine.set_irqs({61: "lan7-rx-0"})
    rt.event()
    assert (machine["proc/irq/61/smp_affinity_list"], rt.tune().changed) == ("0-3", False)
    del machine[THIS_BOOT]
    rt.reboot()
    assert (shields(machine), protects_cpu_5(machine)) == (("0-5", 0b111111, 0b111111, "6-7"), False)
    audited = rt.step("audit")
    assert (audited.error, "robot (thread 6000000) is left on housekeeping CPU 5" in audited.text) == ("", True)


def test_ending_all_isolation_waits_for_the_reboot_too(rt, machine):
    rt.settle(rt_isolated_cpus="4-5")
    before = shields(machine)
    rt.tune(rt_isolated_cpus="none")
    assert (shields(machine), protects_cpu_5(machine)) == (before, True)
    assert "pending" not in rt.settle(rt_isolated_cpus="none").text
    assert shields(machine) == ("0-7", 255, 255, "")


@pytest.mark.parametrize("release", ["consent", "the workload ends"])
def test_a_cpu_stays_protected_while_a_workload_has_it(rt, machine, release):
    rt.settle(rt_isolated_cpus="4-5", rt_isolation="affinity")
    machine.add_thread(SERVICE, "robot", 5, 80, kernel=False)
    rt.variables["rt_isolated_cpus"] = "6-7"
    assert rt.tune().state("were isolated") == "pending"
    assert (shields(machine)[1:], protects_cpu_5(machine)) == ((0b11111, 0b11111, "5-7"), True)
    if release != "consent":
        del machine[f"proc/{SERVICE}"]
    rt.tune(rt_allow_disruption=release == "consent")
    assert (shields(machine)[1:], THIS_BOOT in machine) == ((0b111111, 0b111111, "6-7"), False)
    assert not rt.step("audit").error


def test_a_real_time_service_on_a_housekeeping_cpu_is_named(rt):
    text = rt.step("plan", rt_workload_services=[{"name": "robot", "cpus": 3, "priority": 40}]).text
    assert "rt_workload_services[robot] runs on CPU 3, a housekeeping CPU" in text


@pytest.fixture
def polled(rt, machine):
    rt.settle()
    machine.add_thread(POLLER, "pmd", 7, 1, kernel=False, state="R", switches=(3, 0))
    del machine["stubs/calls.log"]


def test_what_would_get_stuck_behind_a_poller_waits_for_consent(rt, machine, polled):
    changes = {"rt_boot_extra_args": "audit=0", "rt_memory_swap": True, "rt_memory_stat_interval": 5}
    assert "pmd on CPU 7, which never sleeps" in rt.step("plan", **changes).text
    ran = rt.tune(**changes)
    assert (ran.state("boot arguments"), machine["proc/sys/vm/stat_interval"]) == ("pending", "5")
    assert machine.calls(("update-grub", "swapon", "chrt")) == []
    rt.tune(**changes, rt_allow_disruption=True)
    assert ("audit=0" in machine.default_line(), "/swap2" in machine["proc/swaps"]) == (True, True)


def test_a_revert_beside_a_poller_keeps_what_it_cannot_yet_put_back(rt, machine, polled):
    assert "never sleeps" in rt.step("revert", rt_revert_confirm=True).text
    assert (machine.calls("swapon"), "var/lib/quietcore/memory.json" in machine) == ([], True)


@pytest.mark.parametrize("relief", ["it sleeps", "throttling", "fair server"])
def test_no_consent_is_needed_where_the_kernels_threads_get_their_turn(rt, machine, polled, monkeypatch, relief):
    if relief == "it sleeps":
        sleep = lambda _seconds: machine.add_thread(POLLER, "pmd", 7, 1, kernel=False, state="R", switches=(4, 0))  # noqa: E731
        monkeypatch.setattr(time, "sleep", sleep)
    elif relief == "throttling":
        machine["proc/sys/kernel/sched_rt_runtime_us"] = 950000
    else:
        machine["sys/kernel/debug/sched/fair_server/cpu7/runtime"] = 50_000_000
    assert "never sleeps" not in rt.step("plan", ["boot"], rt_boot_extra_args="audit=0").text


def test_a_brief_fair_server_is_no_relief(rt, machine, polled):
    machine["sys/kernel/debug/sched/fair_server/cpu7/runtime"] = 50_000
    assert "never sleeps" in rt.step("plan", ["boot"], rt_boot_extra_args="audit=0").text


def test_a_thread_on_a_cpu_that_was_never_isolated_holds_nothing(rt, machine):
    machine.add_thread(SERVICE, "robot", 1, 80, kernel=False)
    rt.settle(rt_irq_banned_cpus=1, rt_sysfs={"/sys/devices/virtual/workqueue/cpumask": "1"})
    assert not rt.step("audit").error

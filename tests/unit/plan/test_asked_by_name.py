"""What the inventory asks for by name is applied, or has a line of its own and fails the audit."""

import errno

import pytest
from fake.machine import CPU
from fake.network import add_interface

realtime = pytest.mark.parametrize("machine", [{"realtime": True}], indirect=True)
ASPM = "sys/module/pcie_aspm/parameters/policy"
PIN = {"rt_irq_pins": [{"device": "lan7", "queue": 1, "cpus": 6, "priority": 60}]}
UNMET = [
    ({"rt_sysctl": {"kernel.no_such": 1}}, "kernel.no_such: this machine has no such knob"),
    ({"rt_sysfs": {"/sys/block/*/queue/none": 1}}, "/sys/block/*/queue/none: this machine has no such knob"),
    ({"rt_scheduler_thread_priorities": {"ksoftirq": 9}}, "ksoftirq: this kernel has no such thread"),
    (PIN, "IRQ threads of lan7 queue 1: no thread handles lan7-rx-1"),
    (
        {"rt_network_interfaces": [{"name": "eth2", "coalesce": {"adaptive-tx": False}}]},
        "eth2 coalesce adaptive-tx: this interface's driver does not offer it",
    ),
]


def conflicts(ran):
    return [line.removeprefix("conflict: ") for line in ran.text.splitlines() if line.startswith("conflict: ")]


@realtime
@pytest.mark.parametrize(("variables", "start"), UNMET)
def test_what_the_machine_lacks_is_a_conflict_until_it_is_skipped(rt, machine, variables, start):
    add_interface(machine, "eth2")
    (line,) = conflicts(rt.settle(**variables))
    assert line.startswith(start) and line.endswith(f"rt_skip [{next(iter(variables))}]")
    name = start.partition(": ")[0]
    assert f"1 setting(s) are not as planned: {name}" in rt.step("audit").error
    assert rt.tune().requests == ["survey"]
    rt.tune(rt_skip=[name])
    assert not rt.step("audit", rt_skip=[name]).error


@pytest.mark.parametrize("variables", [*(one for one, _start in UNMET), {"rt_workload_groups": [{"name": "rt"}]}])
def test_a_container_passes_all_the_same(rt, machine, variables):
    add_interface(machine, "eth2")
    machine["run/.containerenv"] = ""
    rt.variables.update(variables)
    assert (conflicts(rt.tune()), rt.step("audit").error) == ([], "")


def test_a_thread_that_the_next_kernel_may_bring_is_pending(rt):
    ran = rt.tune(**PIN)
    assert conflicts(ran) == []
    assert "pending: IRQ threads of lan7 queue 1: the running kernel lacks it" in ran.text


def test_one_interrupt_of_a_pin_without_a_thread_is_named(rt, machine):
    machine.add_thread(6_000_000, "irq/62-lan7-rx-1", 0, priority=50)
    (line,) = conflicts(rt.tune("irq", rt_irq_pins=[{"device": "lan7", "cpus": 6, "priority": 60}]))
    assert ("no thread handles lan7-rx-0," in line, machine.priority("irq/62-lan7-rx-1")) == (True, 60)


def test_a_vector_that_its_driver_has_freed_needs_no_thread(rt, machine):
    """The kernel goes on listing one that has fired, with no handler."""
    machine.set_irqs({61: "", 62: "lan7-rx-1"})
    for number in (61, 62):
        machine[f"sys/class/net/lan7/device/msi_irqs/{number}"] = "msix"
    machine.add_thread(6_000_000, "irq/62-lan7-rx-1", 0, priority=50)
    ran = rt.tune("irq", rt_irq_pins=[{"device": "lan7", "cpus": 6, "priority": 60}])
    assert (conflicts(ran), machine.priority("irq/62-lan7-rx-1")) == ([], 60)


@pytest.mark.parametrize(("governor", "count"), [("performance", 0), ("Performance", 0), ("powersave", 1)])
def test_our_default_stays_a_default_however_it_is_spelled(rt, machine, governor, count):
    for cpu in range(8):
        del machine[f"{CPU}/cpu{cpu}/cpufreq"]
    assert len(conflicts(rt.tune("power", rt_power_governor=governor))) == count


def test_the_priority_of_an_absent_interrupt_only_waits(rt):
    ran = rt.tune("irq", rt_irq_pins=[{"device": "lan9", "cpus": 6, "priority": 60}])
    assert (conflicts(ran), ran.state("interrupts of lan9")) == ([], "pending")


@pytest.mark.parametrize(("given", "count"), [({}, 0), ({"irq_priority": 70}, 1)])
def test_the_priority_of_a_class_counts_only_where_it_is_given(rt, machine, given, count):
    add_interface(machine, "lan7", queues=2)
    classes = [{"name": "control", "ports": ["udp/319"], "queue": 1, "cpus": 6, **given}]
    assert len(conflicts(rt.tune("network", rt_network_interfaces=[{"name": "lan7", "classes": classes}]))) == count


def test_turbo_needs_only_one_drivers_knob(rt, machine):
    assert "boost" not in rt.tune("power", rt_power_turbo=False).text
    del machine[f"{CPU}/intel_pstate"]
    assert "no_turbo" in rt.step("audit", ["power"], rt_power_turbo=False).error


def test_switching_off_what_the_kernel_does_not_have_is_no_conflict(rt):
    assert conflicts(rt.tune("scheduler", rt_scheduler_fair_server=False)) == []


@realtime
def test_aspm_that_the_firmware_keeps_fails_only_where_it_is_asked_for(rt, machine):
    machine[ASPM] = "[default] performance powersave powersupersave"
    rt.refused[f"/{ASPM}"] = errno.EPERM
    assert "Switch ASPM off in the firmware's setup" in rt.settle(rt_profile="aggressive").text
    assert (rt.step("audit").error, rt.verify().error) == ("", "")
    (line,) = conflicts(rt.tune(rt_power_aspm=False))
    assert "Switch ASPM off in the firmware's setup" in line


def test_a_group_is_pending_until_it_exists(rt, machine):
    machine["etc/group"] = "audio:x:29:\nrealtime2:x:900:"
    rt.variables["rt_workload_groups"] = [{"name": "audio"}, {"name": "@realtime"}]
    assert "pending: /etc/security/limits.d/quietcore.conf: there is no group realtime," in rt.tune("workload").text
    assert rt.step("audit", ["workload"]).error
    machine["etc/group"] += "\nrealtime:x:901:anna"
    assert not rt.step("audit", ["workload"]).error

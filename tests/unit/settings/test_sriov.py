"""Pools of virtual functions, and the guests that draw on them."""

import errno
import re

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._engine.services import guest_devices
from ansible_collections.quietcore.linux.plugins.module_utils._machine.fixture import FixtureHost
from fake import libvirt, sriov

POOL = {"fronthaul": {"pf": "fh0", "vfs": 3}}
pytestmark = pytest.mark.parametrize("machine", [{"cpus": 16, "nodes": 2}], indirect=True)


@pytest.fixture(autouse=True)
def server(rt, virt, machine):
    sriov.add_port(machine, node=1)
    rt.variables.update(rt_isolated_cpus="auto", rt_sriov=POOL)
    for name in "abc":
        virt.define(name)


def guest(name, **nic):
    return {"name": name, "cpus": "auto", "nics": [{"sriov": "fronthaul", **nic}]}


def functions_of(virt, name):
    return [int(one) for one in re.findall(r"bus='0xaf' slot='0x01' function='0x(\d)'", virt.stored(name))]


def boot(rt, machine):
    sriov.set_count(machine, 0)
    machine["sys/class/net/fh0/flags"] = "0x1003"
    rt.reboot()
    assert guest_devices.make_functions(FixtureHost(str(machine.root)))


@pytest.mark.parametrize("pf", ["fh0", "AF:00.0", "02-00-00-00-AF-00"])
def test_an_existing_domain_gets_a_vf_on_its_node_and_a_second_run_changes_nothing(rt, virt, machine, pf):
    rt.variables.update(
        rt_sriov={"Fronthaul": {"pf": pf, "vfs": "3"}},
        rt_domains=[guest("a", vlan=100, trust=True, spoofchk=False)],
        rt_reserved={"cores": 1, "near": "fronthaul"},
    )
    rt.tune()
    assert (sriov.count(machine), machine["sys/class/net/fh0/flags"]) == (3, "0x1003")
    assert machine.state["functions"][0] == {"vf": 0, "trust": True, "spoofchk": False}
    assert functions_of(virt, "a") == [0]
    assert "<tag id='100'/>" in virt.stored("a")
    plan = rt.report("plan")
    assert (plan["domains"]["a"]["cpus"], plan["reserved_cpus"]) == ([9, 10], [15])
    assert "intel_iommu=on" in plan["boot_args"]
    assert not rt.tune().changed


def test_a_vf_never_moves_and_keeps_its_mac(rt, virt):
    rt.tune(rt_domains=[guest("a"), guest("b")])
    macs = re.findall("<mac .*", virt.stored("b"))
    rt.tune(rt_domains=[guest("c"), {"name": "a", "state": "unmanaged"}, guest("b", vlan=7)])
    assert [functions_of(virt, name) for name in "abc"] == [[], [1], [2]]
    assert re.findall("<mac .*", virt.stored("b")) == macs


def test_they_come_back_after_a_boot_and_a_driver_reload_with_their_flags(rt, machine):
    rt.tune(rt_domains=[guest("a", trust=True)])
    for lose in (lambda: boot(rt, machine), lambda: (sriov.set_count(machine, 0), rt.event())):
        lose()
        assert [one["trust"] for one in machine.state["functions"]] == [True, False, False]


def test_on_a_link_that_is_up_they_wait_for_a_boot_and_so_does_the_domain(rt, virt, machine):
    machine["sys/class/net/fh0/flags"] = "0x1003"
    ran = rt.tune(rt_domains=[guest("a")])
    rt.event()
    assert (sriov.count(machine), functions_of(virt, "a")) == (0, [])
    assert (ran.state("VFs of fh0"), ran.state("domain a")) == ("pending", "pending")
    boot(rt, machine)
    rt.tune(rt_domains=[guest("a")])
    assert functions_of(virt, "a") == [0]


def test_consent_makes_them_at_once_but_never_resizes(rt, machine):
    machine["sys/class/net/fh0/flags"] = "0x1003"
    rt.tune(rt_allow_disruption=True)
    ran = rt.tune(rt_sriov={"fronthaul": {"pf": "fh0", "vfs": 5}}, rt_allow_disruption=True)
    assert (sriov.count(machine), ran.state("VFs of fh0")) == (3, "pending")
    boot(rt, machine)
    assert sriov.count(machine) == 5


def test_a_domain_keeps_its_nic_while_the_vfs_are_away(rt, virt, machine):
    rt.settle(rt_domains=[guest("a")])
    sriov.set_count(machine, 0)
    assert "VFs of fh0" in rt.step("audit").error
    rt.tune()
    assert functions_of(virt, "a") == [0]


def test_someone_elses_vfs_are_used_as_they_are_and_a_domain_keeps_the_one_that_it_has(rt, virt, machine):
    sriov.set_count(machine, 6)
    hostdev = (
        "<hostdev mode='subsystem' type='pci'><source><address bus='0xaf' slot='1' function='4'/></source></hostdev>"
    )
    virt["a"].undefine()
    virt.connection.defineXML(libvirt.xml("a").replace("<devices>", f"<devices>{hostdev}"))
    assert "something else has made" in rt.refusal(rt_sriov={"fronthaul": {"pf": "fh0", "vfs": 7}})
    rt.tune(rt_domains=[guest("a", vlan=5), guest("b")])
    assert [functions_of(virt, name) for name in "ab"] == [[4], [0]]
    assert "<hostdev" not in virt.stored("a")
    rt.revert()
    assert (sriov.count(machine), functions_of(virt, "a"), "<hostdev" in virt.stored("a")) == (6, [4], True)


def test_a_vf_in_use_is_neither_reset_nor_removed(rt, virt, machine):
    rt.tune(rt_domains=[guest("a")])
    sriov.bind(machine, 0, "vfio-pci")
    assert rt.tune(rt_domains=[guest("a", trust=True)]).state("VF 0 trust") == "pending"
    consent = {"rt_revert_confirm": True, "rt_allow_disruption": True}
    rt.step("revert", **consent)
    assert (sriov.count(machine), functions_of(virt, "a")) == (3, [])
    sriov.bind(machine, 0, "iavf")
    rt.step("revert", **consent)
    assert sriov.count(machine) == 0


def test_a_guest_that_has_left_the_inventory_keeps_its_vf(rt, virt, machine):
    rt.tune(rt_domains=[guest("a"), guest("b")])
    rt.tune(rt_domains=[], rt_sriov={})
    boot(rt, machine)
    assert (sriov.count(machine), functions_of(virt, "b")) == (2, [1])


def test_a_count_that_the_kernel_refuses_is_a_conflict_and_asks_for_no_reboot(rt):
    rt.refused[f"/sys/bus/pci/devices/{sriov.PORT}/sriov_numvfs"] = errno.ENOMEM
    ran = rt.tune("network")
    assert "conflict: VFs of fh0: the kernel refuses" in ran.text
    assert not ran.outcome["result"]["reboot_pending"]


def test_a_guests_interrupt_is_pinned_to_its_vcpu_when_it_appears(rt, machine):
    ran = rt.settle(rt_domains=[guest("a")], rt_irq_pins=[{"guest": "a", "queue": 1, "vcpus": 1}])
    assert ran.state("interrupts of a") == "ok"
    assert machine.state["units"]["quietcore-guest-irqs.service"] == ["enabled", True]
    machine.set_irqs({80 + vector: f"vfio-msix[{vector}]({sriov.function(0)})" for vector in range(2)})
    rt.event()
    assert [machine[f"proc/irq/{irq}/smp_affinity_list"] for irq in (80, 81)] == ["0,8", "10"]


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"rt_sriov": {"x": {"pf": "fh0", "vfs": 9}}}, "fh0 has at most 8"),
        ({"rt_sriov": {"x": {"pf": "fh9", "vfs": 1}}}, "no such port with SR-IOV. Choose from fh0"),
        ({"rt_sriov": {"x": {"pf": "fh0"}}}, "rt_sriov.x.vfs is missing"),
        ({"rt_sriov": {"x": "fh0"}}, "as in fronthaul"),
        ({"rt_sriov": {**POOL, "y": {"pf": "af:00.0", "vfs": 1}}}, "same name or port"),
        ({"rt_sriov": {"fronthaul": {"pf": "fh0", "vfs": 1}}, "rt_domains": [guest("a"), guest("b")]}, "Raise it to 2"),
        ({"rt_domains": [guest("a", sriov="backhaul")]}, "no such pool. Choose from fronthaul"),
        ({"rt_domains": [guest("a", vlan=4095)]}, "Choose from 0 to 4094"),
        ({"rt_domains": [guest("a", sriov="af:01.0", trust=True)]}, "only a VF from a pool"),
        ({"rt_domains": [{"name": "n", "cpus": "9-10", "nics": [{"pci": sriov.PORT}]}]}, "given to the pool fronthaul"),
        ({"rt_domains": [guest("a")], "rt_irq_pins": [{"guest": "b", "cpus": 0}]}, "name an entry of rt_domains"),
        ({"rt_domains": [guest("a")], "rt_irq_pins": [{"guest": "a"}]}, "either cpus"),
        ({"rt_domains": [guest("a"), guest("b")], "rt_irq_pins": [{"guest": "b", "cpus": 10}]}, "vCPU 1 of a"),
    ],
)
def test_refusals(rt, variables, cause):
    assert cause in rt.refusal(**variables)

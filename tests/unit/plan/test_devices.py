"""Guests that are given PCI devices, on two sockets of eight cores with SMT."""

import pytest
from fake import libvirt

NIC, TWIN = "0000:af:00.0", "0000:af:00.1"
HOSTDEV = "<hostdev mode='subsystem' type='pci'><source><address bus='0xaf' slot='0' function='{}'/></source></hostdev>"
pytestmark = pytest.mark.parametrize("machine", [{"cpus": 32, "threads": 2, "nodes": 2}], indirect=True)


@pytest.fixture(autouse=True)
def server(rt, virt, machine):
    """Both ports of a NIC on node 1, each in an IOMMU group of its own."""
    machine["sys/bus/pci/drivers/ice/bind"] = ""
    for number, address in enumerate((NIC, TWIN)):
        folder = f"sys/devices/pci0000:ae/0000:ae:00.0/{address}"
        machine[f"{folder}/numa_node"] = 1
        machine[f"{folder}/net/lan{number}/flags"] = machine[f"sys/kernel/iommu_groups/{number}/type"] = ""
        machine.link(f"sys/bus/pci/devices/{address}", folder)
        machine.link(f"sys/class/net/lan{number}", f"{folder}/net/lan{number}")
        machine.link(f"{folder}/driver", "sys/bus/pci/drivers/ice")
        machine.link(f"{folder}/iommu_group", f"sys/kernel/iommu_groups/{number}")
    rt.variables["rt_isolated_cpus"] = "auto"


def guest(name, *addresses, vcpus=4, **more):
    nics = [{"pci": address} for address in addresses]
    return {"name": name, "cpus": "auto", "vcpus": vcpus, "memory": "1G", "image": "/etc/fstab", "nics": nics, **more}


def with_port(name, function):
    return libvirt.xml(name).replace("<devices>", f"<devices>{HOSTDEV.format(function)}")


@pytest.fixture
def plan(rt):
    def one(*domains, **variables):
        ran = rt.step("plan", rt_domains=list(domains), **variables)
        assert not ran.error
        one.text = ran.text
        return {name: domain["cpus"] for name, domain in rt.report("plan")["domains"].items()}

    return one


def test_guests_with_devices_go_first_and_onto_their_node(rt, plan):
    placed = plan(guest("big", vcpus=7), guest("next", vcpus=3), guest("du", "AF:00.0", vcpus=4))
    assert placed == {"big": [1, 2, 3, 4, 5, 6, 7], "next": [13, 14, 15], "du": [9, 10, 11, 12]}
    assert rt.report("plan")["domains"]["du"]["memory_nodes"] == [1]


def test_an_existing_domains_devices_count_too(virt, plan):
    virt.connection.defineXML(with_port("du", 0))
    assert plan({"name": "du", "cpus": "auto"}) == {"du": [9, 10]}
    assert "NUMA node 1, where it has a device" not in plan.text
    plan({"name": "du", "cpus": "1-2"})
    assert "is not on NUMA node 1, where it has a device" in plan.text


def test_two_guests_and_a_dpdk_core_fit_beside_housekeeping_on_one_socket(rt, plan):
    placed = plan(guest("a", NIC), guest("b", TWIN), rt_reserved={"cores": 1, "near": "lan0"})
    assert placed == {"a": [8, 9, 10, 11], "b": [24, 12, 13, 14]}
    assert rt.report("plan")["reserved_cpus"] == [15, 31]


def test_a_guest_that_does_not_fit_beside_its_device_is_not_put_elsewhere(rt):
    message = rt.refusal(rt_domains=[guest("a", NIC, vcpus=6), guest("b", TWIN)])
    assert "need 3 free isolated core(s) on NUMA node 1, and there are 2: 1 short" in message


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"rt_domains": [guest("a", NIC), guest("b", "af:00.0", vcpus=2)]}, f"{NIC} is given to a already"),
        ({"rt_domains": [guest("a", NIC), {"name": "b", "cpus": "auto", "xml": with_port("b", 0)}]}, "to a already"),
        ({"rt_domains": [guest("a", "0000:af:00.7")]}, "is absent"),
        ({"rt_domains": [guest("a", NIC)], "rt_irq_pins": [{"device": TWIN, "cpus": 10}]}, "real-time vCPU 1 of a"),
        ({"rt_reserved": {"cores": 1}, "rt_irq_pins": [{"device": TWIN, "cpus": 15}]}, "CPU 15 is in rt_reserved"),
        ({"rt_reserved": {"cpus": 3}, "rt_workload_services": [{"name": "x", "cpus": 3}]}, "CPU 3 is in rt_reserved"),
        ({"rt_reserved": {"cores": 8, "near": "lan0"}}, "NUMA node 1 has 7 isolated core(s): 1 short"),
        ({"rt_reserved": {"cores": 1, "near": "lan9"}}, "no such interface"),
        ({"rt_reserved": {"cores": 1, "cpus": 3}}, "Keep one of them"),
        ({"rt_reserved": {"near": "lan0"}}, "Give cores"),
    ],
)
def test_refusals(rt, variables, cause):
    assert cause in rt.refusal(**variables)


def test_a_guests_own_interrupt_may_go_to_its_vcpu(plan):
    assert plan(guest("a", NIC), rt_irq_pins=[{"device": "af:00.0", "cpus": 10}]) == {"a": [9, 10, 11, 12]}


def test_the_device_of_a_domain_that_we_do_not_manage_is_taken(rt, virt):
    virt.connection.defineXML(with_port("stranger", 1))
    assert "is given to stranger already" in rt.refusal(rt_domains=[guest("a", TWIN)])


def test_the_nic_beneath_our_own_connection_is_not_passed_through(rt, machine, plan):
    machine["sys/devices/virtual/net/br0/flags"] = ""
    machine.link("sys/class/net/br0", "sys/devices/virtual/net/br0")
    machine.link("sys/devices/virtual/net/br0/lower_lan0", "sys/class/net/lan0")
    machine["proc/net/route"] = "Iface\tDestination\nbr0\t00000000"
    assert "our own connection, over br0, needs it" in rt.refusal(rt_domains=[guest("a", NIC)])
    assert plan(guest("a", TWIN)) == {"a": [9, 10, 11, 12]}


def test_an_iommu_group_goes_to_a_guest_whole(rt, machine, plan):
    (machine.root / f"sys/bus/pci/devices/{TWIN}/iommu_group").unlink()
    machine.link(f"sys/bus/pci/devices/{TWIN}/iommu_group", "sys/kernel/iommu_groups/0")
    assert f"IOMMU group with {TWIN}, which the host's ice uses" in rt.refusal(rt_domains=[guest("a", NIC)])
    assert plan(guest("a", NIC, TWIN)) == {"a": [9, 10, 11, 12]}


@pytest.mark.parametrize(
    ("cpu", "fault"), [(15, ""), (14, "poll on CPU 14, which is not reserved. Set pmd-cpu-mask to 0x80008000")]
)
def test_audit_holds_the_poll_threads_of_open_vswitch_against_the_reserved_cpus(rt, machine, cpu, fault):
    rt.settle(rt_reserved={"cores": 1, "near": "lan0"})
    machine["run/openvswitch/ovs-vswitchd.pid"] = 6_000_000
    machine.add_thread(6_000_000, f"pmd-c{cpu}/id:7", cpu, kernel=False)
    ran = rt.step("audit")
    assert bool(ran.error) == bool(fault)
    assert (fault or "none polls on the reserved CPU 31") in ran.text

"""Virtual functions on a host that is in use: in its domains, in its networks, and in its own scripts."""

import re
import subprocess
import time

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._engine.services import guest_devices
from ansible_collections.quietcore.linux.plugins.module_utils._machine.fixture import FixtureHost
from ansible_collections.quietcore.linux.plugins.module_utils._machine.host import Host
from fake import libvirt, sriov
from fake.pooled_host import guest, vlans_of

RULES = "etc/udev/rules.d/86-quietcore-vfs.rules"
DEVICES = "sys/bus/pci/devices"
pytestmark = pytest.mark.parametrize("machine", [{"cpus": 16, "nodes": 2}], indirect=True)


@pytest.fixture(autouse=True)
def server(rt, virt, machine):
    sriov.add_port(machine, node=1)
    sriov.set_count(machine, 4)
    rt.variables.update(rt_isolated_cpus="auto", rt_sriov={"fronthaul": {"pf": "fh0", "vfs": 3}})
    virt.define("a")
    yield
    for network in virt.connection.listAllNetworks():
        if network.name() == "vfs":
            network.undefine()


def define(virt, name, *devices):
    if name == "a":
        virt["a"].undefine()
    virt.connection.defineXML(libvirt.xml(name).replace("<devices>", f"<devices>{''.join(devices)}"))


def address(number):
    return f"<address type='pci' domain='0' bus='0xaf' slot='1' function='{number}'/>"


def interface(number, vlan):
    inside = (
        f"<mac address='52:54:00:00:00:0{number}'/><source>{address(number)}</source><vlan><tag id='{vlan}'/></vlan>"
    )
    return f"<interface type='hostdev' managed='yes'>{inside}</interface>"


def add_network(virt, inside, mode="hostdev"):
    virt.connection.networkDefineXML(f"<network><name>vfs</name><forward mode='{mode}'>{inside}</forward></network>")


def boot(rt, machine):
    sriov.set_count(machine, 0)
    rt.reboot()
    assert guest_devices.make_functions(FixtureHost(str(machine.root)))


@pytest.mark.parametrize(
    ("vlans", "result"),
    [
        ((20, 30), [(3, 20), (1, 30)]),
        ((30, 20), [(3, 20), (1, 30)]),
        ((30, 40), [(3, 30), (1, 40)]),
        ((10, 20, 30), [(3, 20), (1, 30), (0, 10)]),
        ((30,), [(3, 20), (1, 30)]),
    ],
)
def test_an_existing_domains_nics_keep_their_vlans_and_their_order(rt, virt, vlans, result):
    define(virt, "a", interface(3, 20), interface(1, 30))
    rt.tune(rt_domains=[guest("a", *vlans)])
    assert vlans_of(virt, "a") == result
    assert not rt.tune(rt_domains=[guest("a", *vlans)]).changed


@pytest.mark.parametrize(
    ("vlans", "result"),
    [
        ((None, None), [(3, 20), (1, 30)]),
        ((None, 20), [(3, 20), (1, 30)]),
        ((None, 40), [(3, 20), (1, 40)]),
        ((0, None), [(3, None), (1, 30)]),
        ((None, None, None), [(3, 20), (1, 30), (0, None)]),
    ],
)
def test_a_nic_without_vlan_keeps_the_one_that_it_was_found_with(rt, virt, vlans, result):
    define(virt, "a", interface(3, 20), interface(1, 30))
    rt.tune(rt_domains=[guest("a", *vlans)])
    assert vlans_of(virt, "a") == result
    assert not rt.tune(rt_domains=[guest("a", *vlans)]).changed


def test_removing_vlan_from_an_entry_takes_back_only_ours(rt, virt):
    define(virt, "a", interface(3, 20))
    rt.tune(rt_domains=[guest("a", 40, 40)])
    rt.tune(rt_domains=[guest("a", None, 40)])
    assert vlans_of(virt, "a") == [(3, 20), (0, 40)]
    rt.tune(rt_domains=[guest("a", None, None)])
    assert vlans_of(virt, "a") == [(3, 20), (0, None)]


def test_a_vlan_that_2_0_0_took_away_stays_away(rt, virt, machine):
    define(virt, "a", interface(3, 20))
    rt.settle(rt_domains=[guest("a", 0)])
    path = "etc/quietcore/domain.json"
    machine[path], edits = re.subn(r'"found_vlan": 20,', "", machine[path].replace('"vlan": 0', '"vlan": null'))
    number = virt["a"].create() or virt["a"].ID()
    rt.tune(rt_domains=[guest("a")], rt_allow_guest_restart=True)
    assert (edits, vlans_of(virt, "a"), virt["a"].ID()) == (1, [(3, None)], number)


@pytest.mark.parametrize(("shown", "kept"), [("02:aa:00:00:00:02", "02:aa:00:00:00:02"), ("00:00:00:00:00:00", "52:")])
def test_a_hostdev_that_becomes_an_interface_keeps_the_mac_that_its_port_shows(rt, virt, machine, shown, kept):
    define(virt, "a", f"<hostdev mode='subsystem' type='pci' managed='yes'><source>{address(2)}</source></hostdev>")
    machine.update(functions=[{"vf": 2, "address": shown}])
    assert "or else gets a new one" in rt.step("plan", rt_domains=[guest("a", 5)]).text
    rt.tune(rt_domains=[guest("a", 5)])
    assert re.search(f"<interface type='hostdev'.*\\s*<mac address='{kept}", virt.stored("a"))
    calls = len(machine.calls())
    ran = rt.tune(rt_domains=[guest("a", 5)])
    assert not ran.changed and "new one" not in ran.text
    assert [line for line in machine.calls()[calls:] if line.startswith("ip ")] == []


def test_a_vf_that_a_network_has_lent_a_running_guest_does_not_become_its_nic_from_the_pool(rt, virt):
    add_network(virt, address(0))
    # While a domain runs, libvirt shows such an interface as the VF that it has got.
    define(virt, "a", interface(0, 20))
    virt["a"].create()
    lent = "<interface type='network'><source network='vfs'/></interface>"
    virt.connection.defineXML(re.sub("(?s)<interface type='hostdev'.*?</interface>", lent, virt.stored("a")))
    rt.tune(rt_domains=[guest("a", 30)])
    assert vlans_of(virt, "a") == [(1, 30)]


def test_a_mac_says_which_nic_is_meant(rt, virt):
    define(virt, "a", interface(3, 20), interface(1, 30))
    nics = [{"sriov": "fronthaul", "vlan": vlan, "mac": f"52:54:00:00:00:0{n}"} for n, vlan in ((1, 20), (3, 30))]
    rt.tune(rt_domains=[{**guest("a"), "nics": nics}])
    assert vlans_of(virt, "a") == [(3, 30), (1, 20)]


def test_removing_the_first_nic_leaves_the_second_as_it_is(rt, virt):
    rt.tune(rt_domains=[guest("a", 20, 30)])
    rt.tune(rt_domains=[guest("a", 30)])
    assert vlans_of(virt, "a") == [(1, 30)]


@pytest.mark.parametrize("vlan", [5, None])
def test_a_plain_hostdev_keeps_its_elements(rt, virt, vlan):
    own = ["<driver name='vfio'/>", "<alias name='ua-fh'/>", "<rom bar='off'/>"]
    own.append("<address type='pci' domain='0x0000' bus='0x00' slot='0x09' function='0x0'/>")
    inside = f"<source>{address(2)}</source>{''.join(own)}"
    define(virt, "a", f"<hostdev mode='subsystem' type='pci' managed='no'>{inside}</hostdev>")
    before = re.search("(?s)<hostdev.*</hostdev>", virt.stored("a"))[0]
    rt.tune(rt_domains=[guest("a", vlan)])
    xml = virt.stored("a")
    assert [one for one in own if one not in xml] == [] and "managed='yes'" not in xml
    assert (vlans_of(virt, "a"), before in xml) == (([(2, 5)], False) if vlan else ([], True))
    assert not rt.tune(rt_domains=[guest("a", vlan)]).changed
    rt.revert()
    assert before in virt.stored("a") and not vlans_of(virt, "a")


def by_macvtap(machine, virt):
    name = sriov.add_function_interface(machine, 0)
    define(virt, "other", f"<interface type='direct'><source dev='{name}' mode='passthrough'/></interface>")


def by_route(machine, _virt):
    machine["proc/net/route"] = f"Iface\tDestination\n{sriov.add_function_interface(machine, 0, is_up=True)}\t0002000A"


def by_bridge(machine, _virt):
    machine[f"sys/class/net/{sriov.add_function_interface(machine, 0)}/upper_br0/flags"] = "0x1003"


def by_container(machine, _virt):
    (machine.root / f"{DEVICES}/{sriov.function(0)}/net").mkdir()


def by_dpdk(machine, _virt):
    sriov.bind(machine, 0, "vfio-pci")
    machine[f"{DEVICES}/{sriov.function(0)}/enable"] = 1


def by_hostdev_network(_machine, virt):
    add_network(virt, address(0))


def by_macvtap_network(machine, virt):
    add_network(virt, f"<interface dev='{sriov.add_function_interface(machine, 0)}'/>", mode="passthrough")


@pytest.mark.parametrize(
    ("hold", "words"),
    [
        (by_macvtap, "other has a macvtap on it"),
        (by_route, "the host has a route over fh0v0"),
        (by_bridge, "br0 is built on fh0v0"),
        (by_container, "its interface is in another network namespace"),
        (by_dpdk, "a program has it through vfio-pci"),
        (by_hostdev_network, "libvirt's network vfs hands it out"),
        (by_macvtap_network, "libvirt's network vfs hands it out"),
    ],
)
def test_a_vf_is_in_use_however_it_is_held(rt, virt, machine, hold, words):
    hold(machine, virt)
    assert f"VF 0 is taken: {words}. Raise it to 5" in rt.refusal(rt_domains=[guest("a", 1, 2, 3, 4)])
    new = {"name": "n", "cpus": "9-10", "memory": "1G", "image": "/etc/fstab", "nics": [{"sriov": sriov.function(0)}]}
    assert words in rt.refusal(rt_domains=[new])
    rt.tune(rt_domains=[guest("a")])
    assert vlans_of(virt, "a") == [(1, None)]


def test_a_domains_vf_is_taken_before_it_is_made(rt, virt, machine):
    sriov.set_count(machine, 0)
    define(virt, "other", interface(0, 7))
    rt.tune(rt_domains=[guest("a")])
    assert vlans_of(virt, "a") == [(1, None)]


def test_a_port_whose_every_vf_is_in_a_network_has_none_for_a_pool(rt, virt):
    add_network(virt, "<pf dev='fh0'/>")
    assert "hands it out. Free one, or use another port" in rt.refusal(rt_domains=[guest("a")])


@pytest.mark.parametrize("inside", ["<pf dev='fh0'/>", address(2)])
def test_a_guest_on_a_hostdev_network_gets_the_iommu_and_cpus_on_its_node(rt, virt, inside):
    add_network(virt, inside)
    define(virt, "a", "<interface type='network'><source network='vfs'/></interface>")
    assert not rt.step("plan", rt_sriov={}, rt_domains=[{"name": "a", "cpus": "auto"}]).error
    assert rt.report("plan")["domains"]["a"]["cpus"] == [9, 10]
    assert "intel_iommu=on" in rt.report("plan")["boot_args"]


def test_revert_leaves_vfs_while_the_host_uses_one(rt, virt, machine):
    sriov.set_count(machine, 0)
    rt.tune()
    by_route(machine, virt)
    ran = rt.step("revert", rt_revert_confirm=True, rt_allow_disruption=True)
    assert (ran.state("VFs of fh0"), sriov.count(machine)) == ("pending", 3)


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("etc/rc.local", "echo 4 > /sys/class/net/fh0/device/sriov_numvfs"),
        ("etc/rc.local", "for i in fh0; do echo 4 > /sys/class/net/$i/device/sriov_numvfs; done"),
        ("etc/sysfs.conf", f"bus/pci/devices/{sriov.PORT}/sriov_numvfs = 4"),
        ("etc/udev/rules.d/70-vfs.rules", 'ENV{ID_NET_DRIVER}=="ice", ATTR{device/sriov_numvfs}="4"'),
        ("etc/NetworkManager/system-connections/fh0.nmconnection", "total-vfs=4"),
        ("etc/netplan/10-vfs.yaml", "      virtual-function-count: 4"),
    ],
)
def test_someone_elses_line_is_named_and_its_vfs_are_left_to_it(rt, machine, monkeypatch, path, line):
    machine[path] = f"# VFs\n{line}"
    assert f"/{path}:2 also makes VFs" in rt.tune(rt_domains=[guest("a", trust=True)]).text
    assert f"Raise the count in /{path}:2" in rt.refusal(rt_sriov={"fronthaul": {"pf": "fh0", "vfs": 5}})
    monkeypatch.setattr(time, "sleep", lambda _seconds: None)
    boot(rt, machine)
    assert sriov.count(machine) == 0
    ran = rt.tune(rt_domains=[guest("a", trust=True)], rt_allow_disruption=True)
    assert f"/{path}:2 makes them" in ran.text and sriov.count(machine) == 0


def test_our_unit_waits_for_that_line_and_then_sets_the_flags(rt, machine, monkeypatch):
    machine["etc/rc.local"] = "echo 4 > /sys/class/net/fh0/device/sriov_numvfs"
    rt.tune(rt_domains=[guest("a", trust=True)])
    monkeypatch.setattr(time, "sleep", lambda _seconds: sriov.set_count(machine, 4))
    boot(rt, machine)
    assert [one["trust"] for one in machine.state["functions"]] == [True, False, False, False]


def test_vfs_that_no_line_makes_come_back_as_many_as_were_found(rt, machine):
    machine["etc/rc.local"] = "echo 2 > /sys/class/net/lan9/device/sriov_numvfs"
    assert "rc.local" not in rt.tune(rt_domains=[guest("a")]).text
    boot(rt, machine)
    assert sriov.count(machine) == 4


def unmanaged(machine, name):
    """Whether the TEST keys of our udev rule hold for an interface. The sriov scenario has the real udev."""
    tests = re.findall(r'TEST([=!])="/([^"]+)"', machine[RULES].replace("%k", name))
    return all(any(machine.root.glob(path)) == (operator == "=") for operator, path in tests)


def test_network_services_leave_a_pools_vfs_alone_except_for_the_hosts_own(rt, virt, machine):
    by_route(machine, virt)
    spare = sriov.add_function_interface(machine, 2)
    assert "VF 0 of fh0 is left to the host" in rt.step("plan").text
    rt.settle()
    assert [unmanaged(machine, name) for name in (spare, "fh0v0", "fh0")] == [True, False, False]
    assert 'ENV{NM_UNMANAGED}="1"' in machine[RULES]
    assert "Unmanaged=yes" in machine["etc/systemd/network/00-quietcore-vfs.network"]
    rules = machine[RULES]
    del machine["proc/net/route"]
    assert not rt.tune().changed
    sriov.set_count(machine, 0)
    rt.tune(rt_domains=[guest("a")], rt_allow_disruption=True)
    assert (machine[RULES], vlans_of(virt, "a")) == (rules, [(1, None)])
    sriov.add_function_interface(machine, 0)
    rt.tune(rt_domains=[guest("a")])
    assert unmanaged(machine, "fh0v0")
    rt.step("revert", rt_revert_confirm=True, rt_allow_disruption=True)
    assert "etc/udev" not in machine and "etc/systemd/network" not in machine


@pytest.mark.parametrize("answer", ["Resource temporarily unavailable", "Device or resource busy", "Invalid argument"])
def test_a_vf_in_its_reset_gets_its_flag_afterwards(rt, machine, monkeypatch, answer):
    run, answers = Host.run, [answer] * 2

    def in_reset(host, *argv, **options):
        if "trust" in argv and answers:
            return subprocess.CompletedProcess(argv, 2, "", f"RTNETLINK answers: {answers.pop()}\n")
        return run(host, *argv, **options)

    monkeypatch.setattr(Host, "run", in_reset)
    monkeypatch.setattr(time, "sleep", lambda _seconds: None)
    rt.tune(rt_domains=[guest("a", trust=True)])
    assert (machine.state["functions"][0]["trust"], answers) == (True, [])


def test_a_count_without_its_links_is_refused(rt, machine):
    (machine.root / f"{DEVICES}/{sriov.PORT}/virtfn2").unlink()
    assert "its sriov_numvfs says 4, but it has no virtfn2" in rt.refusal(rt_domains=[guest("a")])

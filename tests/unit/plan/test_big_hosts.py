"""Huge pages, caches, SMT and libvirt's daemons, as NFV servers have them."""

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._domain.document import Document
from ansible_collections.quietcore.linux.plugins.module_utils._domain.tuning import wanted_slots
from ansible_collections.quietcore.linux.plugins.module_utils._machine.host import Host
from fake.machine import CPU

POOLS = "sys/devices/system/node/node0/hugepages"
RESCTRL = "sys/fs/resctrl"
VNF = {"name": "vnf", "cpus": "5-6"}
two_nodes = pytest.mark.parametrize("machine", [{"nodes": 2}], indirect=True)


@pytest.mark.parametrize("machine", [{"threads": 2}], indirect=True)
@pytest.mark.parametrize(
    ("argument", "mds", "isolated"),
    [
        ("mitigations=auto,nosmt", None, [1, 2, 3]),
        ("mitigations=auto,nosmt", "Mitigation: Clear CPU buffers; SMT vulnerable", [1, 2, 3]),
        ("mds=full,nosmt", "Vulnerable; SMT vulnerable", [1, 2, 3]),
        ("mitigations=auto,nosmt", "Not affected", [1, 2, 3, 5, 6, 7]),
        ("l1tf=full", "Vulnerable; SMT vulnerable", [1, 2, 3, 5, 6, 7]),
        ("mitigations=auto", None, [1, 2, 3, 5, 6, 7]),
    ],
)
def test_a_mitigation_takes_the_siblings_of_a_cpu_that_has_its_flaw(rt, machine, argument, mds, isolated):
    if mds:
        machine[f"{CPU}/vulnerabilities/mds"] = mds
    rt.step("plan", rt_isolated_cpus="auto", rt_boot_extra_args=argument)
    assert rt.report("plan")["isolated_cpus"] == isolated


def test_a_page_size_that_the_machine_lacks_is_refused(rt, virt, machine):
    del machine[f"{POOLS}/hugepages-1048576kB"]
    domains = [{**VNF, "memory": "1G", "hugepages": "1G"}]
    assert "no huge pages of that size. Choose from 2M, none" in rt.refusal(rt_domains=domains)
    assert "rt_memory_hugepages[0].size" in rt.refusal(rt_memory_hugepages=[{"size": "1G", "count": 1}])
    assert not rt.step("plan", rt_domains=domains, rt_boot_extra_args="hugepagesz=1G hugepages=1").error


def test_a_pool_that_a_boot_could_not_fill_asks_for_no_further_reboot(rt, machine, monkeypatch):
    write = Host.set_value

    def with_twelve_pages(host, path, value):
        write(host, path, str(min(int(value), 12)) if path.endswith("nr_hugepages") else value)

    monkeypatch.setattr(Host, "set_value", with_twelve_pages)
    rt.variables.update(rt_memory_hugepages=[{"size": "1G", "count": 15}], rt_allow_reboot=True)
    assert rt.tune().result.get("reboot")
    rt.reboot()
    again = rt.tune()
    assert (again.result.get("reboot"), "only 12 of 15 pages" in again.text) == (None, True)
    assert "a reboot does not help" in rt.step("audit").text


@pytest.mark.parametrize(
    ("default_kib", "arguments", "has_memfd"),
    [(2048, "", False), (1048576, "", True), (2048, "default_hugepagesz=1G", True)],
)
def test_2m_pages_need_memfd_where_they_have_no_mount(rt, virt, machine, default_kib, arguments, has_memfd):
    machine["proc/meminfo"] += f"\nHugepagesize: {default_kib} kB"
    virt.define("vnf")
    rt.tune(rt_domains=[VNF], rt_boot_extra_args=arguments)
    assert ("<source type='memfd'/>" in virt.stored("vnf")) == has_memfd


@pytest.mark.parametrize(("nodes", "cells"), [(1, ["1", "1"]), ("0-1", ["0", "1"]), ("2-3", ["2-3", "2-3"])])
def test_a_guests_own_nodes_move_with_its_memory(nodes, cells):
    memnodes = "".join(f"<memnode cellid='{cell}' mode='strict' nodeset='{cell}'/>" for cell in (0, 1))
    document = Document(f"<domain><numatune><memory mode='strict' nodeset='0-1'/>{memnodes}</numatune></domain>")
    for slot, value in wanted_slots(document, {"memory_nodes": nodes}).items():
        document.put(slot, value)
    assert [document.attribute(f"numatune/memnode[cellid={cell}]", "nodeset") for cell in (0, 1)] == cells


@two_nodes
def test_auto_prefers_cpus_that_have_a_node(rt, virt, machine):
    del machine["sys/devices/system/node/node0"]
    rt.step("plan", rt_isolated_cpus="1-7", rt_domains=[{"name": "vnf", "cpus": "auto", "vcpus": 2}])
    assert rt.report("plan")["domains"]["vnf"]["cpus"] == [4, 5]


@two_nodes
def test_a_share_comes_from_the_guests_own_cache_once_that_has_free_ways(rt, virt, machine):
    for cpu in range(8):
        for name, value in {"level": 3, "id": cpu // 4, "shared_cpu_list": "4-7" if cpu > 3 else "0-3"}.items():
            machine[f"{CPU}/cpu{cpu}/cache/index3/{name}"] = value
    virt.define("vnf")
    assert "cache with id 1" in rt.refusal(rt_domains=[{**VNF, "cachetune": [{"size": "2M", "cache_id": 0}]}])
    rt.variables["rt_domains"] = [{**VNF, "cachetune": [{"size": "2M"}]}]
    assert "cannot share out its L3 cache" in rt.walk("rt_hypervisor").error
    machine[f"{RESCTRL}/info/L3/cbm_mask"] = "ff"
    for held, ways in (("fe", 7), ("7f", 7), ("3f", 6)):
        assert "cachetune" not in virt.stored("vnf")
        machine[f"{RESCTRL}/schemata"] = f"    L3:0=0f;1={held}\n    MB:0=100;1=100"
        machine[f"{RESCTRL}/size"] = f"    L3:0={4 * 2**20};1={ways * 2**20}"
        assert (f"the default group holds {ways}" in rt.walk("rt_hypervisor").error) == (ways > 6)
    assert "<cache id='1' level='3'" in virt.stored("vnf")


@pytest.mark.parametrize(
    ("version", "in_use", "daemon"),
    [
        ("9.4", None, "virtqemud"),
        ("9.4", "libvirtd", "libvirtd"),
        ("8.10", None, "libvirtd"),
        ("8.10", "virtqemud", "virtqemud"),
    ],
)
def test_a_rhel_hypervisor_gets_libvirt_and_keeps_its_kind_of_daemon(rt, virt, machine, version, in_use, daemon):
    machine["etc/os-release"] = f'ID="rocky"\nVERSION_ID="{version}"'
    machine.update(rpms=["qemu-img-8.2-1.el9.x86_64"])
    for command in ("dnf", "rpm"):
        machine.add_command(command)
    for name in ("libvirtd", "virtqemud", "virtnetworkd", "virtnodedevd", "virtstoraged"):
        for unit in (f"{name}.socket", f"{name}.service"):
            machine.add_unit(unit, "[Unit]", state="disabled")
    if in_use:
        machine.link(
            f"etc/systemd/system/sockets.target.wants/{in_use}.socket", f"usr/lib/systemd/system/{in_use}.socket"
        )
    rt.tune("domain")
    assert machine.calls("dnf") == ["dnf --assumeyes install libvirt-client python3-libvirt libvirt-daemon-kvm"]
    states = machine.state["units"]
    assert [name for name in ("libvirtd", "virtqemud") if states[f"{name}.socket"][0] == "enabled"] == [daemon]

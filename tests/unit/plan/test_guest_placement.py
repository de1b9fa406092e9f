"""What guests need from a large host: ways of its cache, huge pages on each node, and whole cores."""

import pytest
from fake import libvirt
from fake.machine import CPU

RESCTRL = "sys/fs/resctrl"
POOL = "sys/devices/system/node/node{}/hugepages/hugepages-2048kB/nr_hugepages"
WAY = 2560 * 1024
two_sockets = pytest.mark.parametrize("machine", [{"cpus": 32, "threads": 2, "nodes": 2}], indirect=True)


def sharing(name, cpus, *sizes, **share):
    return {"name": name, "cpus": cpus, "cachetune": [{"size": size, **share} for size in sizes]}


def give_cache(machine, default, **groups):
    """An L3 cache of eleven ways of 2.5 MiB, as a Xeon Gold 6148 has."""
    for name, value in {"cbm_mask": "7ff", "min_cbm_bits": 1, "num_closids": 16}.items():
        machine[f"{RESCTRL}/info/L3/{name}"] = value
    machine[f"{RESCTRL}/schemata"] = f"    L3:0={default:03x}\n    MB:0=100"
    machine[f"{RESCTRL}/size"] = f"    L3:0={f'{default:b}'.count('1') * WAY}\n    MB:0=100"
    for name, mask in groups.items():
        machine[f"{RESCTRL}/{name}/schemata"] = f"    L3:0={mask:03x}"


@pytest.fixture
def guests(rt, virt):
    rt.variables["rt_isolated_cpus"] = "2-7"
    for name in "ab":
        virt.define(name)


@pytest.mark.parametrize(
    ("default", "groups", "sizes", "cause"),
    [
        (0x07F, {}, ["4M"], "which are 2560K each. Choose 2560K or 5M"),
        (0x07F, {}, ["1M"], "Choose 2560K."),
        (0x001, {}, ["28160K"], "not from 1 to 10 whole ways"),
        (0x0F8, {}, ["10M"], "needs 4 free ways in one piece, and the largest has 3"),
        (0x07F, {"dpdk": 0x180}, ["7680K"], "dpdk holds 2"),
        (0x07F, {}, ["10M", "2560K"], "rt_domains[b].cachetune"),
    ],
)
def test_a_share_that_libvirt_would_refuse(rt, virt, machine, guests, default, groups, sizes, cause):
    give_cache(machine, default, **groups)
    domains = [sharing(name, cpus, size) for name, cpus, size in zip("ab", ("2-3", "4-5"), sizes, strict=False)]
    assert cause in rt.refusal(rt_domains=domains)
    assert "cachetune" not in virt.stored("a")


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        ("info/L3/min_cbm_bits", 2, "not from 2 to 10 whole ways"),
        ("info/L3/num_closids", 1, "room for 1 groups"),
        ("info/L3CODE/cbm_mask", "7ff", "without cdp"),
    ],
)
def test_the_limits_of_resctrl(rt, machine, guests, path, value, cause):
    give_cache(machine, 0x07F)
    machine[f"{RESCTRL}/{path}"] = value
    assert cause in rt.refusal(rt_domains=[sharing("a", "2-3", "2560K")])


@pytest.mark.parametrize(
    ("shares", "cause"),
    [
        ([{"size": "5M"}, {"size": "5M"}], "have a share of L3 cache 0 already"),
        ([{"size": "5M"}, {"size": "5M", "vcpus": "0-1"}], "vCPU 1 is in another share too"),
        ([{"size": "5M", "vcpus": "none"}], "for no vCPU"),
    ],
)
def test_shares_that_libvirt_would_not_define(rt, guests, shares, cause):
    assert cause in rt.refusal(rt_domains=[{"name": "a", "cpus": "2-3", "cachetune": shares}])


def test_a_running_guests_own_ways_count_once(rt, virt, machine, guests):
    give_cache(machine, 0x07F)
    a = sharing("a", "2-3", "5M")
    rt.settle(rt_domains=[a])
    virt["a"].create()
    give_cache(machine, 0x07F, **{f"qemu-{virt['a'].ID()}-a-vcpus_1": 0x180})
    assert "the largest has 2" in rt.refusal(rt_domains=[a, sharing("b", "4-5", "7680K")])
    assert not rt.step("plan", rt_domains=[a, sharing("b", "4-5", "5M")]).error
    assert not rt.step("plan", rt_domains=[sharing("a", "2-3", "10M")]).error


def test_the_users_tasks_may_make_room_but_cure_no_size(rt, virt, machine, guests, tmp_path):
    (tmp_path / "own.yml").write_text("[]")
    rt.variables.update(rt_domain_tasks=str(tmp_path / "own.yml"), rt_domains=[sharing("a", "2-3", "5M")])
    assert not rt.step("plan").error
    give_cache(machine, 0x3FF)
    assert "whole ways" in rt.refusal(rt_domains=[sharing("a", "2-3", "4M")])
    assert not rt.step("tune").error
    assert "the default group holds 10" in rt.step("tune_domains").error
    assert "cachetune" not in virt.stored("a")


def with_cells(name, gib=(3, 1), more=""):
    cells = "".join(f"<cell id='{cell}' cpus='{cell}' memory='{size}' unit='GiB'/>" for cell, size in enumerate(gib))
    nodes = "".join(f"<memnode cellid='{cell}' mode='strict' nodeset='{cell}'/>" for cell in (0, 1))
    numa = f"<cpu><numa>{cells}</numa></cpu><numatune>{nodes}</numatune>{more}"
    return libvirt.xml(name, gib=sum(gib)).replace("<devices>", f"{numa}<devices>")


def pools(machine):
    return [int(machine[POOL.format(node)]) for node in (0, 1)]


@two_sockets
@pytest.mark.parametrize("exists", [True, False])
@pytest.mark.parametrize(("cpus", "pages"), [("2,10", [1536, 512]), ("10,11", [0, 2048])])
def test_huge_pages_follow_the_guests_cells(rt, virt, machine, exists, cpus, pages):
    if exists:
        virt.connection.defineXML(with_cells("vnf"))
    entry = {"name": "vnf", "cpus": cpus, "realtime_vcpus": "0-1", "xml": with_cells("vnf")}
    rt.variables.update(rt_isolated_cpus="auto", rt_domains=[entry])
    rt.tune()
    assert pools(machine) == pages
    assert not rt.tune().changed


@two_sockets
def test_another_domains_cells_count_where_they_have_huge_pages(rt, virt, machine):
    backing = "<memoryBacking><hugepages><page size='2' unit='M' nodeset='1'/></hugepages></memoryBacking>"
    virt.connection.defineXML(with_cells("theirs", more=backing))
    virt.define("vnf")
    rt.tune(rt_isolated_cpus="auto", rt_domains=[{"name": "vnf", "cpus": "2-3"}])
    assert pools(machine) == [512, 512]


@two_sockets
def test_the_reserved_pages_are_near_the_reserved_cores_which_plan_shows(rt, virt, machine):
    machine["sys/class/net/lan7/device/numa_node"] = 1
    reserved = {"cores": 1, "near": "lan7", "hugepages": [{"count": 100}, {"count": 7, "node": 0}]}
    rt.variables.update(rt_isolated_cpus="auto", rt_reserved=reserved)
    assert "reserved CPUs 15,31" in rt.step("plan").text
    rt.tune()
    assert pools(machine) == [7, 100]


@two_sockets
def test_near_says_that_it_moves_no_placed_guest(rt, virt, machine):
    machine["sys/class/net/lan7/device/numa_node"] = 1
    virt.define("vnf")
    rt.tune(rt_isolated_cpus="auto", rt_domains=[{"name": "vnf", "cpus": "auto"}])
    ran = rt.tune(rt_isolated_cpus="auto", rt_domains=[{"name": "vnf", "cpus": "auto", "near": "lan7"}])
    assert "rt_domains[vnf].near has no effect: the guest is not on NUMA node 1" in ran.text


@pytest.mark.parametrize("machine", [{"cpus": 12, "threads": 2}], indirect=True)
def test_the_siblings_of_real_time_work_are_neither_free_nor_measured(rt, virt, machine):
    assert machine[f"{CPU}/cpu1/topology/thread_siblings_list"] == "1,7"
    machine.update(services={"loop.service": {"LoadState": "loaded", "ControlGroup": "", "InvocationID": ""}})
    virt.define("vnf", running=True)
    rt.settle(
        rt_isolated_cpus="auto",
        rt_allow_guest_restart=True,
        rt_domains=[{"name": "vnf", "cpus": "auto"}],
        rt_reserved={"cpus": 5},
        rt_workload_services=[{"name": "loop", "cpus": 4}],
    )
    assert (rt.report("plan")["domains"]["vnf"]["cpus"], rt.report("plan")["free_cpus"]) == ([1, 2], [3, 9])
    assert not rt.verify().error
    assert [thread["cpu"] for thread in rt.report("latency")["runs"][0]["threads"]] == [3, 9]
    assert not rt.verify(rt_verify_cpus=7).error

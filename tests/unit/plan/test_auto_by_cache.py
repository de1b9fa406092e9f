"""`rt_isolated_cpus: auto` on machines with several L3 caches in a NUMA node."""

import pytest
from fake.resctrl import add_l3_caches

pytestmark = pytest.mark.parametrize("machine", [{"cpus": 16}], indirect=True)
QUARTERS = ["0-3", "4-7", "8-11", "12-15"]


def housekeeping(rt, **variables):
    ran = rt.step("plan", **{"rt_isolated_cpus": "auto", **variables})
    assert not ran.error, ran.error
    return rt.report("plan")["housekeeping_cpus"]


@pytest.mark.parametrize(
    ("caches", "kept"),
    [
        (QUARTERS, [0, 1, 2, 3]),
        (["0-1,8-9", "2-3,10-11", "4-5,12-13", "6-7,14-15"], [0, 1, 8, 9]),
        (["0-7", "8-15"], [0]),
        (["0-15"], [0]),
    ],
)
def test_housekeeping_takes_a_whole_cache_of_up_to_a_quarter_and_keeps_it(rt, machine, caches, kept):
    add_l3_caches(machine, caches)
    assert housekeeping(rt) == kept
    rt.tune("scheduler", rt_isolated_cpus="auto")
    assert housekeeping(rt) == kept


def test_a_host_that_was_tuned_without_regard_to_caches_keeps_its_cpus(rt, machine):
    rt.settle(rt_isolated_cpus="auto")
    add_l3_caches(machine, QUARTERS)
    assert not rt.tune().changed
    assert housekeeping(rt, rt_sysroot=rt.capture()) == [0]


def test_what_the_inventory_asks_for_comes_first(rt, virt, machine):
    add_l3_caches(machine, QUARTERS)
    virt.define("vnf")
    assert housekeeping(rt, rt_housekeeping_cores=2) == [0, 1]
    assert housekeeping(rt, rt_reserved={"cores": 13}) == [0]
    assert housekeeping(rt, rt_domains=[{"name": "vnf", "cpus": "2-3"}]) == [0]
    assert housekeeping(rt, rt_workload_services=[{"name": "loop", "cpus": 2}]) == [0]
    assert housekeeping(rt, rt_domains=[{"name": "vnf", "cpus": "auto"}]) == [0, 1, 2, 3]

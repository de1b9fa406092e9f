"""The AppArmor rules that a tuned guest needs, where the distribution's profile lacks them."""

import pytest
from fake import libvirt

SHIPPED = "etc/apparmor.d/abstractions/libvirt-qemu"
LOCAL = "etc/apparmor.d/local/abstractions/libvirt-qemu"
WITHOUT_CPUMAP = "  # cpumap r,\n  /sys/devices/system/node/node[0-9]*/meminfo r,\n  / r,\n"
RULE = "/sys/devices/system/node/node[0-9]*/cpumap r,"
GUESTS = [{"name": "vnf", "cpus": "5-6"}]


def rules(machine):
    return [line for line in machine[LOCAL].splitlines() if line and not line.startswith("#")]


@pytest.mark.parametrize("found", [None, "", "/srv/disks/** rwk,"])
def test_the_rule_is_added_beside_the_sites_own_and_revert_takes_it_back(rt, virt, machine, found):
    virt.define("vnf")
    machine[SHIPPED] = WITHOUT_CPUMAP
    if found is not None:
        machine.write(LOCAL, found)
    before = machine.snapshot("proc", "sys")
    assert not rt.settle(rt_domains=GUESTS).changed
    assert rules(machine) == [*filter(None, [found]), RULE]
    rt.revert()
    assert machine.snapshot("proc", "sys") == before


def test_a_rule_that_the_site_adds_later_outlasts_a_revert(rt, virt, machine):
    virt.define("vnf")
    machine[SHIPPED] = WITHOUT_CPUMAP
    rt.settle(rt_domains=GUESTS)
    machine[LOCAL] = f"{machine[LOCAL]}\n/srv/disks/** rwk,"
    assert not rt.step("audit").error
    rt.revert()
    assert machine[LOCAL] == "/srv/disks/** rwk,"


def test_an_audit_fails_once_the_rule_has_gone(rt, virt, machine):
    virt.define("vnf")
    machine[SHIPPED] = WITHOUT_CPUMAP
    rt.settle(rt_domains=GUESTS)
    machine.write(LOCAL, "")
    audit = rt.step("audit")
    assert (bool(audit.error), audit.state(LOCAL)) == (True, "drift")


@pytest.mark.parametrize(
    ("shipped", "guests"),
    [(None, GUESTS), ("   /sys/devices/system/node/*/cpumap r,\n", GUESTS), (WITHOUT_CPUMAP, [])],
    ids=["no AppArmor", "a profile that has the rule", "no guest of ours"],
)
def test_no_rule_is_added_where_none_is_needed(rt, virt, machine, shipped, guests):
    virt.define("vnf")
    if shipped:
        machine[SHIPPED] = shipped
    rt.tune(rt_domains=guests)
    assert LOCAL not in machine


@pytest.mark.parametrize(("pages", "own_memfd"), [("1G", False), ("2M", True)])
def test_huge_pages_through_a_memfd_get_their_rule_for_as_long_as_they_are_used(rt, virt, machine, pages, own_memfd):
    backing = "<memoryBacking><source type='memfd'/></memoryBacking>" * own_memfd
    virt.connection.defineXML(libvirt.xml("vnf").replace("<os>", f"{backing}<os>"))
    machine[SHIPPED] = WITHOUT_CPUMAP
    rt.tune(rt_domains=[{**GUESTS[0], "hugepages": pages}])
    assert ("memfd" in virt.stored("vnf"), rules(machine)) == (True, [RULE, "owner / w,"])
    rt.tune(rt_domains=[{**GUESTS[0], "hugepages": "none"}])
    assert rules(machine) == [RULE]

"""The page's findings, plans and maps of CPUs."""

import json

import pytest
from ansible_collections.quietcore.linux.plugins.plugin_utils._report.cpu_map import map_view
from ansible_collections.quietcore.linux.plugins.plugin_utils._report.page import render_page
from fake.fleet_reports import write_host

CPU = "sys/devices/system/cpu"


def test_a_plan_maps_sockets_caches_services_and_interrupts_and_a_tune_reads_none(rt, machine):
    for cpu in range(8):
        machine[f"{CPU}/cpu{cpu}/topology/physical_package_id"] = str(cpu // 4)
        machine[f"{CPU}/cpu{cpu}/cache/index3/level"] = "3"
        machine[f"{CPU}/cpu{cpu}/cache/index3/shared_cpu_list"] = f"{cpu // 2 * 2}-{cpu // 2 * 2 + 1}"
    machine["proc/interrupts"] = "  CPU0\n 77:  5  PCI-MSI 1-edge  eth9-rx"
    machine["proc/irq/77/smp_affinity_list"] = "0-7"
    machine["proc/irq/77/effective_affinity_list"] = "6"
    machine.add_unit("motor.service")
    rt.play("plan", "plan", rt_isolated_cpus="5-7", rt_workload_services=[{"name": "motor.service", "cpus": "6"}])
    view = map_view(rt.report("plan")["machine"], [])
    assert view["boxes"]["Socket 1"] == {"L3 cache 2, NUMA node 0": [[4], [5]], "L3 cache 3, NUMA node 0": [[6], [7]]}
    assert (view["cells"][6], view["cells"][4]) == (("isolated", "iso S1", 1), ("housekeeping", "hk", 0))
    assert view["intruders"] == [(6, "6", "eth9-rx")]
    rt.tune()
    assert not {"sockets", "caches", "irqs"} & rt.report("plan")["machine"].keys()


def test_a_host_that_could_not_be_planned_is_on_the_page_also_when_it_is_rebuilt(rt):
    groups = {"all": ["node1"], "rt_hosts": ["node1"]}
    rt.play("plan", "plan", groups=groups)
    rt.play("plan", "plan", groups=groups, rt_profile="fastest")
    assert "plan failed: " in (rt.folder / "report.html").read_text()
    (rt.folder / "report.html").unlink()
    rt.step("rebuild_page", groups=groups)
    assert "plan failed: " in (rt.folder / "report.html").read_text()


def test_what_hosts_share_is_said_once(tmp_path):
    for number in range(6):
        write_host(tmp_path, f"h{number}", firmware="2.1" if number else "1.9")
    page = render_page(tmp_path, {}, [f"h{number}" for number in range(6)])
    once = ("a slow finding", "a grave finding", "the reason of knob 7<", "the idle states", 'class="map"')
    assert [page.count(text) for text in once] == [1] * len(once)
    assert page.index("a grave finding") < page.index("a slow finding")
    assert ("R760: firmware" in page, "R760: kernel" in page) == (True, False)


@pytest.mark.parametrize("name", ["assessment.json", "audit.json", "plan.json"])
@pytest.mark.parametrize("content", ["{", json.dumps({"format_version": 1, "passed": True, "machine": {"cores": 3}})])
def test_a_damaged_report_is_named(tmp_path, name, content):
    write_host(tmp_path, "h")
    (tmp_path / "h" / name).write_text(content)
    assert f"{name} is damaged" in render_page(tmp_path, {}, ["h"])


def test_findings_from_before_a_change_are_not_shown_as_what_is_wrong(rt):
    def shown():
        page = render_page(rt.folder, {}, ["node1"])
        return "No CPU is isolated" in page, "Run assess again" in page

    rt.step("assess")
    assessed = rt.report("assessment")
    rt.step("plan")
    rt.step("tune", check=True)
    assert shown() == (True, False)
    rt.settle()
    assert (shown(), rt.report("assessment")) == ((False, True), {**assessed, "outdated": True})
    rt.step("assess")
    rt.tune()
    assert shown() == (False, False)
    rt.revert()
    assert shown() == (False, True)

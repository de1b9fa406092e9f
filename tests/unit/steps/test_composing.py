"""Several roles in a user's own play, each with parameters of its own."""

import json

import pytest
from fake.network import add_interface


@pytest.fixture(autouse=True)
def one_play(rt):
    rt.is_one_play = True


def test_rt_verify_judges_each_role_by_the_parameters_that_it_had(rt, machine):
    rt.tune("irq", rt_irq_banned_cpus=1, rt_skip=["irqbalance"])
    rt.tune("memory", rt_sysctl={"vm.stat_interval": 7})
    assert not rt.verify().error
    machine["proc/irq/61/smp_affinity_list"] = "1"
    assert "should be CPU 0,2-4" in rt.verify().error


def test_a_role_that_tags_leave_out_still_hands_its_parameters_on(rt):
    rt.tune("irq", rt_irq_banned_cpus=1)
    rt.step("begin", groups={"rt_hosts": ["node1"]})
    assert "not live" in rt.verify().error
    assert rt.step("tune", ["irq"], rt_irq_banned_cpus=1, ansible_run_tags=["rt_verify"]).result["skipped"]
    assert not rt.verify().error


def test_rt_verify_knows_the_cpus_that_an_earlier_role_was_given(rt):
    del rt.variables["rt_isolated_cpus"]
    rt.tune("irq", rt_isolated_cpus=6)
    assert (rt.verify().error, rt.report("latency")["runs"][0]["cpus"]) == ("", [6])


def test_a_role_that_brings_another_along_keeps_that_ones_parameters_but_not_its_consent(rt, machine):
    add_interface(machine, "lan7", 2)
    rt.tune("irq", rt_irq_pins=[{"name": "lan1", "cpus": 7}], rt_allow_disruption=True)
    rt.tune("network", rt_network_interfaces=[{"name": "lan7", "classes": [{"name": "a", "cpus": 6}]}])
    assert machine["proc/irq/70/smp_affinity_list"] == "7"
    assert rt.tune("power", rt_power_smt=False).state("smt/control") == "pending"
    rt.tune("irq")
    assert machine["proc/irq/70/smp_affinity_list"] == "0-4"


def test_no_password_is_kept_for_later_roles(rt, virt):
    domains = [{"name": "a", "cpus": "5-6", "image": "/a.img", "memory": "1G", "user_data": {"password": "hush"}}]
    rt.tune("irq", rt_domains=domains, rt_kernel_pro_token="hush")
    assert [path for path in rt.folder.rglob("*") if path.is_file() and "hush" in path.read_text()] == []


def test_null_drops_a_knob_in_any_spelling(rt, machine):
    machine["sys/block/sda/queue/nomerges"] = 0
    company = {"kernel.panic": 5, "kernel.hung_task_timeout_secs": 600, "kernel.watchdog": 1}
    rt.tune(rt_sysctl=company, rt_sysfs={"/sys/block/sda/queue/nomerges": 2})
    site = {**company, "kernel/panic": None, "kernel.watchdog": None}
    rt.tune(rt_sysctl=site, rt_sysfs={"/sys/block/sda/queue/nomerges": None})
    knobs = [machine[f"proc/sys/kernel/{name}"] for name in ("panic", "hung_task_timeout_secs", "watchdog")]
    assert (knobs, machine["sys/block/sda/queue/nomerges"]) == (["0", "600", "0"], "0")


def test_rt_result_adds_up_over_the_roles(rt):
    def after(role, **variables):
        rt.walk(role, **variables)
        return [rt.rt_result[key] for key in ("reboot_pending", "passed", "max_us")]

    measuring = {"rt_max_latency_us": 70, "rt_verify_duration": 1}
    assert after("rt_boot") == after("rt_irq") == [True, None, None]
    assert after("rt_reboot", rt_allow_reboot=True) == [False, None, None]
    assert after("rt_verify", **measuring) == after("rt_irq") == [False, True, 9]
    assert after("rt_verify", **{**measuring, "rt_max_latency_us": 5}) == [False, False, 9]
    planned = json.loads((rt.folder / "node1/plan.json").read_text())
    shared = ("isolated_cpus", "housekeeping_cpus", "reserved_cpus", "free_cpus", "boot_args", "domains")
    assert [rt.rt_result[key] for key in shared] == [planned[key] for key in shared]
    assert rt.rt_result["free_cpus"] == [5, 6, 7]

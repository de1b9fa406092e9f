"""Defaults whose right value depends on the machine."""

import math

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._domain.document import Document
from ansible_collections.quietcore.linux.plugins.module_utils._domain.tuning import differences
from ansible_collections.quietcore.linux.plugins.module_utils._engine.services.unattended import reapply
from ansible_collections.quietcore.linux.plugins.module_utils._machine.fixture import FixtureHost
from ansible_collections.quietcore.linux.plugins.plugin_utils._options import SPECS
from ansible_collections.quietcore.linux.plugins.plugin_utils._plan.build import build_plan
from ansible_collections.quietcore.linux.plugins.plugin_utils._plan.resolve.inputs import read_inputs
from docs.settings import describe_example, options_with, plans
from fake.machine import CPU

FAIR_SERVER = "sys/kernel/debug/sched/fair_server/cpu{}/runtime"
GOVERNOR = f"{CPU}/cpuidle/current_governor"
OOMD = "systemd-oomd.service"


def give_idle_states(machine, driver, states, cpus=range(8)):
    machine[f"{CPU}/cpuidle/current_driver"] = driver
    for cpu in cpus:
        for number, (name, latency) in enumerate(states.items()):
            machine[f"{CPU}/cpu{cpu}/cpuidle/state{number}/name"] = name
            machine[f"{CPU}/cpu{cpu}/cpuidle/state{number}/latency"] = latency


def idle_limits(machine):
    return [machine[f"{CPU}/cpu{cpu}/power/pm_qos_resume_latency_us"] for cpu in (4, 5, 6)]


def event(machine):
    assert reapply(FixtureHost(str(machine.root)), "event")


@pytest.mark.parametrize(
    ("driver", "states", "variables", "wanted"),
    [
        ("intel_idle", {"POLL": 0, "C1": 2, "C1E": 10}, {}, "2"),
        ("intel_idle", {"POLL": 0, "C1": 1, "C1E": 2}, {}, "1"),
        ("acpi_idle", {"POLL": 0, "C1": 0, "C2": 18}, {}, "1"),
        ("acpi_idle", {"POLL": 0}, {}, "3"),
        ("psci_idle", {"WFI": 1, "cpu-sleep": 200}, {}, "n/a"),
        ("haltpoll", {"POLL": 0, "haltpoll idle": 1}, {}, "n/a"),
        ("intel_idle", {"POLL": 0, "C1": 2}, {"rt_power_idle_latency_us": 0}, "n/a"),
        ("intel_idle", {"POLL": 0, "C1": 2}, {"rt_power_idle_latency_us": 40}, "40"),
        ("intel_idle", {"POLL": 0, "C1": 2}, {"rt_power_idle_latency_us": -1}, "0"),
    ],
)
def test_an_isolated_cpu_may_enter_its_first_real_idle_state(rt, machine, driver, states, variables, wanted):
    give_idle_states(machine, driver, states)
    rt.tune("power", **variables)
    assert idle_limits(machine) == ["0", wanted, wanted]
    assert not rt.tune("power", **variables).changed
    rt.revert()
    assert idle_limits(machine) == ["0"] * 3


@pytest.mark.parametrize(
    ("variables", "limits", "arguments"),
    [
        ({}, ["2", "n/a", "n/a"], set()),
        ({"rt_power_housekeeping_idle_latency_us": -1}, ["0", "n/a", "n/a"], set()),
        ({"rt_sysfs": {f"/{CPU}/cpu4/power/pm_qos_resume_latency_us": 9}}, ["9", "n/a", "n/a"], set()),
        ({"rt_boot_idle_poll": True}, ["2", "n/a", "n/a"], {"idle=poll", "processor.max_cstate=1"}),
    ],
)
def test_aggressive_polls_without_the_argument_that_keeps_the_tick(rt, machine, variables, limits, arguments):
    give_idle_states(machine, "intel_idle", {"POLL": 0, "C1": 2})
    rt.tune(rt_profile="aggressive", **variables)
    assert idle_limits(machine) == limits
    assert {"idle=poll", "processor.max_cstate=1"}.intersection(rt.report("plan")["boot_args"]) == arguments
    rt.revert()
    assert idle_limits(machine) == ["0"] * 3


@pytest.mark.parametrize(
    ("entry", "variables", "arguments"),
    [
        (None, {}, []),
        ({}, {}, ["tsc=nowatchdog"]),
        ({"kvmclock": False}, {}, []),
        ({}, {"rt_boot_tsc": "keep"}, []),
        ({}, {"rt_profile": "aggressive"}, ["mce=off", "cpuidle_haltpoll.force=1", "tsc=reliable"]),
        ({}, {"rt_profile": "aggressive", "rt_boot_idle_poll": True}, ["mce=off", "idle=poll", "tsc=reliable"]),
        ({}, {"rt_profile": "aggressive", "rt_boot_idle_poll": False}, ["mce=off", "tsc=reliable"]),
        (None, {"rt_profile": "aggressive"}, ["mce=off", "idle=poll", "tsc=reliable"]),
    ],
)
def test_a_guest_without_a_steady_tsc_gets_what_its_hypervisor_allows(rt, machine, entry, variables, arguments):
    machine["proc/cpuinfo"] = machine["proc/cpuinfo"].replace("nonstop_tsc", "")
    domains = [] if entry is None else [{"name": "node1", "cpus": "0-7", "realtime_vcpus": "5-7", **entry}]
    groups = {"rt_hypervisors": ["kvm1"], "rt_guests": ["node1"]}
    rt.step("plan", machine="guest", groups=groups, hostvars={"kvm1": {"rt_domains": domains}}, **variables)
    assert rt.report("plan")["boot_args"][6:] == arguments


@pytest.mark.parametrize(
    ("kind", "variables", "seconds"),
    [
        ("guest", {}, "604800"),
        ("guest", {"rt_scheduler_guest_mce_polls": True}, "300"),
        ("guest", {"rt_boot_mce": "ignore_ce"}, "300"),
        ("guest", {"rt_sysfs": {"/sys/devices/system/machinecheck/*/check_interval": 0}}, "0"),
        ("host", {"rt_boot_mce": "keep"}, "300"),
    ],
)
def test_a_guest_polls_for_corrected_errors_once_a_week(rt, machine, kind, variables, seconds):
    interval = "sys/devices/system/machinecheck/machinecheck0/check_interval"
    machine[interval] = 300
    assert not rt.step("tune", ["scheduler"], machine=kind, **variables).error
    assert machine[interval] == seconds
    assert not rt.step("tune", ["scheduler"], machine=kind, **variables).changed
    rt.revert()
    assert machine[interval] == "300"


@pytest.mark.parametrize(
    ("kind", "driver", "offered", "variables", "wanted"),
    [
        ("guest", "haltpoll", "ladder menu ", {}, "ladder"),
        ("guest", "haltpoll", "menu haltpoll ", {}, "menu"),
        ("guest", "intel_idle", "ladder menu ", {}, "menu"),
        ("guest", "haltpoll", "ladder menu ", {"rt_power_idle_governor": "keep"}, "menu"),
        ("guest", "haltpoll", "ladder menu ", {"rt_power_idle_latency_us": -1}, "menu"),
        ("host", "intel_idle", "ladder menu ", {}, "menu"),
        ("host", "intel_idle", "ladder menu ", {"rt_profile": "aggressive"}, "ladder"),
        ("host", "intel_idle", "ladder menu teo ", {"rt_power_idle_governor": " TEO"}, "teo"),
    ],
)
def test_cpus_that_poll_get_the_governor_that_stops_the_tick(rt, machine, kind, driver, offered, variables, wanted):
    give_idle_states(machine, driver, {"POLL": 0, "C1": 2})
    machine[f"{CPU}/cpuidle/available_governors"], machine[GOVERNOR] = offered, "menu"
    assert not rt.step("tune", ["power"], machine=kind, **variables).error
    assert machine[GOVERNOR] == wanted
    assert not rt.step("tune", ["power"], machine=kind, **variables).changed
    # The driver's module is unloaded, or another kernel has booted.
    machine[f"{CPU}/cpuidle/current_driver"] = "none"
    rt.revert()
    assert machine[GOVERNOR] == "menu"


def test_a_governor_on_the_kernels_line_is_left_alone(rt, machine):
    machine[f"{CPU}/cpuidle/available_governors"], machine[GOVERNOR] = "ladder teo", "teo"
    machine["proc/cmdline"] += " cpuidle.governor=teo"
    assert not rt.tune("power", rt_profile="aggressive").error
    assert machine[GOVERNOR] == "teo"


def test_the_default_interval_meets_every_phase_of_every_tick():
    interval = SPECS["rt_verify_interval_us"]["default"]
    assert [math.gcd(interval, 10**6 // hertz) for hertz in (100, 250, 300, 1000)] == [1] * 4


def test_each_cpu_goes_by_its_own_table_even_one_that_comes_late(rt, machine):
    give_idle_states(machine, "none", {})
    assert rt.tune("power").state("pm_qos") == "unsupported"
    give_idle_states(machine, "intel_idle", {"POLL": 0, "C1": 1})
    give_idle_states(machine, "intel_idle", {"POLL": 0, "C1E": 2}, cpus=[6])
    event(machine)
    assert idle_limits(machine) == ["0", "1", "2"]
    assert rt.tune("power").state("pm_qos") == "ok"


@pytest.mark.parametrize("isolated", ["5-7", "none"])
def test_the_governor_arrives_with_a_late_driver(rt, machine, isolated):
    governors = [f"{CPU}/cpu{cpu}/cpufreq/scaling_governor" for cpu in range(8)]
    rt.tune("power", rt_isolated_cpus=isolated)
    assert "etc/systemd/system/quietcore-devices.socket" in machine
    for path in governors:
        del machine[path]
    assert reapply(FixtureHost(str(machine.root)), "boot")
    for path in governors:
        machine[path] = "schedutil"
    event(machine)
    assert {machine[path] for path in governors} == {"performance"}


@pytest.mark.parametrize(
    ("variables", "wanted"),
    [
        ({}, "50000"),
        ({"rt_scheduler_fair_server_runtime_us": 500}, "500000"),
        ({"rt_scheduler_fair_server": False}, "0"),
        ({"rt_scheduler_throttling": True}, "50000000"),
    ],
)
def test_the_fair_server_gets_microseconds_on_the_isolated_cpus(rt, machine, variables, wanted):
    for cpu in range(8):
        machine[FAIR_SERVER.format(cpu)] = 50000000
    rt.settle(**variables)
    assert [machine[FAIR_SERVER.format(cpu)] for cpu in (4, 5, 7)] == ["50000000", wanted, wanted]
    rt.revert()
    assert machine[FAIR_SERVER.format(5)] == "50000000"


def test_a_fair_server_under_lockdown_is_named(rt, lockdown):
    assert "can still pause FIFO tasks for 50 ms" in rt.settle().text


@pytest.mark.parametrize(
    ("links", "keeps_psi"),
    [
        ({}, False),
        ({f"etc/systemd/system/multi-user.target.wants/{OOMD}": f"usr/lib/systemd/system/{OOMD}"}, True),
        ({f"usr/lib/systemd/system/multi-user.target.wants/{OOMD}": f"usr/lib/systemd/system/{OOMD}"}, True),
        ({f"run/systemd/units/invocation:{OOMD}": "run/systemd/units/0123"}, True),
        (
            {
                f"etc/systemd/system/multi-user.target.wants/{OOMD}": f"usr/lib/systemd/system/{OOMD}",
                f"etc/systemd/system/{OOMD}": "dev/null",
            },
            False,
        ),
    ],
)
def test_systemd_oomd_keeps_its_input(rt, machine, links, keeps_psi):
    machine[f"usr/lib/systemd/system/{OOMD}"] = "[Service]"
    for link, target in links.items():
        machine.link(link, target)
    rt.tune("boot")
    assert ("psi=0" not in machine.default_line()) == keeps_psi


@pytest.mark.parametrize(
    ("flags", "variables", "disabled"),
    [("hwp", {}, True), ("hwp gfni", {}, False), ("hwp gfni", {"rt_boot_pstate": False}, True)],
)
def test_intel_pstate_stays_from_ice_lake_on(rt, machine, flags, variables, disabled):
    machine["proc/cpuinfo"] = machine["proc/cpuinfo"].replace("pdpe1gb", f"pdpe1gb {flags}")
    rt.tune("boot", rt_profile="aggressive", **variables)
    assert ("intel_pstate=disable" in machine.default_line()) == disabled


def test_irq_work_and_the_rcu_boosters_outrank_a_vcpu(rt, machine):
    threads = {"irq_work/4": 4, "irq_work/5": 5, "rcub/0": 0, "rcub/1": 1}
    for number, (name, cpu) in enumerate(threads.items()):
        machine.add_thread(6_000_000 + number, name, cpu, priority=1)
    rt.tune("scheduler")
    assert list(map(machine.priority, threads)) == [1, 2, 4, 4]
    rt.revert()
    assert list(map(machine.priority, threads)) == [1] * 4


@pytest.mark.parametrize(("variables", "wanted"), [({}, "0"), ({"rt_scheduler_numa_balancing": True}, "1")])
def test_numa_balancing_is_off(rt, machine, variables, wanted):
    machine["proc/sys/kernel/numa_balancing"] = 1
    rt.tune("scheduler", **variables)
    assert machine["proc/sys/kernel/numa_balancing"] == wanted


@pytest.mark.parametrize(
    ("domain", "hinted"),
    [
        ({"cpus": "5-6"}, True),
        ({"cpus": "4-5"}, False),
        ({"cpus": "5-6", "dedicated_cpus": False}, False),
        ({"cpus": "5-6", "host_passthrough": False}, False),
    ],
)
def test_a_guest_is_told_when_its_cpus_are_its_own(domain, hinted):
    domains = [{"name": "vnf", "image": "/vnf.img", "memory": "1G", **domain}]
    plan = plans({"": ("hypervisor", {"rt_domains": domains})})[""]
    document = Document("<domain type='kvm'><memory>1048576</memory><vcpu>2</vcpu></domain>")
    for slot, (_before, after) in differences(document, plan.concerns["domain"]["settings"][0]["value"]).items():
        document.put(slot, after)
    assert document.attribute("features/kvm/hint-dedicated", "state") == ("on" if hinted else "")
    # libvirt refuses the hint with any other CPU.
    assert not hinted or document.attribute("cpu", "mode") == "host-passthrough"
    document.put("features/kvm/hint-dedicated", "")
    assert not document.find("features/kvm")


@pytest.mark.parametrize(
    ("entry", "guests", "is_kept"),
    [
        ({}, [], False),
        ({"invariant_tsc": True}, ["vnf"], False),
        ({"invariant_tsc": True, "host": "vnf1"}, ["vnf1"], False),
        ({"invariant_tsc": True}, ["other"], True),
    ],
)
def test_tsc_adjust_stays_only_where_hiding_it_would_start_the_guests_watchdog(entry, guests, is_kept):
    options = options_with(
        {"rt_domains": [{"name": "vnf", "image": "/vnf.img", "memory": "1G", "cpus": "5-6", **entry}]}
    )
    inputs = read_inputs(options, describe_example(), kind="hypervisor", sources={}, tuned_guests=guests)
    (setting,) = build_plan(inputs, ["domain"]).concerns["domain"]["settings"]
    assert setting["options"].get("keeps_tsc_adjust", False) == is_kept

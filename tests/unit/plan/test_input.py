"""What users write in inventories: the layout that follows, or the refusal."""

import pytest
from fake import libvirt
from fake.machine import CPU


@pytest.mark.parametrize("value", ["5-7", "5-N", [5, 6, 7], (7, 6, 5), " 5, 6 ,7, ", "4-7,^4", "5-7,6"])
def test_one_layout_reaches_arguments_masks_and_irqbalance(rt, machine, value):
    rt.tune(rt_isolated_cpus=value)
    assert "isolcpus=managed_irq,domain,5-7 nohz_full=5-7 rcu_nocbs=5-7 irqaffinity=0-4 " in machine.default_line()
    assert int(machine["proc/irq/default_smp_affinity"], 16) == 0b11111
    assert "IRQBALANCE_BANNED_CPULIST=5-7\n" in machine["etc/default/irqbalance"]


@pytest.mark.parametrize(
    ("value", "way_out"),
    [
        (None, "auto"),
        ("", "auto or none"),
        ([], "auto or none"),
        (2.5, "commas"),
        (True, "2-5"),
        ("6-2", "lower CPU first"),
        ("5-9", "Choose from 1-7"),
        ("0-7", "Choose from 1-7"),
        (0, "boot CPU"),
        ("3,x", "2-5"),
        ("1-99999", "8192"),
    ],
)
def test_bad_cpu_lists(rt, value, way_out):
    message = rt.refusal(rt_isolated_cpus=value)
    assert "rt_isolated_cpus" in message
    assert way_out in message
    assert value is None or repr(value) in message


def test_offline_cpus(rt, machine):
    machine[f"{CPU}/online"] = "0-2,5-7"
    assert "CPU 3 is absent, offline" in rt.refusal(rt_isolated_cpus="3")
    rt.tune(rt_isolated_cpus="6-7")
    assert rt.report("plan")["housekeeping_cpus"] == [0, 1, 2, 5]


def test_none_leaves_no_bare_argument(rt, machine):
    rt.tune(rt_isolated_cpus="NONE")
    assert rt.report("plan")["boot_args"] == ["mce=ignore_ce", "tsc=nowatchdog"]
    assert machine["proc/irq/61/smp_affinity_list"] == "0-7"


@pytest.mark.parametrize("machine", [{"cpus": 16, "threads": 2, "nodes": 2}], indirect=True)
def test_auto_keeps_whole_cores_on_each_node(rt, machine):
    rt.step("plan", rt_isolated_cpus=" Auto")
    assert rt.report("plan")["housekeeping_cpus"] == [0, 4, 8, 12]
    rt.step("plan", rt_isolated_cpus="auto", rt_housekeeping_cores="2")
    assert rt.report("plan")["housekeeping_cpus"] == [0, 1, 4, 5, 8, 9, 12, 13]
    assert "splits the SMT core of CPUs 3,11" in rt.step("plan", rt_isolated_cpus=3).text


def test_auto_keeps_little_cores_for_housekeeping(rt, machine):
    for cpu in range(8):
        machine[f"{CPU}/cpu{cpu}/cpu_capacity"] = 1024 if cpu < 4 else 400
    rt.step("plan", rt_isolated_cpus="auto", rt_housekeeping_cores=3)
    assert rt.report("plan")["housekeeping_cpus"] == [0, 4, 5]


@pytest.mark.parametrize("machine", [{"threads": 2}], indirect=True)
def test_the_plan_is_the_same_before_and_after_smt_goes_off(rt, machine):
    rt.variables.update(rt_isolated_cpus="auto", rt_power_smt=False)
    assert rt.tune().state("smt/control") == "pending"
    before = rt.report("plan")
    assert (before["isolated_cpus"], machine[f"{CPU}/smt/control"]) == ([1, 2, 3], "on")
    machine[f"{CPU}/online"] = "0-3"
    rt.reboot()
    assert machine[f"{CPU}/smt/control"] == "off"
    assert "pending" not in rt.tune().text
    assert rt.report("plan")["boot_args"] == before["boot_args"]


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("rt_isolated_cpu", "rt_isolated_cpus"),
        ("rt_isolate_cpus", "rt_isolated_cpus"),
        ("RT_ALLOW_REBOOT", "rt_allow_reboot"),
        ("rt_verify_duratoin", "rt_verify_duration"),
        ("rt_max_latency", "rt_max_latency_us"),
        ("rt_irq_ballance", "rt_irq_balance"),
    ],
)
def test_near_misses_are_refused_whichever_role_runs(rt, name, meant):
    assert f"{name}=1: there is no such variable. Did you mean {meant}?" in rt.refusal("memory", **{name: 1})


def test_the_users_own_variables_are_not_near_misses(rt):
    assert not rt.step("plan", rt_app_name="x", rt_machine={}, rtc_device=1, rt_kernel_result={}).error


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"rt_boot_loader": "lilo"}, "Choose from auto, grub"),
        ({"rt_allow_reboot": "perhaps"}, "type bool"),
        ({"rt_housekeeping_cores": True}, "boolean"),
        ({"rt_memory_stat_interval": 0}, "from 1s to 1d"),
        ({"rt_network_undo_timeout": "2h"}, "from 5s to 1h"),
        ({"rt_domain_boot_timeout": "soon"}, "not a duration"),
        ({"rt_boot_extra_args": {"mitigations": False}}, "quotes"),
        ({"rt_boot_extra_args": "x=" + "y" * 2000}, "too long"),
        ({"rt_boot_extra_args": "hugepagesz=1G hugepages=16"}, "can spare"),
        ({"rt_boot_extra_args": "isolcpus=3"}, "rt_isolated_cpus decides"),
        ({"rt_boot_extra_args": "a='b'"}, "unchanged"),
        ({"rt_boot_extra_args": 'a="b'}, "not closed"),
        ({"rt_boot_extra_args": {"a": "b\nc"}}, "unchanged"),
        ({"rt_boot_extra_args": "root=/dev/sdb1"}, "decides how the machine boots"),
        ({"rt_boot_remove_args": "root"}, "may not boot"),
        ({"rt_kernel_version": "$(reboot)"}, "uname -r"),
        ({"rt_kernel_packages": ["--purge"]}, "package name"),
        ({"rt_sysctl": {"../../etc/passwd": 1}}, "not a sysctl"),
        ({"rt_sysctl": {"vm.swappiness": "1\nkernel.panic=1"}}, "one line"),
        ({"rt_sysfs": {"/sys/../etc/passwd": 1}}, "under /sys"),
        ({"rt_scheduler_thread_priorities": {"rcuc": 100}}, "1 to 99"),
        ({"rt_irq_banned_cpus": "0-4"}, "no CPU is left"),
        ({"rt_sysroot": "/srv/dump"}, "only plan"),
    ],
)
def test_other_bad_input(rt, variables, cause):
    message = rt.refusal(**variables)
    assert next(iter(variables)) in message
    assert cause in message


def test_words_in_any_case_and_booleans_as_text(rt):
    ran = rt.tune(rt_profile=" Aggressive", rt_allow_reboot="false", rt_irq_balance=False)
    assert "reboot" not in ran.result
    assert "irqbalance.service" in ran.outcome["changed"]
    assert rt.report("plan")["boot_args"][6:] == [
        *["mce=off", "intel_pstate=disable", "pcie_aspm.policy=performance", "tsc=reliable"],
    ]


@pytest.mark.parametrize(
    ("profile", "more"), [("standard", ["tsc=nowatchdog"]), ("aggressive", ["mce=off", "idle=poll", "tsc=reliable"])]
)
def test_guests_get_no_hardware_arguments(rt, profile, more):
    rt.step("plan", machine="guest", rt_profile=profile)
    assert rt.report("plan")["boot_args"][6:] == more


def test_a_kernel_before_5_6_gets_no_flag_that_it_would_choke_on(rt, machine):
    machine["proc/sys/kernel/osrelease"], machine["proc/sys/kernel/version"] = "5.4.61-rt37", "#1 PREEMPT_RT"
    rt.step("plan")
    assert rt.report("plan")["boot_args"][0] == "isolcpus=domain,5-7"


@pytest.mark.parametrize(
    "variables",
    [
        {"rt_kernel_installed": {"changed": False, "rc": 0}},
        {"rt_domain": "example.org"},
        {"rt_tune": True},
        {"rt_report_url": "x", "rt_domain_pass": "x", "rt_profile_name": "x", "rt_kernel_version_wanted": "6.1"},
    ],
)
def test_a_registered_result_or_another_roles_variable_is_no_near_miss(rt, variables):
    assert not rt.step("plan", **variables).error


def test_a_near_miss_does_not_show_its_text(rt):
    message = rt.refusal(rt_domain_url="HUSH")
    assert ("rt_domain_url: there is no such variable" in message, "HUSH" in message) == (True, False)


def test_a_name_is_not_taken_for_a_secret(rt):
    message = rt.refusal(group_names=["rt_hypervisors"], rt_domains=[{"name": "tokyo1", "cpus": "5-99"}])
    assert "rt_domains[tokyo1].cpus='5-99'" in message


def test_a_guest_cannot_also_be_a_hypervisor(rt):
    domains = [{"name": "a", "cpus": "5"}]
    assert "one of the two groups" in rt.refusal(group_names=["rt_guests", "rt_hypervisors"], rt_domains=domains)


def test_a_name_in_rt_skip_that_matches_nothing_is_named(rt):
    text = rt.step("plan", ["irq"], rt_skip=["kernel.watchdgo", "kernel.watchdog", "/etc/sysctl.d/*"]).text
    assert ("watchdgo matches no setting" in text, "Did you mean kernel.watchdog?" in text) == (True, True)
    assert text.count("matches no setting") == 1


@pytest.mark.parametrize(
    "path",
    [
        f"{CPU}/cpu[1-2]*/cpufreq/scaling_governor",
        f"{CPU}/cpu2/cpufreq/scaling_governor",
        f"{CPU}/alias/scaling_governor",
    ],
)
def test_a_knob_of_the_users_takes_over_from_ours_and_gives_it_back(rt, machine, path):
    def governors():
        return [machine[f"{CPU}/cpu{cpu}/cpufreq/scaling_governor"] for cpu in (2, 3)]

    machine.link(f"{CPU}/alias", f"{CPU}/cpu2/cpufreq")
    rt.tune("power")
    assert [rt.tune("power", rt_sysfs={f"/{path}": "ondemand"}).changed for _run in range(2)] == [True, False]
    assert governors() == ["ondemand", "performance"]
    rt.tune("power")
    assert governors() == ["performance"] * 2
    rt.revert()
    assert governors() == ["powersave"] * 2


def test_a_knob_that_another_role_sets_is_refused(rt):
    pattern = "/sys/devices/system/node/*/hugepages/hugepages-2048kB/nr_hugepages"
    assert "rt_memory_hugepages also sets" in rt.refusal(rt_sysfs={pattern: 4}, rt_memory_hugepages=[{"count": 8}])


def test_a_mask_must_be_text_and_is_compared_by_its_bits(rt, machine):
    path = "sys/devices/virtual/workqueue/cpumask"
    assert "in quotes" in rt.refusal(rt_sysfs={f"/{path}": 0o30})
    assert "looks like a mask" in rt.refusal(rt_isolated_cpus="00000030")
    rt.tune("scheduler", rt_sysfs={f"/{path}": "00000030"})
    machine[path] = "30"
    assert not rt.tune("scheduler", rt_sysfs={f"/{path}": "00000030"}).changed


@pytest.mark.parametrize("given", ["audit=0, nosoftlockup", "audit=0 , nosoftlockup,", ["audit=0,", "nosoftlockup"]])
def test_commas_between_boot_arguments(rt, given):
    rt.step("plan", rt_boot_extra_args=given)
    assert rt.report("plan")["boot_args"][-2:] == ["audit=0", "nosoftlockup"]
    assert "a space ends an argument" in rt.refusal(rt_boot_extra_args="console=ttyS0, 115200")


def test_an_offline_plan_opens_no_libvirt_and_runs_nothing(rt, machine, virt):
    virt.define("a", vcpus=4)
    machine.use_loader("u-boot-env")
    offline = {"rt_sysroot": str(machine.root), "rt_boot_uboot_variable": "setargs_mmc"}
    calls = machine.calls()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(libvirt.binding(), "open", None)
        assert not rt.step("plan", rt_domains=[{"name": "a", "cpus": "5-6"}], **offline).error
    assert machine.calls() == calls

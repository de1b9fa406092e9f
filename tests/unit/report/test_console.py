"""What a person reads."""

import pytest
from ansible_collections.quietcore.linux.plugins.plugin_utils._report.fleet import host_lines
from fake.machine import CPU

DOMAIN = (
    "<domain><name>a</name><memory>1048576</memory><vcpu>2</vcpu><devices><graphics passwd='hush'/></devices></domain>"
)


def diff_of(ran, header):
    return next(one for one in ran.result["diff"] if one["after_header"] == header)


def test_every_change_is_named_under_its_role_with_its_cost(rt):
    ran = rt.tune(rt_profile="aggressive")
    assert all(target.replace("{cpu}", "*") in ran.text for target in ran.outcome["changed"])
    assert (
        "rt_scheduler changed:\n"
        "  stop the lockup detectors (kernel.nmi_watchdog: 1 -> 0, kernel.watchdog: 1 -> 0)\n"
        "    cost: A lockup is no longer reported, and no longer causes a panic\n"
    ) in ran.text
    for wanted in ("no limit -> no latency at all", "CPU 0-7 -> CPU 0-4", "corrupt data unnoticed [mce]"):
        assert wanted in ran.text
    assert [word for word in ("{cpu}", "n/a", "0000001f") if word in ran.text] == []


def test_the_name_that_is_shown_works_in_rt_skip(rt, machine):
    name = f"/{CPU}/cpu*/cpufreq/scaling_governor"
    assert name in rt.step("plan").text
    rt.tune("power", rt_skip=[name])
    assert machine[f"{CPU}/cpu3/cpufreq/scaling_governor"] == "powersave"


def test_hosts_say_once_what_they_share(rt):
    outcomes = {name: rt.step("plan", rt_isolated_cpus=cpus).outcome for name, cpus in (("a", 7), ("b", 7), ("c", 6))}
    lines = host_lines(outcomes)
    assert [line for line in lines if not line.startswith(" ")] == ["a, b, c:", "a, b:", "c:"]
    assert [sum(text in line for line in lines) for text in ("kernel.watchdog", "bans CPU 7", "bans CPU 6")] == [1] * 3


@pytest.mark.parametrize("how", ["check", "offline", "tune"])
def test_the_diff_is_the_whole_kernel_line(rt, machine, how):
    variables = {"check": {"check": True}, "offline": {"check": True, "rt_sysroot": str(machine.root)}}.get(how, {})
    before = machine.default_line().split()[1:]
    diff = diff_of(rt.step("tune", ["boot"], rt_boot_remove_args="quiet", **variables), "kernel command line")
    rt.tune("boot", rt_boot_remove_args="quiet")
    assert (diff["before"].split(), diff["after"].split()) == (before, machine.default_line().split()[1:])
    assert ("quiet" in before, "nohz_full=5-7" in diff["after"]) == (True, True)


def test_the_diff_of_a_tune_shows_an_argument_that_comes_back(rt):
    rt.tune("boot", rt_boot_remove_args="quiet")
    assert "quiet" in diff_of(rt.tune("boot", rt_isolated_cpus=7), "kernel command line")["after"].split()


@pytest.mark.parametrize("how", ["existing", "absent", "offline"])
def test_the_diff_has_each_domains_xml_and_none_of_its_secrets(rt, machine, virt, how):
    if how == "existing":
        virt.define("a", vcpus=2)
    domains = [{"name": "a", "cpus": "5-6", "xml": DOMAIN}]
    ran = rt.step("plan", rt_domains=domains, rt_sysroot=str(machine.root) if how == "offline" else None)
    diff = diff_of(ran, "domain a")
    assert '  <cputune>\n    <vcpupin vcpu="0" cpuset="5"/>\n' in diff["after"]
    assert ("vcpupin" in diff["before"], "hush" in str(ran.result)) == (False, False)


def test_long_steps_say_what_they_wait_for(rt, virt):
    virt.define("a", running=True)
    rt.machine.use_loader("grub")
    rt.walk("rt_hypervisor", rt_allow_reboot=True, rt_allow_guest_restart=True)
    assert rt.said[:3] == [
        "node1: installing linux-image-rt-amd64 unless it is there. This can take some minutes.",
        "node1: waiting up to 300 s for its guests to shut down",
        "node1: rebooting on trial, and waiting up to 2700 s for it to return",
    ]
    rt.said.clear()
    rt.tune()
    assert rt.said == []


def test_a_revert_never_advises_tune(rt):
    rt.settle()
    assert "\nnext: run revert without --check" in rt.step("revert", check=True).text
    assert "\nnext: run revert with -e rt_allow_reboot" in rt.step("revert", rt_revert_confirm=True).text

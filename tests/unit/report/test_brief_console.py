"""What a plan shows without -v, and what it only counts."""

import re

import pytest
import yaml
from ansible_collections.quietcore.linux.plugins.plugin_utils._options import SPECS
from ansible_collections.quietcore.linux.plugins.plugin_utils._report.changes import about_argument
from ansible_collections.quietcore.linux.plugins.plugin_utils._report.fleet import host_lines
from ansible_collections.quietcore.linux.plugins.plugin_utils._report.lines import outcome_lines
from lab.places import PROJECT

SHORT_COSTS = yaml.safe_load((PROJECT / "plugins/plugin_utils/_report/short_costs.yml").read_text())


def brief(ran):
    """The short form, with its paragraphs on one line each."""
    return "\n".join(outcome_lines(ran.outcome, brief=True)).replace("\n    ", " ")


def test_defaults_are_counted_with_their_costs(rt):
    ran = rt.step("plan")
    differing = [one for one in rt.report("plan")["settings"] if one["state"] == "drift"]
    assert sum(map(int, re.findall(r": (\d+) settings?", brief(ran)))) == len(differing)
    assert ("kernel.watchdog" in brief(ran), "kernel.watchdog" in ran.text) == (False, True)
    for text in ("no swap or hibernation", "real-time users can hang a CPU", "for the next boot: grub default kernel"):
        assert text in brief(ran)


def test_a_cost_with_no_short_form_is_shown_whole(rt):
    assert "A hardware error can corrupt data unnoticed [mce]" in brief(rt.step("plan", rt_profile="aggressive"))


def test_each_cost_of_the_standard_profile_has_a_short_form(rt, machine):
    assert re.findall(r"\[\w+\]", brief(rt.step("plan", rt_sysroot=str(machine.root)))) == []


def test_each_short_cost_stands_for_a_cost():
    assert [name for name in SHORT_COSTS if "cost" not in (SPECS.get(name) or about_argument(name))] == []


@pytest.mark.parametrize("offline", [False, True])
@pytest.mark.parametrize(
    ("variables", "shown"),
    [
        ({"rt_sysctl": {"kernel.panic": 9}}, r"kernel.panic: (0 -> )?9"),
        ({"rt_memory_stat_interval": 10}, r"vm.stat_interval: (1 -> )?10"),
        ({"rt_irq_banned_cpus": "4"}, r"irqbalance: .*4-7"),
        ({"rt_boot_remove_args": "quiet"}, r"; without quiet"),
        ({"rt_irq_pins": [{"name": "lan1", "cpus": 7}]}, r"interrupts .*lan1"),
    ],
)
def test_what_the_inventory_asks_for_is_shown(rt, machine, variables, shown, offline):
    where = {"rt_sysroot": str(machine.root)} if offline else {}
    assert re.search(shown, brief(rt.step("plan", **where, **variables)))
    assert not re.search(shown, brief(rt.step("plan", **where)))


def test_a_long_list_of_the_users_own_is_whole_in_both_forms(rt, machine):
    names = [f"vm.knob{number:02}" for number in range(30)]
    for name in names:
        machine[f"proc/sys/{name.replace('.', '/')}"] = 0
    ran = rt.step("plan", rt_sysctl=dict.fromkeys(names, 1))
    assert [name for name in names if name not in brief(ran) or name not in ran.text] == []


def test_a_setting_that_goes_back_is_shown(rt):
    rt.tune(rt_sysctl={"kernel.panic": 9})
    assert "kernel.panic: put back as it was found" in brief(rt.step("plan"))


def test_an_audit_folds_only_defaults(rt):
    ran = rt.step("audit", rt_memory_stat_interval=20)
    assert ("more settings, which -v lists" in brief(ran), "more settings" in ran.text) == (True, False)
    assert "drift: vm.stat_interval: is 1, should be 20" in brief(ran)


def test_hosts_with_the_same_plan_take_the_lines_of_one(rt):
    outcome = rt.step("plan").outcome
    assert host_lines(dict.fromkeys("abc", outcome), brief=True) == [
        "a, b, c:",
        *host_lines({"a": outcome}, brief=True)[1:],
    ]

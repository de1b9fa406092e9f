from xml.etree import ElementTree

import pytest
from ansible_collections.quietcore.linux.plugins.plugin_utils._plan.input.batches import batch_size, plan_batches
from ansible_collections.quietcore.linux.plugins.plugin_utils._report import fleet
from ansible_collections.quietcore.linux.plugins.plugin_utils._report.files import file_name
from ansible_collections.quietcore.linux.plugins.plugin_utils._report.lines import outcome_lines
from ansible_collections.quietcore.linux.plugins.plugin_utils._report.outcome import new_outcome


def outcome(in_turn=False, measured="", **fields):
    made = {**new_outcome(), "action": "verify", **fields}
    made["rollout"]["in_turn"], made["evidence"]["measured"] = in_turn, measured
    return made


OUTCOMES = {
    "a": outcome(error="CPU 2: cyclictest measured 81 us, over the limit of 70 us. Report: /r/a/latency.json"),
    "b": outcome(error="CPU 2: cyclictest measured 412 us, over the limit of 70 us. Report: /r/b/latency.json"),
    "c": outcome(error="unreachable: no route to 192.0.2.1", unreachable=True),
    "<d>": outcome(error="\x1b[0m ]]> & <b>"),
    "e": outcome(in_turn=True),
    "f": outcome(measured="judged"),
}


def test_hosts_with_the_same_fault_are_grouped_and_lost_ones_fail():
    summary = fleet.summary_of("verify", OUTCOMES)
    assert [group["hosts"] for group in summary["faults"]] == [["a", "b"], ["c"], ["<d>"], ["e"]]
    assert {status: count for status, count in summary["counts"].items() if count} == {
        "unreachable": 2,
        "failed": 3,
        "ok": 1,
    }
    assert fleet.table(summary, OUTCOMES)[-1] == "verify: FAILED, 5 of 6 host(s) failed"


def test_junit_is_well_formed_whatever_hosts_say():
    suite = ElementTree.fromstring(fleet.junit(fleet.summary_of("verify", OUTCOMES), OUTCOMES))
    assert (suite.get("tests"), suite.get("failures")) == ("6", "5")
    assert suite.find("testcase[@name='<d>']/failure").get("message").endswith("]]> & <b>")


def test_an_empty_run_fails():
    summary = fleet.summary_of("audit", {})
    assert (summary["passed"], ElementTree.fromstring(fleet.junit(summary, {})).get("failures")) == (False, "1")


@pytest.mark.parametrize("name", ["..", ".", "../x", "a/b", "/etc"])
def test_a_name_cannot_leave_the_report_folder(name):
    assert "/" not in file_name(name)
    assert not file_name(name).startswith(".")


def test_batches():
    assert [batch_size(value, 10) for value in (3, " 25 %", "1%")] == [3, 2, 1]
    assert plan_batches(["z"], list("abc"), 2) == [["z"], ["a", "b"], ["c"]]


@pytest.mark.parametrize(
    "variables",
    [{"rt_serial": 0}, {"rt_serial": "all"}, {"rt_reboot_drain_tasks": "absent.yml"}, {"rt_max_reboots": -1}],
)
def test_a_mistake_in_the_rollout_stops_the_first_write(rt, variables):
    assert next(iter(variables)) in rt.refusal(**variables)


@pytest.mark.parametrize("action", ["plan", "tune", "audit", "verify"])
def test_a_missing_sudo_password_names_the_option(action):
    lines = outcome_lines(outcome(action=action, error="Task failed: Missing sudo password"))
    assert lines[-1] == "next: run again with -K, which asks for the password"

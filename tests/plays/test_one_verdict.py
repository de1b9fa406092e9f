"""No pass outlives a later attempt that failed, in the playbooks and with the role in a user's own play."""

import json
import re
from xml.etree import ElementTree

import pytest
from fake.driver import Driver
from fake.machine import FakeMachine

SOUND = "rt_isolated_cpus=5-7 rt_max_latency_us=70 rt_verify_duration=1"
OWN_PLAY = """
- hosts: rt_hosts
  gather_facts: false
  tasks:
    - block:
        - import_role: {name: quietcore.linux.rt_verify}
      always:
        - debug: {msg: "rt_result says {{ rt_result.passed }}"}
"""


@pytest.fixture
def passed(tmp_path, monkeypatch):
    """The host node1 is tuned, and has passed the playbook verify. Gives its driver."""
    with monkeypatch.context() as patch:
        rt = Driver(FakeMachine(tmp_path / "node1").create(realtime=True), tmp_path / "rt-reports", patch)
        rt.settle()
        assert rt.play("verify", "prepare_measuring", "start_measuring", "wait", "judge")["passed"]
    (tmp_path / "own.yml").write_text(OWN_PLAY)
    (tmp_path / "fails.yml").write_text("- fail: {msg: the rig is stuck}")
    (tmp_path / "works.yml").write_text("- debug: {msg: the rig is free}")
    (tmp_path / "loses.yml").write_text(f"- ping:\n  vars: {json.dumps(unreachable(tmp_path))}")
    return rt


def unreachable(folder):
    (folder / "ssh").write_text("#!/bin/sh\necho 'no route to host' >&2\nexit 255\n")
    (folder / "ssh").chmod(0o755)
    return {"ansible_connection": "ssh", "ansible_ssh_executable": str(folder / "ssh")}


def page_says(rt):
    page = rt.folder / "report.html"
    return re.search(r'"badge (\w+)', page.read_text())[1] if page.exists() else None


def runs_say(rt):
    runs = [json.loads(path.read_text()) for path in rt.folder.glob("node1/*/*/latency.json")]
    return [run["passed"] for run in sorted(runs, key=lambda run: run["sequence"])]


@pytest.mark.parametrize("own", [False, True], ids=["playbook", "role"])
@pytest.mark.parametrize(
    ("variables", "runs"),
    [
        pytest.param({"rt_max_latency_us": "40us"}, [True], id="argument spec"),
        pytest.param({"rt_max_latency_us": "{{ missing }}"}, [True], id="undefined"),
        pytest.param({"rt_verify_duration": "soon"}, [True], id="bad variable"),
        pytest.param({"ansible_connection": "shh"}, [True], id="bad connection"),
        pytest.param(unreachable, [True], id="unreachable"),
        pytest.param({"rt_verify_before_tasks": "fails.yml"}, [True], id="before"),
        pytest.param({"rt_verify_after_tasks": "fails.yml"}, [True, False], id="after"),
        pytest.param({"rt_verify_after_tasks": "loses.yml"}, [True, False], id="lost after"),
    ],
)
def test_a_failed_attempt_leaves_no_pass(play, passed, tmp_path, own, variables, runs):
    variables = variables(tmp_path) if callable(variables) else variables
    played = play(tmp_path / "own.yml" if own else "verify", {"node1": SOUND}, **variables)
    assert (played.status != 0, passed.report("latency")["passed"], runs_say(passed)) == (True, False, runs)
    assert page_says(passed) != "passed"
    assert not re.search("rt_result says True|PASSED|Traceback", played.output)
    if (passed.folder / "summary.json").exists():
        assert json.loads((passed.folder / "summary.json").read_text())["passed"] is False


@pytest.mark.parametrize("own", [False, True], ids=["playbook", "role"])
def test_tasks_that_succeed_after_the_measurement_leave_its_pass(play, passed, tmp_path, own):
    played = play(tmp_path / "own.yml" if own else "verify", {"node1": SOUND}, rt_verify_after_tasks="works.yml")
    assert (played.status, passed.report("latency")["passed"], runs_say(passed)) == (0, True, [True, True])
    assert (page_says(passed), "latency PASSED" in played, "rt_result says True" in played) == ("passed", True, own)


def test_a_second_role_with_a_bad_parameter_takes_back_the_pass_of_the_first(play, passed, tmp_path):
    role = {"role": "quietcore.linux.rt_verify", "rt_report_dir": "elsewhere"}
    roles = [role, {**role, "rt_max_latency_us": "40us"}]
    (tmp_path / "own.yml").write_text(json.dumps([{"hosts": "all", "gather_facts": False, "roles": roles}]))
    assert play(tmp_path / "own.yml", {"node1": SOUND}).status == 2
    assert passed.report("latency")["passed"] is True
    passed.folder = tmp_path / "elsewhere"
    assert (passed.report("latency")["passed"], page_says(passed), runs_say(passed)) == (False, "failed", [True])


@pytest.mark.parametrize("how", ["twice", "skipped tag", "other tag", "condition", "check mode", "its check mode"])
def test_a_play_that_ends_well_takes_no_pass_away(play, passed, tmp_path, how):
    keywords = {"condition": {"when": False}, "its check mode": {"check_mode": True}}
    role = {"role": "quietcore.linux.rt_verify", **keywords.get(how, {})}
    roles = [role] * (2 if how == "twice" else 1)
    (tmp_path / "own.yml").write_text(json.dumps([{"hosts": "all", "gather_facts": False, "roles": roles}]))
    arguments = {"skipped tag": ["--skip-tags=rt_verify"], "other tag": ["--tags=nginx"], "check mode": ["--check"]}
    assert play(tmp_path / "own.yml", {"node1": SOUND}, *arguments.get(how, ())).status == 0
    assert (passed.report("latency")["passed"], page_says(passed)) == (True, "passed")


def test_a_condition_that_leaves_the_first_host_out_neither_fails_it_nor_loses_the_page(play, passed, tmp_path):
    role = {"role": "quietcore.linux.rt_verify", "when": "inventory_hostname == 'node1'"}
    (tmp_path / "own.yml").write_text(json.dumps([{"hosts": "all", "gather_facts": False, "roles": [role]}]))
    assert play(tmp_path / "own.yml", {"first": SOUND, "node1": SOUND}).status == 0
    assert (runs_say(passed), "0 failed, 1 passed" in (passed.folder / "report.html").read_text()) == ([True] * 2, True)


def test_a_host_that_fails_before_the_role_keeps_no_pass(play, passed, tmp_path):
    before = [{"fail": {}, "when": "inventory_hostname == 'node1'"}]
    own = {"hosts": "all", "gather_facts": False, "pre_tasks": before, "roles": ["quietcore.linux.rt_verify"]}
    (tmp_path / "own.yml").write_text(json.dumps([own]))
    assert play(tmp_path / "own.yml", {"node1": SOUND, "other": f"{SOUND} rt_verify_gate=false"}).status == 2
    assert (passed.report("latency")["passed"], page_says(passed), runs_say(passed)) == (False, "failed", [True])
    assert not (passed.folder / "summary.json").exists()


def test_metrics_that_cannot_be_written_fail_every_report(play, passed):
    passed.machine["var/lib/node"] = "a file, where a folder is wanted"
    played = play("verify", {"node1": SOUND}, rt_prometheus_dir="/var/lib/node", env={"ANSIBLE_SHOW_CUSTOM_STATS": "1"})
    summary = json.loads((passed.folder / "summary.json").read_text())
    assert (played.status, summary["passed"], "metrics" in summary["faults"][0]["fault"]) == (2, False, True)
    assert (passed.report("latency")["passed"], page_says(passed), runs_say(passed)) == (False, "failed", [True, False])
    assert ElementTree.parse(passed.folder / "junit.xml").getroot().get("failures") == "1"
    assert ("PASSED" in played, '"passed": false' in played.output.partition("CUSTOM STATS")[2]) == (False, True)


def test_a_host_gets_its_metrics_though_the_first_has_none(play, passed):
    play("audit", {"first": f"{SOUND} ansible_connection=shh", "node1": f"{SOUND} rt_prometheus_dir=/var/lib/node"})
    assert 'quietcore_passed{playbook="audit"} 1' in passed.machine["var/lib/node/quietcore_audit.prom"]


def test_an_audit_that_cannot_reach_the_host_turns_the_page_red(play, passed, tmp_path):
    assert play("audit", {"node1": SOUND}, rt_prometheus_dir="/var/lib/node", **unreachable(tmp_path)).status
    assert (passed.report("audit")["passed"], page_says(passed)) == (False, "failed")
    assert (play("audit", {"node1": SOUND}).status, page_says(passed)) == (0, "passed")

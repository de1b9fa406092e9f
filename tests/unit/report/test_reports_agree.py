"""The reports of a host agree with each other, and with the newest verdict of each kind."""

import csv
import re
from xml.etree import ElementTree

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._errors import RtError
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.session.session import Session, UnreachableError
from ansible_collections.quietcore.linux.plugins.plugin_utils._verify import gate

pytestmark = pytest.mark.parametrize("machine", [{"realtime": True}], indirect=True)
MEASURE = ("prepare_measuring", "start_measuring", "wait", "judge")
SETTINGS = {"rt_max_latency_us": 70, "rt_verify_duration": 1}


@pytest.fixture(autouse=True)
def inventory(rt):
    rt.variables["groups"] = {"all": ["node1"], "rt_hosts": ["node1"]}


def play(rt, playbook, *steps, **variables):
    return rt.play(playbook, *steps, groups=rt.variables["groups"], **variables)


def badges(rt):
    """The host's verdict on the page. With an audit, then that of its measurement and that of its audit."""
    return re.findall(r'"badge (\w+)', (rt.folder / "report.html").read_text().partition("</table>")[0])


def history(rt, name):
    with open(rt.folder / "node1/history.csv", newline="") as file:
        return [row[name] for row in csv.DictReader(file)]


@pytest.mark.parametrize("error", [RtError("read-only"), UnreachableError("gone")])
def test_a_run_whose_clean_up_failed_has_failed_and_is_no_baseline(rt, machine, monkeypatch, error):
    rt.settle(rt_verify_baseline="previous", **SETTINGS)
    rt.verify()
    machine.update(cyclictest={"maxima": {"6": 11}})
    ask = Session.ask

    def failing(session, do, *arguments, **details):
        if details.get("step") == "clear":
            raise error
        return ask(session, do, *arguments, **details)

    with monkeypatch.context() as patch:
        patch.setattr(Session, "ask", failing)
        rt.walk("rt_verify")
    assert (rt.rt_result["passed"], rt.report("latency")["passed"], badges(rt)) == (False, False, ["failed"])
    assert (str(error) in rt.report("latency")["reasons"][0], history(rt, "passed")) == (True, ["true", "false"])
    machine.update(cyclictest={"maxima": {"6": 30}})
    assert "over the 9 us" in rt.verify(rt_verify_cancel=True).error
    assert "that run failed" in rt.verify(rt_verify_baseline="default", rt_verify_label="next").error


def test_a_bad_variable_takes_the_pass_out_of_rt_result(rt):
    rt.settle(**SETTINGS)
    rt.walk("rt_verify")
    assert rt.walk("rt_verify", rt_max_latency_us="40us").error
    assert (rt.rt_result["passed"], rt.report("latency")["passed"], badges(rt)) == (False, False, ["failed"])


@pytest.mark.parametrize("machine_is", ["tuned by rt_irq", "on trial"])
def test_the_playbook_verify_fails_where_audit_does_and_a_single_role_answers_for_itself(rt, machine_is):
    if machine_is == "on trial":
        rt.machine.use_loader("grub")
        rt.tune()
        rt.reboot()
    else:
        rt.tune("irq")
    audited = play(rt, "audit", "audit")["hosts"]["node1"]
    verified = play(rt, "verify", *MEASURE)["hosts"]["node1"]
    assert (audited["passed"], verified["passed"]) == (False, False)
    assert (verified["drift"], verified["pending"]) == (audited["drift"], audited["pending"])
    assert not rt.verify().error


def test_tags_narrow_what_site_checks_as_they_narrow_what_it_tunes(rt):
    tags = {"ansible_run_tags": ["rt_irq", "rt_verify"]}
    assert play(rt, "site", "tune", *MEASURE, **tags)["passed"] is True
    assert play(rt, "verify", *MEASURE, ansible_run_tags=["rt_verify"])["passed"] is False


@pytest.mark.parametrize("own_play", [False, True])
def test_the_page_shows_the_newest_verdict_of_each_kind(rt, machine, own_play):
    def audit(**variables):
        return rt.step("audit", **variables) if own_play else play(rt, "audit", "audit", **variables)

    rt.settle()
    audit()
    assert not (rt.folder / "report.html").exists()
    play(rt, "verify", *MEASURE)
    assert badges(rt) == ["passed", "passed", "passed"]
    machine["proc/sys/kernel/watchdog"] = "1"
    audit()
    assert badges(rt) == ["failed", "passed", "failed"]
    assert "not as planned: kernel.watchdog" in (rt.folder / "report.html").read_text()
    rt.tune()
    play(rt, "verify", *MEASURE)
    assert badges(rt) == ["passed", "passed", "failed"]
    audit(rt_profile="fastest")
    assert badges(rt) == ["failed", "passed", "failed"]
    audit()
    assert badges(rt) == ["passed", "passed", "passed"]


def test_an_audit_that_is_cut_short_leaves_no_pass_on_the_page(rt):
    rt.settle()
    play(rt, "verify", *MEASURE)
    rt.step("begin", playbook="audit")
    assert badges(rt) == ["failed"]
    play(rt, "audit", "audit")
    assert badges(rt) == ["passed", "passed", "passed"]


@pytest.mark.parametrize("playbook", [None, "tune"])
def test_a_rollouts_gate_reaches_the_page(rt, machine, playbook):
    rt.settle(**SETTINGS)
    play(rt, "verify", *MEASURE)
    machine.update(cyclictest={"maxima": {"6": 90}})
    rt.variables.update(rt_boot_extra_args=["x=1"], rt_allow_reboot=True, rt_reboot_verify=True)
    if playbook:
        rt.step("begin", playbook=playbook)
    assert "over the limit" in rt.walk("rt_host", "tune", playbook=playbook).outcome["error"]
    if playbook:
        rt.step("summary", playbook=playbook)
    assert badges(rt) == ["failed"]


def test_metrics_that_fail_half_way_do_not_say_passed(rt, machine, monkeypatch):
    rt.settle(rt_prometheus_dir="/var/lib/node")
    ask = Session.ask

    def failing(session, do, *arguments, **details):
        reply = ask(session, do, *arguments, **details)
        if details.get("superseded"):
            raise RtError("no room")
        return reply

    monkeypatch.setattr(Session, "ask", failing)
    assert (play(rt, "audit", "audit")["passed"], rt.report("audit")["passed"]) == (False, False)
    assert 'quietcore_passed{playbook="audit"} 0' in machine["var/lib/node/quietcore_audit.prom"]


@pytest.mark.parametrize("variables", [{"rt_max_latency_us": "40us"}, {"rt_isolated_cpus": "6-7"}])
def test_a_verify_that_fails_before_measuring_takes_the_pass_of_site_out_of_the_metrics(rt, machine, variables):
    rt.settle(rt_prometheus_dir="/var/lib/node")
    play(rt, "site", "tune", *MEASURE)
    assert 'quietcore_passed{playbook="site"} 1' in machine["var/lib/node/quietcore_site.prom"]
    play(rt, "verify", *MEASURE, **variables)
    assert "quietcore_passed" not in machine["var/lib/node/quietcore_site.prom"]


def test_an_audit_that_fails_in_an_own_play_takes_the_last_summarys_pass_away(rt, machine):
    rt.settle()
    play(rt, "audit", "audit")
    rt.step("audit")
    assert (rt.folder / "summary.json").exists()
    machine["proc/sys/kernel/watchdog"] = "1"
    rt.step("audit")
    assert [name for name in ("summary.json", "junit.xml") if (rt.folder / name).exists()] == []


def test_every_report_names_what_was_assumed(rt, machine, monkeypatch):
    rt.settle(rt_prometheus_dir="/var/lib/node")
    phrase = "that it ran on CPU 7"
    judge = gate.judge

    def assuming(*arguments, **keywords):
        verdict = judge(*arguments, **keywords)
        verdict.entry["assumed"] = [phrase]
        return verdict

    monkeypatch.setattr(gate, "judge", assuming)
    assert play(rt, "verify", *MEASURE)["hosts"]["node1"]["assumed"] == [phrase]
    assert f"assumed: {phrase}" in rt.said[-1] and f"assumed: {phrase}" in (rt.folder / "report.html").read_text()
    assert ElementTree.parse(rt.folder / "junit.xml").find(".//property[@name='assumed']").get("value") == phrase
    assert 'quietcore_assumptions{playbook="verify"} 1' in machine["var/lib/node/quietcore_verify.prom"]
    assert history(rt, "assumed") == rt.report("latency")["runs"][0]["assumed"] == [phrase]

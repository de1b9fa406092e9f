"""A pass needs evidence, and every report gives the same verdict."""

import errno
import json
import random
from xml.etree import ElementTree

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._errors import RtError
from ansible_collections.quietcore.linux.plugins.plugin_utils._report import fleet
from ansible_collections.quietcore.linux.plugins.plugin_utils._report.outcome import new_outcome
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.session.session import Session, UnreachableError
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.verify import collect
from fake.machine import CPU
from fake.network import add_interface

MEASURE = ("prepare_measuring", "start_measuring", "wait", "judge")
NOT_MEASURED = ("prepare_measuring",)
METRICS = "var/lib/node/quietcore_verify.prom"


@pytest.fixture
def tuned(rt):
    rt.settle(rt_prometheus_dir="/var/lib/node")
    return rt


def metric(machine):
    lines = [line for line in machine[METRICS].splitlines() if line.startswith("quietcore_passed")]
    return bool(int(lines[0][-1])) if lines else None


def said(rt):
    """What each of the reports on the controller says: True, False, or None."""
    found = {}
    for name in ("summary.json", "node1/latency.json"):
        if (rt.folder / name).exists():
            found[name] = json.loads((rt.folder / name).read_text())["passed"]
    if (path := rt.folder / "junit.xml").exists():
        tags = {child.tag for child in ElementTree.parse(path).find("testcase")}
        found["junit"] = False if "failure" in tags else None if "skipped" in tags else True
    if (path := rt.folder / "report.html").exists():
        found["page"] = {"passed": True, "failed": False, "unjudged": None}[
            path.read_text().split('"badge ')[1].split('"')[0]
        ]
    return found


def all_say(rt, passed):
    return said(rt) == dict.fromkeys(("summary.json", "node1/latency.json", "junit", "page"), passed) and (
        metric(rt.machine) is passed
    )


def test_a_measurement_passes_in_every_report(tuned):
    assert tuned.play("verify", *MEASURE)["hosts"]["node1"]["status"] == "ok"
    assert all_say(tuned, True)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("seed", range(4))
def test_whatever_step_is_skipped_fails_or_is_killed_only_a_whole_measurement_passes(tuned, machine, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setattr(collect, "_RECONNECT_SECONDS", -1)
    variables = {
        "groups": {"rt_hosts": ["node1"]},
        "rt_max_latency_us": 70,
        "rt_verify_duration": 1,
        "playbook": "verify",
    }
    tuned.play("verify", *MEASURE)
    green = {
        path: path.read_bytes() for path in tuned.folder.rglob("*.*") if path.is_file() and "scratch" not in path.parts
    }
    steps = ("begin", *MEASURE, "publish", "summary", "verdict")
    mishaps = {"skipped": None, "fails": RtError("no"), "unreachable": UnreachableError("gone"), "killed": Killed()}
    cases = [{step: mishap} for step in steps for mishap in mishaps][seed::4]
    cases += [{step: chance.choice(list(mishaps)) for step in chance.sample(steps[1:], 3)} for _case in range(3)]
    for case in chance.sample(cases, len(cases)):
        for path, content in green.items():
            path.write_bytes(content)
        machine.write(METRICS, "")
        over = chance.random() < 0.25
        machine.update(cyclictest={"maxima": {"5": 99 if over else 9}})
        whole = not over and not case.keys() & {"prepare_measuring", "start_measuring", "wait", "judge"}
        # Ansible's own failures come before a step; these strike at its first request.
        for do in steps:
            if case.get(do) == "skipped":
                continue
            with monkeypatch.context() as patch:
                if do in case:
                    patch.setattr(
                        Session, "try_ask", lambda *_a, error=mishaps[case[do]], **_k: (_ for _ in ()).throw(error)
                    )
                try:
                    tuned.step(do, rt_verify_cancel=True, **variables)
                except Killed:
                    break
        whole = whole and case.get("begin") != "skipped" and case.get("publish") not in ("fails", "unreachable")
        assert whole or (True not in said(tuned).values() and metric(machine) is not True), (case, over, said(tuned))
        tuned.step("summary", **variables)
    tuned.revert()


@pytest.mark.parametrize("playbook", ["plan", "tune", "audit", "verify", "site", "revert"])
def test_a_host_that_no_step_has_reached_fails(rt, playbook):
    host = rt.play(playbook)["hosts"]["node1"]
    assert (host["status"], host["passed"], "nothing shows" in host["fault"]) == ("failed", False, True)


@pytest.mark.parametrize(
    ("playbook", "variables", "passed"),
    [("verify", {}, False), ("verify", {"rt_verify_gate": "no"}, None), ("site", {}, None)],
)
@pytest.mark.parametrize("tags", [{"ansible_skip_tags": ["rt_verify"]}, {"ansible_run_tags": ["rt_verfy"]}])
def test_tags_that_leave_the_measurement_out(tuned, playbook, variables, tags, passed):
    summary = tuned.play(playbook, "prepare_measuring", **tags, **variables)
    assert (summary["hosts"]["node1"]["status"], set(said(tuned).values())) == ("unmeasured", {passed})


def test_tags_that_leave_nothing_to_tune_neither_pass_nor_fail(rt):
    summary = rt.play("tune", "tune", ansible_run_tags=["nginx"])
    assert (summary["passed"], summary["hosts"]["node1"]["status"]) == (None, "skipped")


@pytest.mark.parametrize(("mark", "passed"), [(".dockerenv", False), ("run/.containerenv", None)])
def test_only_a_real_container_is_excused(tuned, machine, mark, passed):
    machine[mark] = ""
    assert tuned.play("verify", *NOT_MEASURED)["hosts"]["node1"]["status"] == "unmeasured"
    assert all_say(tuned, passed)
    assert ("delete that file" in tuned.step("audit").text) == (passed is False)


def test_reserving_every_isolated_cpu_leaves_nothing_to_pass(tuned):
    tuned.tune(rt_reserved={"cpus": "5-7"})
    host = tuned.play("verify", *NOT_MEASURED, rt_reserved={"cpus": "5-7"})["hosts"]["node1"]
    assert (host["status"], "rt_verify_cpus" in host["fault"], all_say(tuned, False)) == ("unmeasured", True, True)


def evidence(**fields):
    return {"evidence": {**new_outcome()["evidence"], **fields}}


@pytest.mark.parametrize(
    ("guest", "passed"), [(evidence(measured="judged"), True), ({"error": "no"}, False), (None, False)]
)
def test_a_hypervisor_is_excused_by_its_guests_results(guest, passed):
    outcomes = {"h": {**new_outcome(), **evidence(unmeasured={"reason": "busy", "excused": False, "guests": ["g"]})}}
    summary = fleet.summary_of("verify", {**outcomes, **({"g": {**new_outcome(), **guest}} if guest else {})})
    host = summary["hosts"]["h"]
    assert (summary["passed"], host["status"], host["passed"]) == (passed, "unmeasured", None if passed else False)


def test_the_gate_off_judges_nothing_and_a_mistyped_gate_fails(tuned, machine):
    machine.update(cyclictest={"maxima": {"5": 312}})
    summary = tuned.play("verify", *MEASURE, rt_verify_gate=False, rt_max_latency_us=40)
    assert (summary["hosts"]["node1"]["max_us"], all_say(tuned, None)) == (312, True)
    tuned.play("verify", *NOT_MEASURED, rt_verify_gate="maybe")
    assert all_say(tuned, False)


def test_check_mode_replaces_no_report_but_its_own(tuned):
    for _run in range(2):
        assert tuned.play("verify", *NOT_MEASURED, check=True)["hosts"]["node1"]["status"] == "unmeasured"
    tuned.play("verify", *MEASURE)
    tuned.step("audit")

    def reports():
        return {path: path.read_bytes() for path in tuned.folder.rglob("*.*") if "scratch" not in path.parts}

    before = reports()
    for playbook, steps in (("verify", NOT_MEASURED), ("tune", ["tune"]), ("audit", ["audit"])):
        tuned.play(playbook, *steps, check=True)
    assert reports() == before


def test_a_concern_whose_plan_is_gone_still_counts(tuned, machine):
    del machine["etc/quietcore/irq.json"]
    tuned.reboot()
    assert "interrupts: is IRQ 24" in tuned.verify().error


@pytest.mark.parametrize(
    ("path", "code"),
    [(f"/{CPU}/cpu3/cpufreq/scaling_governor", errno.EINVAL), ("/proc/irq/61/smp_affinity_list", errno.ENOSPC)],
)
def test_what_the_kernel_refuses_is_a_conflict(rt, path, code):
    rt.refused[path] = code
    assert "conflict" in rt.settle().text
    assert (bool(rt.step("audit").error), "not live" in rt.verify().error) == (True, True)


@pytest.mark.parametrize("keep", [True, False])
def test_lockdown_is_a_conflict_only_where_the_fair_server_must_go(rt, lockdown, keep):
    rt.settle(rt_scheduler_fair_server=keep)
    assert bool(rt.step("audit").error) != keep


def test_what_the_kernel_would_refuse_is_refused_in_the_plan(rt, machine):
    assert "Choose from performance" in rt.refusal(rt_power_governor="performace")
    machine[f"{CPU}/cpu0/cpufreq/scaling_available_governors"] = "interactive performance"
    assert not rt.step("plan", rt_power_governor="interactive").error
    add_interface(machine, "lan7", 2)
    assert "no packet to CPU 5" in rt.refusal(rt_network_interfaces=[{"name": "lan7", "rps_cpus": "4-5"}])


@pytest.mark.parametrize(
    "variables",
    [
        {"rt_max_latency_us": -1},
        {"rt_max_latency_us": None},
        {"rt_verify_duration": "soon"},
        {"rt_verify_cpus": 9},
        {"rt_verify_scenarios": "gpu"},
        {"rt_verify_baseline": "absent"},
        {"rt_verify_binary": "absent"},
        {"rt_verify_before_tasks": "absent.yml"},
        {"rt_prometheus_dir": "relative"},
        {"rt_reboot_verify": True, "rt_reserved": {"cpus": "5-7"}},
    ],
)
def test_site_checks_what_it_measures_with_before_its_first_write(rt, machine, variables):
    before = machine.snapshot()
    assert next(iter(variables)) in rt.play("site", "tune", **variables)["faults"][0]["fault"]
    assert machine.snapshot() == before

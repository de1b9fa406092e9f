"""The playbook compare on a fake machine: its refusals, its runs, its failures, and a lost controller."""

import itertools
import json
import re

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._engine import writers
from ansible_collections.quietcore.linux.plugins.module_utils._errors import RtError
from ansible_collections.quietcore.linux.plugins.module_utils._machine.fixture import FixtureHost
from ansible_collections.quietcore.linux.plugins.module_utils._measure import job
from ansible_collections.quietcore.linux.plugins.module_utils._measure.folder import Folder
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.verify import collect
from ansible_collections.quietcore.linux.plugins.plugin_utils._verify.comparison import figure_of
from fake.machine import CPU, ORDINARY
from fake.network import add_interface

MARK = "var/lib/quietcore/in-experiment"
JOB = "var/lib/quietcore/measurement/own"
SWAPPINESS = "proc/sys/vm/swappiness"
TICKS = {"ticks": {"rt_boot_nohz_full": False}}
KNOB = {"knob": {"rt_sysctl": {"vm.swappiness": 7}}}
IN_GROUP = {"groups": {"rt_hosts": ["node1"]}}


class ControllerLostError(BaseException):
    pass


class Laboratory:
    """Runs the playbook's tasks. The host's first result is a real one, and is replayed, since each takes a second."""

    result = None
    is_real = False

    def __init__(self, rt, monkeypatch):
        self.rt, self.machine = rt, rt.machine
        self.measured, self.lose_at, self.fault = [], None, lambda: ""
        self._measure = writers.WRITERS["measure"]
        monkeypatch.setitem(writers.WRITERS, "measure", self._replay)
        monkeypatch.setattr(collect, "figure_of", lambda _run, _metric: self._figure())
        self.machine[SWAPPINESS] = 60
        rt.variables.update(rt_verify_duration=1, rt_compare_seed=1)

    def _replay(self, context, request, reply):
        if self.is_real or request["step"] == "clear" or request.get("seconds") == 0:
            self._measure(context, request, reply)
        elif Laboratory.result is None:
            self._measure(context, request, reply)
            Laboratory.result = reply["measurement"].get("result")
        else:
            result = {**Laboratory.result, "fault": self.fault()}
            reply["measurement"] = {"installed": [], "began": "", "resumed": False, "result": result}

    def live(self):
        if "nohz_full" not in self.machine["proc/cmdline"]:
            return "ticks"
        return "knob" if self.machine[SWAPPINESS] == "7" else "baseline"

    def _figure(self):
        if len(self.measured) == self.lose_at:
            self.lose_at = None
            raise ControllerLostError
        self.measured.append(self.live())
        return (20.0 if self.live() == "ticks" else 40.0) + len(self.measured) * 7 % 5

    def compare(self, candidates, **variables):
        """Gives the host's error."""
        variables = {"playbook": "compare", "rt_compare": candidates, **IN_GROUP, **variables}
        self.rt.step("begin", **variables)
        self.rt.walk("rt_plan", "compare", **variables)
        self.rt.step("summary", **variables)
        return json.loads((self.rt.folder / "summary.json").read_text())["hosts"]["node1"]["fault"] or ""

    def interrupt(self, candidates, after, **variables):
        self.lose_at = after
        with pytest.raises(ControllerLostError):
            self.compare(candidates, **variables)

    def play(self, playbook, step, **variables):
        return self.rt.play(playbook, step, **variables)["hosts"]["node1"]["fault"] or ""

    def is_on_its_inventory(self):
        return (self.live(), MARK in self.machine, self.play("audit", "audit")) == ("baseline", False, "")


@pytest.fixture
def untuned(rt, monkeypatch):
    return Laboratory(rt, monkeypatch)


@pytest.fixture
def lab(untuned, rt):
    rt.settle()
    return untuned


def test_each_run_has_its_candidate_live_in_a_boot_of_its_own_and_touches_no_verdict(lab, rt, monkeypatch):
    reboots, reboot = [], rt.reboot
    monkeypatch.setattr(rt, "reboot", lambda: (reboots.append(1), reboot()))
    plan = rt.report("plan")["settings"]
    gated = {"rt_max_latency_us": 1, "rt_verify_stop_on_excess": True, "rt_verify_baseline": "absent"}
    assert lab.compare(TICKS | KNOB, rt_allow_reboot=True, rt_compare_seed=3, **gated) == ""
    report = rt.report("comparison")
    runs = report["runs"]
    assert [run["name"] for run in runs] == lab.measured
    assert sorted((run["round"], run["name"]) for run in runs) == [
        *itertools.product(range(1, 6), ("baseline", "knob", "ticks"))
    ]
    assert any(one == other for one, other in zip(lab.measured, lab.measured[1:]))
    assert len({(run["name"], run["boot_id"]) for run in runs}) == 15
    assert re.search(rf"15 runs to make, which measure node1 for 15 s, and up to {len(reboots)} reboots", str(rt.said))
    assert [report["candidates"][name]["verdict"] for name in ("ticks", "knob")] == ["better", "not shown"]
    assert rt.said[-1].endswith("\nrt_boot_nohz_full: false")
    assert {path.name for path in (rt.folder / "node1").glob("[!.]*")} == {"comparison.json", "plan.json"}
    assert [row["wanted"] for row in rt.report("plan")["settings"]] == [row["wanted"] for row in plan]
    assert lab.is_on_its_inventory()


@pytest.mark.parametrize(
    ("candidates", "variables", "message"),
    [
        (None, {}, "no host of this run has rt_compare"),
        (KNOB, {"rt_compare_rounds": 3}, "too few to show anything.*at least 4"),
        (KNOB, {"rt_compare_rounds": 4, "rt_verify_scenarios": ["idle", "cpu"]}, "at least 5"),
        (KNOB, {"rt_compare_rounds": 101}, "out of range"),
        (KNOB, {"rt_compare_metric": "best"}, "rt_compare_metric"),
        (KNOB, {"rt_compare_metric": "mean", "rt_verify_tools": ["hwlatdetect"]}, "gives only a maximum"),
        (KNOB, {"rt_verify_require_tuning": False}, "rt_verify_require_tuning"),
        (KNOB, {"ansible_skip_tags": ["rt_irq"]}, "without --tags"),
        (KNOB, {"rt_reboot_verify": True}, "rt_max_latency_us is not set"),
        (KNOB, {}, "up to 1 reboot"),
        (TICKS, {}, "-e rt_allow_reboot=true"),
        (TICKS, {"rt_allow_reboot": True, "rt_max_reboots": 0}, "rt_max_reboots is 0"),
        ({"rt_boot_nohz_full": False}, {}, "a candidate is a name with its variables"),
        ({"Baseline": KNOB["knob"]}, {}, "its own name"),
        ({False: KNOB["knob"]}, {}, "Put it in quotes"),
        (dict.fromkeys(range(21), KNOB["knob"]), {}, "the limit is 20"),
        ({"a": {"rt_boot_nohz_ful": False}}, {}, "rt_compare.a.rt_boot_nohz_ful.*Did you mean rt_boot_nohz_full"),
        ({"a": {"rt_isolated_cpus": "5-99"}}, {}, "rt_compare.a: rt_isolated_cpus"),
        ({"a": {"rt_isolated_cpus": "6-7"}}, {}, "changes the CPUs that are measured"),
        ({"a": {"rt_profile": "Standard"}}, {}, "plans the same as the inventory"),
        ({**KNOB, "twin": {"rt_sysctl": {"vm.swappiness": "7"}}}, {}, "twin: .*plans the same as knob"),
        ({"a": {"rt_verify_interval_us": 500}}, {}, "not how the host is measured"),
        ({"a": {**TICKS["ticks"], "rt_allow_reboot": True}}, {}, "not how the host is measured"),
        (
            {"a": {"rt_isolated_cpus": "6-7"}},
            {"rt_isolated_cpus": "auto", "rt_verify_cpus": 7, "rt_verify_load_cpus": 0},
            "auto would then keep",
        ),
    ],
)
def test_bad_input_is_refused_before_any_write(untuned, rt, machine, candidates, variables, message):
    before = machine.snapshot()
    assert re.search(message, untuned.compare(candidates, **variables))
    assert (machine.snapshot(), (rt.folder / "node1/comparison.json").exists()) == (before, False)


def test_a_candidate_with_a_knob_that_the_machine_lacks_is_refused(lab, machine):
    before = machine.snapshot()
    assert re.search("rt_compare.a: vm.absent.*no such knob", lab.compare({"a": {"rt_sysctl": {"vm.absent": 1}}}))
    assert machine.snapshot() == before


def test_a_candidate_that_would_wait_for_consent_to_disrupt_is_refused(lab, machine):
    machine.add_thread(6_000_000, "pmd", 7, 1, kernel=False, state="R", switches=(3, 0))
    assert re.search(
        "rt_compare.a: .*rt_allow_disruption", lab.compare({"a": {"rt_memory_swap": True}}, rt_verify_cpus=5)
    )
    assert MARK not in machine


def test_a_candidate_that_would_reset_a_link_counts_as_needing_reboots(lab, machine):
    add_interface(machine, "lan7")
    candidate = {"rt_network_interfaces": [{"name": "lan7", "channels": {"combined": 2}}]}
    assert "rt_allow_reboot=true" in lab.compare({"a": candidate})


def test_check_mode_gives_the_cost_and_the_missing_consent_and_writes_nothing(lab, rt, machine):
    before = machine.snapshot()
    assert lab.compare(TICKS, check=True, rt_verify_duration="10m") == ""
    assert re.search("10 runs to make, which measure node1 for 1 h 40 min.*rt_allow_reboot=true", str(rt.said))
    assert (machine.snapshot(), (rt.folder / "node1/comparison.json").exists()) == (before, False)


def test_a_candidate_that_does_not_boot_is_reported_and_the_others_go_on(lab, rt, machine, monkeypatch):
    machine.use_loader("grub")
    lab.play("tune", "tune")
    reboot = rt.reboot

    def panic_without_nohz_full():
        if "nohz_full" not in machine.next_line():
            machine.boot()
        reboot()

    monkeypatch.setattr(rt, "reboot", panic_without_nohz_full)
    assert "ticks failed: the trial boot failed" in lab.compare(TICKS | KNOB, rt_allow_reboot=True)
    report = rt.report("comparison")
    assert (list(report["failures"]), report["finished"]) == (["ticks"], True)
    assert sorted(lab.measured) == ["baseline"] * 5 + ["knob"] * 5
    assert lab.is_on_its_inventory()


def test_a_run_with_doubts_gives_no_figure_and_a_failed_baseline_ends_the_experiment(lab, rt):
    lab.fault = lambda: "the load died" if len(lab.measured) > 1 and lab.live() == "baseline" else ""
    assert "the baseline failed: the load died" in lab.compare(KNOB)
    assert (lab.measured.count("baseline"), rt.report("comparison")["finished"]) == (1, False)
    assert lab.is_on_its_inventory()
    lab.fault = lambda: ""
    assert (lab.compare(KNOB), len(lab.measured)) == ("", 10)


def test_after_a_lost_controller_the_host_says_so_and_the_next_compare_goes_on(lab, rt):
    lab.interrupt(KNOB, after=3, rt_compare_seed=None)
    before = rt.report("comparison")
    assert "it is in an experiment" in lab.play("audit", "audit")
    assert "it is in an experiment" in lab.play("verify", "prepare_measuring", rt_verify_gate=False)
    assert lab.compare(KNOB, rt_compare_seed=None) == ""
    after = rt.report("comparison")
    assert (after["seed"], after["runs"][:3], len(lab.measured)) == (before["seed"], before["runs"], 10)
    assert lab.is_on_its_inventory()


@pytest.mark.parametrize("change", [{"rt_compare_metric": "mean"}, {"rt_verify_priority": 90}, {"rt_skip": ["x"]}, {}])
def test_another_experiment_or_a_damaged_record_starts_afresh_and_keeps_the_old_file(lab, rt, change):
    lab.interrupt(KNOB, after=2)
    path = rt.folder / "node1/comparison.json"
    if not change:
        path.write_text(json.dumps({**rt.report("comparison"), "runs": 3}))
    old = path.read_text()
    lab.interrupt(KNOB, after=3, **change)
    assert len(rt.report("comparison")["runs"]) == 1
    assert [kept.read_text() for kept in (rt.folder / "node1/comparisons").iterdir()] == [old]


def test_tune_puts_the_host_back_and_unmarks_it_only_once_the_inventory_is_live(lab, rt, machine):
    lab.interrupt(TICKS, after=0, rt_allow_reboot=True, rt_compare_seed=0)
    assert (lab.live(), lab.play("tune", "tune"), MARK in machine) == ("ticks", "", True)
    rt.reboot()
    assert (lab.play("tune", "tune", ansible_run_tags=["rt_irq"]), MARK in machine) == ("", True)
    assert (lab.play("tune", "tune"), lab.is_on_its_inventory()) == ("", True)
    assert rt.tune().requests == ["survey"]


def test_revert_removes_the_mark(lab, rt, machine):
    lab.interrupt(KNOB, after=1)
    lab.play("audit", "audit")
    rt.revert()
    assert "var/lib/quietcore" not in machine


def test_a_candidate_whose_only_change_does_not_apply_to_the_machine_is_refused(lab):
    candidate = {"a": {"rt_power_governor": "performance"}}
    for cpu in range(8):
        del lab.machine[f"{CPU}/cpu{cpu}/cpufreq"]
    assert "plans the same as the inventory" in lab.compare(candidate, rt_power_governor="keep")


@pytest.mark.parametrize("candidate", [{"rt_kernel_version": "6.12.9-rt-amd64"}, {"rt_kernel_packages": ["other"]}])
def test_another_kernel_is_refused_unless_both_are_named(lab, candidate):
    assert "Name both" in lab.compare({"a": candidate}, rt_allow_reboot=True)


def test_the_host_returns_to_its_ordinary_kernel(untuned, rt, machine, monkeypatch):
    rt.settle(rt_kernel_install=False)
    monkeypatch.setattr(collect, "figure_of", lambda *_: 1 if "-rt" in machine["proc/sys/kernel/osrelease"] else 9)
    assert untuned.compare({"rt": {"rt_kernel_install": True}}, rt_allow_reboot=True, rt_compare_rounds=4) == ""
    assert rt.report("comparison")["winner"] == "rt"
    assert (machine["proc/sys/kernel/osrelease"], untuned.is_on_its_inventory()) == (ORDINARY, True)


def test_a_refusal_is_on_the_page(untuned, rt):
    untuned.compare(TICKS, groups={"all": ["node1"], "rt_hosts": ["node1"]})
    assert "compare failed: rt_compare: it takes up to" in (rt.folder / "report.html").read_text()


def test_a_users_running_measurement_stops_the_experiment_and_is_not_lost(lab, rt, machine):
    lab.is_real = True
    for step in ("prepare_measuring", "start_measuring"):
        assert not rt.step(step, rt_max_latency_us=70, rt_verify_duration=60).error
    try:
        assert "a measurement is running" in lab.compare(KNOB)
        assert (MARK in machine, f"{JOB}/request.json" in machine) == (False, True)
    finally:
        job.stop_job(Folder(FixtureHost(str(machine.root)), "own"))


def test_a_run_that_was_left_on_the_host_is_never_kept_or_taken_for_another(lab, rt, monkeypatch):
    lab.is_real, keep = True, collect._keep_figures

    def fail_once(*_arguments):
        monkeypatch.setattr(collect, "_keep_figures", keep)
        raise RtError("it is not collected")

    monkeypatch.setattr(collect, "_keep_figures", fail_once)
    # With this seed, the candidates come first.
    lab.interrupt({**KNOB, "other": {"rt_sysctl": {"vm.swappiness": 8}}}, after=0, rt_compare_seed=5)
    assert rt.report("comparison")["failures"] == {"other": "it is not collected"}
    rt.revert()
    assert {path.name for path in (rt.folder / "node1").glob("[!.]*")} <= {"comparison.json", "plan.json"}


def test_the_users_own_tool_gives_the_figures(lab, rt, tmp_path, monkeypatch):
    lab.is_real = True
    count = collect.figure_of
    monkeypatch.setattr(collect, "figure_of", lambda *arguments: count(*arguments) and figure_of(*arguments))
    tool = tmp_path / "tool"
    tool.write_text(f"#!/bin/sh\nsleep 1\necho worst: $(cat {lab.machine.root / SWAPPINESS})\n")
    own = {"rt_verify_tools": "custom", "rt_verify_custom": {"binary": str(tool), "pattern": r"worst: (\d+)"}}
    lab.interrupt(KNOB, after=2, **own)
    figures = {run["name"]: run["figures"] for run in rt.report("comparison")["runs"]}
    assert figures == {"baseline": {"custom (idle)": 60}, "knob": {"custom (idle)": 7}}


@pytest.mark.parametrize(
    ("change", "message"), [({"cpus": "6-7"}, "Name its cpus"), ({"autostart": True}, "autostart")]
)
def test_a_change_to_a_guest_that_the_inventory_would_not_take_back_is_refused(untuned, virt, change, message):
    virt.define("vnf")
    entry = {"name": "vnf", "cpus": "auto"}
    variables = {"rt_domains": [entry], "rt_isolated_cpus": "2-7", "rt_verify_cpus": 4, "rt_verify_load_cpus": 0}
    assert message in untuned.compare({"a": {"rt_domains": [entry | change]}}, **variables)

"""An audit of a capture passes only on what that capture shows, and only for its own host."""

import dataclasses
import errno
import json
import os
import shutil
import subprocess
import time

import pytest
from ansible_collections.quietcore.linux.plugins.plugin_utils._capture import latest
from ansible_collections.quietcore.linux.plugins.plugin_utils._plan import build
from ansible_collections.quietcore.linux.plugins.plugin_utils._plan.settings import sysctl, sysfs
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps import table
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.plan import capture
from fake.captures import as_image, contents, repack
from fake.machine import CPU

pytestmark = pytest.mark.parametrize("machine", [{"realtime": True}], indirect=True)


@pytest.fixture
def board(rt, machine):
    rt.settle()
    as_image(machine)
    return machine


def audit(rt, path=None, **variables):
    return rt.step("audit", rt_sysroot=path or rt.capture(**variables), **variables)


def unknown(rt):
    return {row["target"]: row["note"] for row in rt.report("audit")["settings"] if row["state"] == "unknown"}


def with_shell(monkeypatch, change):
    """Have `change` make the shell's prelude for each script of a capture."""

    def step(session):
        run = session.run_script
        session.run_script = lambda script: run(change(script))
        capture.capture(session)

    monkeypatch.setitem(table.STEPS, "capture", dataclasses.replace(table.STEPS["capture"], run=step))


def test_it_fails_until_the_machine_is_tuned_and_when_it_is_old(rt, machine, monkeypatch):
    assert "kernel.watchdog" in audit(rt).text
    rt.settle()
    as_image(machine)
    ran = audit(rt)
    assert (ran.error, ran.requests, ran.outcome["evidence"]["imported"], unknown(rt)) == ("", [], True, {})
    machine["proc/irq/61/smp_affinity_list"] = 6
    assert "interrupts" in audit(rt).error
    machine["run/quietcore/fixed-irqs"] = 61
    assert not audit(rt).error
    monkeypatch.setattr(latest, "FRESH_SECONDS", -1)
    assert "over a day ago. Run capture again" in audit(rt).error
    assert "needs the archive" in audit(rt, str(machine.root)).error


@pytest.mark.parametrize(
    ("variables", "target"),
    [
        ({"rt_sysctl": {"vm.swappiness": 1}}, "vm.swappiness"),
        ({"rt_sysfs": {"/sys/kernel/k*/knob": 1}}, "/sys/kernel/k*/knob"),
        ({"rt_sysfs": {"/sys/kernel/k[1] $x/knob": 1}}, "/sys/kernel/k[1] $x/knob"),
        ({"rt_memory_overcommit": "always"}, "vm.overcommit_memory"),
    ],
)
def test_a_knob_that_it_did_not_look_for_is_unknown_until_the_next_capture(rt, board, variables, target):
    paths = ("proc/sys/vm/swappiness", "proc/sys/vm/overcommit_memory", "sys/kernel/k[1] $x/knob")
    for path in paths:
        board[path] = 1
    ran = audit(rt, rt.capture(), **variables)
    assert (target in ran.error, "did not look for" in ran.text, list(unknown(rt))) == (True, True, [target])
    assert rt.report("audit")["passed"] is False
    assert not audit(rt, **variables).error
    for path in paths:
        board[path] = 2
    assert (target in audit(rt, **variables).error, unknown(rt)) == (True, {})


def test_it_has_the_knobs_of_the_strictest_profile_even_where_the_inventory_cannot_be_planned(rt, board):
    board["sys/module/pcie_aspm/parameters/policy"] = "[default] performance"
    ran = audit(rt, rt.capture(rt_isolated_cpus="99"), rt_profile="aggressive")
    assert (ran.state("pcie_aspm"), unknown(rt)) == ("drift", {})


def test_a_default_whose_knob_it_looked_for_in_vain_is_not_applicable(rt, board):
    del board["proc/sys/kernel/nmi_watchdog"]
    ran = audit(rt)
    assert (ran.error, ran.state("kernel.nmi_watchdog")) == ("", "unsupported")


def test_a_knob_that_a_planner_gains_is_captured_with_no_other_change(rt, board, monkeypatch):
    old = rt.capture()
    memory = build.CONCERNS["memory"]
    new = [
        sysctl("vm.novel", 1, variable="rt_memory_swap", why="test"),
        sysfs(f"/{CPU}/cpu{{cpu}}/novel", 1, variable="rt_memory_swap", why="test", cpus="5"),
    ]
    monkeypatch.setitem(build.CONCERNS, "memory", memory._replace(planner=lambda one: [*memory.planner(one), *new]))
    board["proc/sys/vm/novel"], board[f"{CPU}/cpu5/novel"] = 1, 0
    assert (bool(audit(rt, old).error), len(unknown(rt))) == (True, 2)
    ran = audit(rt)
    assert (ran.state("vm.novel"), ran.state("/novel"), unknown(rt)) == ("ok", "drift", {})


def test_a_file_that_cannot_be_read_is_not_taken_for_absent(rt, board, monkeypatch):
    failing = "cat() { case $path in */kernel/watchdog | */runtime) return 1 ;; esac; command cat; }\n"
    with_shell(monkeypatch, lambda script: failing + script)
    # Where lockdown hides this one from root, the host's own audit says "not applicable" too.
    board["sys/kernel/debug/sched/fair_server/cpu5/runtime"] = 50_000_000
    assert "kernel.watchdog" in audit(rt).error
    assert unknown(rt) == {
        "kernel.watchdog": "the capture could not read /proc/sys/kernel/watchdog. Audit the host itself"
    }


@pytest.mark.parametrize("closed", ["sys/kernel/mm", "sys/kernel/mm/ksm", "sys/kernel/mm/ksm/run"])
def test_what_only_root_can_read_is_unknown_in_the_capture_of_another_user(rt, board, monkeypatch, closed):
    board["sys/kernel/mm/other/run"] = board["sys/kernel/mm/ksm/run"]
    rt.variables["rt_sysfs"] = {"/sys/kernel/mm/*/run": board["sys/kernel/mm/other/run"].strip()}
    assert not audit(rt).error
    (board.root / closed).chmod(0)
    if os.geteuid() == 0:
        # Root without its privileges: the owner of the test's folders, whom permissions bind.
        run = subprocess.check_output
        unprivileged = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
        monkeypatch.setattr(subprocess, "check_output", lambda argv, **options: run([*unprivileged, *argv], **options))
    try:
        assert f"only root can read /{closed}" in rt.step("capture").text
        assert "ksm" in audit(rt).error
    finally:
        (board.root / closed).chmod(0o755)
    assert (
        unknown(rt)["ksm"]
        == unknown(rt)["/sys/kernel/mm/*/run"]
        == f"the capture could not read /{closed}. Run capture as root"
    )


def test_hidden_kernel_threads_are_unknown(rt, board):
    for folder in board.root.glob("proc/[0-9]*"):
        shutil.rmtree(folder)
    assert (bool(audit(rt).error), {"ksoftirqd", "rcuc"} <= set(unknown(rt))) == (True, True)


def test_what_no_capture_shows_fails_unless_it_is_skipped(rt, board):
    rt.variables["rt_workload_groups"] = [{"name": "realtime"}]
    assert "limits.d/quietcore.conf" in audit(rt).error
    assert not audit(rt, rt_skip=list(unknown(rt))).error


@pytest.mark.parametrize(("daemon", "target"), [("irqbalance", "irqbalance"), ("tuned", "TuneD")])
def test_a_daemon_that_can_undo_an_images_tuning_is_not_overlooked(rt, board, daemon, target):
    board.add_thread(6_000_000, daemon, 1, kernel=False)
    assert (target in audit(rt).error, list(unknown(rt))) == (True, [target])


def test_another_release_than_the_named_one_fails(rt, board):
    assert not audit(rt, rt_kernel_version=board["proc/sys/kernel/osrelease"].strip()).error
    assert "default kernel" in audit(rt, rt_kernel_version="6.99.0-1-rt-amd64").error


def test_another_host_can_be_planned_with_it_and_not_audited(rt, board):
    path = rt.capture()
    assert "it is a capture of node1, and cannot prove node2" in audit(rt, path, inventory_hostname="node2").error
    assert not rt.step("plan", rt_sysroot=path, inventory_hostname="node2").error


def test_only_the_latest_capture_is_audited_wherever_it_lies(rt, board, tmp_path):
    rt.capture()
    copy = str(shutil.copytree(rt.folder / "node1", tmp_path / "copy") / "machine.tar.gz")
    elsewhere = {"rt_report_dir": str(tmp_path / "other")}
    assert (audit(rt, copy).error, audit(rt, copy, **elsewhere).error) == ("", "")
    rt.capture()
    board["proc/sys/kernel/watchdog"] = 1
    rt.capture()
    assert "it is not the latest capture of node1" in audit(rt, copy).error
    (tmp_path / "copy" / latest.RECORD).write_text("[]")
    assert f"{latest.RECORD} is damaged" in audit(rt, copy, **elsewhere).error
    (tmp_path / "copy" / latest.RECORD).unlink()
    assert "shows it to be the latest" in audit(rt, copy, **elsewhere).error


@pytest.mark.parametrize("failure", ["variable", "cut", "disk"])
def test_after_a_failed_capture_the_older_one_stays_and_plans_and_does_not_pass(rt, board, monkeypatch, failure):
    path = rt.capture()
    before = contents(path)

    def full(*_arguments):
        raise OSError(errno.ENOSPC, "full")

    if failure == "cut":
        with_shell(monkeypatch, lambda script: script.replace("say end", "exit 0"))
    elif failure == "disk":
        monkeypatch.setattr(capture, "write_bytes", full)
    assert rt.step("capture", **({"rt_sysctl": "none"} if failure == "variable" else {})).error
    assert "a later capture of node1 has failed" in audit(rt, path).error
    assert (contents(path), rt.step("plan", rt_sysroot=path).error) == (before, "")


def test_check_mode_leaves_the_latest_capture_valid(rt, board):
    path = rt.capture()
    assert (rt.step("capture", check=True).error, audit(rt, path).error) == ("", "")


def test_a_time_in_the_future_is_refused(rt, board, monkeypatch):
    monkeypatch.setattr(capture, "now", lambda: time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 3600)))
    assert "lies in the future" in audit(rt).error


def test_a_capture_that_does_not_describe_itself_only_plans(rt, board, tmp_path):
    manifest = json.loads(contents(rt.capture())["capture.json"])
    assert (manifest["host"], ["file", "/proc/sys/kernel/watchdog"] in manifest["looked"]) == ("node1", True)
    path = repack(rt.capture(), tmp_path / "old.tar.gz", {"capture.json": None})
    assert ("does not say its host" in audit(rt, path).error, rt.step("plan", rt_sysroot=path).error) == (True, "")


def test_a_playbook_that_never_reaches_the_host_also_withdraws_its_capture(rt, board):
    path = rt.capture()
    rt.play("capture")
    assert "a later capture of node1 has failed" in audit(rt, path).error

"""A machine that 1.0.0 tuned and measured is taken over, and given back. The tests run in order."""

import json
import shutil
from pathlib import Path

from lab import plays, probes, vms
from lab.places import RUN
from releases.first import unpack_first_release

NAME = "upgrade"
REPORTS = RUN / "rt-reports" / NAME
found = {}


def run(playbook, **options):
    return plays.play(playbook, Path(__file__).parents[1] / "inventory", **options)


def latency():
    return json.loads((REPORTS / "latency.json").read_text())


def test_the_first_release_tunes_and_measures(tmp_path):
    shutil.rmtree(REPORTS, ignore_errors=True)
    found["machine"] = probes.snapshot(NAME)
    only = {"ANSIBLE_COLLECTIONS_PATH": str(unpack_first_release(tmp_path))}
    assert run("site", env=only, rt_allow_reboot=True, rt_verify_label="old").status == 0
    found["report"] = latency()
    # That release kept no history.
    assert not (REPORTS / "history.csv").exists()


def test_tune_takes_it_over_with_no_reboot():
    boot = vms.boot_id(NAME)
    assert run("audit").status == 2
    played = run("tune", rt_allow_reboot=True)
    assert (played.status, "pending" in played, vms.boot_id(NAME)) == (0, False, boot)
    assert (run("tune").changed, run("audit").status) == (0, 0)


def test_it_boots_tuned():
    vms.reboot(NAME)
    probes.assert_tuned(NAME)
    assert run("audit").status == 0


def test_the_old_report_is_a_baseline():
    """Emulated latency varies too much for a real margin."""
    assert run("verify", rt_verify_baseline="old", rt_verify_regression_tolerance_us=5_000_000).status == 0
    assert json.loads((REPORTS / "runs/old/latency.json").read_text()) == found["report"]
    played = run("verify", rt_verify_baseline="old", rt_verify_cpus=2)
    assert (played.status, "it measured CPU 2-3" in played) == (2, True)


def test_revert_gives_back_what_the_first_release_found():
    played = run("revert", rt_revert_confirm=True, rt_allow_reboot=True)
    assert (played.status, "kept" in played) == (0, False)
    # The measuring tools stay installed.
    assert [str(one).split()[0] for one in probes.snapshot(NAME) ^ found["machine"]] == ["rt-tests"]

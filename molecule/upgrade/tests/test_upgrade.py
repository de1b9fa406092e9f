"""A machine that an earlier release tuned and measured is taken over by an installed copy, and given back.

The tests run in order, once for each release.
"""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from lab import plays, probes, vms
from lab.places import RUN
from releases.history import unpack_release

NAME = "upgrade"
REPORTS = RUN / "rt-reports" / NAME
INVENTORY = Path(__file__).parents[1] / "inventory"
# Where today's code is installed from, the format that the release stores, and whether `audit` finds its host drifted.
RELEASES = {
    "1.0.0": {"source": "git", "stored_format": 1, "has_drift": True},
    "2.0.0": {"source": "tarball", "stored_format": 1, "has_drift": True},
    "3.0.0": {"source": "tarball", "stored_format": 3, "has_drift": False},
}


@pytest.fixture(scope="module", params=RELEASES)
def upgrade(request, tmp_path_factory):
    """A new machine, and a function each to play with the old release and with today's installed copy."""
    version, release = request.param, RELEASES[request.param]
    if request.param_index:
        vms.create(NAME)
    shutil.rmtree(REPORTS, ignore_errors=True)
    old = {"ANSIBLE_COLLECTIONS_PATH": str(unpack_release(version, tmp_path_factory.mktemp("old")))}
    new = plays.install(release["source"], tmp_path_factory.mktemp("installed"))
    return SimpleNamespace(
        **release,
        version=version,
        found=probes.snapshot(NAME),
        play_old=lambda playbook, **variables: plays.play(playbook, INVENTORY, env=old, **variables),
        play=lambda playbook, **variables: plays.play(playbook, INVENTORY, env=new, **variables),
    )


def report(name):
    return json.loads((REPORTS / f"{name}.json").read_text())


def high_findings(upgrade):
    assert upgrade.play("assess", ansible_become=True).status == 0
    return {one["id"] for one in report("assessment")["findings"] if one["severity"] == "high"}


def test_the_new_machine_is_assessed_as_untuned(upgrade):
    assert high_findings(upgrade) >= {"preempt-rt", "no-isolation"}


def test_the_old_release_tunes_and_measures(upgrade):
    assert upgrade.play_old("site", rt_allow_reboot=True, rt_verify_label="old").status == 0
    upgrade.report = report("runs/old/latency")
    assert (REPORTS / "history.csv").exists() == (upgrade.version != "1.0.0")
    assert f'"format_version": {upgrade.stored_format}' in vms.sh(NAME, "cat /etc/quietcore/boot.json")


def test_tune_takes_it_over_with_no_reboot(upgrade):
    boot = vms.boot_id(NAME)
    assert upgrade.play("audit").status == (2 if upgrade.has_drift else 0)
    played = upgrade.play("tune", rt_allow_reboot=True)
    assert (played.status, "pending" in played, vms.boot_id(NAME)) == (0, False, boot)
    assert (upgrade.play("tune").changed, upgrade.play("audit").status) == (0, 0)


def test_it_boots_tuned(upgrade):
    vms.reboot(NAME)
    probes.assert_tuned(NAME)
    assert (upgrade.play("audit").status, high_findings(upgrade)) == (0, set())


def test_the_old_report_is_a_baseline(upgrade):
    """Emulated latency varies too much for a real margin."""
    assert upgrade.play("verify", rt_verify_baseline="old", rt_verify_regression_tolerance_us=5_000_000).status == 0
    assert report("runs/old/latency") == upgrade.report
    played = upgrade.play("verify", rt_verify_baseline="old", rt_verify_cpus=2)
    assert (played.status, "it measured CPU 2-3" in played) == (2, True)


def test_revert_gives_back_what_the_old_release_found(upgrade):
    played = upgrade.play("revert", rt_revert_confirm=True, rt_allow_reboot=True)
    assert (played.status, "kept" in played) == (0, False)
    # The measuring tools stay installed.
    assert [str(one).split()[0] for one in probes.snapshot(NAME) ^ upgrade.found] == ["rt-tests"]

"""What a release offered keeps working, and what it stored opens. A kept fixture is never edited."""

import html
import json
import shutil

import pytest
from ansible_collections.quietcore.linux.plugins.plugin_utils._report.page import render_page
from fake.exported import export
from releases.interface import interface, keys
from releases.machines import HERE, files, prepare, restore, write_reports

pytestmark = pytest.mark.parametrize("machine", [{"realtime": True}], indirect=True)


def each(pattern):
    paths = sorted(HERE.glob(f"*.*.*/{pattern}"))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(HERE)))


@each("interface.txt")
def test_no_name_default_or_boot_argument_has_changed_unannounced(machine, path):
    """Every name stays. A variable's type or default may change, where the changelog names that variable.

    A boot argument may come or go, where an upgrade step names it and the reboot that it costs.
    """
    now, changelog = set(interface()), (HERE.parents[1] / "CHANGELOG.md").read_text()
    for line in set(path.read_text().splitlines()) - now:
        name, _colon, rule = line.partition(": ")
        if name.startswith("boot arguments, "):
            (present,) = (other.partition(": ")[2] for other in now if other.startswith(f"{name}: "))
            steps = [row for row in changelog.splitlines() if row.startswith("| ") and "one reboot" in row]
            changed = set(rule.split()) ^ set(present.split())
            assert changed and all(any(f"`{word}`" in step for step in steps) for word in changed), line
            continue
        assert name.startswith("variable ") and not rule.startswith("choice "), line
        assert any(other.startswith(f"{name}: ") for other in now), line
        assert f"`{name.removeprefix('variable ')}`" in changelog, line


@each("hosts/*.json")
@pytest.mark.parametrize("tuned_again", [False, True])
def test_a_host_that_it_tuned_boots_needs_no_reboot_and_reverts(rt, machine, path, tuned_again):
    kept = json.loads(path.read_text())
    prepare(rt, path.stem)
    before, line = files(machine), machine.next_line().split()
    restore(machine, kept)
    rt.reboot()
    assert "nohz_full=5-7" in machine["proc/cmdline"]
    assert (machine["proc/sys/kernel/watchdog"] == "0") == (not kept["concerns"])
    if tuned_again:
        assert "pending a reboot" not in rt.tune(*kept["concerns"], **kept["variables"]).text
        assert not [one for one in rt.report("plan")["settings"] if one["state"] == "drift"]
    assert "kept" not in rt.revert().text
    assert (files(machine), machine.next_line().split()) == (before, line)


@each("reports")
def test_its_reports_keys_are_still_written(rt, path):
    write_reports(rt)
    for old in path.iterdir():
        new = rt.folder / old.name if old.name == "summary.json" else rt.folder / "node1" / old.name
        assert set(keys(json.loads(old.read_text()))) - set(keys(json.loads(new.read_text()))) == set()


@each("reports/latency.json")
def test_its_measurement_is_a_baseline_and_is_drawn(rt, machine, path):
    (rt.folder / "node1/runs/before").mkdir(parents=True)
    kept = rt.folder / "node1/runs/before/latency.json"
    kept.write_bytes(path.read_bytes())
    rt.settle()
    assert not rt.verify().error
    assert 'class="l1"' in render_page(rt.folder, {"node1": ""})
    # That run was over its limit.
    assert "that run failed (CPU 5: cyclictest measured 9 us" in rt.verify(rt_verify_baseline="before").error
    kept.write_text(json.dumps({**json.loads(path.read_text()), "passed": True}))
    assert not rt.verify(rt_verify_baseline="before").error
    machine.update(cyclictest={"maxima": {"6": 20}})
    assert "over the 9 us of the label before" in rt.verify(rt_verify_baseline="before").error


@each("reports/assessment.json")
def test_its_assessment_and_its_experiment_are_drawn(rt, path):
    shutil.copytree(path.parent, rt.folder / "node1")
    page = html.unescape(render_page(rt.folder, {}, ["node1"]))
    findings = json.loads(path.read_text())["findings"]
    assert findings and all(one["what"] in page for one in findings)
    assert (page.count('title="Run '), "damaged" in page) == (10, False)


@each("capture/machine.tar.gz")
def test_its_capture_is_planned_and_assessed(rt, path):
    """An audit takes no capture that is over a day old."""
    assert [rt.step(step, rt_sysroot=str(path)).error for step in ("plan", "assess")] == ["", ""]
    assert "nohz_full=5-7" in rt.report("plan")["boot_args"]
    assessment = rt.report("assessment")
    assert assessment["isolated_cpus"] == [5, 6, 7]
    assert "lockup-detectors" in [one["id"] for one in assessment["findings"]]


@each("export")
def test_the_next_export_takes_its_edits_back(rt, machine, tmp_path, path):
    own = machine["proc/cmdline"].split()
    machine["proc/cmdline"] = (path / "cmdline").read_text()
    machine["etc/quietcore/export.json"] = (path / "export.json").read_text()
    assert "nosmap" in machine["proc/cmdline"] and "quiet" not in machine["proc/cmdline"]
    line = (export(rt, tmp_path / "export", rt_skip=["*boot arguments"]) / "cmdline").read_text()
    assert line.split() == [word for word in own if not word.startswith("BOOT_IMAGE=")]

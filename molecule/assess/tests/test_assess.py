"""One machine, assessed untuned, under the real TuneD, as we tune it, and with faults. The tests run in order."""

import json
import shutil
from pathlib import Path

import pytest
from lab import plays, probes, vms
from lab.places import RUN, say

REPORTS = RUN / "rt-reports/assess"
TUNED_LOG = "/var/log/tuned/tuned.log"
NO_EVENTS = "/run/systemd/system/quietcore-devices.service.d"
MOVABLE_IRQ = "$(awk '/virtio.-config/ {print $1 + 0; exit}' /proc/interrupts)"
# Each finding's id, and the command that plants its fault.
FAULTS = {
    "rt-throttling": "echo 950000 > /proc/sys/kernel/sched_rt_runtime_us",
    "lockup-detectors": "cd /proc/sys/kernel; echo 0-3 > watchdog_cpumask; echo 1 > watchdog; echo 1 > soft_watchdog",
    "timer-migration": "echo 1 > /proc/sys/kernel/timer_migration",
    "vm-stat-interval": "echo 1 > /proc/sys/vm/stat_interval",
    "workqueues": "echo f > /sys/devices/virtual/workqueue/cpumask",
    "default-irq-affinity": "echo f > /proc/irq/default_smp_affinity",
    "irqs-on-isolated-cpus": f"echo 2 > /proc/irq/{MOVABLE_IRQ}/smp_affinity_list",
    "ksm": "echo 1 > /sys/kernel/mm/ksm/run",
    "swap": "swapon /dev/vda2",
    "ordinary-threads-on-isolated-cpus": "systemd-run --unit=stray --property=CPUAffinity=3 sleep infinity",
}
found = {}


@pytest.fixture(scope="module")
def inventory(tmp_path_factory):
    return shutil.copytree(Path(__file__).parents[1] / "inventory", tmp_path_factory.mktemp("assess") / "inventory")


def sh(script):
    return vms.sh("assess", script)


def assessment(inventory, *arguments):
    assert plays.play("assess", inventory, *arguments).status == 0
    report = json.loads((REPORTS / "assessment.json").read_text())
    say("\n".join(f"{one['severity']}: {one['what']} [{one['id']}]" for one in report["findings"]))
    say(f"{report['checked']} checked; not checked: {[one['id'] for one in report['not_checked']]}")
    return report


def severities(report):
    return {one["id"]: one["severity"] for one in report["findings"]}


def adopt(inventory):
    """Tune with suggested.yml as the host's only variables."""
    (inventory / "host_vars").mkdir(exist_ok=True)
    shutil.copy(REPORTS / "suggested.yml", inventory / "host_vars/assess.yml")
    assert plays.play("tune", inventory, rt_target="servers", rt_allow_reboot=True).status == 0
    assert plays.play("audit", inventory, rt_target="servers").status == 0
    assert sh("cat /sys/devices/system/cpu/isolated") == "2-3"


def test_an_untuned_machine_is_assessed_and_not_changed(inventory):
    before = probes.snapshot("assess")
    report = assessment(inventory, "--become")
    found["untuned"] = severities(report)
    assert (report["isolated_cpus"], found["untuned"]["no-isolation"]) == ([], "high")
    assert probes.snapshot("assess") == before
    assert sh("ls -d /run/quietcore* 2>/dev/null || true") == ""


def test_it_is_gated_as_it_is(inventory):
    gate = {"rt_target": "servers", "rt_verify_require_tuning": False, "rt_verify_duration": "3s"}
    assert plays.play("verify", inventory, rt_max_latency_us=5_000_000, **gate).status == 0
    (run,) = json.loads((REPORTS / "latency.json").read_text())["runs"]
    assert run["cpus"] == [0, 1, 2, 3]
    assert any("tuning" in one for one in run["assumed"])


def test_tuned_leaves_fewer_findings_and_none_about_our_files(inventory):
    sh(
        f"""printf 'isolated_cores=2-3\\nisolate_managed_irq=Y\\n' > /etc/tuned/realtime-virtual-guest-variables.conf
        systemctl enable --now tuned; tuned-adm --timeout 600 profile realtime-virtual-guest; : > {TUNED_LOG}"""
    )
    vms.reboot("assess")
    vms.wait_for_ssh("assess", f"sudo grep -q 'tuning from profile.*applied' {TUNED_LOG}")
    report = assessment(inventory, "--become")
    found["TuneD"] = severities(report)
    assert report["isolated_cpus"] == [2, 3]
    assert len(found["TuneD"]) < len(found["untuned"])
    assert not any("quietcore" in one["what"] for one in report["findings"])


def test_its_suggestion_takes_over_from_tuned_and_leaves_fewest(inventory):
    adopt(inventory)
    report = assessment(inventory, "--become")
    found["ours"] = severities(report)
    assert len(found["ours"]) < len(found["TuneD"])
    assert [one for one in report["findings"] if one["severity"] == "high" and one["variable"]] == []


def test_without_root_it_finds_no_more(inventory):
    assert set(severities(assessment(inventory))) <= set(found["ours"])


def test_ten_planted_faults_are_named_and_nothing_else(inventory):
    # irqbalance, and our own run after a device event, would each take planted faults away again.
    sh(
        f"""systemctl stop irqbalance quietcore-devices.socket; mkdir {NO_EVENTS}
        printf '[Unit]\\nConditionPathExists=/never\\n' > {NO_EVENTS}/off.conf; systemctl daemon-reload"""
    )
    sh("\n".join(FAULTS.values()))
    assert set(severities(assessment(inventory, "--become"))) == {*FAULTS, *found["ours"]}


def test_its_suggestion_mends_the_hand_tuned_machine(inventory):
    sh(f"systemctl stop stray; rm -r {NO_EVENTS}; systemctl daemon-reload")
    adopt(inventory)
    assert severities(assessment(inventory, "--become")) == found["ours"]

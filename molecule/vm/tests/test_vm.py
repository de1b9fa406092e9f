"""From an ordinary Debian machine to a tuned and measured one. The tests run in order."""

import json
from pathlib import Path

import pytest
import testinfra
from lab import plays, probes, vms
from lab.places import RUN

host = testinfra.get_host("ssh://vm", ssh_config=str(vms.SSH_CONFIG))
KNOBS = (
    "/proc/sys/kernel/watchdog",
    "/proc/sys/kernel/timer_migration",
    "/proc/irq/default_smp_affinity",
    "/proc/swaps",
)


def run(playbook, *arguments, **options):
    return plays.play(playbook, Path(__file__).parents[1] / "inventory", *arguments, **options)


def latency(folder=RUN):
    return json.loads((folder / "rt-reports/vm/latency.json").read_text())


def test_it_starts_ordinary():
    host.run("systemctl is-system-running --wait")
    assert "PREEMPT_RT" not in host.check_output("uname -v")
    assert "/dev/vda2" in host.file("/proc/swaps").content_string
    assert host.service("irqbalance").is_running
    assert not host.package("linux-image-rt-amd64").is_installed
    vms.sh("vm", "echo 1 > /sys/kernel/mm/ksm/run")


def test_check_mode_changes_nothing():
    before = probes.file_tree("vm"), probes.values("vm", *KNOBS), vms.boot_id("vm")
    played = run("tune", "--check", "--diff", rt_allow_reboot=True)
    assert played.status == 0, played
    assert "+-kernel.timer_migration = 0" in played
    assert (probes.file_tree("vm"), probes.values("vm", *KNOBS), vms.boot_id("vm")) == before


def test_without_consent_the_reboot_stays_pending():
    before = vms.boot_id("vm")
    played = run("tune")
    assert played.status == 0, played
    assert "pending a reboot" in played
    assert vms.boot_id("vm") == before
    assert host.package("linux-image-rt-amd64").is_installed
    assert "/dev/vda2" not in host.file("/proc/swaps").content_string
    assert probes.stray_irqs("vm", {2, 3}) == []
    played = run("verify")
    assert played.status != 0, played
    assert "pending" in played
    assert (latency()["passed"], latency()["max_us"]) == (False, None)


def test_one_reboot_makes_everything_live():
    played = run("tune", rt_allow_reboot=True)
    assert played.status == 0, played
    assert vms.sh("vm", "journalctl --list-boots --quiet | grep -c '^ *-\\?[0-9]'") == "2"
    probes.assert_tuned("vm")


def test_a_second_tune_changes_nothing():
    before = probes.file_tree("vm"), vms.boot_id("vm")
    played = run("tune", "-vvv", rt_allow_reboot=True)
    assert (played.status, played.changed, played.module_runs) == (0, 0, 1), played
    assert (probes.file_tree("vm"), vms.boot_id("vm")) == before


def test_it_survives_a_plain_reboot():
    vms.reboot("vm")
    probes.assert_tuned("vm")
    assert host.service("irqbalance").is_running
    assert "IRQBALANCE_BANNED_CPULIST=2-3" in vms.sh("vm", "cat /proc/$(pidof irqbalance)/environ")


def test_its_capture_passes_an_audit_until_a_unit_is_disabled():
    def audit_a_capture():
        assert run("capture").status == 0
        return run("audit", rt_sysroot=RUN / "rt-reports/vm/machine.tar.gz")

    assert audit_a_capture().status == 0
    vms.sh("vm", "systemctl disable quietcore.service")
    played = audit_a_capture()
    vms.sh("vm", "systemctl enable quietcore.service")
    assert played.status != 0
    assert "1 setting(s) are not as planned: quietcore.service" in played


def test_the_fair_server_is_brief_and_can_be_switched_off():
    knobs = "/sys/kernel/debug/sched/fair_server/cpu[0-3]/runtime"
    if vms.MACHINES["vm"].image != "plain-13":
        pytest.skip("Linux 6.1 has none: run with DEBIAN=13")
    assert run("tune", rt_scheduler_fair_server=False).status == 0
    assert vms.sh("vm", f"cat {knobs}").split() == ["50000000", "50000000", "0", "0"]
    assert run("tune").status == 0
    assert vms.sh("vm", f"cat {knobs}").split() == ["50000000", "50000000", "50000", "50000"]


def test_an_installed_tarball_runs_site_and_passes(tmp_path):
    played = run("site", cwd=tmp_path, env=plays.install("tarball", tmp_path))
    assert played.status == 0, played
    report = latency(tmp_path)
    assert report["passed"] is True
    assert [(thread["cpu"], thread["samples"] > 100) for thread in report["runs"][0]["threads"]] == [
        (2, True),
        (3, True),
    ]


def test_the_gate_fails_one_microsecond():
    played = run("verify", rt_max_latency_us=1)
    assert played.status != 0, played
    worst = max(latency()["runs"][0]["threads"], key=lambda thread: thread["max_us"])
    assert latency()["passed"] is False
    assert f"CPU {worst['cpu']}: cyclictest measured {worst['max_us']} us, over the limit of 1 us" in played

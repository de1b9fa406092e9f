"""A hypervisor that is already in use: AppArmor, NetworkManager, kdump, a guest and a crontab. They run in order."""

import json
from pathlib import Path

from lab import apparmor, plays, probes, server, vms
from lab.places import RUN

NAME, GUEST = "server", "server-guest"
CONSENT = {"rt_allow_reboot": True, "rt_allow_guest_restart": True}
CRONTAB = "/var/spool/cron/crontabs/root"
THEIR_FILES = f"""virsh dumpxml --inactive erp; virsh dominfo erp | grep Autostart
    find /etc/apparmor.d /etc/NetworkManager /etc/libvirt/qemu.conf /etc/default/kdump-tools {CRONTAB} \\
        -path /etc/apparmor.d/libvirt -prune -o -type f -exec md5sum {{}} + | sort"""
found = {}


def run(playbook, *arguments, **options):
    return plays.play(playbook, Path(__file__).parents[1] / "inventory", *arguments, **options)


def sh(script):
    return vms.sh(NAME, script)


def wait_for_kdump():
    vms.wait_for_ssh(NAME, "grep -qx 1 /sys/kernel/kexec_crash_loaded")


def test_the_administrator_has_a_confined_guest_and_kdump():
    vms.ssh(NAME, "systemctl is-system-running --wait")
    sh(
        f"""qemu-img create -q -f qcow2 -F raw -b /dev/vdb /var/lib/libvirt/images/erp.qcow2
        virsh define {server.GUEST_XML}; virsh autostart erp; virsh start erp"""
    )
    vms.wait_for_ssh(GUEST)
    apparmor.assert_enforcing(NAME)
    apparmor.assert_confined(NAME, "erp")
    wait_for_kdump()
    assert {"br0", "uplink"} <= set(sh("nmcli --get-values NAME connection show --active").split())
    assert "-rt-" not in probes.booted(NAME)[0]
    found.update(files=sh(THEIR_FILES), denials=apparmor.denials(NAME), boot=probes.booted(NAME))


def test_the_first_run_names_the_line_in_roots_crontab():
    number = sh(f"grep -n timer_migration {CRONTAB}").partition(":")[0]
    played = run("plan", "--limit", NAME)
    assert (played.status, f"{CRONTAB}:{number}" in played) == (0, True)
    assert sh(THEIR_FILES) == found["files"]
    # As the run advises.
    sh("crontab -l | grep -v timer_migration | crontab -")
    found["files"] = sh(THEIR_FILES)


def test_one_site_tunes_and_measures_the_host_and_the_guest():
    assert run("site", **CONSENT).status == 0
    for name, cpus in ((NAME, [1]), (GUEST, [0])):
        report = json.loads((RUN / f"rt-reports/{name}/latency.json").read_text())
        assert (report["passed"], [thread["cpu"] for thread in report["runs"][0]["threads"]]) == (True, cpus)
    assert ("-rt-" in probes.booted(NAME)[0], sh("cat /sys/devices/system/cpu/isolated")) == (True, "1-2")
    assert probes.threads(NAME, "-p $(cat /run/libvirt/qemu/erp.pid)")["CPU 0/KVM"] == ("FF", "1")
    assert sh("grep -c 'starting up' /var/log/libvirt/qemu/erp.log") == "2"
    apparmor.assert_confined(NAME, "erp")


def test_a_crash_in_the_boot_of_a_kept_trial_leaves_a_dump():
    assert (probes.has_fed_the_watchdog(NAME), sh("ls /var/lib/quietcore | grep -c trial || true")) == (True, "0")
    wait_for_kdump()
    before = vms.boot_id(NAME)
    vms.sh(GUEST, "sync")
    sh("sync; systemd-run --on-active=2 --timer-property=AccuracySec=1 sh -c 'echo c > /proc/sysrq-trigger'")
    vms.wait_for_ssh(NAME, f"! grep -q {before} /proc/sys/kernel/random/boot_id", seconds=1500)
    assert "sysrq triggered crash" in sh("cat /var/crash/*/dmesg.*")
    assert "kdump" in sh("file /var/crash/*/dump.[0-9]*").lower()
    vms.wait_for_ssh(GUEST)
    assert run("audit", "--limit", NAME).status == 0


def test_a_guest_that_does_not_start_with_its_new_definition_comes_back():
    """The administrator's policy forbids the memory that the new definition asks for."""
    local = "/etc/apparmor.d/local/abstractions/libvirt-qemu"
    rule = "deny /dev/hugepages/** rw,"
    entry = {"name": "erp", "host": GUEST, "cpus": 2, "realtime_vcpus": [0], "dedicated_cpus": False}
    assert run("tune", "--limit", NAME, rt_domains=[{**entry, "hugepages": "none"}], **CONSENT).status == 0
    vms.wait_for_ssh(GUEST)
    before = sh(f"echo '{rule}' >> {local}; virsh dumpxml --inactive erp")
    played = run("tune", "--limit", NAME, rt_domains=[{**entry, "hugepages": "2M"}], **CONSENT)
    sh(f"sed -i '/^deny /d' {local}")
    assert (played.status, "Permission denied" in played) == (2, True)
    assert (sh("virsh domstate erp"), sh("virsh dumpxml --inactive erp")) == ("running", before)
    vms.wait_for_ssh(GUEST)


def test_revert_restores_the_guest_and_the_apparmor_rules():
    assert run("revert", "--limit", NAME, rt_revert_confirm=True, **CONSENT).status == 0
    assert (sh(THEIR_FILES), probes.booted(NAME)) == (found["files"], found["boot"])
    vms.wait_for_ssh(GUEST)
    apparmor.assert_confined(NAME, "erp")


def test_we_have_caused_no_denial():
    assert apparmor.denials(NAME) == found["denials"]

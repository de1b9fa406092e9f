"""A machine in the shape of RHEL: see tools/lab/bls.py. The tests run in order."""

from pathlib import Path

import pytest
from lab import plays, probes, vms
from lab.probes import booted

NAME = "bls"
first = {}


@pytest.fixture(scope="module", autouse=True)
def machine():
    vms.only(NAME)
    first.update(boot=booted(NAME), files=files(), packages=packages())
    assert "-rt-" not in first["boot"][0]


def run(playbook, **options):
    return plays.play(playbook, Path(__file__).parents[1] / "inventory", **options)


def files():
    return {line for line in probes.file_tree(NAME) if "grubenv" not in line} | {vms.sh(NAME, "grub2-editenv - list")}


def packages():
    return sorted(vms.sh(NAME, "rpm --query --all").split())


def test_tune_installs_and_keeps_the_rt_kernel():
    assert run("tune", rt_allow_reboot=True).status == 0
    release, *arguments = first["tuned"] = booted(NAME)
    assert ("-rt-" in release, "nohz_full=1" in arguments, probes.watchdog_state(NAME)) == (True, True, "inactive")
    assert (probes.has_fed_the_watchdog(NAME), vms.sh(NAME, "systemctl --failed --no-legend")) == (True, "")


def test_with_selinux_configured_the_engine_listens_for_links_itself():
    assert vms.sh(NAME, "cd /etc/systemd/system; ls quietcore-listen.* quietcore-devices.*").split() == [
        "quietcore-devices.service",
        "quietcore-listen.service",
    ]
    knob = "/proc/irq/$(sed -n 's/ *\\([0-9]*\\):.*-input.0$/\\1/p' /proc/interrupts)/smp_affinity_list"
    vms.sh(NAME, f"echo 1 > {knob}; ip link add lab0 type dummy")
    vms.wait_for_ssh(NAME, f"grep -qx 0 {knob}", seconds=90)


def test_a_snapshots_entry_is_not_made_the_default():
    entry = "/boot/loader/entries/$(cat /etc/machine-id)"
    snapshot = f"{entry}-f9a1c07-$(uname -r).conf"
    vms.sh(NAME, f"sed 's,root=LABEL=root,root=/dev/lab/snapshot,' {entry}-$(uname -r).conf > {snapshot}")
    played = run("tune", rt_allow_reboot=True)
    assert (played.status, played.changed) == (0, 0)


def test_an_update_from_dnf_gets_its_trial_and_keeps_itself_with_no_play():
    vms.sh(NAME, "cp -r /srv/update/. /srv/rt; createrepo_c -q /srv/rt; dnf --assumeyes upgrade")
    vms.reboot(NAME)
    release, *arguments = booted(NAME)
    assert ("-rt-" in release, release != first["tuned"][0], "quietcore.trial=unwatched" in arguments) == (True,) * 3
    vms.wait_for_ssh(NAME, "sudo test ! -e /var/lib/quietcore/boot.trial", seconds=300)
    assert (probes.watchdog_state(NAME), run("audit").status) == ("inactive", 0)
    first["updated"] = release


def test_a_failed_trial_returns_to_the_updated_kernel():
    played = run("tune", rt_allow_reboot=True, rt_boot_extra_args="rdinit=/nowhere")
    assert (played.status, "has returned to its old entry" in played) == (2, True)
    release, *arguments = booted(NAME)
    assert (release, "root=LABEL=root" in arguments, "nohz_full=1" in arguments) == (first["updated"], True, True)


def test_revert_gives_the_same_boot_packages_and_files():
    vms.sh(NAME, "rm /boot/loader/entries/*-f9a1c07-*")
    assert run("revert", rt_revert_confirm=True, rt_allow_reboot=True).status == 0
    assert (booted(NAME), packages(), files() ^ first["files"]) == (first["boot"], first["packages"], set())

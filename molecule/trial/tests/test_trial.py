"""Trial boots under GRUB on BIOS, systemd-boot, and GRUB with Secure Boot and /boot on LVM. The tests run in order."""

from pathlib import Path

import pytest
from lab import apparmor, plays, probes, vms
from lab.probes import booted

first = {}
RUN_TIME = """cat /proc/irq/default_smp_affinity /proc/irq/*/smp_affinity_list /proc/sys/kernel/sched_rt_runtime_us \\
    /proc/sys/kernel/watchdog; grep Cpus_allowed_list /proc/1/status; systemctl --failed --no-legend
    grep -c /dev /proc/swaps || true"""
LATE_SWAP = (
    "[Service]\\nExecStart=sh -c \\047sleep 5; swapon /dev/vda2\\047\\n[Install]\\nWantedBy=multi-user.target\\n"
)


@pytest.fixture(scope="module", params=["trial", "trial-uefi", "trial-secure"])
def name(request):
    vms.only(request.param)
    first.update(
        boot=booted(request.param), files=probes.file_tree(request.param), knobs=vms.sh(request.param, RUN_TIME)
    )
    assert "-rt-" not in first["boot"][0]
    return request.param


def only_on(name, *names):
    if name not in names:
        pytest.skip("another machine shows this")


def run(playbook, name, **options):
    return plays.play(playbook, Path(__file__).parents[1] / "inventory", "--limit", name, **options)


def has_returned(played):
    return (played.status, "has returned to its old entry" in played) == (2, True)


def test_a_panic_returns_to_the_old_entry_and_the_old_tuning(name):
    assert has_returned(run("tune", name, rt_allow_reboot=True, rt_boot_extra_args="rdinit=/usr/bin/false"))
    assert vms.console(name).count("Kernel panic") == 1
    vms.ssh(name, "systemctl is-system-running --wait")
    assert (booted(name), vms.sh(name, RUN_TIME)) == (first["boot"], first["knobs"])
    assert "it was abandoned" in run("audit", name)


def test_a_boot_without_a_network_returns_to_the_old_entry(name):
    only_on(name, "trial")
    blind = "module_blacklist=virtio_net"
    assert has_returned(run("tune", name, rt_allow_reboot=True, rt_boot_extra_args=blind, rt_reboot_timeout=150))
    assert blind in vms.sh(name, "journalctl --boot=-1 --dmesg")
    assert (vms.console(name).count("Kernel panic"), booted(name)) == (1, first["boot"])


def test_a_hang_in_the_initrd_returns_by_the_watchdog(name):
    only_on(name, "trial", "trial-uefi")
    assert has_returned(run("tune", name, rt_allow_reboot=True, rt_boot_extra_args="lab.hang", rt_reboot_timeout=150))
    assert [vms.console(name).count(words) for words in ("lab: hanging", "Kernel panic")] == [1, 1]
    assert (booted(name), probes.watchdog_state(name)) == (first["boot"], "inactive")


def test_a_kernel_that_secure_boot_turns_down_does_not_leave_grub_at_its_menu(name):
    only_on(name, "trial-secure")
    assert vms.sh(name, "findmnt -no SOURCE /boot; dmesg | grep -o 'Secure boot enabled'").splitlines() == [
        "/dev/mapper/lab-boot",
        "Secure boot enabled",
    ]
    assert run("tune", name).status == 0
    image = "$(ls /boot/vmlinuz-*-rt-*)"
    vms.sh(name, f"cp {image} /root/signed; printf tampered | dd of={image} bs=1 seek=4000000 conv=notrunc; sync")
    vms.reboot(name)
    vms.sh(name, f"cp /root/signed {image}")
    assert ("bad shim signature" in vms.console(name), booted(name)) == (True, first["boot"])


def test_a_good_change_is_kept(name):
    assert run("tune", name, rt_allow_reboot=True).status == 0
    assert (probes.has_fed_the_watchdog(name), "/quietcore/watchdog:" in vms.console(name)) == (True, False)
    # kdump and kexec copy this line.
    assert not [word for word in booted(name) if word.startswith(("rdinit=", "rd.shell=", "systemd.mask="))]
    after = vms.sh(name, "cat /proc/sys/kernel/panic; systemctl is-active quietcore-trial.timer || true")
    assert (after, probes.watchdog_state(name)) == ("0\ninactive", "inactive")
    vms.reboot(name)
    release, *arguments = booted(name)
    assert ("-rt-" in release, "nohz_full=1" in arguments, "panic=10" in arguments) == (True, True, False)
    assert run("audit", name).status == 0


def test_an_initrd_that_takes_longer_than_the_watchdog_waits_is_no_hang(name):
    only_on(name, "trial")
    assert run("tune", name, rt_allow_reboot=True, rt_boot_extra_args="lab.slow").status == 0
    assert (vms.console(name).count("lab: slow"), probes.has_fed_the_watchdog(name)) == (1, True)


def test_revert_gives_the_same_files_and_the_same_boot(name):
    assert run("revert", name, rt_revert_confirm=True, rt_allow_reboot=True).status == 0
    assert booted(name) == first["boot"]
    assert {line for line in probes.file_tree(name) ^ first["files"] if "random-seed" not in line} == set()


def test_the_ordinary_entry_is_tuned_and_keeps_itself(name):
    only_on(name, "trial")
    assert run("tune", name).status == 0
    vms.sh(name, 'grub-reboot "$(. /etc/default/grub.d/zz-quietcore-kernel.cfg; echo $GRUB_DEFAULT)"')
    vms.reboot(name)
    arguments = booted(name)
    assert ("nohz_full=1" in arguments, "panic=10" in arguments) == (True, False)
    vms.wait_for_ssh(name, "sudo test ! -e /var/lib/quietcore/boot.trial", seconds=300)
    assert run("audit", name).status == 0
    assert run("revert", name, rt_revert_confirm=True, rt_allow_reboot=True).status == 0


def test_after_a_tune_without_consent_two_reboots_by_hand_are_both_tuned(name):
    only_on(name, "trial")
    vms.sh(name, f"printf '{LATE_SWAP}' > /etc/systemd/system/late.service; systemctl enable late")
    assert run("tune", name).status == 0
    for is_the_trial in (True, False):
        vms.reboot(name)
        release, *arguments = booted(name)
        assert ("-rt-" in release, "nohz_full=1" in arguments, "panic=10" in arguments) == (True, True, is_the_trial)
        assert vms.sh(name, "cat /proc/sys/kernel/sched_rt_runtime_us") == "-1"
        assert probes.watchdog_state(name) == ("active" if is_the_trial else "inactive")
    assert "kept this trial boot" in vms.sh(name, "journalctl --boot=-1 --unit quietcore-trial-keeper")
    vms.wait_for_ssh(name, "sudo journalctl --boot --unit quietcore-devices | grep -q 'set swap to off'", seconds=60)
    assert run("audit", name).status == 0


def test_apparmor_was_enforcing_and_denied_nothing(name):
    apparmor.assert_enforcing(name)
    assert apparmor.denials(name) == set()

"""A change to the boot is tried once, and is the default only after it has passed."""

import re
import subprocess

import pytest
from fake.loaders import add_environment, add_watchdog
from fake.machine import CPU, ORDINARY

VOLATILE = ("proc", "sys")


@pytest.fixture(params=["grub", "bls", "kernelopts", "systemd-boot"])
def old(request, machine):
    """The words of the boot before any change."""
    machine.use_loader(request.param)
    return boots(machine)


def boots(machine):
    machine.boot()
    return [
        machine["proc/sys/kernel/osrelease"],
        *(word for word in machine["proc/cmdline"].split() if "IMAGE" not in word),
    ]


def test_a_good_change_is_kept_and_leaves_nothing_behind(rt, machine, old):
    assert "get a trial boot" in rt.step("plan").text
    rt.tune(rt_allow_reboot=True)
    assert "the default boot entry" in rt.roll().outcome["changed"]
    assert "panic=10" in machine["proc/cmdline"]
    assert machine.calls("systemctl stop quietcore-trial.timer")
    assert not [path for path in machine.snapshot() if re.search("trial(?!-keeper)|known|custom", path)]
    assert not rt.tune().changed
    kept = boots(machine)
    assert ("-rt-" in kept[0], "nohz_full=5-7" in kept, "panic=10" in kept) == (True, True, False)


def test_a_trial_that_ends_by_itself_fails_the_play_on_the_old_entry(rt, machine, old, monkeypatch):
    rt.tune(rt_allow_reboot=True)
    timer = "etc/systemd/system/quietcore-trial.timer"
    seen = []
    monkeypatch.setattr(rt, "reboot", lambda: (machine.boot(), seen.append(machine[timer]), machine.boot()))
    assert "has returned to its old entry" in rt.roll(rt_reboot_timeout="1m 17s").error
    assert ("OnBootSec=77" in seen[0], timer in machine) == (True, False)
    assert "an earlier trial boot was not kept" in rt.tune().text
    assert boots(machine) == old


def test_a_trial_that_fails_its_checks_is_not_kept(rt, machine, old, monkeypatch):
    rt.tune(rt_allow_reboot=True)
    monkeypatch.setattr(rt, "reboot", lambda: (machine.boot(), machine.write(f"{CPU}/isolated", "")))
    assert "its next boot returns to the old entry" in rt.roll().error
    rt.tune()
    assert boots(machine) == old


def test_a_reboot_by_hand_has_no_timer_and_is_kept_by_the_next_tune(rt, machine, old):
    rt.tune()
    rt.reboot()
    assert ("nohz_full" in machine["proc/cmdline"], "systemd.wants" in machine["proc/cmdline"]) == (True, False)
    assert "trial boot" in rt.step("audit").error
    machine["proc/sys/kernel/panic"] = 10
    assert rt.tune().changed
    assert (rt.step("audit").error, machine["proc/sys/kernel/panic"]) == ("", "0")
    assert "nohz_full=5-7" in boots(machine)


def test_a_change_during_a_trial_still_returns_to_the_boot_that_is_known(rt, machine, old):
    rt.tune()
    rt.reboot()
    rt.tune(rt_isolated_cpus=7)
    assert "nohz_full=7" in boots(machine)
    assert boots(machine) == old


def test_a_change_that_is_taken_back_needs_no_trial(rt, machine, old):
    rt.settle()
    tuned = machine.snapshot(*VOLATILE, "var")
    rt.tune(rt_boot_extra_args="audit=0")
    assert "pending" not in rt.tune().text
    assert machine.snapshot(*VOLATILE, "var") == tuned


def test_a_newer_rt_kernel_is_a_pending_reboot_with_a_trial(rt, machine, old):
    rt.settle()
    known = boots(machine)
    machine.install_kernel("6.1.0-12-rt-amd64")
    assert boots(machine) == known
    assert rt.tune().state("default kernel") == "pending"
    assert boots(machine)[0] == "6.1.0-12-rt-amd64"
    assert boots(machine) == known


def test_a_run_that_fails_half_way_leaves_the_old_boot(rt, machine, old):
    machine["var/lib/dkms/acme/1.0/source"] = ""
    assert "DKMS" in rt.step("tune").error
    assert boots(machine) == old


def test_revert_takes_a_waiting_trial_away(rt, machine, old):
    rt.tune("boot")
    rt.revert()
    assert boots(machine) == old
    assert not [path for path, text in machine.snapshot(*VOLATILE).items() if "quietcore" in f"{path}{text}"]


def test_it_can_be_switched_off(rt, machine, old):
    rt.tune()
    assert "no trial boot: rt_boot_trial is off" in rt.step("plan", rt_boot_trial=False).text
    rt.tune(rt_boot_trial=False)
    assert boots(machine) == boots(machine) != old


def test_the_users_own_custom_cfg_keeps_its_bytes(rt, machine):
    machine.use_loader("grub")
    machine.write("boot/grub/custom.cfg", "menuentry 'Mine' { reboot }")
    rt.settle()
    assert (machine.root / "boot/grub/custom.cfg").read_text() == "menuentry 'Mine' { reboot }"


@pytest.mark.parametrize(
    ("mounts", "possible"),
    [
        ("/dev/mapper/vg-root / ext4", False),
        ("/dev/sda2 / btrfs", False),
        ("/dev/md0 / xfs\n/dev/sda1 /boot ext4", True),
        ("/dev/mapper/vg-root / ext4\n/dev/sda1 /boot/efi vfat", True),
        ("/dev/sda2 / btrfs\n/dev/md1 /boot/efi vfat", False),
    ],
)
def test_plan_says_where_grub_cannot_clear_its_mark(rt, machine, mounts, possible):
    machine.use_loader("grub")
    machine["proc/mounts"] = mounts
    assert ("no trial boot: GRUB cannot clear" not in rt.step("plan").text, rt.report("plan")["trial_boot"]) == (
        possible,
    ) * 2
    assert ("NO WAY BACK" in rt.tune().text) != possible
    assert boots(machine)[0] != ORDINARY
    assert (boots(machine)[0] == ORDINARY) == possible
    rt.tune(rt_allow_reboot=True)
    assert not possible or not rt.roll().error
    assert not list(machine.root.glob("boot/efi/EFI/quietcore"))


def test_a_reboot_into_another_kernel_with_no_trial_is_announced(rt):
    rt.tune(rt_allow_reboot=True, rt_boot_trial=False)
    rt.roll(rt_boot_trial=False)
    assert sum("NO WAY BACK" in line for line in rt.said) == 1
    assert "NO WAY BACK" not in rt.tune(rt_boot_trial=False, rt_boot_extra_args="audit=0").text


def test_plan_says_that_u_boot_has_none(rt, machine):
    machine.use_loader("extlinux")
    assert "no trial boot: U-Boot cannot" in rt.step("plan").text


@pytest.fixture(params=["raspberry-pi", "extlinux", "u-boot-menu", "u-boot-env"])
def board(request, rt, machine):
    """The words of its boot before any change."""
    machine.use_loader(request.param)
    rt.variables.update(rt_kernel_install=False, rt_boot_uboot_boot_count=True, rt_allow_uboot_env=True)
    if request.param == "u-boot-env":
        rt.variables["rt_boot_uboot_variable"] = "setargs_mmc"
    elif request.param != "raspberry-pi":
        own = {"bootlimit": "3", "altbootcmd": "run other_slot"}
        add_environment(machine, bootcmd="run distro_bootcmd", boot_syslinux_conf="extlinux/extlinux.conf", **own)
    return boots(machine)


def test_a_board_tries_a_change_once(rt, machine, board):
    rt.tune()
    assert {"nohz_full=5-7", "panic=10"} <= set(boots(machine))
    assert boots(machine) == boots(machine) == board
    rt.tune(rt_allow_reboot=True)
    assert not rt.roll().error
    kept = boots(machine)
    assert ("nohz_full=5-7" in kept, "panic=10" in kept, boots(machine)) == (True, False, kept)


def test_a_boards_trial_leaves_nothing_behind(rt, machine, board):
    before = machine.snapshot(*VOLATILE)
    rt.tune()
    rt.reboot()
    rt.wait_for_keeper()
    rt.tune(rt_isolated_cpus=7)
    rt.revert()
    assert machine.snapshot(*VOLATILE) == before


def test_a_boot_count_that_an_updater_is_using_is_left_alone(rt, machine):
    machine.use_loader("extlinux")
    add_environment(machine, bootcmd="boot", boot_syslinux_conf="extlinux/extlinux.conf", upgrade_available="1")
    assert "no trial boot: another updater" in rt.step("plan", ["boot"], rt_boot_uboot_boot_count=True).text


@pytest.mark.parametrize(
    ("path", "text"), [("tryboot.txt", "kernel=mine.img"), ("autoboot.txt", "[all]\ntryboot_a_b=1")]
)
def test_somebody_elses_tryboot_is_left_alone(rt, machine, path, text):
    machine.use_loader("raspberry-pi")
    machine[f"boot/firmware/{path}"] = text
    assert f"no trial boot: {path}" in rt.step("plan", ["boot"]).text
    rt.tune("boot")
    assert machine[f"boot/firmware/{path}"] == text


def test_both_of_our_entries_have_the_device_tree_and_the_early_initrd(rt, machine):
    machine.use_loader("bls")
    machine.command(
        "grub2-editenv", f"{machine.root}/boot/grub2/grubenv", "set", "devicetree=a.dtb", "early_initrd=ucode"
    )
    rt.tune("boot")
    text = machine["boot/grub2/custom.cfg"]
    known, trial = (part.partition('"${quietcore_failed}"')[0] for part in text.split("menuentry")[1:])
    for entry in (known, trial):
        assert "devicetree ($root)/a.dtb\n" in entry
        assert f"initrd ($root)/ucode ($root)/initramfs-{ORDINARY}.img " in entry


@pytest.fixture
def watchdog(machine):
    add_watchdog(machine, ORDINARY)


def test_a_free_watchdog_is_armed_for_the_trial_alone(rt, machine, watchdog):
    rt.tune("boot")
    assert ("quietcore-watchdog" in machine.next_line(), "rdinit" in machine.next_line()) == (True, False)
    archive = (machine.root / "boot/efi/loader/quietcore-trial.img").read_bytes()
    wanted = f"quietcore/lib/modules/{ORDINARY}/kernel/acme_wdt.ko.xz"
    assert subprocess.check_output(["cpio", "-i", "--quiet", "--to-stdout", wanted], input=archive) == b"driver\n"
    rt.reboot()
    rt.wait_for_keeper()
    assert machine.calls("systemctl stop -- quietcore-watchdog.service")
    assert not [path for path in machine.snapshot(*VOLATILE) if re.search("quietcore-(watchdog|trial.img)", path)]


@pytest.mark.parametrize("is_on_a_bus", [True, False])
def test_a_watchdog_that_names_no_device_is_used_unless_it_is_software(rt, machine, watchdog, is_on_a_bus):
    (machine.root / "sys/class/watchdog/watchdog0/device").unlink()
    machine[f"usr/lib/modules/{ORDINARY}/modules.dep"] = "kernel/drivers/watchdog/acme_wdt.ko.xz:"
    if is_on_a_bus:
        machine["sys/module/acme_wdt/drivers/pci:acme/bind"] = ""
    rt.tune("boot")
    assert ("quietcore-watchdog" in machine.next_line()) == is_on_a_bus


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("sys/class/watchdog/watchdog0/state", "active"),
        ("sys/class/watchdog/watchdog0/nowayout", 1),
        (f"boot/config-{ORDINARY}", "CONFIG_WATCHDOG_NOWAYOUT=y"),
        (f"usr/lib/modules/{ORDINARY}/modules.dep", ""),
    ],
)
def test_a_watchdog_that_is_in_use_or_could_not_be_disarmed_is_left_alone(rt, machine, watchdog, path, text):
    machine[path] = text
    rt.tune("boot")
    assert ("quietcore.trial" in machine.next_line(), "quietcore-watchdog" in machine.next_line()) == (True, False)

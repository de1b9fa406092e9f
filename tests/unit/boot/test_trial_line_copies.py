"""kdump, kexec and kernel-install copy the running kernel's line. Nothing that a trial adds may do harm there."""

import os
import re
import shutil
import subprocess

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._machine.host import Host
from ansible_collections.quietcore.linux.plugins.module_utils._machine.kernel import without_trial
from fake.loaders import add_watchdog
from fake.machine import ORDINARY

NEWER = "6.1.0-12-rt-amd64"
# All that 2.0.0 added to a watched trial under systemd-boot.
OLD_WORDS = (
    "quietcore.trial=watched systemd.wants=quietcore-trial.timer panic=10 rd.shell=0 rd.emergency=reboot "
    "rdinit=/quietcore/init systemd.wants=quietcore-watchdog.service systemd.mask=systemd-bless-boot.service"
)
SHELLS = [words for words in (["dash"], ["bash", "--posix"], ["busybox", "sh"]) if shutil.which(words[0])]


@pytest.fixture
def initrd(rt, machine, tmp_path):
    """The unpacked archive of a trial with a watchdog, under systemd-boot and dracut."""
    add_watchdog(machine, ORDINARY)
    rt.tune("boot")
    (folder := tmp_path / "initrd").mkdir()
    archive = (machine.root / "boot/efi/loader/quietcore-trial.img").read_bytes()
    subprocess.run(["cpio", "-i", "--quiet"], input=archive, cwd=folder, check=True)
    return folder


def test_the_line_names_no_file_and_changes_no_failure_action(rt, machine, initrd):
    assert machine.next_line().partition("quietcore.trial=")[2].split() == [
        "unwatched",
        "panic=10",
        "systemd.wants=quietcore-watchdog.service",
    ]
    assert (initrd / "etc/cmdline.d/zz-quietcore.conf").read_text() == "rd.shell=0 rd.emergency=reboot\n"
    drop_in = "etc/systemd/system/systemd-bless-boot.service.d"
    assert "ConditionKernelCommandLine=!quietcore.trial" in machine[f"{drop_in}/quietcore-trial.conf"]
    rt.reboot()
    rt.wait_for_keeper()
    assert drop_in not in machine


def test_the_archive_leaves_the_links_of_a_merged_usr_to_the_initrd(initrd):
    assert sorted(os.listdir(initrd)) == ["conf", "etc", "quietcore"]


@pytest.mark.parametrize(("has_dracut", "added"), [(False, []), (True, ["rd.shell=0", "rd.emergency=reboot"])])
def test_dracuts_arguments_are_on_the_line_only_where_no_archive_can_have_them(rt, machine, has_dracut, added):
    machine.use_loader("raspberry-pi")
    if has_dracut:
        machine.add_command("dracut")
    rt.tune("boot")
    assert machine.next_line().partition("panic=10")[2].split() == added


@pytest.mark.parametrize("shell", SHELLS, ids=" ".join)
@pytest.mark.parametrize("hook", ["conf/conf.d/quietcore", "etc/conf.d/quietcore.conf"])
@pytest.mark.parametrize("driver_loads", [True, False])
def test_the_hook_feeds_the_watchdog_once_and_never_ends_its_init(initrd, shell, hook, driver_loads):
    """The scripts' absolute paths are moved into the folder, where a pipe stands for the watchdog."""
    for path in (initrd / hook, initrd / "quietcore/watchdog"):
        text = re.sub(r"(?<= )(?=/(quietcore|dev/watchdog))|(?=/sbin/modprobe)", str(initrd), path.read_text())
        path.write_text(text.replace("/bin/sh", " ".join(shell)).replace("sleep 2", "sleep 0.05"))
    for folder in ("sbin", "dev"):
        (initrd / folder).mkdir()
    os.mkfifo(initrd / "pipe")
    pipe = os.open(initrd / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    loading = f"ln {initrd}/pipe {initrd}/dev/watchdog" if driver_loads else "exit 1"
    (initrd / "sbin/modprobe").write_text(f'#!/bin/sh\necho "$MODPROBE_OPTIONS$3" >> {initrd}/loaded\n{loading}\n')
    (initrd / "sbin/modprobe").chmod(0o755)
    init = f"set -e; export MODPROBE_OPTIONS=-qb; . ./{hook}; . ./{hook}; wait; echo went on"
    done = subprocess.run([*shell, "-c", init], cwd=initrd, capture_output=True, text=True, check=True, timeout=20)
    assert (done.stdout, done.stderr, (initrd / "loaded").read_text()) == ("went on\n", "", "acme_wdt\n")
    if driver_loads:
        os.set_blocking(pipe, True)
        assert os.read(pipe, 1) + os.read(pipe, 1) == b"\n\n"
        (initrd / "quietcore/watchdog").unlink()
        # It closes the watchdog without the V that would disarm it, long before its 390 rounds are over.
        rest = b"".join(iter(lambda: os.read(pipe, 512), b""))
        assert (rest.strip(), len(rest) < 300) == (b"", True)
    os.close(pipe)


def test_a_crash_kernel_gets_no_timer_and_no_tuning(rt, machine, monkeypatch):
    machine.use_loader("grub")
    rt.tune(rt_allow_reboot=True)
    units = []

    def crash():
        machine.boot()
        machine["proc/vmcore"] = "dump"
        before = machine.snapshot()
        rt.boot_run()
        units.extend(path.read_text() for path in machine.root.glob("etc/systemd/system/quietcore-trial.*"))
        assert machine.snapshot() == before

    monkeypatch.setattr(rt, "reboot", crash)
    assert not rt.roll().error
    assert ["ConditionPathExists=!/proc/vmcore\n" in text for text in units] == [True, True]


@pytest.mark.parametrize(
    ("line", "left"),
    [
        (f"ro {OLD_WORDS}", "ro"),
        (f"ro panic=3 {OLD_WORDS} systemd.machine_id=7a panic=10", "ro panic=3 systemd.machine_id=7a panic=10"),
        ("ro quietcore.trial=unwatched panic=10 quietcore.off -- single", "ro quietcore.off -- single"),
        ('ro "quietcore.trial=unwatched panic=10"', "ro"),
        ("ro quietcore.trial=unwatched panic=100", "ro panic=100"),
    ],
)
def test_only_the_trials_own_words_are_taken_off_a_line(line, left):
    assert without_trial(line) == left


@pytest.mark.parametrize("loader", ["bls", "systemd-boot"])
@pytest.mark.parametrize("by", ["hook", "tune", "tune with no trial"])
def test_an_entry_that_kernel_install_made_from_a_trials_line_loses_those_words(rt, machine, loader, by):
    machine.use_loader(loader)
    rt.settle(rt_isolation="affinity")
    assert "etc/kernel/cmdline" not in machine
    image, _root, running = f"{without_trial(machine['proc/cmdline'])} {OLD_WORDS}".partition("root=")
    machine["proc/cmdline"] = f"root={running}"
    machine.install_kernel(NEWER)
    machine["proc/cmdline"] = f"{image}root={running}"
    if by == "hook":
        rt.after_packages()
    else:
        assert "a crash leaves no dump until" in rt.tune(rt_boot_trial=by == "tune").text
    rt.reboot()
    rt.wait_for_keeper()
    assert NEWER in machine.next_line()
    assert not re.search("quietcore|panic|rd\\.|bless", machine.next_line())
    assert "no dump" not in rt.tune().text


@pytest.mark.parametrize("isolation", ["affinity", "boot"])
def test_a_kept_entry_with_the_mark_fails_the_audit_until_tune_has_mended_it(rt, machine, isolation):
    machine.use_loader("systemd-boot")
    rt.settle(rt_isolation=isolation)
    good = machine.next_line()
    (entry,) = machine.root.glob("boot/efi/loader/entries/*-rt-*")
    entry.write_text(re.sub(r"(?m)^options.*", rf"\g<0> {OLD_WORDS}", entry.read_text()))
    assert "copied from the running kernel's line" in rt.step("audit").text
    rt.tune()
    assert (machine.next_line(), rt.step("audit").error) == (good, "")


def test_no_command_of_ours_lets_needrestart_restart_services(monkeypatch):
    monkeypatch.delenv("NEEDRESTART_SUSPEND", raising=False)
    assert Host().run("printenv", "NEEDRESTART_SUSPEND").stdout == "1\n"

"""One kernel, tuned twice: by `tune` under Debian, and by an export under BusyBox. The tests run in order."""

import json
import subprocess
from pathlib import Path

from lab import plays, vms
from lab.places import RUN

SCENARIO = Path(__file__).parents[1]
NAME = "busybox"
CAPTURE = RUN / "rt-reports/busybox/machine.tar.gz"
EXPORT = RUN / "export/busybox"
STATE = (SCENARIO / "files/state.sh").read_text()
seen = {}


def run(playbook, **variables):
    return plays.play(playbook, SCENARIO / "inventory", **variables)


def on_board(playbook, **variables):
    return run(playbook, ansible_become=False, **variables)


def fetch(script, name):
    with open(RUN / name, "wb") as file:
        subprocess.run(
            ["ssh", "-F", vms.SSH_CONFIG, NAME, "sudo sh -e"], input=script.encode(), stdout=file, check=True
        )


def boot_busybox(initramfs, line):
    vms.cut_power(NAME)
    platform = vms.platform(vms.MACHINES[NAME], RUN / NAME)
    vms.power_on(NAME, [*platform, "-kernel", RUN / "kernel", "-initrd", RUN / initramfs, "-append", line])
    vms.wait_for_ssh(NAME)


def test_tune_sets_debian_up():
    seen["line"] = vms.sh(NAME, "cut -d' ' -f4- /proc/cmdline")
    fetch("cat /boot/vmlinuz-*", "kernel")
    fetch((SCENARIO / "files/make_root.sh").read_text(), "plain.cpio")
    assert run("tune", rt_allow_reboot=True).status == 0
    seen["state"] = vms.sh(NAME, f"set +e; {STATE}").splitlines()
    assert {"kernel/watchdog:0", "(rcuc/1) 3 1", "rtc0 1", "pinned 70"} <= set(seen["state"])


def test_a_system_without_python_is_captured_and_fails_its_audit():
    boot_busybox("plain.cpio", seen["line"])
    assert "run capture" in on_board("tune")
    assert on_board("capture").status == 0
    assert on_board("audit", rt_sysroot=CAPTURE).status == 2
    assert on_board("plan", rt_sysroot=CAPTURE, rt_export_dir=EXPORT.parent).status == 0
    assert (EXPORT / "not-exported.txt").read_text() == ""


def test_with_the_export_its_proc_and_sys_match():
    overlay = subprocess.check_output("find . | cpio --quiet -o -H newc -R 0:0", shell=True, cwd=EXPORT / "rootfs")
    (RUN / "tuned.cpio").write_bytes((RUN / "plain.cpio").read_bytes() + overlay)
    boot_busybox("tuned.cpio", (EXPORT / "cmdline").read_text().strip())
    assert vms.ssh(NAME, "cat /run/exit-status").stdout == "0\n"
    assert vms.ssh(NAME, STATE).stdout.splitlines() == seen["state"]


def test_a_fresh_capture_passes_the_audit_and_its_own_cyclictest_gets_the_gate():
    assert on_board("capture").status == 0
    assert on_board("audit", rt_sysroot=CAPTURE).status == 0
    (RUN / "board.txt").write_text(vms.ssh(NAME, "cyclictest -q -m -p 95 -i 1000 -a 1 -t 1 -D 2 -h 400").stdout)
    imported = {"rt_sysroot": CAPTURE, "rt_verify_from": RUN / "board.txt"}
    assert [on_board("verify", rt_max_latency_us=limit, **imported).status for limit in (1, 20_000_000)] == [2, 0]
    assert json.loads((RUN / "rt-reports/busybox/latency.json").read_text())["runs"][0]["threads"][0]["cpu"] == 1


def test_an_export_without_our_arguments_gives_the_board_its_own_line_back():
    without = {"rt_sysroot": CAPTURE, "rt_export_dir": EXPORT.parent, "rt_skip": ["*boot arguments"]}
    assert "isolcpus=" in (EXPORT / "cmdline").read_text()
    assert on_board("plan", **without).status == 0
    assert (EXPORT / "cmdline").read_text().split() == seen["line"].split()

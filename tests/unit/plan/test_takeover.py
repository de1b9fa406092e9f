"""A host that someone has tuned by hand."""

import re

import pytest
from fake.machine import CPU

BY_HAND = {
    "etc/sysctl.d/99-zz.conf": "# ours\r\nvm.stat_interval = 10\r\nkernel/watchdog=1\r\n",
    "etc/sysctl.d/10-early.conf": "kernel.timer_migration = 1",
    "etc/rc.local": "#!/bin/sh\n# echo 1 > /sys/kernel/mm/ksm/run\ncat /proc/sys/kernel/watchdog\n"
    "for irq in 24 61; do echo ff > /proc/irq/$irq/smp_affinity; done\nPASS=hush sysctl -w kernel.timer_migration=1",
    "etc/systemd/system/speed.service": "[Service]\nExecStart=/usr/local/bin/speed\nExecStop=cpupower frequency-set",
    "usr/local/bin/speed": "#!/bin/sh\necho always | tee /sys/kernel/mm/transparent_hugepage/enabled",
    "etc/default/irqbalance": "#IRQBALANCE_BANNED_CPULIST=1\nIRQBALANCE_BANNED_CPUS=0c",
    "etc/default/grub": 'GRUB_DEFAULT=0\nGRUB_CMDLINE_LINUX="isolcpus=2 systemd.cpu_affinity=0,1"',
}
NAMED = [
    "/etc/default/grub:2 has systemd.cpu_affinity=0,1, which stays on the command line",
    "/etc/default/irqbalance:2 gives irqbalance a mask of its own, IRQBALANCE_BANNED_CPUS=0c",
    "/etc/rc.local:4 also sets the affinity of interrupts",
    "/etc/rc.local:5 also sets kernel.timer_migration",
    "/etc/sysctl.d/99-zz.conf:3 sets kernel.watchdog to 1",
    f"/etc/systemd/system/speed.service:3 also sets /{CPU}/cpu*/cpufreq/scaling_governor",
    "/usr/local/bin/speed:2 also sets /sys/kernel/mm/transparent_hugepage/enabled",
]


@pytest.fixture
def by_hand(machine):
    for path, text in BY_HAND.items():
        machine[path] = text
    machine.command("update-grub")


@pytest.mark.parametrize("offline", [False, True])
def test_plan_names_what_will_fight_us_and_nothing_else(rt, machine, by_hand, offline):
    ran = rt.step("plan", rt_sysroot=str(machine.root) if offline else None)
    warnings = sorted({one for one in rt.report("plan")["warnings"] if not one.startswith("NO WAY BACK")})
    assert len(warnings) == len(NAMED)
    assert [warning[: len(start)] for warning, start in zip(warnings, NAMED)] == NAMED
    assert "hush" not in ran.text


def test_tune_names_them_too_and_leaves_their_lines_alone(rt, machine, by_hand):
    assert NAMED[2] in rt.tune().text
    assert all(machine[path].startswith(text.replace("\r", "").strip()) for path, text in BY_HAND.items())


def test_what_is_skipped_or_removed_is_not_named(rt, by_hand):
    text = rt.step("plan", rt_skip=["kernel.*"], rt_boot_remove_args="systemd.cpu_affinity").text
    assert [start for start in NAMED if start in text] == [NAMED[1], NAMED[2], *NAMED[5:]]


def test_isolation_that_we_do_not_replace_stays(rt, by_hand):
    assert "/etc/default/grub:2 has isolcpus=2, which stays" in rt.step("plan", rt_isolated_cpus="none").text


def test_our_own_arguments_in_a_shared_line_are_not_named(rt, machine):
    machine.use_loader("raspberry-pi")
    rt.tune("boot")
    assert "stays on the command line" not in rt.step("plan", rt_isolated_cpus="none").text


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("proc/sys/kernel/timer_migration", "1"),
        (f"{CPU}/cpu3/cpufreq/scaling_governor", "ondemand"),
        ("proc/irq/61/smp_affinity_list", "6"),
    ],
)
def test_a_knob_that_was_changed_again_since_the_boot_is_a_conflict(rt, machine, monkeypatch, path, value):
    reboot = rt.reboot

    def with_rc_local():
        reboot()
        machine[path] = value

    monkeypatch.setattr(rt, "reboot", with_rc_local)
    ran = rt.walk("rt_host", rt_allow_reboot=True)
    conflicts = [line for line in ran.text.splitlines() if line.startswith("conflict: ")]
    assert (machine[path], len(conflicts), "since this boot set it" in conflicts[0]) == (value, 1, True)
    # The new kernel's own knob is still set, and a later tune enforces the plan as ever.
    assert machine["proc/sys/kernel/sched_rt_runtime_us"] == "-1"
    assert (bool(rt.step("audit").error), rt.tune().changed, machine[path] == value) == (True, True, False)


@pytest.mark.parametrize(
    ("line", "cpus"),
    [
        ("CPUAffinity=7", "7"),
        ("CPUAffinity = 0 4-6", "5-6"),
        ("CPUAffinity=0,7\r", "7"),
        ("ExecStart=/usr/bin/taskset -c 5,7 sweep", "5,7"),
        ("ExecStart=chrt 99 taskset --cpu-list '6-7' sweep", "6-7"),
        ("ExecStart=taskset -apc 6 $MAINPID", "6"),
        ("ExecStart=taskset 0xA0 sweep", "5,7"),
        ("CPUAffinity=0-4", ""),
        ("#CPUAffinity=7", ""),
        ("ExecStart=taskset -p 255", ""),
        ("ExecStart=taskset -cp 7 > log", ""),
        ("ExecStart=taskset -c $CPUS sweep", ""),
    ],
)
def test_a_pin_to_a_cpu_that_will_be_isolated_is_named(rt, machine, line, cpus):
    machine["etc/systemd/system/sweep.service"] = f"[Service]\n{line}"
    named = re.findall(r"sweep.service:2 pins a program to CPU (\S+), which will be", rt.step("plan").text)
    assert named == ([cpus] if cpus else [])


def test_a_pin_is_not_named_for_a_planned_service_or_once_the_cpu_is_isolated(rt, machine):
    machine.add_unit("sweep.service")
    machine["etc/systemd/system/sweep.service.d/cpus.conf"] = "[Service]\nCPUAffinity=7"
    assert "pins a program" in rt.step("plan").text
    planned = rt.step("plan", rt_workload_services=[{"name": "sweep", "cpus": "housekeeping"}])
    assert (planned.error, "pins a program" in planned.text) == ("", False)
    rt.settle()
    assert "pins a program" not in rt.step("plan").text

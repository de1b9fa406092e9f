"""Read a lab VM's state from /proc and /sys, with none of the collection's code."""

from .vms import sh, ssh

KNOBS = (
    "/proc/cmdline /proc/version /proc/sys/kernel/*watchdog "
    "/proc/sys/kernel/sched_rt_* /proc/sys/kernel/timer_migration "
    "/proc/sys/vm/stat_interval /proc/irq/default_smp_affinity "
    "/sys/devices/virtual/workqueue/cpumask /sys/kernel/mm/ksm/run "
    "/sys/kernel/mm/transparent_hugepage/enabled "
    "/sys/devices/system/cpu/cpu*/power/pm_qos_resume_latency_us /proc/swaps"
)


def cpus(text):
    spans = [[int(end) for end in span.split("-")] for span in text.split(",") if span]
    return {cpu for span in spans for cpu in range(span[0], span[-1] + 1)}


def values(name, *patterns):
    """Path → content."""
    return dict(line.split(":", 1) for line in sh(name, f"grep -H '' {' '.join(patterns)} || true").splitlines())


def threads(name, processes="-e"):
    """Name → (class, priority)."""
    rows = (line.split(None, 2) for line in sh(name, f"ps {processes} -L -o cls=,rtprio=,comm=").splitlines())
    return {comm: (cls, priority) for cls, priority, comm in rows}


def file_tree(name):
    """Every folder, link and file that tuning could touch, with its mode and content."""
    script = """cd /; for top in etc boot usr/local var/lib/quietcore; do
        [ -e $top ] || continue
        find $top -printf '%p %y %m %u %l\\n'; find $top -type f -size -4M -print0 | xargs -0r md5sum
    done"""
    return set(sh(name, script).splitlines())


def snapshot(name):
    """The files, knobs, packages and units that a revert must give back."""
    ssh(name, "systemctl is-system-running --wait")
    listings = sh(
        name, "dpkg-query -W; systemctl list-unit-files --no-legend | grep -v session-; systemctl is-active irqbalance"
    )
    return (
        file_tree(name) | set(values(name, KNOBS).items()) | {" ".join(line.split()) for line in listings.splitlines()}
    )


def stray_irqs(name, isolated):
    """The IRQs that may fire on isolated CPUs although the kernel would let them move."""
    affinities = values(name, "/proc/irq/*/smp_affinity_list")
    assert len(affinities) > 10
    suspects = [path for path, text in affinities.items() if cpus(text) & isolated]
    # Writing back the same value changes nothing, and fails exactly where the IRQ cannot move.
    return sh(
        name, f"for f in {' '.join(suspects)}; do v=$(cat $f); if echo $v 2>/dev/null >$f; then echo $f; fi; done"
    ).split()


def assert_tuned(name):
    """The standard profile, with CPUs 2 and 3 of four isolated."""
    assert "PREEMPT_RT" in sh(name, "uname -v")
    wanted = {
        "/sys/devices/system/cpu/isolated": "2-3",
        "/sys/devices/system/cpu/nohz_full": "2-3",
        "/proc/sys/kernel/sched_rt_runtime_us": "-1",
        "/proc/sys/kernel/watchdog": "0",
        "/proc/sys/kernel/nmi_watchdog": "0",
        "/proc/sys/kernel/timer_migration": "0",
        "/proc/sys/vm/stat_interval": "10",
        "/proc/irq/default_smp_affinity": "3",
        "/sys/devices/virtual/workqueue/cpumask": "3",
        "/sys/bus/workqueue/devices/writeback/cpumask": "3",
        "/sys/devices/system/cpu/cpu1/power/pm_qos_resume_latency_us": "0",
        "/sys/devices/system/cpu/cpu2/power/pm_qos_resume_latency_us": "n/a",
        "/sys/devices/system/cpu/cpu3/power/pm_qos_resume_latency_us": "n/a",
        "/sys/kernel/mm/ksm/pages_shared": "0",
    }
    found = values(name, *wanted, "/proc/cmdline", "/sys/kernel/mm/ksm/run", "/proc/swaps")
    assert {path: found.get(path) for path in wanted} == wanted
    ours = "isolcpus=managed_irq,domain,2-3 nohz_full=2-3 rcu_nocbs=2-3 irqaffinity=0-1 skew_tick=1 psi=0 mce=ignore_ce"
    assert f"loglevel=6 {ours}" in found["/proc/cmdline"]
    assert found["/sys/kernel/mm/ksm/run"] != "1"
    assert found["/proc/swaps"].startswith("Filename")
    running = threads(name)
    for cpu in (2, 3):
        assert [running[f"{thread}/{cpu}"] for thread in ("ksoftirqd", "ktimers", "rcuc")] == [
            ("FF", "2"),
            ("FF", "2"),
            ("FF", "3"),
        ]
    assert running["ksoftirqd/0"][0] == "TS"
    assert stray_irqs(name, {2, 3}) == []
    assert "Cpus_allowed_list:\t0-1" in sh(name, "cat /proc/1/status")
    assert "socket:" in sh(
        name, "cd /proc/$(systemctl show -P MainPID quietcore-hold); grep -x sleep comm; readlink fd/3"
    )
    assert sh(name, "systemctl --failed --no-legend") == ""


def booted(name):
    """The release, then the arguments."""
    return sh(name, "uname -r; cat /proc/cmdline").split()


def watchdog_state(name):
    return sh(name, "cat /sys/class/watchdog/watchdog0/state")


def has_fed_the_watchdog(name):
    """The unit starts before the journal does, so only its end is filed under its name."""
    return "quietcore-watchdog.service: Deactivated successfully" in sh(name, "journalctl --boot -u quietcore-watchdog")

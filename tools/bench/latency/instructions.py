"""Every instruction of a wake-up, by function, from the emulator's own log. Logging takes no counted time."""

import re
import time
from bisect import bisect
from collections import Counter
from statistics import median_low
from typing import NamedTuple

from lab import vms
from lab.places import RUN

PER_MICROSECOND = 250
_LINE = re.compile(r"^Trace (\d+): \S+ \[\w+/(\w+)/(\w+)/", re.MULTILINE)
# In the emulator's flags: the privilege level, and whether a nested guest runs.
_USER, _IN_GUEST = 3, 1 << 21
_TIMER = "asm_sysvec_apic_timer_interrupt"
# What a CPU runs before a timer's interrupt, unless it is leaving a guest for it.
_NO_EXIT = {"user", "native_safe_halt", "default_idle", "poll_idle", "cpu_idle_poll"}


class Step(NamedTuple):
    in_guest: bool
    function: str


def symbols(name):
    """Return a running kernel's functions as a sorted list of addresses and names."""
    lines = map(str.split, vms.sh(name, "grep -i ' t ' /proc/kallsyms").splitlines())
    return sorted((int(address, 16), function) for address, _kind, function, *_module in lines)


def record(name, monitor, microseconds):
    """Return the emulator's log of about that much counted time."""
    path = RUN / f"{name}.instructions"
    path.write_text("")
    monitor.order("stop", "one-insn-per-tb on", f"logfile {path}", "log exec,nochain", "cont")
    # A line has about 75 characters.
    while path.stat().st_size < microseconds * PER_MICROSECOND * 75:
        time.sleep(0.02)
    monitor.order("log none", "one-insn-per-tb off")
    log = path.read_text()
    path.unlink()
    return log


def steps(log, cpu, host_symbols, guest_symbols=()):
    """Yield the function of each instruction that a CPU ran. All of user space is the function "user"."""
    for logged_cpu, address, flags in _LINE.findall(log):
        if int(logged_cpu) == cpu:
            in_guest = bool(int(flags, 16) & _IN_GUEST)
            known = guest_symbols if in_guest else host_symbols
            is_user = int(flags, 16) & _USER == _USER
            yield Step(in_guest, "user" if is_user else known[bisect(known, (int(address, 16) + 1,)) - 1][1])


def wake_ups(all_steps):
    """Yield the steps of each wake-up, from the timer's interrupt, or the exit that it causes, to the task itself."""
    path, is_waking = [], False
    for step in all_steps:
        is_waking = is_waking or step == Step(False, _TIMER)
        if step.function == "user" and is_waking:
            yield path
            is_waking = False
        if is_waking or not (step.in_guest or step.function in _NO_EXIT):
            path.append(step)
        else:
            path = []


def by_function(path):
    """Return the number of instructions of each function in a path, in the order in which they first ran."""
    return {f"{'guest: ' * step.in_guest}{step.function}": count for step, count in Counter(path).items()}


def cyclictest(interval_us):
    """Return the command that wakes a task on CPU 1 at this interval."""
    return f"cyclictest --quiet --mlockall --priority=95 --mainaffinity=0 --affinity=1 --interval={interval_us}"


def start(name, command):
    """Start a command in the background, with CPU 0 for what it does not pin itself, and return its group's id."""
    return vms.sh(name, f"cd /tmp; setsid taskset -c 0 {command} < /dev/null > /dev/null 2>&1 & echo $!")


def usual_path(name, monitor, cpu, interval_us, guest=""):
    """Return the instructions of the median wake-up on a machine's CPU, by function.

    cyclictest runs on CPU 1 of the machine or, if there is one, of its guest.
    """
    measured = guest or name
    group = start(measured, f"taskset -c 0-1 {cyclictest(interval_us)}")
    vms.sh(measured, "sleep 0.3")
    log = record(name, monitor, 5 * interval_us)
    vms.sh(measured, f"kill -9 -{group}")
    paths = list(wake_ups(steps(log, cpu, symbols(name), symbols(guest) if guest else ())))
    usual = median_low(map(len, paths))
    return by_function(next(path for path in paths if len(path) == usual))

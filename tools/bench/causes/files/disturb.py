"""Disturb one CPU of a lab machine again and again: `disturb.py WAY NAME CPU LENGTH_US PERIOD_US`."""

import itertools
import os
import sys
import time

way, name = sys.argv[1:3]
cpu, length_us, period_us = map(int, sys.argv[3:6])
# Above the measuring threads.
HIGHEST = (os.SCHED_FIFO, 99)


def write(path, text):
    with open(path, "w") as file:
        file.write(str(text))


def become(policy=os.SCHED_OTHER, priority=0, on=cpu):
    write("/proc/self/comm", name)
    os.sched_setaffinity(0, {on})
    # `verify` would refuse to measure beside a pinned thread. Nothing moves a thread off an isolated CPU.
    os.sched_setaffinity(0, {0, on})
    os.sched_setscheduler(0, policy, os.sched_param(priority))


def spin(us=length_us):
    end = time.monotonic() + us / 1e6
    while time.monotonic() < end:
        pass


def fire(word=way):
    write("/sys/module/lab_fault/parameters/fire", word)


def repeat(action):
    write(f"/run/disturbing-{name}", "")
    start = time.monotonic()
    while True:
        action()
        time.sleep(period_us / 1e6 - (time.monotonic() - start) % (period_us / 1e6))


def in_a_unit_of_its_own():
    once = [sys.executable, "-IS", __file__, "once", *sys.argv[2:]]
    os.spawnlp(os.P_WAIT, "systemd-run", "systemd-run", "--quiet", "--wait", "--collect", f"--unit={name}", *once)


def spin_and_interrupt():
    spin()
    fire("irq")
    # The interrupt arrives before this thread sleeps.
    spin(2000)


def long_system_call():
    """Return a function that polls so many files that it takes length_us. Only PREEMPT_RT interrupts that loop."""
    import ctypes  # noqa: PLC0415
    import resource  # noqa: PLC0415
    import struct  # noqa: PLC0415

    most = 2**24
    write("/proc/sys/fs/nr_open", most)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    entry, poll = struct.pack("ihh", os.pipe()[0], 1, 0), ctypes.CDLL(None).poll

    def seconds(entries):
        started = time.monotonic()
        poll(entries, len(entries) // len(entry), 0)
        return time.monotonic() - started

    sample = entry * 200_000
    entries = entry * min(most, round(200_000 * length_us / 1e6 / min(seconds(sample) for _ in range(5))))
    return lambda: seconds(entries)


if way == "thread":
    become(*HIGHEST)
    repeat(spin)
elif way == "brief":
    repeat(in_a_unit_of_its_own)
elif way == "once":
    become(*HIGHEST)
    spin()
    os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    os._exit(0)
elif way == "both":
    become(*HIGHEST)
    repeat(spin_and_interrupt)
elif way == "system-call":
    become()
    repeat(long_system_call())
elif way in ("poller", "batch"):
    # Round robin leaves turns for the kernel's own threads of priority 1.
    become(*((os.SCHED_RR, 1) if way == "poller" else ()))
    repeat(lambda: all(itertools.repeat(True)))
else:
    become(on=cpu if way.endswith("-off") else 0)
    repeat(fire)

"""Runs in the VM, as root: poll on CPU 1 at FIFO 1 while something else there waits, and print the pauses as JSON."""

import json
import os
import resource
import subprocess
import sys
import time

SECONDS = 6
# It has a kworker run on every CPU, and waits for them all.
KERNEL_WORK = "sleep 0.2; while :; do echo 1 > /proc/sys/vm/stat_refresh; echo; done"
BUSY_TASK = "exec taskset -c 1 sh -c 'while :; do :; done'"


def times_preempted():
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nivcsw


def poll():
    os.sched_setaffinity(0, {1})
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    pauses, seen, last = [], times_preempted(), time.monotonic_ns()
    end = last + SECONDS * 10**9
    while last < end:
        now = time.monotonic_ns()
        # Most gaps are the other vCPU's turns.
        if now - last > 10_000 and (count := times_preempted()) != seen:
            seen = count
            pauses.append((now - last) // 1000)
        last = now
    return pauses


work = subprocess.Popen(["sh", "-c", KERNEL_WORK], stdout=subprocess.PIPE)
others = [work, *([subprocess.Popen(["sh", "-c", BUSY_TASK])] if "busy" in sys.argv else [])]
time.sleep(0.1)
pauses = poll()
for other in others:
    other.kill()
print(json.dumps({"longest_pause_us": max(pauses, default=0), "kernel_work_done": len(work.stdout.read())}))

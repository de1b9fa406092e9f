"""Watching isolated CPUs while their workload runs. This reads counters twice, which disturbs no CPU."""

from __future__ import annotations

import os
import time
from typing import Any

from .._machine.devices.interrupts import fired, read_interrupts
from .._machine.host import Host
from .._machine.threads import Switches, Thread, all_threads, starved, switches


def _context_switches_by_thread(host: Host, cpus: list[int]) -> dict[Thread, Switches]:
    return {
        thread: switches(host, folder)
        for process, folder, thread in all_threads(host)
        if thread.cpu in cpus and process != os.getpid()
    }


def watch(host: Host, cpus: list[int], housekeeping: list[int], seconds: int) -> dict[str, Any]:
    """Watch `cpus` for `seconds`, and return their interrupts, the threads that ran, and the threads that starved."""
    host.place_this_process(housekeeping)
    before = _context_switches_by_thread(host, cpus)
    interrupts = read_interrupts(host, cpus)
    time.sleep(seconds)
    counts = fired(interrupts, read_interrupts(host, cpus))
    after = _context_switches_by_thread(host, cpus)
    earlier = {thread.id: count for thread, count in before.items()}
    threads = [
        {
            **thread._asdict(),
            "voluntary": count.voluntary - old.voluntary,
            "involuntary": count.involuntary - old.involuntary,
        }
        for thread, count in after.items()
        # A thread that has only just come to these CPUs brings its whole past along.
        if (old := earlier.get(thread.id, count)) != count
    ]
    hungry = [{"cpu": one.cpu, "name": one.name, "by": holder.name} for one, holder in starved(before, after).items()]
    return {"interrupts": counts, "threads": threads, "starved": hungry}

"""Real-time threads that never sleep, behind which a change that waits for every CPU would get stuck."""

from __future__ import annotations

import time

from ..._machine.host import Host
from ..._machine.threads import Thread, all_threads, switches

_LOOK_SECONDS = 0.25
_AMPLE_TURN_NS = 10**7


def find_pollers(host: Host) -> list[Thread]:
    """Return the running real-time threads that do not sleep once in a quarter of a second."""
    running = {
        folder: (thread, switches(host, folder).voluntary)
        for _process, folder, thread in all_threads(host)
        if thread.state == "R" and thread.priority and not thread.in_kernel
    }
    if running:
        time.sleep(_LOOK_SECONDS)
    return [thread for folder, (thread, slept) in running.items() if switches(host, folder).voluntary == slept]


def starves_the_kernel(host: Host, poller: Thread) -> bool:
    """Return whether a polling thread keeps the kernel's own threads off its CPU.

    RT throttling and the fair server each give the kernel's threads their turn, but a brief server takes seconds.
    """
    if host.value("/proc/sys/kernel/sched_rt_runtime_us") != "-1":
        return False
    try:
        return int(host.value(f"/sys/kernel/debug/sched/fair_server/cpu{poller.cpu}/runtime") or 0) < _AMPLE_TURN_NS
    except PermissionError:
        # Lockdown hides it, and so also keeps it from being switched off.
        return False

"""Keeps a change from hanging on a CPU where a real-time thread never sleeps.

Some system calls hand work to a kernel thread on every CPU and wait for it, under a lock that a login may need as well:
update-grub waits for the kworkers, and swapon for cpuhp. Once the wait has begun, only a turn for that thread ends it.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .host import Host
from .threads import Switches, Thread, all_threads, kernel_threads, starved, switches

_LOOK_SECONDS = 2
_TURN_SECONDS = 0.05
_POLLER_SECONDS = 0.25
_AMPLE_TURN_NS = 10**7


def look(host: Host) -> dict[Thread, Switches]:
    """Return the running and waiting threads with their context switches, but only if a kernel worker waits."""
    if not any(one.state == "R" and one.policy == "other" for one in kernel_threads(host)):
        return {}
    return {one: switches(host, folder) for _process, folder, one in all_threads(host) if one.state in "RD"}


def relieve(host: Host, before: dict[Thread, Switches], after: dict[Thread, Switches]) -> list[str]:
    """Give starved kernel workers a brief turn if some thread is stuck in the kernel, and return their names."""
    if not any(one.state == "D" and before.get(one) == count for one, count in after.items()):
        return []
    workers = [one for one in starved(before, after) if one.policy == "other"]
    for worker in workers:
        with suppress(ProcessLookupError):
            host.set_scheduler(worker.id, "fifo", 99)
            try:
                time.sleep(_TURN_SECONDS)
            finally:
                host.set_scheduler(worker.id, "other", 0)
    return [worker.name for worker in workers]


@contextmanager
def relieving(host: Host, relieved: list[str]) -> Iterator[None]:
    """While the block runs, give starved kernel workers a turn from a thread, and add their names to `relieved`."""
    done = threading.Event()

    def relieve_until_done() -> None:
        before: dict[Thread, Switches] = {}
        while not done.wait(_LOOK_SECONDS) and not host.in_container:
            after = look(host)
            relieved.extend(relieve(host, before, after))
            before = after

    looker = threading.Thread(target=relieve_until_done)
    looker.start()
    try:
        yield
    finally:
        done.set()
        looker.join()


def find_pollers(host: Host) -> list[Thread]:
    """Return the running real-time threads that do not sleep once in a quarter of a second."""
    running = {
        folder: (thread, switches(host, folder).voluntary)
        for _process, folder, thread in all_threads(host)
        if thread.state == "R" and thread.priority and not thread.in_kernel
    }
    if running:
        time.sleep(_POLLER_SECONDS)
    return [thread for folder, (thread, slept) in running.items() if switches(host, folder).voluntary == slept]


def starves_the_kernel(host: Host, poller: Thread) -> bool:
    """Return whether a polling thread keeps the kernel's own threads off its CPU."""
    # RT throttling and the fair server each give the kernel's threads their turn, but a brief server takes seconds.
    if host.value("/proc/sys/kernel/sched_rt_runtime_us") != "-1":
        return False
    try:
        return int(host.value(f"/sys/kernel/debug/sched/fair_server/cpu{poller.cpu}/runtime") or 0) < _AMPLE_TURN_NS
    except PermissionError:
        # Lockdown hides it, and so also keeps it from being switched off.
        return False

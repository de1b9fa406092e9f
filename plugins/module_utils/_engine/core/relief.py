"""Keeps a change from hanging on a CPU where a real-time thread never sleeps.

Some system calls hand work to a kernel thread on every CPU and wait for it, under a lock that a login may need as well:
update-grub waits for the kworkers, and swapon for cpuhp. Once the wait has begun, only a turn for that thread ends it.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..._machine.host import Host
from ..._machine.threads import Switches, Thread, all_threads, kernel_threads, starved, switches

_LOOK_SECONDS = 2
_TURN_SECONDS = 0.05


def look(host: Host) -> dict[Thread, Switches]:
    """Return the threads that run or wait, with their counts of context switches.

    Empty, and cheap, unless a worker is waiting for its CPU.
    """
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

"""Reading a trace while it is made, for threads that do not stop at a spike by themselves."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Collection, Iterator
from statistics import median

from ..folder import Folder
from .events import LOST, TraceEvent, unbroken_runs
from .instance import Instance
from .model import Spike
from .spikes import describe
from .waits import stretches_of, waits_in

_MOST_EVENTS_KEPT = 20_000


class Follower:
    """Finds the long waits of some threads in a trace that it reads piece by piece."""

    def __init__(self, instance: Instance, cpus: Collection[int], is_watched: Callable[[TraceEvent], bool]) -> None:
        self._instance = instance
        self._is_watched = is_watched
        self._threads: set[int] = set()
        # For each CPU, the events since its last wait ended.
        self._unfinished: dict[int, list[TraceEvent]] = {cpu: [] for cpu in cpus}
        # Where a thread came from may be told long before its spike.
        self._history = deque[TraceEvent](maxlen=_MOST_EVENTS_KEPT)
        self.has_lost_events = False

    def spikes(self, over_us: float, usual_us: float = 0) -> Iterator[Spike]:
        """Read what is new in the trace, and yield each CPU's longest wait if that is over `over_us`."""
        events = self._instance.take()
        self.has_lost_events |= any(one.name == LOST for one in events)
        by_task = {one.task.id: one for one in events if one.task.id}
        self._threads.update(thread for thread, event in by_task.items() if self._is_watched(event))
        self._history.extend(one for one in events if one.name.startswith(("sched_process_", "cgroup_")))
        for cpu, earlier in self._unfinished.items():
            for run in unbroken_runs([*earlier, *events], cpu):
                stretches = stretches_of(run, cpu)
                waits = list(waits_in(stretches, self._threads))
                if waits and (longest := max(waits, key=lambda one: one.us)).us > over_us:
                    ordinary = max(usual_us, median([one.us for one in waits if one.us <= over_us] or [0]))
                    yield describe(self._instance.host, [*self._history, *events], stretches, longest, ordinary)
                ended = waits[-1].end if waits else 0
                self._unfinished[cpu] = [one for one in run[-_MOST_EVENTS_KEPT:] if one.time >= ended]


def waits_of(
    folder: Folder, cpus: Collection[int], thread_ids: Collection[int], over_us: float
) -> Iterator[Spike | None]:
    """Trace these CPUs, and yield the threads' waits that are over `over_us`. Yields None about twice a second."""
    instance = Instance(folder)
    instance.start(cpus, with_timers=False)
    follower = Follower(instance, cpus, lambda event: event.task.id in thread_ids)
    while True:
        yield from follower.spikes(over_us)
        yield None
        time.sleep(0.5)

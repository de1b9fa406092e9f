"""Where a spike's parts came from: a thread's unit, also after the thread has ended, and an IPI's sender."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Sequence

from ..._machine.host import Host
from ..._machine.threads import unit_in, unit_of
from .events import TraceEvent

_SENDS = ("ipi_send_cpu", "ipi_send_cpumask", "csd_queue_cpu", "ipi_raise")


class Origins:
    """The forks, the moves between cgroups and the IPIs for one CPU that a trace shows."""

    def __init__(self, host: Host, events: Sequence[TraceEvent], cpu: int) -> None:
        self._host = host
        self._parents: dict[int, int] = {}
        self._groups: dict[int, str] = {}
        self._sends = [event for event in events if event.name in _SENDS and _is_sent_to(event, cpu)]
        self._send_times = [event.time for event in self._sends]
        # A child that is born into an empty cgroup shows only as its parent filling that cgroup.
        filled: dict[int, str] = {}
        for event in events:
            if event.process not in (0, event.task.id):
                self._parents.setdefault(event.task.id, event.process)
            if event.name == "sched_process_fork":
                child = int(event.field("child_pid"))
                self._parents[child] = event.process or event.task.id
                if event.task.id in filled:
                    self._groups[child] = filled.pop(event.task.id)
            elif moved := re.match(r"dst_root=0 .*? dst_path=(.*?) pid=(\d+) comm=", event.text):
                self._groups[int(moved[2])] = moved[1]
                filled.pop(event.task.id, None)
            elif changed := re.match(r"root=0 .*? path=(.*) val=([01])$", event.text):
                # The kernel tells of the cgroup itself first, and then of those above it.
                (filled if changed[2] == "1" else self._groups).setdefault(event.task.id, changed[1])

    def unit_of(self, thread: int) -> str:
        """Return the systemd unit, or else the cgroup, of a thread or of its nearest known ancestor. May be empty."""
        seen = set()
        # Init starts every unit's first process, so its own cgroup says nothing about them.
        while thread > 1 and thread not in seen:
            seen.add(thread)
            if unit := unit_of(self._host, f"/proc/{thread}") or unit_in(self._host, self._groups.get(thread, "")):
                return "" if unit == "init.scope" else unit
            thread = self._parents.get(thread, 0)
        return ""

    def sender_of(self, since: int, time: int) -> TraceEvent | None:
        """Return the last event in which a thread sent the CPU an IPI between two times."""
        sends = self._sends[bisect_right(self._send_times, since) : bisect_right(self._send_times, time)]
        return sends[-1] if sends and sends[-1].task.id and not sends[-1].in_interrupt else None


def _is_sent_to(event: TraceEvent, cpu: int) -> bool:
    if mask := event.field("cpumask") or event.field("target_mask"):
        return bool(int(mask.replace(",", ""), 16) >> cpu & 1)
    return event.field("cpu") == str(cpu)

"""Describing a wait as a spike, for the controller."""

from __future__ import annotations

from collections.abc import Sequence

from ..._machine.host import Host
from ..._machine.threads import read_thread
from ..._machine.topology import CPU
from .events import TraceEvent, unbroken_runs
from .model import Part, Spike
from .origins import Origins
from .split import Piece, Surroundings, split
from .waits import Stretch, Wait, due_time, stretches_of

_MOST_PARTS = 300
# Stands for a CPU whose events the trace does not hold.
_UNTRACED_CPU = -1
# The clock's own steps, and what any wake-up takes.
_LEAST_STALL_US = 5


def describe(
    host: Host, events: Sequence[TraceEvent], stretches: Sequence[Stretch], wait: Wait, usual_us: float
) -> Spike:
    """Split a wait among a CPU's stretches into parts, and add what the other events and the machine tell of them."""
    cpu = stretches[0].opening.cpu
    ordinary_us = max(2 * usual_us, _LEAST_STALL_US)
    here = _surroundings(host, cpu, ordinary_us)
    pieces = split(stretches, wait, cpu, here)
    if (fired := _timer_elsewhere(events, stretches, wait)) and fired.time - wait.start > ordinary_us:
        *_earlier, there = unbroken_runs(events, fired.cpu)
        surroundings = _surroundings(host, fired.cpu, ordinary_us)
        late = split(stretches_of(there, fired.cpu), wait._replace(end=fired.time), fired.cpu, surroundings)
        where: Part = {} if fired.cpu == _UNTRACED_CPU else {"timer_cpu": fired.cpu}
        pieces = [one._replace(part={**one.part, **where}) for one in late] + [
            one._replace(part={**one.part, "start_us": one.part["start_us"] + fired.time - wait.start})
            for one in split(stretches, wait._replace(start=fired.time), cpu, here)
        ]
    origins = Origins(host, events, cpu)
    units = {thread: origins.unit_of(thread) for thread in {piece.thread for piece in pieces}}
    parts = [_with_details(host, piece, units[piece.thread]) for piece in pieces]
    for part in (part for part in parts if part["kind"] == "ipi" and "timer_cpu" not in part):
        began = wait.start + int(part["start_us"])
        # An IPI at the spike's start may have begun before it.
        if sent := origins.sender_of(began - int(part["us"] + wait.us), began):
            part.update({"sender": sent.task.name, "unit": origins.unit_of(sent.task.id)})
    return Spike(
        cpu=cpu,
        us=wait.us,
        silent_us=max((one.silent_us for one in pieces), default=0),
        parts=_fewer(parts),
    )


def _surroundings(host: Host, cpu: int, ordinary_us: float) -> Surroundings:
    states = {
        folder.rpartition("state")[2]: (host.value(f"{folder}/name") or "", int(host.value(f"{folder}/latency") or 0))
        for folder in host.glob(f"{CPU}/cpu{cpu}/cpuidle/state*")
    }
    return Surroundings(ordinary_us, states)


def _timer_elsewhere(events: Sequence[TraceEvent], stretches: Sequence[Stretch], wait: Wait) -> TraceEvent | None:
    """Return the event in which the timer that a thread was waiting for fired on another CPU, or else its wake-up.

    Returns None if the thread had no timer, or the timer fired on its own CPU.
    """
    own = (one for one in stretches if one.task.id == wait.thread and due_time(one) == wait.start)
    if not (timer := next((one.opening for one in own), None)):
        return None
    for event in (one for one in events if wait.start <= one.time <= wait.end):
        if event.name == "hrtimer_expire_entry" and event.field("hrtimer") == timer.field("hrtimer"):
            return None if event.cpu == timer.cpu else event
        if event.name == "sched_wakeup" and int(event.field("pid")) == wait.thread:
            return event._replace(cpu=_UNTRACED_CPU)
    return None


def _with_details(host: Host, piece: Piece, unit: str) -> Part:
    """Return a piece's part with its thread's unit and policy, or with what throttles real-time threads here."""
    part: Part = {**piece.part, "unit": unit} if unit else {**piece.part}
    if part.get("policy") == "real-time" and (thread := read_thread(host, f"/proc/{piece.thread}")):
        part["policy"] = thread.policy if thread.priority == part["priority"] else part["policy"]
    if part["kind"] == "throttling":
        has_server = host.exists("/sys/kernel/debug/sched/fair_server")
        is_off = host.value("/proc/sys/kernel/sched_rt_runtime_us") == "-1"
        part["name"] = "fair-server" if has_server or is_off else "rt"
    return part


def _fewer(parts: list[Part]) -> list[Part]:
    """Return the parts, or where they are too many, one for each thing with its whole time, at its first start."""
    if len(parts) <= _MOST_PARTS:
        return parts
    sums: dict[str, Part] = {}
    for part in parts:
        total = sums.setdefault(str({**part, "start_us": 0, "us": 0}), {**part, "us": 0})
        total["us"] += part["us"]
    start = 0.0
    kept = sorted(sorted(sums.values(), key=lambda one: -one["us"])[:_MOST_PARTS], key=lambda one: one["start_us"])
    for part in kept:
        part["start_us"], start = start, start + part["us"]
    return kept

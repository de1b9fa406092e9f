"""What a CPU ran between its events, and when a watched thread had to wait for that CPU."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from .events import LOWEST_REAL_TIME, Task, TraceEvent

# What the timer of a sleeping thread calls.
WAKING_TIMERS = ("hrtimer_wakeup", "timerlat_irq")


class Stretch(NamedTuple):
    """The time between two events of a CPU."""

    opening: TraceEvent
    closing: TraceEvent
    task: Task
    # The events that began the softirq, the interrupt and the function that it is in, the outermost first.
    handlers: tuple[TraceEvent, ...]
    # In this turn the task has had a higher priority than it came and left with. No event tells which.
    was_raised: bool = False


class Wait(NamedTuple):
    """The time from when a thread was due, woken or interrupted until it ran."""

    thread: int
    start: int
    end: int

    @property
    def us(self) -> int:
        return self.end - self.start


def stretches_of(events: Sequence[TraceEvent], cpu: int) -> list[Stretch]:
    """Return the stretches between a CPU's events. Another CPU's event about its threads ends one too."""
    done: list[Stretch] = []
    # A task's name and priority can change while it runs, so its stretches get the ones that it leaves with.
    turn_began = 0
    # On an RT kernel, a task can be pre-empted inside a softirq.
    handlers = defaultdict[int, tuple[TraceEvent, ...]](tuple)
    task: Task | None = None
    for index, event in enumerate(events):
        if event.cpu != cpu and done:
            # Whether this CPU's task must give way is not for another CPU's event to say.
            event = event._replace(must_yield=done[-1].opening.must_yield)
        elif event.cpu == cpu and event.name == "sched_switch":
            left, is_runnable, came = event.switched()
            was_raised = is_runnable and bool(done) and _has_lowered_its_priority(left, came, before=done[-1].opening)
            if task and task.priority is not None and left.priority is not None:
                left = left._replace(priority=min(left.priority, task.priority))
            if left != task or was_raised:
                done[turn_began:] = [one._replace(task=left, was_raised=was_raised) for one in done[turn_began:]]
            turn_began, task = len(done), came
        elif event.cpu == cpu:
            task = task or event.task
            handlers[task.id] = _after(handlers[task.id], event)
        if task and index + 1 < len(events):
            done.append(Stretch(event, events[index + 1], task, handlers[task.id]))
    return done


def _has_lowered_its_priority(left: Task, came: Task, before: TraceEvent) -> bool:
    """Tell whether a runnable task gave way to a higher priority though the event before had not asked it to.

    A wake-up and the end of throttling both ask by an event. Without one, the task's own priority has fallen.
    """
    is_outranked = (came.priority or 0) < min(left.priority or 0, LOWEST_REAL_TIME + 1)
    return bool(left.id) and is_outranked and not before.must_yield


def _after(handlers: tuple[TraceEvent, ...], event: TraceEvent) -> tuple[TraceEvent, ...]:
    """Return the handlers that are open after an event. An exit whose entry came before the trace changes nothing."""
    subject, _underscore, verb = event.name.rpartition("_")
    if verb == "entry":
        return (*handlers, event)
    names = [one.name for one in handlers]
    return handlers[: names.index(f"{subject}_entry")] if verb == "exit" and f"{subject}_entry" in names else handlers


def due_time(stretch: Stretch) -> int | None:
    """Return when a thread wants to wake, if the stretch opens with the thread setting its own timer."""
    event = stretch.opening
    if event.name == "hrtimer_start" and not stretch.handlers and event.field("function") in WAKING_TIMERS:
        return int(event.field("softexpires")) // 1000
    return None


def waits_in(stretches: Sequence[Stretch], threads: Collection[int]) -> Iterator[Wait]:
    """Yield each finished wait of these threads. Time that one of them takes from another is the program's own."""
    due: dict[int, int] = {}
    since: dict[int, int] = {}
    for stretch in stretches:
        event, running = stretch.opening, stretch.task.id
        if running in threads and (time := due_time(stretch)) is not None:
            due[running] = max(time, event.time)
        elif event.name == "sched_wakeup" and (woken := int(event.field("pid"))) in threads:
            since[woken] = min(since.get(woken, event.time), due.pop(woken, event.time))
        elif event.name == "sched_migrate_task" and (moved := int(event.field("pid"))) in threads:
            due.pop(moved, None)
            if moved in since:
                yield Wait(moved, since.pop(moved), event.time)
        elif event.name == "sched_switch":
            left, is_runnable, _came = event.switched()
            if is_runnable and left.id in threads:
                since.setdefault(left.id, event.time)
            else:
                since.pop(left.id, None)
        if running not in threads:
            continue
        if stretch.handlers:
            since.setdefault(running, event.time)
        # On its way from an interrupt to a softirq or to another task, the thread has not yet run.
        elif event.name == "sched_switch" or not (event.must_yield or stretch.closing.name == "softirq_entry"):
            if running in since:
                yield Wait(running, since[running], event.time)
            since.clear()

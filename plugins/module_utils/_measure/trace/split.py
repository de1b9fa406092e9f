"""Splitting a thread's wait into what held its CPU."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from .events import LOWEST_REAL_TIME, Task, TraceEvent
from .model import Part
from .waits import WAKING_TIMERS, Stretch, Wait, due_time

# A tick does the same few things every time. Where one seems to take longer than this, the CPU stood still.
_LONGEST_TICK_US = 500
# With cold caches and tracing on, one step of a wake-up or the recording of a stack can take this long.
_LONGEST_STEP_US = 50
_UNKNOWN: Part = {"kind": "unknown", "name": ""}
_IPIS = {
    "call_function_entry": "function call",
    "call_function_single_entry": "function call",
    "reschedule_entry": "reschedule",
    "irq_work_entry": "deferred work",
}
_ARM_TIMERS = ("arch_timer", "twd", "riscv-timer")
# In a stack, what comes after the first of these is the code that the interrupt came upon.
_INTERRUPT_ENTRY = re.compile(r"asm_sysvec_|asm_common_interrupt|el[01][ht]_64_irq$|__irq_(svc|usr)")
_ENABLES_INTERRUPTS = re.compile(r"unlock_irq|irq_(enable|restore)|finish_task_switch")
_LOCKING = re.compile(r"_+raw_|preempt_count_|__cond_resched|rcu_all_qs|__rcu_read_")


class Surroundings(NamedTuple):
    """What the split has to know beside the trace."""

    # A silence that is longer than this is no part of an ordinary wake-up.
    ordinary_us: float
    # The CPU's idle states by number: each one's name, and how long it takes to leave.
    idle_states: Mapping[str, tuple[str, int]] = {}


class Piece(NamedTuple):
    """A part of a spike, with the thread that it is blamed on."""

    part: Part
    thread: int
    # Its longest time without an event.
    silent_us: int


class _Waiter:
    """What the events so far show of the waiting thread."""

    def __init__(self, wait: Wait, cpu: int) -> None:
        self.wait = wait
        self.cpu = cpu
        self.priority: int | None = None
        # It sleeps, or another CPU has woken it, and this CPU has yet to take the interrupt that tells it so.
        self.awaits_interrupt = True
        self.is_ready = False
        # The kernel may fire a normal thread's timer as late as this, by the thread's timer slack.
        self.slack_end = 0
        self.idle_state = ""

    def notice(self, stretch: Stretch) -> None:
        event = stretch.opening
        if event.name == "sched_wakeup" and int(event.field("pid")) == self.wait.thread:
            self.priority = int(event.field("prio"))
            self.awaits_interrupt, self.is_ready, self.slack_end = event.cpu != self.cpu, True, 0
        elif event.name == "cpu_idle":
            self.idle_state = event.field("state")
        elif stretch.task.id == self.wait.thread and due_time(stretch) == self.wait.start:
            self.slack_end = int(event.field("expires")) // 1000
        elif event.name == "sched_switch":
            left, is_runnable, _came = event.switched()
            if left.id == self.wait.thread:
                self.priority, self.awaits_interrupt, self.is_ready = left.priority, not is_runnable, is_runnable
        elif event.time >= self.wait.start and event.name.endswith("_entry") and event.name != "softirq_entry":
            self.awaits_interrupt = False

    def can_be_throttled(self) -> bool:
        return self.is_ready and self.priority in range(LOWEST_REAL_TIME + 1)

    def gives_way_to(self, task: Task) -> bool:
        if not task.id or task.priority is None or self.priority is None:
            return False
        return task.priority <= self.priority or self.priority > LOWEST_REAL_TIME


def split(stretches: Sequence[Stretch], wait: Wait, cpu: int, surroundings: Surroundings) -> list[Piece]:
    """Return the pieces of a wait in order of time. What lies before or after the trace is unknown."""
    pieces: list[Piece] = []
    covered = wait.start
    for start, end, part, thread in _blamed_stretches(stretches, _Waiter(wait, cpu), surroundings):
        _append(pieces, _UNKNOWN, 0, span=(covered - wait.start, start - covered))
        _append(pieces, part, thread, span=(start - wait.start, end - start))
        covered = end
    _append(pieces, _UNKNOWN, 0, span=(covered - wait.start, wait.end - covered))
    return pieces


def _append(pieces: list[Piece], part: Part, thread: int, span: tuple[int, int]) -> None:
    """Add a span of this start and length to the pieces, as more of the last one if it is blamed on the same."""
    start, us = span
    if us <= 0:
        return
    last = pieces[-1] if pieces else None
    silent_us = 0 if part is _UNKNOWN else us
    if last and last.thread == thread and {**last.part, **part} == last.part:
        pieces[-1] = Piece({**last.part, "us": last.part["us"] + us}, thread, max(last.silent_us, silent_us))
    else:
        pieces.append(Piece({**part, "start_us": start, "us": us}, thread, silent_us))


def _blamed_stretches(
    stretches: Sequence[Stretch], waiter: _Waiter, surroundings: Surroundings
) -> Iterator[tuple[int, int, Part, int]]:
    """Yield the start, the end, the part and the blamed thread of each stretch within the wait."""
    wait = waiter.wait
    last_stack: tuple[str, ...] = ()
    is_throttled = False
    for index, stretch in enumerate(stretches):
        if stretch.opening.time >= wait.end:
            return
        waiter.notice(stretch)
        last_stack = () if stretch.opening.name == "sched_switch" else stretch.opening.stack or last_stack
        start, end = max(stretch.opening.time, wait.start), min(stretch.closing.time, wait.end)
        stack_us = stretch.opening.stack_us if stretch.opening.stack_us <= _LONGEST_STEP_US else 0
        if (own_end := min(max(waiter.slack_end, stretch.opening.time + stack_us), end)) > start:
            yield start, own_end, {"kind": "own", "name": ""}, 0
            start = own_end
        if end <= start:
            continue
        # A late timer's stack shows where it was held up. Once it has fired, the latest stack shows what goes on.
        coming = (one.opening.stack for one in stretches[index + 1 : index + 4] if one.opening.stack)
        stack = next(coming, ()) if waiter.awaits_interrupt else last_stack
        part, thread = _blame(stretch, waiter, _interrupted_code(stack), is_long=end - start > surroundings.ordinary_us)
        if part["kind"] == "tick" and end - start > max(_LONGEST_TICK_US, surroundings.ordinary_us):
            part = {"kind": "stall", "name": ""}
        elif part["kind"] == "stall" and waiter.awaits_interrupt and not stretch.handlers:
            state, exit_us = surroundings.idle_states.get(waiter.idle_state, ("", 0))
            part["name"] = state if end - start <= 2 * exit_us else ""
        elif part["kind"] == "stall" and end - start <= _LONGEST_STEP_US:
            part = {**_UNKNOWN}
        # A thread that is throttled could not have run in any case, whatever else holds the CPU up meanwhile.
        is_throttled |= part["kind"] == "throttling" and end - start > surroundings.ordinary_us
        is_throttled &= stretch.task.id != wait.thread
        if is_throttled and part["kind"] in ("kernel", "stall"):
            part, thread = {"kind": "throttling", "name": ""}, 0
        if stretch.closing.name == "nmi_handler":
            # Its one event comes at its end, and gives its length.
            nmi_us = min(int(stretch.closing.text.split()[-3]) // 1000, end - start)
            yield start, end - nmi_us, part, thread
            start, part, thread = end - nmi_us, {"kind": "irq", "name": "NMI"}, 0
        yield start, end, part, thread


def _interrupted_code(stack: tuple[str, ...]) -> tuple[str, ...] | None:
    """Return the kernel's functions that an interrupt came upon: empty for user code, and None where unknown."""
    entries = [index for index, function in enumerate(stack) if _INTERRUPT_ENTRY.match(function)]
    if not entries:
        return None
    # An interrupt that comes as another one returns has come upon the same code.
    return tuple(one for one in stack[entries[0] :] if not (_INTERRUPT_ENTRY.match(one) or one.startswith("irqentry_")))


def _blame(stretch: Stretch, waiter: _Waiter, code: tuple[str, ...] | None, is_long: bool) -> tuple[Part, int]:
    """Return what a stretch of a wait is blamed on, and the thread if it is one's doing."""
    task = stretch.task
    nobody: Part = {"kind": "stall" if is_long else "own", "name": ""}
    if stretch.handlers:
        return _handler_part(stretch.handlers) or nobody, 0
    if task.id == waiter.wait.thread:
        return nobody, 0
    # A normal thread may run before another one. It may not hold off a timer, or go on when it is asked to give way.
    is_held_off = waiter.awaits_interrupt or (stretch.opening.must_yield and bool(code))
    is_overstaying = is_long and is_held_off and (task.priority or 0) > LOWEST_REAL_TIME
    if waiter.gives_way_to(task) and not is_overstaying:
        return _thread_part(task), task.id
    if stretch.was_raised and waiter.is_ready and is_long and not stretch.opening.must_yield:
        return {"kind": "thread", "name": task.name}, task.id
    if not (waiter.awaits_interrupt or is_overstaying) and _scheduler_was_content(stretch, waiter, is_long):
        is_known = waiter.can_be_throttled() and (task.priority is not None or not task.id)
        return {"kind": "throttling", "name": ""} if is_known else _UNKNOWN, 0
    if not task.id or code == () or (waiter.awaits_interrupt and not is_long):
        # User code cannot hold off an interrupt or the scheduler, and the idle task does not.
        return nobody, 0
    section: Part = {"kind": "kernel", "name": task.name}
    if function := next((one for one in code or () if not _LOCKING.match(one)), ""):
        section["function"] = function
    if waiter.awaits_interrupt and not (code and _ENABLES_INTERRUPTS.search(code[0])):
        # Interrupts were off, or the CPU stood still. The trace cannot tell which.
        section["kind"] = "unknown"
    return section, task.id


def _scheduler_was_content(stretch: Stretch, waiter: _Waiter, is_long: bool) -> bool:
    """Tell whether the scheduler let a lesser task, or none, run through a stretch in which the thread was ready."""
    closing = stretch.closing
    if not stretch.opening.must_yield or not is_long or closing.cpu != waiter.cpu:
        return not stretch.opening.must_yield
    # Where it chooses the same task again, no event says so. But its request is then gone, or has to be made anew.
    if closing.name == "sched_switch":
        came = closing.switched()[2]
        return came.id != waiter.wait.thread and not waiter.gives_way_to(came)
    return not closing.must_yield or closing.name == "reschedule_entry"


def _thread_part(task: Task) -> Part:
    priority = task.priority or 0
    policy = "deadline" if priority < 0 else "other" if priority > LOWEST_REAL_TIME else "real-time"
    part: Part = {"kind": "thread", "name": task.name, "policy": policy}
    part["priority"] = 99 - priority if policy == "real-time" else 0
    if device := re.fullmatch(r"irq/(\d+)-(.*)", task.name, re.DOTALL):
        return {**part, "kind": "irq", "irq": int(device[1]), "name": device[2]}
    return part


def _handler_part(handlers: tuple[TraceEvent, ...]) -> Part | None:
    """Return the part for the innermost interrupt or softirq, or None for the timer that wakes the thread."""
    event = handlers[-1]
    if event.name == "csd_function_entry":
        return {"kind": "ipi", "name": "function call", "function": event.field("func").rstrip(",")}
    if event.name in _IPIS or event.name == "ipi_entry":
        return {"kind": "ipi", "name": _IPIS.get(event.name) or event.text.strip("()")}
    if event.name == "softirq_entry":
        return {"kind": "softirq", "name": event.text.partition("action=")[2].rstrip("]")}
    if event.name == "hrtimer_expire_entry":
        function = event.field("function")
        if function.startswith("tick_"):
            return {"kind": "tick", "name": ""}
        return None if function in WAKING_TIMERS else {"kind": "kernel", "name": "a timer", "function": function}
    if event.name == "irq_handler_entry":
        number, _space, name = event.text.removeprefix("irq=").partition(" name=")
        if name == "IPI":
            return {"kind": "ipi", "name": name}
        return None if name in _ARM_TIMERS else {"kind": "irq", "name": name, "irq": int(number)}
    return None if event.name == "local_timer_entry" else {"kind": "irq", "name": event.name.removesuffix("_entry")}

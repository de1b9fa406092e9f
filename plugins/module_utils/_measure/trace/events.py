"""Reading the text that ftrace prints into events."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice, tee
from typing import NamedTuple

# Stands where the kernel says that it has dropped events.
LOST = "lost"
# FIFO 1, in the kernel's order of priorities.
LOWEST_REAL_TIME = 98
# The events that one CPU can record about a thread of another, and the field that names that other CPU.
FOR_ANOTHER_CPU = {"sched_wakeup": "target_cpu", "sched_migrate_task": "orig_cpu"}
# A thread's name fills 16 bytes and can hold anything, even a line break.
_HEAD = re.compile(
    rb"^(?:CPU:(?P<lost>\d+) \[LOST (?:\d+ )?EVENTS\]|(?P<name>.{16})-(?P<thread>\d+) +\((?P<process>[ \d-]+)\) "
    rb"\[(?P<cpu>\d+)\] (?P<flags>\S+) +(?P<seconds>\d+)\.(?P<us>\d{6}): (?P<event><stack trace>|\w+):? ?)",
    re.MULTILINE | re.DOTALL,
)
_SWITCH = re.compile(
    r"prev_comm=(.{0,15}) prev_pid=(\d+) prev_prio=(-?\d+) prev_state=(\S+) ==> "
    r"next_comm=(.{0,15}) next_pid=(\d+) next_prio=(-?\d+)",
    re.DOTALL,
)


class Task(NamedTuple):
    """A thread as the scheduler's events show it. Id 0 is the idle task."""

    id: int
    name: str
    # In the kernel's order: -1 is deadline, 0 is FIFO 99, 98 is FIFO 1, and 100 or more is not real-time.
    priority: int | None = None


class TraceEvent(NamedTuple):
    name: str
    cpu: int
    # Microseconds on the monotonic clock.
    time: int = 0
    # What was running.
    task: Task = Task(0, "")
    process: int = 0
    # Whether the scheduler had asked that task to give way.
    must_yield: bool = False
    text: str = ""
    # The kernel's functions, the innermost first, where a stack was recorded.
    stack: tuple[str, ...] = ()
    # How long recording that stack took.
    stack_us: int = 0
    # Whether an interrupt or a softirq made the event, and not the task.
    in_interrupt: bool = False

    def field(self, key: str) -> str:
        """Return the word after the last `key=`, or "". An earlier one could be part of a thread's name."""
        _before, found, after = f" {self.text}".rpartition(f" {key}=")
        return after.partition(" ")[0] if found else ""

    def switched(self) -> tuple[Task, bool, Task]:
        """Return, for a sched_switch, the task that left, whether it could have gone on, and the task that came."""
        if not (found := _SWITCH.match(self.text)):
            raise ValueError(f"this kernel prints a sched_switch as {self.text!r}")
        left, came = Task(int(found[2]), found[1], int(found[3])), Task(int(found[6]), found[5], int(found[7]))
        return left, found[4].startswith("R"), came


def parse(data: bytes) -> list[TraceEvent]:
    """Return the events of a trace, each with any stack that follows it. An event that is cut off is left out."""
    data = re.sub(rb"##### CPU \d+ buffer started ####\n", b"", data)
    heads, following = tee(_HEAD.finditer(data))
    ends = chain((head.start() for head in islice(following, 1, None)), [len(data)])
    events: list[TraceEvent] = []
    latest: dict[int, int] = {}
    for head, end in zip(heads, ends):
        cpu = int(head["lost"] or head["cpu"])
        text = data[head.end() : end].decode(errors="replace")
        if head["lost"]:
            events.append(TraceEvent(LOST, cpu))
            latest.pop(cpu, None)
        elif not text.endswith("\n"):
            continue
        elif head["event"] == b"<stack trace>":
            if cpu in latest:
                event, stack = events[latest[cpu]], tuple(re.findall(r"=> (\w+)", text))
                events[latest[cpu]] = event._replace(stack=stack, stack_us=_time(head) - event.time)
        elif head["event"] != b"sched_switch" or _SWITCH.match(text):
            latest[cpu] = len(events)
            events.append(_event(head, cpu, text))
    return events


@lru_cache(maxsize=1024)
def _task(thread: bytes, name: bytes) -> Task:
    return Task(int(thread), name.decode(errors="replace").lstrip(" "))


def _time(head: re.Match[bytes]) -> int:
    return int(head["seconds"] + head["us"])


def _event(head: re.Match[bytes], cpu: int, text: str) -> TraceEvent:
    return TraceEvent(
        name=sys.intern(head["event"].decode()),
        cpu=cpu,
        time=_time(head),
        task=_task(head["thread"], head["name"]),
        process=int(head["process"].strip(b" -") or 0),
        must_yield=head["flags"][1:2] in b"NnBbE",
        text=text.removesuffix("\n"),
        in_interrupt=not set(head["flags"]).isdisjoint(b"hHszZ"),
    )


def unbroken_runs(events: Iterable[TraceEvent], cpu: int) -> Iterator[list[TraceEvent]]:
    """Yield a CPU's events, and those of other CPUs about its threads, in lists that end where events were lost."""
    run: list[TraceEvent] = []
    for event in events:
        if event.cpu == cpu and event.name == LOST:
            yield run
            run = []
        elif cpu == (int(event.field(FOR_ANOTHER_CPU[event.name])) if event.name in FOR_ANOTHER_CPU else event.cpu):
            run.append(event)
    yield run

"""A latency spike, split into what took the time, as the host reports it."""

from __future__ import annotations

from typing import Any, Literal, TypedDict

# "own" is the ordinary path of the wake-up itself. Neither it nor "unknown" is ever a cause.
PartKind = Literal["thread", "irq", "softirq", "ipi", "tick", "kernel", "throttling", "stall", "smi", "own", "unknown"]


class Part(TypedDict, total=False):
    """A stretch of a spike in which one thing held the CPU. The first four keys are always there."""

    # From the spike's start.
    start_us: float
    us: float
    kind: PartKind
    # The thread, device, softirq or IPI. For "kernel", the thread that it ran in. For "throttling", "rt" or
    # "fair-server". For "stall", the idle state whose wake-up can take that long, if there is one.
    name: str
    policy: str
    priority: int
    # The systemd unit, or else the cgroup, of the thread or the sender.
    unit: str
    irq: int
    # The thread that sent an IPI.
    sender: str
    # The kernel's function: where a section ended, or what an IPI or a timer called.
    function: str
    # Where the thread's timer was on another CPU, which was held up: that CPU, of which this part then speaks.
    timer_cpu: int


class Spike(TypedDict):
    cpu: int
    us: float
    # The longest stretch of it with no event. In a guest, the hypervisor may have taken that much.
    silent_us: float
    parts: list[Part]


class Search(TypedDict):
    """What the controller asks of the second, traced run after a failed gate."""

    # The index of the run to repeat.
    run: int
    # The limit that it failed, the maximum or percentile that was over it, and its ordinary latency.
    over_us: float
    worst_us: float
    usual_us: float
    seconds: int
    # How to read the output of the user's own binary.
    format: dict[str, Any]


class Explanation(TypedDict):
    """How a search ended."""

    run: int
    seconds: float
    # Why nothing could be traced, or why the search ended early. Empty if it ran as planned.
    why: str
    spike: Spike | None

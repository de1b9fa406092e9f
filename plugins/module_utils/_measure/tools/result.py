"""What every measuring tool's output is read into, and what every tool can do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypedDict

from ..._errors import RtError
from ..trace.model import Spike
from .output import Output

# What a figure in each is divided by to give microseconds.
UNITS = {"ns": 1000, "us": 1, "ms": 0.001}
# A run that lasted this share of its time is whole.
_WHOLE_SHARE = 0.95


class ThreadResult(TypedDict):
    cpu: int | None
    min_us: float | None
    avg_us: float | None
    max_us: float
    samples: int | None
    # Microseconds → samples. Samples beyond its end are counted in `samples` and `max_us` only.
    histogram: dict[str, int] | None


class Evidence(TypedDict):
    """What a live run or a saved output shows. None stands for what it does not show."""

    tool: str
    version: str | None
    # None where the tool saw nothing over its threshold.
    max_us: float | None
    threads: list[ThreadResult]
    # The CPUs that were measured. Empty where the threads were not pinned.
    cpus: list[int] | None
    seconds: float | None
    # The unit that the tool printed. The figures here are microseconds, and an unknown unit is taken for those.
    unit: str | None
    # The smallest latency that the tool could see.
    floor_us: float | None
    # Whether the run ended as planned, and if not, what shows that.
    completed: bool | None
    early_end: str
    interval_us: int | None
    # Where the histograms end.
    histogram_us: int
    # Anything else that speaks against the result, each as a sentence.
    faults: list[str]


class WantedRun(TypedDict):
    """What the inventory asks of one run."""

    tool: str
    scenario: str
    cpus: list[int]
    # 0 where any duration will do.
    seconds: int


class ToolRun(WantedRun):
    """One tool under one scenario, as the host is to run it."""

    housekeeping: list[int]
    # 0 is the normal policy, below every real-time thread.
    priority: int
    interval_us: int
    histogram_us: int
    # End at the first latency over this.
    stop_us: int | None
    # "ftrace", "lttng" or nothing.
    trace: str
    # For the user's own binary.
    arguments: list[str]
    # For the round trip.
    trip: dict[str, Any]


class RawRun(TypedDict, total=False):
    """A finished run, as the host reports it."""

    command: list[str]
    load: list[str] | None
    priority: int
    status: int
    elapsed: float
    stopped_early: bool
    # The tool's standard output, standard error and result file.
    out: str
    err: str
    json: str
    # The name of the file that holds a kernel trace.
    trace: str | None
    # The spike that ended a traced run.
    spike: Spike | None
    version: str | None
    # The interrupts, threads and SMIs on the measured CPUs.
    witness: dict[str, Any]


class Tool(NamedTuple):
    """How to start a measuring tool and read its output, and what the tool can do."""

    program: str
    package: str
    # The arguments that make it print its help. None where it must not be started just for that.
    help_arguments: tuple[str, ...] | None
    # Makes its arguments from the run, its own help text and a path for a result file.
    arguments: Callable[[ToolRun, str, str], list[str]]
    # None where the output has no fixed form.
    parse: Callable[[Output], Evidence] | None = None
    # A pattern for the starts of lines that only this tool prints. They tell the tool, and any prefix before them.
    mark: str = ""
    # A key that each thread has in this tool's JSON alone.
    json_key: str = ""
    # It wakes once an interval on each CPU. The others occupy a CPU, so they never run beside a workload.
    periodic: bool = False
    # It keeps a histogram, of at most this many microseconds. 0 where it keeps none.
    longest_histogram_us: int = 0
    # A pattern for what it prints when it ends at the first latency over a limit. Empty where it cannot end there.
    stop_mark: str = ""
    # Each of its threads sleeps on a timer of its own and ends at once at that latency, so a trace ends with the spike.
    can_trace: bool = False
    # For a tool that prints its figures so far on SIGUSR1: removes them from its standard error, and gives the worst.
    take_status: Callable[[bytearray], int | None] | None = None
    # Its text can be in nanoseconds without saying so.
    may_hide_unit: bool = False
    # It does not pin its own threads, so it starts on the measured CPUs alone.
    needs_pinning: bool = False
    # It times packets to a peer, as rt_verify_round_trip describes, and has a limit for each of its figures.
    is_round_trip: bool = False
    # The variable in which the user can give a program of their own, with dots between nested keys.
    binary_variable: str = ""
    # It prints its result on standard error too.
    result_on_stderr: bool = False
    # What to add where it has ended too early.
    advice_when_short: str = ""
    # Why a whole result of this run may still not be trusted.
    doubts: Callable[[ToolRun], list[str]] = lambda _run: []
    shortest_interval_us: int = 10
    # The kernel's tracer that does its work, which we confine to the measured CPUs.
    kernel_tracer: str = ""
    # The trace instances that it makes for itself, and leaves running if it is killed.
    instances: tuple[str, ...] = ()
    # How the names of its kernel threads begin. They are no interference.
    kernel_threads: tuple[str, ...] = ()
    # An option that older versions lack, and what a run without it means.
    wanted_option: tuple[str, str] = ("", "")


def number(text: Any, scale: float = 1) -> float:
    """Parse a latency and divide it by `scale`, to three decimals. Raises ValueError if it is negative or no number."""
    value = round(float(text) / scale, 3)
    if isinstance(text, bool) or not 0 <= value < float("inf"):
        raise ValueError(f"{text} is not a latency")
    return int(value) if value.is_integer() else value


def evidence_of(tool: str, threads: list[ThreadResult], unit: str | None = None) -> Evidence:
    """Build Evidence from the threads' figures alone. A tool's parser then adds what else its output shows."""
    named = {thread["cpu"] for thread in threads if thread["cpu"] is not None}
    return Evidence(
        tool=tool,
        version=None,
        max_us=max((thread["max_us"] for thread in threads), default=None),
        threads=threads,
        cpus=sorted(named) or None,
        seconds=None,
        unit=unit,
        floor_us=number(1, UNITS[unit]) if unit else None,
        completed=None,
        early_end="",
        interval_us=None,
        histogram_us=max((int(us) + 1 for thread in threads for us in thread["histogram"] or ()), default=0),
        faults=[],
    )


def is_short(seconds: float, planned: float) -> bool:
    """Tell whether a run lasted less than 95% of its planned time."""
    return seconds < planned * _WHOLE_SHARE


def with_ending(evidence: Evidence, seconds: float | None, planned: float | None, early_end: str = "") -> Evidence:
    """Return the evidence with the run's length, and whether it completed. `early_end` is the tool's own reason."""
    if not early_end and seconds is not None and planned and is_short(seconds, planned):
        early_end = f"it ran for {seconds:.1f} s of the {planned:g} s that it was given"
    completed = False if early_end else True if seconds is not None and planned else None
    return {**evidence, "seconds": seconds, "completed": completed, "early_end": early_end}


def on_cpus(threads: list[ThreadResult], cpus: list[int]) -> list[ThreadResult]:
    """Return the threads with `cpus` assigned to them in turn, as cyclictest assigns them."""
    return [{**thread, "cpu": cpus[index % len(cpus)]} for index, thread in enumerate(threads)]


def from_nanoseconds(threads: list[ThreadResult]) -> list[ThreadResult]:
    """Convert the figures of threads from nanoseconds to microseconds, and drop their histograms."""
    return [
        {
            **one,
            "min_us": None if one["min_us"] is None else number(one["min_us"], 1000),
            "avg_us": None if one["avg_us"] is None else number(one["avg_us"], 1000),
            "max_us": number(one["max_us"], 1000),
            "histogram": None,
        }
        for one in threads
    ]


def no_result_error(tool: str) -> RtError:
    return RtError(f"the output of {tool} holds no result.")


def supported_options(usage: str, options: dict[str, list[str]]) -> list[str]:
    """Return the arguments of each option that the help text lists. An unknown option can make a tool exit 0 unrun."""
    return [word for option, words in options.items() if option in usage for word in words]

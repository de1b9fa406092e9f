"""What every measuring tool's output is read into, and what every tool can do."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypedDict

from .._errors import RtError

# What a figure in each is divided by to give microseconds.
UNITS = {"ns": 1000, "us": 1, "ms": 0.001}


class ThreadResult(TypedDict):
    cpu: int | None
    min_us: float | None
    avg_us: float | None
    max_us: float
    samples: int | None
    # Microseconds → samples. Samples beyond its end are counted in `samples` and `max_us` only.
    histogram: dict[str, int] | None


class Result(TypedDict):
    tool: str
    max_us: float | None
    threads: list[ThreadResult]


class Run(TypedDict):
    """One tool under one scenario."""

    tool: str
    scenario: str
    cpus: list[int]
    housekeeping: list[int]
    seconds: int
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


class Tool(NamedTuple):
    program: str
    package: str
    # None where it must not be started just to see its help.
    help_arguments: tuple[str, ...] | None
    # The run, the tool's own help text and a path for a result file give its arguments.
    arguments: Callable[[Run, str, str], list[str]]
    parse: Callable[[str], Result]
    # A pattern that only this tool's output has.
    mark: str
    # The same for the line that holds, or heads, its maximum.
    result_mark: str
    # It wakes once an interval on each CPU. The others occupy a CPU, so they never run beside a workload.
    periodic: bool = False
    # It keeps a histogram, of at most this many microseconds. 0 where it keeps none.
    longest_histogram_us: int = 0
    # It can end at the first latency over a limit, and stop a kernel trace there.
    can_stop: bool = False
    can_trace: bool = False
    # It prints its result on standard error too.
    result_on_stderr: bool = False
    # What to add where it has ended too early.
    advice_when_short: str = ""
    # Why a whole result of this run may still not be trusted.
    doubts: Callable[[Run], list[str]] = lambda _run: []
    shortest_interval_us: int = 10
    # The kernel's tracer that does its work, which we confine to the measured CPUs.
    kernel_tracer: str = ""
    # An option that older versions lack, and what a run without it means.
    wanted_option: tuple[str, str] = ("", "")


def number(text: Any, scale: float = 1) -> float:
    value = round(float(text) / scale, 3)
    if isinstance(text, bool) or not 0 <= value < float("inf"):
        raise ValueError(f"{text} is not a latency")
    return int(value) if value.is_integer() else value


def result_of(tool: str, threads: list[ThreadResult]) -> Result:
    if not threads:
        raise RtError(f"the output of {tool} holds no result.")
    return {"tool": tool, "max_us": max(thread["max_us"] for thread in threads), "threads": threads}


def cut_off(tool: str) -> RtError:
    return RtError(f"the output of {tool} is cut off before its result ends.")


def several_runs(what: str) -> RtError:
    return RtError(f"the output holds several runs ({what}), and each has its own maximum. Give one at a time.")


def require_one(tool: str, pattern: str, text: str) -> None:
    """Refuse a log of several runs. `pattern` matches once in the output of a run."""
    if len(re.findall(pattern, text, re.MULTILINE)) > 1:
        raise several_runs(f"of {tool}")


def threads_in(tool: str, document: dict[str, Any]) -> list[dict[str, Any]]:
    """Those of rt-tests' JSON, by number: a program that sorts keys puts 10 before 2."""
    if len(document["thread"]) != document["num_threads"]:
        raise cut_off(tool)
    return [document["thread"][key] for key in sorted(document["thread"], key=int)]


def known(usage: str, options: dict[str, list[str]]) -> list[str]:
    """Those of these options that the tool's help lists.

    Given an option that it lacks, a tool may print its help and exit 0; so newer ones are looked up in that help.
    """
    return [word for option, words in options.items() if option in usage for word in words]

"""hwlatdetect: gaps that the hardware or its firmware causes, found with interrupts off."""

from __future__ import annotations

import re

from .._machine.cpus import format_cpus
from .result import Result, Run, Tool, cut_off, require_one

_NAME = "hwlatdetect"
_RESULT = r"^[ \t]*Max Latency:"


def arguments(run: Run, _usage: str, _result_file: str) -> list[str]:
    # With a hard limit that nothing reaches, a non-zero exit can only mean a crash.
    return [f"--duration={run['seconds']}", "--threshold=1", "--hardlimit=1000000000"]


def _unvisited(run: Run) -> list[str]:
    """Name the CPUs that the run was too short to visit.

    The kernel's tracer samples one CPU a second. It starts on the first, and moves on before each sample.
    """
    walk = run["cpus"]
    unvisited = format_cpus(set(run["cpus"]).difference([*walk[1:], *walk[:1]][: run["seconds"]]))
    reason = f"it samples one CPU a second, and had {run['seconds']} s. Raise rt_verify_duration"
    return [f"hwlatdetect never visited CPU {unvisited}: {reason}"] if unvisited else []


def parse(text: str) -> Result:
    """Read hwlatdetect's output.

    It gives no figure for each CPU, and none at all where it saw nothing over its threshold.
    """
    require_one(_NAME, _RESULT, text)
    found = re.search(r"Max Latency: +(?:(\d+)us|Below threshold)\s+Samples recorded:", text)
    if not found:
        raise cut_off(_NAME)
    return {"tool": _NAME, "max_us": int(found[1]) if found[1] else None, "threads": []}


TOOL = Tool(
    program=_NAME,
    package="rt-tests",
    help_arguments=None,
    arguments=arguments,
    parse=parse,
    mark=f"hwlatdetect|{_RESULT}",
    result_mark=_RESULT,
    doubts=_unvisited,
    # Its own --cpu-list is absent from old versions, and fails from CPU 32 up in most others.
    kernel_tracer="hwlat",
)

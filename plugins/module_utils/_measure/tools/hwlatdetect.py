"""hwlatdetect: gaps that the hardware or its firmware causes, found with interrupts off."""

from __future__ import annotations

import re

from ..._machine.cpus import format_cpus
from .output import DIGITS, Output, listed_cpus
from .result import Evidence, Tool, ToolRun, evidence_of, with_ending

_NAME = "hwlatdetect"
_HEADER = r"hwlatdetect:[ \t]+test duration"


def command_arguments(run: ToolRun, _usage: str, _result_file: str) -> list[str]:
    # With a hard limit that nothing reaches, a non-zero exit can only mean a crash.
    return [f"--duration={run['seconds']}", "--threshold=1", "--hardlimit=1000000000"]


def _visited_cpus(cpus: list[int], samples: int) -> list[int]:
    """Return the CPUs that so many samples reach. The tracer starts on the first, and moves on before each sample."""
    return sorted([*cpus[1:], *cpus[:1]][:samples])


def _doubts_of_short_run(run: ToolRun) -> list[str]:
    """Return a message that names the CPUs that the run was too short to visit, if there are any."""
    unvisited = format_cpus(set(run["cpus"]).difference(_visited_cpus(run["cpus"], run["seconds"])))
    reason = f"it samples one CPU a second, and had {run['seconds']} s. Raise rt_verify_duration"
    return [f"hwlatdetect never visited CPU {unvisited}: {reason}"] if unvisited else []


def _number_after(output: Output, mark: str, unit: str) -> int | None:
    """Return the number between `mark` and `unit` in the output, or None if no line has `mark`."""
    line = output.line(mark, rf"[ \t]*({DIGITS}){unit}.*")
    return int(line[1]) if line else None


def parse(output: Output) -> Evidence:
    """Read hwlatdetect's output. It has no figure for each CPU, and none at all if nothing was over its threshold."""
    planned = _number_after(output, _HEADER, r"[ \t]+seconds")
    threshold = _number_after(output, "Latency threshold:", "us")
    window = _number_after(output, "Sample window:", "us")
    listed = output.line("CPU list:", r"[ \t]*(None|[\d,-]+)")
    result = output.line("Max Latency:", rf"[ \t]*(?:({DIGITS})us|Below[ \t]+threshold)")
    if not result or not output.line("Samples recorded:", ".*") or (window and threshold is None):
        raise output.cut_off_error()
    worst = int(result[1]) if result[1] else None
    if any(int(gap) > (worst or 0) for gap in re.findall(rf"\b(?:inner|outer):({DIGITS})", output.text)):
        raise output.several_runs_error()
    # After Ctrl-C it prints the same result, under the duration that was planned.
    early_end = "it was interrupted" if output.has_pattern(r"^[ \t]*(\^C)?interrupted[ \t]*$") else ""
    cpus = listed_cpus(listed[1]) if listed else None
    if cpus and planned is not None and window:
        cpus = _visited_cpus(cpus, -(-planned * 10**6 // window))
    evidence: Evidence = {**evidence_of(_NAME, [], "us"), "max_us": worst, "cpus": cpus, "floor_us": threshold}
    return with_ending(evidence, None if early_end else planned, planned, early_end)


TOOL = Tool(
    program=_NAME,
    package="rt-tests",
    help_arguments=None,
    arguments=command_arguments,
    parse=parse,
    mark=rf"{_HEADER}|Latency threshold:[ \t]*\d+us|Max Latency:[ \t]*(?:\d+us|Below)|Samples recorded:",
    doubts=_doubts_of_short_run,
    # Its own --cpu-list is absent from old versions, and fails from CPU 32 up in most others.
    kernel_tracer="hwlat",
    kernel_threads=("hwlatd",),
)

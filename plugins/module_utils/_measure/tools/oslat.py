"""oslat: how long a thread that polls without pause is ever kept from running."""

from __future__ import annotations

import math
from collections import Counter

from ..._machine.cpus import format_cpus
from . import rt_tests_json
from .output import DIGITS, Output
from .result import UNITS, Evidence, ThreadResult, Tool, ToolRun, evidence_of, no_result_error, number, with_ending

_NAME = "oslat"
_FIGURE = rf"{DIGITS}(?:\.{DIGITS})?"
_STOP = r"[Tt]race threshold \(\d+ us\) triggered"


def command_arguments(run: ToolRun, _usage: str, _result_file: str) -> list[str]:
    return [
        *["--cpu-list", format_cpus(run["cpus"]), "--cpu-main-thread", str(run["housekeeping"][0])],
        # Any higher, and its spinning would starve the kernel's own threads on those CPUs.
        *["--rtprio", "1", "--duration", str(run["seconds"]), "--bucket-size", str(min(run["histogram_us"], 1024))],
        *(["--trace-threshold", str(run["stop_us"])] if run["stop_us"] else []),
    ]


def parse(output: Output) -> Evidence:
    """Read oslat's table, its JSON, or the line with which it stops at a threshold."""
    version = output.line(r"oslat V(?= \d)", r" ([\w.-]+)")
    runtime = output.line("Total runtime:", rf"[ \t]*({DIGITS})[ \t]+seconds")
    if output.has_pattern(_STOP):
        return _parse_stopped_run(output)
    in_text, seconds = _from_table(output)
    in_json = rt_tests_json.threads_in(output.document, "min", "avg", "max", "duration", bucket=_FIGURE)
    # With a bucket width that is no whole microsecond, only the buckets' names show that min and max are nanoseconds.
    names = [us for thread in in_json for us in thread.get("histogram", ())]
    unit = "ns" if any("." in us for us in names) else "us" if names or in_text else None
    scale = UNITS[unit or "us"]
    from_json = [
        _thread_result(
            one["cpu"], [max(one["min"], 0) / scale, one["avg"], one["max"] / scale], one.get("histogram", {})
        )
        for one in in_json
    ]
    if not (threads := rt_tests_json.same_run(output, from_json, in_text)):
        raise no_result_error(_NAME)
    command = output.command(_NAME)
    evidence = evidence_of(_NAME, threads, unit)
    evidence["cpus"] = evidence["cpus"] or []
    evidence["version"] = version[1] if version else rt_tests_json.version_in(output.document)
    # A bucket is named after its upper edge.
    evidence["histogram_us"] = max(evidence["histogram_us"] - 1, 0)
    if output.has_pattern(r"Maximum:[ \t]+\d+\."):
        evidence["floor_us"] = 0.001
    return with_ending(
        evidence,
        seconds=min([*seconds, *(one["duration"] for one in in_json)]),
        planned=int(runtime[1]) if runtime else command.seconds("D") if command else None,
        early_end=rt_tests_json.failure_in(output.document),
    )


def _parse_stopped_run(output: Output) -> Evidence:
    """Read an oslat run that ended at its threshold. Several threads can report that, and there is no table."""
    if output.document or output.has_pattern("Maximum:"):
        raise output.several_runs_error()
    stops = output.lines(_STOP, rf"(?:\S.{{0,200}})?{_STOP}(?: on cpu ({DIGITS}))? with ({_FIGURE}) us.*")
    cpu, worst = max((stop.groups() for stop in stops), key=lambda stop: float(stop[1]))
    thread = ThreadResult(
        cpu=int(cpu) if cpu else None, min_us=None, avg_us=None, max_us=number(worst), samples=None, histogram=None
    )
    return with_ending(evidence_of(_NAME, [thread], "us"), None, None, f"it stopped at a latency of {worst} us")


def _from_table(output: Output) -> tuple[list[ThreadResult], list[float]]:
    """Return the table's threads, and how many seconds each ran."""
    if not output.has_pattern(r"(?:Core|Maximum):[ \t]+\d"):
        return [], []
    if not (cores := output.line("Core:", rf"((?:[ \t]+{DIGITS})+)")):
        raise output.cut_off_error()
    cpus = cores[1].split()
    rows = []
    for name, unit in (("Minimum", "us"), ("Average", "us"), ("Maximum", "us"), ("Duration", "sec")):
        if not (row := output.line(f"{name}:", rf"((?:[ \t]+{_FIGURE}){{{len(cpus)}}})[ \t]+\({unit}\)")):
            raise output.cut_off_error()
        rows.append(list(map(float, row[1].split())))
    bucket = rf"({_FIGURE}) \(us\):((?:[ \t]+{DIGITS}){{{len(cpus)}}})(?:[ \t]+\(including overflows\))?"
    buckets = {line[1]: line[2].split() for line in output.lines(r"\d \(us\):", bucket)}
    threads = [
        _thread_result(
            int(cpu), [row[index] for row in rows[:3]], {us: int(counts[index]) for us, counts in buckets.items()}
        )
        for index, cpu in enumerate(cpus)
    ]
    return threads, rows[3]


def _thread_result(cpu: int, figures: list[float], counts: dict[str, int]) -> ThreadResult:
    """Make a thread's result from its minimum, average and maximum, and its samples by bucket."""
    minimum, average, maximum = map(number, figures)
    # The last bucket also holds everything beyond it.
    last = max(counts, key=float, default="0")
    histogram = Counter[str]()
    for us, count in counts.items():
        if count and not (us == last and maximum >= float(last)):
            histogram[str(math.ceil(float(us)))] += count
    return ThreadResult(
        cpu=int(cpu) if cpu >= 0 else None,
        min_us=minimum,
        avg_us=average,
        max_us=maximum,
        samples=sum(counts.values()) if counts else None,
        histogram=dict(histogram) if counts else None,
    )


TOOL = Tool(
    program=_NAME,
    package="rt-tests",
    help_arguments=None,
    arguments=command_arguments,
    parse=parse,
    mark=rf"oslat V \d|(?:Minimum|Maximum|Max-Min):[ \t]+\d[\d. \t]*\(us\)|Counter Freq:|{_STOP}",
    json_key="duration",
    longest_histogram_us=1023,
    stop_mark=_STOP,
    result_on_stderr=True,
)

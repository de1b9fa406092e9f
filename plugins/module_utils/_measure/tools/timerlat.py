"""rtla timerlat: the kernel's own measure of a timer's wake-up. The thread's latency counts; it includes the IRQ's."""

from __future__ import annotations

import re

from ..._machine.cpus import format_cpus
from .output import DIGITS, Output
from .result import (
    UNITS,
    Evidence,
    ThreadResult,
    Tool,
    ToolRun,
    evidence_of,
    no_result_error,
    number,
    supported_options,
    with_ending,
)

_NAME = "rtla-timerlat"
_CELL = rf"(?:{DIGITS}|-)"
_CLOCK = rf"({DIGITS})[ \t]+(\d\d):(\d\d):(\d\d)"
_INDEX = r"Index(?=[ \t]+(?:IRQ|Thr|Usr)-)"
_TOP_HEADER = r"CPU COUNT[ \t]+\|"
_STOP = "hit stop tracing"
# The width of a column, with the space before it.
_WIDTH = 10


def command_arguments(run: ToolRun, usage: str, _result_file: str) -> list[str]:
    return [
        *["timerlat", "hist", "--cpus", format_cpus(run["cpus"]), "--duration", f"{run['seconds']}s"],
        *["--period", str(run["interval_us"]), "--priority", f"f:{run['priority']}" if run["priority"] else "o:0"],
        *["-E", str(run["histogram_us"]), *(["--thread", str(run["stop_us"] + 1)] if run["stop_us"] else [])],
        *supported_options(usage, {"--house-keeping": ["--house-keeping", format_cpus(run["housekeeping"])]}),
    ]


def parse(output: Output) -> Evidence:
    """Read the output of `rtla timerlat hist` or `rtla timerlat top`."""
    units = set(re.findall(r"(?:# Time unit is \w+|(?:IRQ|Thread) Timer Latency) \((us|ns)\)", output.text))
    is_histogram = output.has_pattern(rf"{_INDEX}|# RTLA timerlat histogram")
    if len(units) > 1 or (is_histogram and output.has_pattern(_TOP_HEADER)):
        raise output.several_runs_error()
    unit = units.pop() if units else None
    threads = (_threads_from_histogram if is_histogram else _threads_from_top)(output, UNITS[unit or "us"])
    if output.ends_in_start_of("rtla timerlat hit stop", "timerlat hit stop"):
        raise output.cut_off_error()
    clocks = re.findall(
        rf"(?m)# Duration:[ \t]+{_CLOCK}" if is_histogram else rf"(?m)^[ \t]*{_CLOCK}[ \t]+\|", output.text
    )
    command = output.command(r"timerlat(?:[ \t]+(?:top|hist))?")
    planned = command.seconds("d") if command else None
    seconds = sum(int(part) * size for part, size in zip(clocks[-1], (86400, 3600, 60, 1))) if clocks else None
    stop = "it hit its threshold, and stopped tracing" if output.has_pattern(_STOP) else ""
    return with_ending(evidence_of(_NAME, threads, unit), seconds, planned, stop)


def _parse_cell(word: str, scale: float) -> float | None:
    """Return a table cell's latency in microseconds, or None for the dash of a column without samples."""
    return None if word == "-" else number(word, scale)


def _highest_cell(words: list[str], scale: float) -> float:
    """Return the highest of the IRQ, thread and user maxima. A sample that stops the trace misses the later ones."""
    return max(_parse_cell(word, scale) or 0 for word in words)


def _require_whole(output: Output, row: re.Match[str]) -> None:
    """Raise if a table row is cut off inside its last number."""
    text = row[0].rstrip()
    if output.is_cut_short(row, text[len(text.rstrip("0123456789-").rstrip()) :], _WIDTH):
        raise output.damaged(row.start())


def _threads_from_histogram(output: Output, scale: float) -> list[ThreadResult]:
    output.line("# RTLA timerlat histogram", "")
    if not (header := output.line(_INDEX, rf"(?:[ \t]+(?:IRQ|Thr|Usr)-{DIGITS})+")):
        raise output.cut_off_error()
    names = header[0].split()
    # Newer versions add the same rows for all CPUs together.
    end = next((start for start, _end in output.marked(r"^[ \t]*ALL:") if start > header.end()), len(output.text))
    table = output._replace(text="\n" * output.text.count("\n", 0, header.end()) + output.text[header.end() : end])
    counts = rf"(?:[ \t]+{DIGITS}){{{len(names) - 1}}}"
    rows = {line[1]: line[0].split() for line in table.lines(r"^[ \t]*\d+[ \t]+\d+\b(?![:.-])", f"({DIGITS}){counts}")}
    for name in ("count:", "min:", "avg:", "max:"):
        cells = counts if name == "count:" else counts.replace(DIGITS, _CELL)
        if not (row := table.line(rf"\b{name}(?=[ \t]+[\d-])", cells)):
            raise output.cut_off_error()
        _require_whole(table, row)
        rows[name] = row[0].split()
    columns: dict[int, list[int]] = {}
    for index, name in enumerate(names[1:], 1):
        columns.setdefault(int(name[4:]), []).append(index)
    threads = []
    for cpu, indexes in columns.items():
        # The last column that has samples is the nearest to what a program feels.
        index = max(indexes, key=lambda one: (int(rows["count:"][one]) > 0, one))
        histogram = {us: int(row[index]) for us, row in rows.items() if us.isdigit() and int(row[index])}
        threads.append(
            ThreadResult(
                cpu=cpu,
                min_us=_parse_cell(rows["min:"][index], scale),
                avg_us=_parse_cell(rows["avg:"][index], scale),
                max_us=_highest_cell([rows["max:"][one] for one in indexes], scale),
                samples=int(rows["count:"][index]),
                histogram=histogram if scale == 1 else None,
            )
        )
    return threads


def _thread_from_top_row(line: str, cpu: str, count: str, scale: float) -> ThreadResult:
    groups = [group.split() for group in line.split("|")[1:]]
    _current, minimum, average, _maximum = next((one for one in reversed(groups) if "-" not in one), groups[-1])
    return ThreadResult(
        cpu=int(cpu),
        min_us=_parse_cell(minimum, scale),
        avg_us=_parse_cell(average, scale),
        max_us=_highest_cell([group[3] for group in groups], scale),
        samples=int(count),
        histogram=None,
    )


def _threads_from_top(output: Output, scale: float) -> list[ThreadResult]:
    """Read the table that `top` prints. Without -q it is printed again and again, and the last one counts."""
    if not (headers := list(output.marked(_TOP_HEADER))):
        raise no_result_error(_NAME)
    start, end = headers[-1]
    groups = rf"(?:[ \t]*\|[ \t]*{_CELL}(?:[ \t]+{_CELL}){{3}}){{{output.text.count('|', start, end)}}}"
    mark = r"^[ \t]*\d+ #|\|[ \t]+\d+[ \t]+\d"
    last: dict[int | None, ThreadResult] = {}
    stale: set[int | None] = set()
    for row in output.lines(mark, rf"({DIGITS}) #({DIGITS}){groups}|ALL #.*"):
        if not row[1]:
            continue
        _require_whole(output, row)
        thread = _thread_from_top_row(row[0], row[1], count=row[2], scale=scale)
        before = last.get(thread["cpu"], thread)
        if before["max_us"] > thread["max_us"] or (before["samples"] or 0) > int(row[2]):
            raise output.several_runs_error()
        last[thread["cpu"]] = thread
        (stale.add if row.start() < start else stale.discard)(thread["cpu"])
    begun = re.search(r"(?m)Timer Latency[ \t]*$|IRQ Timer Latency|^[ \t]*\d+ ?\Z", output.text[end:])
    if stale or begun or not last or output.ends_in_start_of("Timer Latency"):
        raise output.cut_off_error()
    return list(last.values())


TOOL = Tool(
    program="rtla",
    package="rtla",
    help_arguments=("timerlat", "hist", "--help"),
    arguments=command_arguments,
    parse=parse,
    mark=rf"# RTLA timerlat histogram|{_INDEX}|{_TOP_HEADER}",
    periodic=True,
    longest_histogram_us=20_000,
    stop_mark=_STOP,
    instances=("timerlat_hist", "timerlat_aa"),
    kernel_threads=("timerlat",),
    shortest_interval_us=100,
)

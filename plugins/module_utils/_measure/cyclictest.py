"""cyclictest: how late a periodic real-time thread wakes up."""

from __future__ import annotations

import json
import re

from .._machine.cpus import format_cpus
from .result import (
    Result,
    Run,
    ThreadResult,
    Tool,
    cut_off,
    known,
    number,
    require_one,
    result_of,
    several_runs,
    threads_in,
)

_NAME = "cyclictest"
STATUS_LINE = re.compile(
    r"T: *(?P<thread>\d+) \( *(?P<id>\d+)\)(?: A: *(?P<cpu>\d+))? P: *\d+ I: *\d+ C: *(?P<samples>\d+) "
    r"Min: *(?P<min>\d+) Act: *\d+ Avg: *(?P<avg>\d+) Max:(?P<max> *\d+)(?=(?P<after>.?))",
    re.DOTALL,
)


def arguments(run: Run, usage: str, result_file: str) -> list[str]:
    newer = {
        # Without it, cyclictest holds power saving off for itself, and hides that the tuning does not.
        "--default-system": ["--default-system"],
        "--mainaffinity": [f"--mainaffinity={format_cpus(run['housekeeping'])}"],
        "--json": [f"--json={result_file}"],
        "--nanosleep": ["--nanosleep"],
        "--tracemark": ["--tracemark"] if run["trace"] == "ftrace" else [],
    }
    return [
        *["--mlockall", "--quiet", f"--priority={run['priority']}" if run["priority"] else "--policy=other"],
        *[f"--interval={run['interval_us']}", "--distance=0", f"--duration={run['seconds']}"],
        *[
            f"--affinity={format_cpus(run['cpus'])}",
            f"--threads={len(run['cpus'])}",
            f"--histogram={run['histogram_us']}",
        ],
        *([f"--breaktrace={run['stop_us']}"] if run["stop_us"] else []),
        *known(usage, newer),
    ]


def parse(text: str) -> Result:
    if text.lstrip().startswith("{"):
        return result_of(_NAME, _from_json(text))
    lines = list(STATUS_LINE.finditer(text))
    _require_one_run(lines)
    if re.search(r"^[ \t]*# (H|Total|Min L)", text, re.MULTILINE):
        for once in ("# Histogram$", "# Max Latencies:"):
            require_one(_NAME, once, text)
        result = result_of(_NAME, _from_footer(text))
        if lines and lines[-1].start() > text.index("# Max Latencies:"):
            raise several_runs(f"of {_NAME}")
    else:
        result = result_of(_NAME, _from_frames(text, lines))
    # One run can print its frames, its footer and its JSON, and none of those is above its result.
    maxima = [*(line["max"] for line in lines), *re.findall(r'"max": *(\d+)', text)]
    if any(int(maximum) > (result["max_us"] or 0) for maximum in maxima):
        raise several_runs(f"of {_NAME}")
    return result


def _require_one_run(lines: list[re.Match[str]]) -> None:
    """Refuse a log of several runs.

    Within a run, a thread keeps its id once it has one, and neither its count nor its maximum ever falls.
    """
    latest: dict[str, re.Match[str]] = {}
    for line in lines:
        before = latest.get(line["thread"], line)
        latest[line["thread"]] = line
        is_cut = line is lines[-1] and not line["after"] and len(line["max"]) < 8
        figures = ("samples",) if is_cut else ("samples", "max")
        if before["id"] not in ("0", line["id"]) or any(int(line[name]) < int(before[name]) for name in figures):
            raise several_runs(f"of {_NAME}")


def _from_json(text: str) -> list[ThreadResult]:
    # cyclictest does not escape its own command line, and prints the average of no samples as nan.
    document = json.loads(re.sub(r"-?\bnan\b", "0", re.sub(r'(?m)^[ \t]*"cmdline:?":.*,[ \t]*$', "", text)))
    scale = 1000 if document.get("resolution_in_ns") else 1
    return [
        {
            "cpu": thread["cpu"] if thread["cpu"] >= 0 else None,
            "min_us": number(thread["min"], scale) if thread["cycles"] else None,
            "avg_us": number(thread["avg"], scale),
            "max_us": number(thread["max"], scale),
            "samples": int(thread["cycles"]),
            "histogram": thread.get("histogram") if scale == 1 else None,
        }
        for thread in threads_in(_NAME, document)
    ]


def _footer(text: str, name: str) -> list[str]:
    lines = re.findall(rf"^[ \t]*# {name}:(.*)$", text, re.MULTILINE)
    return str(lines[-1]).split() if lines else []


def _from_footer(text: str) -> list[ThreadResult]:
    minima, averages, maxima = (_footer(text, f"{name} Latencies") for name in ("Min", "Avg", "Max"))
    rows = [line.split() for line in re.findall(r"^[ \t]*\d{6}[ \t][\d \t]+$", text, re.MULTILINE)]
    # Whole output goes on after its maxima. A footer by itself may end with them, and they have five digits or more.
    ended = re.search(r"# Max Latencies:.*\n", text) or (maxima and not rows and len(maxima[-1]) >= 5)
    # With -H the maxima end in one for all threads, so the minima say how many threads there are.
    if not ended or len(maxima) < len(minima):
        raise cut_off(_NAME)
    totals = _footer(text, "Total")
    overflows = _footer(text, "Histogram Overflows")
    threads = []
    for index, minimum in enumerate(minima):
        histogram = {str(int(row[0])): int(row[index + 1]) for row in rows if int(row[index + 1])}
        counted = int(totals[index]) if totals else sum(histogram.values())
        samples = counted + (int(overflows[index]) if index < len(overflows) else 0) if totals or rows else None
        threads.append(
            ThreadResult(
                cpu=None,
                min_us=number(minimum),
                avg_us=number(averages[index]),
                max_us=number(maxima[index]),
                samples=samples,
                histogram=histogram if rows else None,
            )
        )
    return threads


def _from_frames(text: str, lines: list[re.Match[str]]) -> list[ThreadResult]:
    """Read the table that cyclictest prints.

    Without -q, the lines of all threads are printed again and again. The last frame counts.
    """
    if not lines:
        return []
    last = lines[-1]
    frame = {int(line["thread"]): line for line in lines}
    # The maximum is eight characters wide, which shows a cut even where the final newline was stripped.
    if (
        int(last["thread"]) != max(frame)
        or len(frame) != max(frame) + 1
        or (not last["after"] and len(last["max"]) < 8)
        or re.search(r"^[ \t]*(T:|T$|policy:)", text[last.end() :], re.MULTILINE)
    ):
        raise cut_off(_NAME)
    return [
        ThreadResult(
            cpu=int(line["cpu"]) if line["cpu"] else None,
            min_us=int(line["min"]),
            avg_us=int(line["avg"]),
            max_us=int(line["max"]),
            samples=int(line["samples"]),
            histogram=None,
        )
        for _index, line in sorted(frame.items())
    ]


def in_nanoseconds(result: Result) -> Result:
    """Read a result's figures as nanoseconds. The text that -N gives looks like any other."""

    def scaled(value: float | None) -> float | None:
        return None if value is None else number(value, 1000)

    threads: list[ThreadResult] = [
        {
            **one,
            "min_us": scaled(one["min_us"]),
            "avg_us": scaled(one["avg_us"]),
            "max_us": number(one["max_us"], 1000),
            "histogram": None,
        }
        for one in result["threads"]
    ]
    return result_of(_NAME, threads)


TOOL = Tool(
    program=_NAME,
    package="rt-tests",
    help_arguments=("--help",),
    arguments=arguments,
    parse=parse,
    mark=r'"cycles"|cyclictest|^[ \t]*T: *\d+ \(|# (Histogram|Max Latencies)',
    result_mark=r'T: *\d+ \( *\d+\).* Max:|# Max Latencies:|"cycles"',
    periodic=True,
    longest_histogram_us=20_000,
    can_stop=True,
    can_trace=True,
    wanted_option=(
        "--default-system",
        "this cyclictest holds power saving off for itself, which can hide missing tuning",
    ),
)

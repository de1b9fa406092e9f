"""cyclictest: how late a periodic real-time thread wakes up."""

from __future__ import annotations

import re

from ..._machine.cpus import format_cpus
from . import rt_tests_json
from .output import DIGITS, Command, Output, listed_cpus, whole_line
from .result import (
    Evidence,
    ThreadResult,
    Tool,
    ToolRun,
    evidence_of,
    from_nanoseconds,
    no_result_error,
    number,
    on_cpus,
    supported_options,
    with_ending,
)

_NAME = "cyclictest"
_STATUS_LINE = re.compile(
    (
        r"T:_(?P<thread>N)_\(_(?P<id>N)\)(?:_A:_(?P<cpu>N))?_P:_N_I:_(?P<interval>N)_C:_(?P<samples>N)_"
        r"Min:_(?P<min>-?N)_Act:(?P<now>_N)_Avg:_(?P<avg>N)_Max:(?P<max>_N)(?:_SMI:_N)?"
    )
    .replace("_", r"[ \t]*")
    .replace("N", DIGITS)
)
_STATUS_FRAME = re.compile(rb"#-+\n# cyclictest current status:\n(.*?)#-+\n", re.DOTALL)
# Matches either half of a status line that other output has split.
_PART_OF_STATUS = r"T:[ \t]*\d+[ \t]*\(|Act:[ \t]*\d+[ \t]+Avg:|Avg:[ \t]*\d+[ \t]+Max:"
_FOOTER = r"# (?:Histogram[ \t]*$|(?:Min|Avg|Max) Latencies:)"
_DEFAULT_INTERVAL_US = 1000
# No thread wakes in less, so a lower minimum is in microseconds, whatever else the text suggests.
_LEAST_NS = 100
# Programs that may have confined cyclictest to some CPUs.
_CONFINERS = r"taskset|numactl|cset|tuna|cgexec|systemd-run|docker|podman|kubectl"


def command_arguments(run: ToolRun, usage: str, result_file: str) -> list[str]:
    newer = {
        # Without it, cyclictest holds power saving off for itself, and hides that the tuning does not.
        "--default-system": ["--default-system"],
        "--mainaffinity": [f"--mainaffinity={format_cpus(run['housekeeping'])}"],
        "--json": [f"--json={result_file}"],
        "--nanosleep": ["--nanosleep"],
    }
    return [
        *["--mlockall", "--quiet", f"--priority={run['priority']}" if run["priority"] else "--policy=other"],
        *[f"--interval={run['interval_us']}", "--distance=0", f"--duration={run['seconds']}"],
        *[f"--affinity={format_cpus(run['cpus'])}", f"--threads={len(run['cpus'])}"],
        f"--histogram={run['histogram_us']}",
        *([f"--breaktrace={run['stop_us']}"] if run["stop_us"] else []),
        *supported_options(usage, newer),
    ]


def parse(output: Output) -> Evidence:
    """Read cyclictest's status lines, its histogram or its JSON, with what its command line adds."""
    frame = _last_frame(output)
    command = output.command(_NAME)
    in_text = (
        _threads_from_histogram(output, frame)
        if output.has_pattern(_FOOTER)
        else list(map(_thread_from_status_line, frame))
    )
    unit = _unit_of_figures(output, frame, command, in_text)
    in_text = from_nanoseconds(in_text) if unit == "ns" else in_text
    if not (threads := rt_tests_json.same_run(output, _threads_from_json(output), in_text)):
        raise no_result_error(_NAME)
    if command and (command.integer("t", "threads") or 0) > len(threads):
        raise output.cut_off_error()
    evidence = evidence_of(_NAME, threads, unit)
    if output.document:
        evidence["cpus"] = evidence["cpus"] or []
    elif command and evidence["cpus"] is None and (cpus := _pinned_cpus(command)) is not None:
        evidence = evidence_of(_NAME, on_cpus(threads, cpus), unit) if cpus else {**evidence, "cpus": []}
    evidence["version"] = rt_tests_json.version_in(output.document)
    return _with_duration(output, evidence, frame, command)


def _with_duration(output: Output, evidence: Evidence, frame: list[re.Match[str]], command: Command | None) -> Evidence:
    """Return the evidence with the run's length (samples times interval) and whether it ended early."""
    first = evidence["threads"][0]
    interval = int(frame[0]["interval"]) if frame else None
    if command and not frame:
        interval = command.integer("i", "interval") or _DEFAULT_INTERVAL_US
    seconds = rt_tests_json.seconds_in(output.document)
    if interval and first["samples"] is not None:
        # Missed periods are not counted, so a sample that may have missed one also stands for its own lateness.
        lateness = (first["avg_us"] or 0) if first["max_us"] > interval else 0
        seconds = round(first["samples"] * (interval + lateness) / 10**6, 3)
    plans = [command.seconds("D"), (command.integer("l", "loops") or 0) * (interval or 0) / 10**6] if command else []
    early_end = rt_tests_json.failure_in(output.document)
    if stop := output.line("# Break value:", rf"[ \t]*({DIGITS})"):
        # The last frame can be older than the latency that ended the run.
        worst = number(stop[1], 1000 if evidence["unit"] == "ns" else 1)
        evidence = {**evidence, "max_us": max(evidence["max_us"] or 0, worst)}
        early_end = f"it stopped at a latency of {worst} us"
    elif output.has_pattern("# Break ") or output.ends_in_start_of("# Break "):
        raise output.cut_off_error()
    return with_ending(
        {**evidence, "interval_us": interval}, seconds, min(filter(None, plans), default=None), early_end
    )


def _unit_of_figures(
    output: Output, frame: list[re.Match[str]], command: Command | None, threads: list[ThreadResult]
) -> str | None:
    """Return "us" or "ns" for cyclictest's figures, or None if unknown. With -N, Act and Avg are wider columns."""
    if output.document:
        return "ns" if output.document.get("resolution_in_ns") else "us"
    widths = {len(line["now"]) for line in frame if line["now"].startswith("  ")}
    if 5 in widths or not (8 in widths or command):
        return "us" if 5 in widths else None
    if 8 in widths or (command and command.value("N", "nsecs") is not None):
        return "ns" if all((thread["min_us"] or 0) >= _LEAST_NS for thread in threads) else None
    return "us"


def _pinned_cpus(command: Command) -> list[int] | None:
    """Return the CPUs that a command pins its threads to. Empty where it pins none, and None where it does not say."""
    affinity = command.value("a", "affinity")
    if affinity:
        return listed_cpus(affinity)
    is_spread = affinity == "" or command.value("[SU]", "(?:smp|numa)") is not None
    if given := re.search(r"taskset[ \t]+(?:-a?c|--cpu-list)[ \t]*(\S+)", command.before):
        cpus = listed_cpus(given[1])
        return cpus if cpus is None or is_spread or len(cpus) == 1 else []
    return None if is_spread or re.search(_CONFINERS, command.before) else []


def _last_frame(output: Output) -> list[re.Match[str]]:
    """Return each thread's last status line. Without -q, the lines of all threads are printed again and again.

    Within a run, a thread keeps its id once it has one, and neither its count nor its maximum ever falls. So damage is
    harmless only where a whole line precedes it, and a whole frame follows.
    """
    whole = whole_line(_STATUS_LINE.pattern)
    latest: dict[int, re.Match[str]] = {}
    damage = []
    for start, end in output.marked(_PART_OF_STATUS):
        line = whole.fullmatch(output.text, start, end)
        if not line or output.is_cut_short(line, line["max"], 8):
            if not latest:
                raise output.damaged(start)
            damage.append((start, end))
            continue
        before = latest.get(int(line["thread"]), line)
        if before["id"] not in ("0", line["id"]) or any(
            int(line[key]) < int(before[key]) for key in ("samples", "max")
        ):
            raise output.several_runs_error()
        latest[int(line["thread"])] = line
    if not latest:
        return []
    frame = [line for _thread, line in sorted(latest.items())]
    worst = max(int(line["max"]) for line in frame)
    for start, end in damage:
        maxima = re.findall(rf"Max:[ \t]*({DIGITS})", output.text[start:end])
        if start > frame[0].start() or any(int(maximum) > worst for maximum in maxima):
            raise output.damaged(start)
    starts = [line.start() for line in frame]
    is_begun = re.search(r"(?m)^[ \t]*policy: ", output.text[starts[-1] :])
    is_cut = re.search(r"(?m)^[ \t]*T:[ \t\d]*$", output.text[frame[-1].end() :]) or output.ends_in_start_of(
        "policy: ", "T:"
    )
    if max(latest) >= len(frame) or starts != sorted(starts) or is_begun or is_cut:
        raise output.cut_off_error()
    return frame


def _thread_from_status_line(line: re.Match[str]) -> ThreadResult:
    return ThreadResult(
        cpu=int(line["cpu"]) if line["cpu"] else None,
        min_us=int(line["min"]) if int(line["samples"]) and int(line["min"]) >= 0 else None,
        avg_us=int(line["avg"]),
        max_us=int(line["max"]),
        samples=int(line["samples"]),
        histogram=None,
    )


def _threads_from_json(output: Output) -> list[ThreadResult]:
    threads = [
        ThreadResult(
            cpu=int(thread["cpu"]) if thread["cpu"] >= 0 else None,
            min_us=number(thread["min"]) if thread["cycles"] and thread["min"] >= 0 else None,
            avg_us=number(thread["avg"]),
            max_us=number(thread["max"]),
            samples=int(thread["cycles"]),
            histogram=thread.get("histogram"),
        )
        for thread in rt_tests_json.threads_in(output.document, "cycles", "min", "avg", "max")
    ]
    return from_nanoseconds(threads) if output.document.get("resolution_in_ns") else threads


def _footer_figures(output: Output, name: str, count: int = 1) -> list[int]:
    """Return the figures of a line below the histogram. With -H, some lines end in one more, for all threads."""
    if not (line := output.line(f"# {name}:", rf"((?:[ \t]+\d{{5,20}}){{{count or 1},}})")):
        return []
    words = line[1].split()
    # Without a newline, only the zeros that pad the last number show that it is whole.
    if line.end(1) == len(output.text) and not words[-1].startswith("0"):
        raise output.damaged(line.start())
    return list(map(int, words))


def _threads_from_histogram(output: Output, frame: list[re.Match[str]]) -> list[ThreadResult]:
    heading = output.line(r"# Histogram(?=[ \t]*$)", "")
    minima = _footer_figures(output, "Min Latencies")
    averages, maxima, totals, overflows = (
        _footer_figures(output, name, len(minima))
        for name in ("Avg Latencies", "Max Latencies", "Total", "Histogram Overflows")
    )
    end = output.text.find("# Max Latencies:")
    if maxima and any(line and line.start() > end for line in (heading, *frame)):
        raise output.several_runs_error()
    if not (minima and averages and maxima):
        raise output.cut_off_error()
    row = rf"\d{{6,20}}(?:[ \t]+\d{{6,20}}){{{len(minima)},{len(minima) + 1}}}"
    rows = [list(map(int, line[0].split())) for line in output.lines(r'^[ \t"]*\d{6}[ \t]+\d', row)]
    seen = [*(int(line["max"]) for line in frame), *(row[0] for row in rows if any(row[1:])), *maxima]
    if max(seen) > max(maxima[: len(minima)]):
        raise output.several_runs_error()
    threads = []
    for index, minimum in enumerate(minima):
        histogram = {str(row[0]): row[index + 1] for row in rows if row[index + 1]}
        counted = totals[index] if totals else sum(histogram.values())
        # Without the line of overflows, the worst samples may be missing, and the rest would flatter a percentile.
        is_whole = bool(overflows) or str(maxima[index]) in histogram
        threads.append(
            ThreadResult(
                cpu=None,
                min_us=minimum,
                avg_us=averages[index],
                max_us=maxima[index],
                samples=counted + (overflows[index] if overflows else 0) if totals or rows else None,
                histogram=histogram if rows and is_whole else None,
            )
        )
    return threads


def _take_status(err: bytearray) -> int | None:
    """Remove the answers to SIGUSR1 from cyclictest's standard error, and return the worst latency that they show."""
    frames = b"".join(_STATUS_FRAME.findall(err)).decode(errors="replace")
    err[:] = _STATUS_FRAME.sub(b"", err)
    return max((int(line["max"]) for line in _STATUS_LINE.finditer(frames)), default=None)


TOOL = Tool(
    program=_NAME,
    package="rt-tests",
    help_arguments=("--help",),
    arguments=command_arguments,
    parse=parse,
    mark=rf"T:[ \t]*\d+[ \t]*\([ \t]*\d+\)|{_FOOTER}|# Break value:",
    json_key="cycles",
    periodic=True,
    longest_histogram_us=20_000,
    stop_mark="# Break ",
    can_trace=True,
    take_status=_take_status,
    may_hide_unit=True,
    binary_variable="rt_verify_binary",
    wanted_option=(
        "--default-system",
        "this cyclictest holds power saving off for itself, which can hide missing tuning",
    ),
)

"""rtla timerlat: the kernel's own measure of a timer's wake-up. The thread's latency counts; it includes the IRQ's."""

from __future__ import annotations

import re

from .._machine.cpus import format_cpus
from .result import Result, Run, ThreadResult, Tool, cut_off, known, number, require_one, result_of, several_runs

_NAME = "rtla-timerlat"


def arguments(run: Run, usage: str, _result_file: str) -> list[str]:
    return [
        *["timerlat", "hist", "--cpus", format_cpus(run["cpus"]), "--duration", f"{run['seconds']}s"],
        *["--period", str(run["interval_us"]), "--priority", f"f:{run['priority']}" if run["priority"] else "o:0"],
        *["-E", str(run["histogram_us"]), *(["--thread", str(run["stop_us"] + 1)] if run["stop_us"] else [])],
        *known(usage, {"--house-keeping": ["--house-keeping", format_cpus(run["housekeeping"])]}),
    ]


def parse(text: str) -> Result:
    scale = 1000 if "(ns)" in text else 1
    if "timerlat histogram" not in text:
        return result_of(_NAME, _from_top(text, scale))
    require_one(_NAME, r"^ *Index |CPU COUNT", text)
    return result_of(_NAME, _from_histogram(text, scale))


def _figure(word: str, scale: int) -> float | None:
    """A column without samples has dashes."""
    return None if word == "-" else number(word, scale)


def _worst(words: list[str], scale: int) -> float:
    """Of the IRQ's, the thread's and the user's maximum: a sample that stops the trace reaches only the first ones."""
    return max(_figure(word, scale) or 0 for word in words)


def _from_histogram(text: str, scale: int) -> list[ThreadResult]:
    table = text.partition("\nALL:")[0]
    header = re.search(r"^ *Index .*\S", table, re.MULTILINE)
    last = re.search(r"^( *max:.*)(\n?)", table, re.MULTILINE)
    # The columns are aligned to the right, which shows a cut even where the final newline was stripped.
    if not header or not last or (not last[2] and table == text and len(last[1]) < len(header[0])):
        raise cut_off(_NAME)
    rows = {words[0]: words for words in map(str.split, table[header.end() :].splitlines()) if words}
    columns: dict[int, list[int]] = {}
    for index, name in enumerate(header[0].split()):
        if name.startswith(("IRQ-", "Thr-", "Usr-")):
            columns.setdefault(int(name[4:]), []).append(index)
    threads = []
    for cpu, indexes in columns.items():
        # The last column that has samples is the nearest to what a program feels.
        index = max(indexes, key=lambda one: (int(rows["count:"][one]) > 0, one))
        histogram = {us: int(row[index]) for us, row in rows.items() if us.isdigit() and int(row[index])}
        threads.append(
            ThreadResult(
                cpu=cpu,
                min_us=_figure(rows["min:"][index], scale),
                avg_us=_figure(rows["avg:"][index], scale),
                max_us=_worst([rows["max:"][one] for one in indexes], scale),
                samples=int(rows["count:"][index]),
                histogram=histogram if scale == 1 else None,
            )
        )
    return threads


def _top_row(line: str, cpu: str, count: str, scale: int) -> ThreadResult:
    groups = [group.split() for group in line.split("|")[1:]]
    _current, minimum, average, _maximum = next((one for one in reversed(groups) if "-" not in one), groups[-1])
    return ThreadResult(
        cpu=int(cpu),
        min_us=_figure(minimum, scale),
        avg_us=_figure(average, scale),
        max_us=_worst([group[3] for group in groups], scale),
        samples=int(count),
        histogram=None,
    )


def _from_top(text: str, scale: int) -> list[ThreadResult]:
    """Without -q the table is printed again and again. The last one counts."""
    parts = re.split(r"CPU COUNT.*", text)[1:]
    frames = [re.findall(r"^( *(\d+) #(\d*).*)(\n?)", part, re.MULTILINE) for part in parts]
    if not frames:
        return []
    rows = frames[-1]
    width = len(re.findall(r"^.*CPU COUNT.*\S", text, re.MULTILINE)[-1])
    begun = re.search(r"\n *\d+ ?$", text) or "Timer Latency" in text.rpartition("#")[2]
    if not rows or begun or len(rows) < max(map(len, frames)) or (not rows[-1][3] and len(rows[-1][0]) < width):
        raise cut_off(_NAME)
    last = {cpu: _top_row(line, cpu, count=count, scale=scale) for line, cpu, count, _newline in rows}
    for line, cpu, count, _newline in (row for frame in frames[:-1] for row in frame):
        earlier = _top_row(line, cpu, count=count, scale=scale)
        if cpu not in last or earlier["max_us"] > last[cpu]["max_us"] or int(count) > (last[cpu]["samples"] or 0):
            raise several_runs(f"of {_NAME}")
    return list(last.values())


TOOL = Tool(
    program="rtla",
    package="rtla",
    help_arguments=("timerlat", "hist", "--help"),
    arguments=arguments,
    parse=parse,
    mark=r"timerlat|Timer Latency",
    result_mark=r"^ *Index +(IRQ|Thr)-|CPU COUNT",
    periodic=True,
    longest_histogram_us=20_000,
    can_stop=True,
    shortest_interval_us=100,
)

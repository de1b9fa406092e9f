"""oslat: how long a thread that polls without pause is ever kept from running."""

from __future__ import annotations

import json
import re

from .._machine.cpus import format_cpus
from .result import Result, Run, ThreadResult, Tool, cut_off, number, require_one, result_of, threads_in

_NAME = "oslat"


def arguments(run: Run, _usage: str, _result_file: str) -> list[str]:
    return [
        *["--cpu-list", format_cpus(run["cpus"]), "--cpu-main-thread", str(run["housekeeping"][0])],
        # Any higher, and its spinning would starve the kernel's own threads on those CPUs.
        *["--rtprio", "1", "--duration", str(run["seconds"]), "--bucket-size", str(min(run["histogram_us"], 1024))],
        *(["--trace-threshold", str(run["stop_us"])] if run["stop_us"] else []),
    ]


def parse(text: str) -> Result:
    if text.lstrip().startswith("{"):
        return result_of(
            _NAME,
            [
                _thread(
                    one["cpu"],
                    one["min"],
                    average=one["avg"],
                    maximum=one["max"],
                    counts=one["histogram"],
                    overflow=None,
                )
                for one in threads_in(_NAME, json.loads(text))
            ],
        )
    for once in (r"^[ \t]*Core:", r"^[ \t]*Maximum:", r"^oslat V "):
        require_one(_NAME, once, text)
    if stops := list(re.finditer(r"threshold \(\d+ us\) triggered(?: on cpu (\d+))? with (\d+) us", text)):
        stop = max(stops, key=lambda one: int(one[2]))
        return result_of(
            _NAME,
            [
                ThreadResult(
                    cpu=int(stop[1]) if stop[1] else None,
                    min_us=None,
                    avg_us=None,
                    max_us=int(stop[2]),
                    samples=None,
                    histogram=None,
                )
            ],
        )
    rows = {
        name: values.split()
        for name, values in re.findall(r"^[ \t]*(\w+|\d+ \(us\)):[ \t]+([\d. ]+)", text, re.MULTILINE)
    }
    if "Core" not in rows:
        return result_of(_NAME, [])
    if not re.search(r"Maximum:[\d.\s]+\(us\)", text) or len(rows["Maximum"]) != len(rows["Core"]):
        raise cut_off(_NAME)
    buckets = {str(int(name.split()[0])): counts for name, counts in rows.items() if name[0].isdigit()}
    # The last bucket also holds everything beyond it.
    overflow = max(buckets, key=int, default=None)
    return result_of(
        _NAME,
        [
            _thread(
                cpu,
                rows["Minimum"][index],
                average=rows["Average"][index],
                maximum=rows["Maximum"][index],
                counts={us: counts[index] for us, counts in buckets.items()},
                overflow=overflow,
            )
            for index, cpu in enumerate(rows["Core"])
        ],
    )


def _thread(
    cpu: str, minimum: str, average: str, maximum: str, counts: dict[str, str], overflow: str | None
) -> ThreadResult:
    return {
        "cpu": int(cpu),
        "min_us": number(minimum),
        "avg_us": number(average),
        "max_us": number(maximum),
        "samples": sum(map(int, counts.values())) if counts else None,
        "histogram": {us: int(count) for us, count in counts.items() if int(count) and us != overflow}
        if counts
        else None,
    }


TOOL = Tool(
    program=_NAME,
    package="rt-tests",
    help_arguments=None,
    arguments=arguments,
    parse=parse,
    mark=r'oslat|"duration":|^[ \t]*Core:\s',
    result_mark=r"^[ \t]*Maximum:",
    longest_histogram_us=1023,
    can_stop=True,
    result_on_stderr=True,
)

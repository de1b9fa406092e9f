"""The user's own binary, whose maximum is found by a pattern or a JSON key."""

from __future__ import annotations

import json
import re

from .._errors import RtError
from .._machine.cpus import format_cpus
from .figures import figures
from .result import UNITS, Result, Run, Tool, number

NAME = "custom"
PLACEHOLDERS = ("cpus", "seconds", "priority", "interval_us")


def arguments(run: Run, _usage: str, _result_file: str) -> list[str]:
    values = {
        "cpus": format_cpus(run["cpus"]),
        "seconds": run["seconds"],
        "priority": run["priority"],
        "interval_us": run["interval_us"],
    }
    return [
        re.sub(rf"\{{({'|'.join(PLACEHOLDERS)})\}}", lambda name: str(values[name[1]]), word)
        for word in run["arguments"]
    ]


def parse(text: str, pattern: str | None = None, json_key: str | None = None, unit: str = "us") -> Result:
    if json_key:
        value = json.loads(text)
        for step in json_key.split("."):
            value = value[int(step) if isinstance(value, list) else step]
        values = [number(one, UNITS[unit]) for one in (value if isinstance(value, list) else [value])]
    else:
        values = list(figures(pattern, text, unit)) if pattern else []
    if not values:
        raise RtError(f"the output of your binary holds no result for {pattern or json_key!r}.")
    return {"tool": NAME, "max_us": max(values), "threads": []}


TOOL = Tool(
    program=NAME,
    package="",
    help_arguments=None,
    arguments=arguments,
    parse=parse,
    mark=r"(?!)",
    result_mark=r"(?!)",
    advice_when_short=". Give it {seconds} in its arguments, or set rt_verify_duration to its length",
)

"""The user's own binary, whose maximum is found by a pattern or a JSON key."""

from __future__ import annotations

import json
import re

from ..._errors import RtError
from ..._machine.cpus import format_cpus
from .figures import figure, figures
from .result import Evidence, Tool, ToolRun, evidence_of

NAME = "custom"
PLACEHOLDERS = ("cpus", "seconds", "priority", "interval_us")


def arguments(run: ToolRun, _usage: str, _result_file: str) -> list[str]:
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


def parse(text: str, pattern: str | None = None, json_key: str | None = None, unit: str = "us") -> Evidence:
    """Read the highest figure that the user's pattern or JSON key finds."""
    values = _at_key(text, json_key, unit) if json_key else list(figures(pattern, text, unit)) if pattern else []
    if not values:
        raise RtError(f"the output of your binary holds no result for {pattern or json_key!r}.")
    return {**evidence_of(NAME, []), "max_us": max(values), "unit": unit}


def _at_key(text: str, json_key: str, unit: str) -> list[float]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise RtError(f"the output of {NAME} is cut off or malformed ({error}).") from error
    for step in json_key.split("."):
        if isinstance(value, list) and re.fullmatch(r"-?\d{1,9}", step) and -len(value) <= int(step) < len(value):
            value = value[int(step)]
        elif isinstance(value, dict) and step in value:
            value = value[step]
        else:
            return []
    return [figure(one, unit) for one in (value if isinstance(value, list) else [value])]


TOOL = Tool(
    program=NAME,
    package="",
    help_arguments=None,
    arguments=arguments,
    advice_when_short=". Give it {seconds} in its arguments, or set rt_verify_duration to its length",
)

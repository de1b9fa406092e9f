"""The user's own binary, whose maximum is found by a pattern or a JSON key."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping

from ..._errors import RtError
from ..._machine.cpus import format_cpus
from .figures import figure, figures
from .result import Evidence, Tool, ToolRun, evidence_of

NAME = "custom"
PLACEHOLDERS = ("cpus", "seconds", "priority", "interval_us")


def fill_placeholders(words: list[str], values: Mapping[str, object]) -> list[str]:
    """Replace each {name} in a command's words with its value. Other braces stay."""
    return [re.sub(rf"\{{({'|'.join(values)})\}}", lambda name: str(values[name[1]]), word) for word in words]


def arguments(run: ToolRun, _usage: str, _result_file: str) -> list[str]:
    """Return the user's arguments for their binary, with the run's values in the placeholders."""
    values = (format_cpus(run["cpus"]), run["seconds"], run["priority"], run["interval_us"])
    return fill_placeholders(run["arguments"], dict(zip(PLACEHOLDERS, values)))


def parse(text: str, pattern: str | None = None, json_key: str | None = None, unit: str = "us") -> Evidence:
    """Read the highest figure that the user's pattern or JSON key finds."""
    values = (
        _latencies_at_json_key(text, json_key, unit)
        if json_key
        else list(figures(pattern, text, unit))
        if pattern
        else []
    )
    if not values:
        raise RtError(f"the output of your binary holds no result for {pattern or json_key!r}.")
    return {**evidence_of(NAME, []), "max_us": max(values), "unit": unit}


def _latencies_at_json_key(text: str, json_key: str, unit: str) -> list[float]:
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
    needs_pinning=True,
    binary_variable="rt_verify_custom.binary",
    advice_when_short=". Give it {seconds} in its arguments, or set rt_verify_duration to its length",
)

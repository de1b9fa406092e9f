"""The user's own binary, whose figures a pattern or a JSON key finds. Part of a number is never taken for it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping

from ..._errors import RtError
from ..._machine.cpus import format_cpus
from .result import UNITS, Evidence, Tool, ToolRun, evidence_of, number

NAME = "custom"
PLACEHOLDERS = ("cpus", "seconds", "priority", "interval_us")
_CONTEXT = 40
_NUMBER = re.compile(r"0[xX][0-9a-fA-F]+|(?:\d+(?:\.\d+)?|(?<![\w.])\.\d+)(?:[eE][+-]?\d+)?")
# What groups thousands, or stands for the decimal point, in some country or language.
_DIGIT_SEPARATORS = ",.'_\u2019\u00a0\u202f\u2009"
_UNIT = re.compile(r" ?(ns|[u\u00b5\u03bc]s|ms|s)(?:ecs?)?\b")


def figures(pattern: str, text: str, unit: str | None = None) -> Iterator[float]:
    """Yield the number in the first group of each match of `pattern`: in microseconds, or with no `unit` as a count."""
    try:
        compiled = re.compile(pattern, re.MULTILINE)
    except re.error as error:
        raise RtError(f"the pattern {pattern!r} is malformed ({error}).") from error
    if not compiled.groups:
        raise RtError(f"the pattern {pattern!r} has no group. Put the figure in parentheses.")
    for match in compiled.finditer(text):
        if match[1] is None:
            raise RtError(f"the pattern matched {match[0]!r:.40}, and its first group picked nothing.")
        yield figure(_complete_number(match, unit), unit or "us")


def figure(value: object, unit: str) -> float:
    """Convert a value that the user's program gave to microseconds."""
    try:
        return number(value, UNITS[unit])
    except (ValueError, TypeError, OverflowError) as error:
        raise RtError(f"the output is malformed: {value!r:.40} is not a latency.") from error


def _complete_number(match: re.Match[str], unit: str | None) -> str:
    """Return the complete number that a match's first group points at. Refuses an ambiguous number or another unit."""
    first, last = match.span(1)
    offset = max(first - _CONTEXT, 0)
    near = match.string[offset : last + _CONTEXT]
    touched = [one for one in _NUMBER.finditer(near) if one.start() < last - offset and one.end() > first - offset]
    if len(touched) != 1 or not re.fullmatch(r"[\s\d.eE+]*", match[1].replace("e-", "e").replace("E-", "E")):
        raise RtError(f"the pattern picked {match[1]!r:.40}, which is not one plain number. Print one, as in 1234.5.")
    (whole,) = touched
    before = near[: whole.start()]
    after = near[whole.end() :]
    # A sign that the pattern itself names parts fields, as in CSV. A space counts only where the pattern ends.
    joins = "".join(sign for sign in _DIGIT_SEPARATORS if sign == "." or sign not in match.re.pattern)
    continues = re.match(rf"[{joins}]\d", after) or (last == match.end() and re.match(r" \d{3}\b", after))
    begun = re.search(rf"\d[{joins}]$", before) or (
        first == match.start() and re.fullmatch(r"\d{3}", whole[0]) and re.search(r"\b\d{1,3} $", before)
    )
    shown = f"{before[-12:]}{whole[0]}{after[:12]}".strip()
    if continues or begun or whole[0][:2].lower() == "0x":
        raise RtError(
            f"the pattern picked {match[1]!r} from {shown!r}, which may be only part of a number. "
            "Print it as in 1234.5, or let the pattern name what stands beside it."
        )
    stated = _UNIT.match(after)
    if unit and stated and (said := re.sub("[\u00b5\u03bc]", "u", stated[1])) != unit:
        raise RtError(f"the output gives {shown!r} in {said}, and unit is {unit}. Make them agree.")
    return whole[0]


def fill_placeholders(words: list[str], values: Mapping[str, object]) -> list[str]:
    """Replace each {name} in a command's words with its value. Other braces stay."""
    return [re.sub(rf"\{{({'|'.join(values)})\}}", lambda name: str(values[name[1]]), word) for word in words]


def command_arguments(run: ToolRun, _usage: str, _result_file: str) -> list[str]:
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
    arguments=command_arguments,
    needs_pinning=True,
    binary_variable="rt_verify_custom.binary",
    advice_when_short=". Give it {seconds} in its arguments, or set rt_verify_duration to its length",
)

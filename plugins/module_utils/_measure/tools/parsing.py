"""Finding which tool printed an output, and reading the output with that tool's parser."""

from __future__ import annotations

import re
from typing import Any

from ..._errors import RtError
from . import custom, rt_tests_json
from .output import Output, plain_text, several_runs_error, without_prefixes
from .result import Evidence
from .table import TOOLS

OUTPUT_LIMIT_MIB = 32
_MARKS = {name: tool.mark for name, tool in TOOLS.items() if tool.mark}
# What a tool sends before it draws its table again, and a terminal code that is cut in two.
_REDRAW = re.compile(r"\x1b(?:c|\[(?:[3-9]|\d{2,4})A|(?:\[[\d;]*)?\s*\Z)")


def parse(tool: str | None, text: str, **own_format: Any) -> Evidence:
    """Parse the output of one run of a tool. With no `tool`, detect which. `own_format` is for the user's binary."""
    if len(text) > OUTPUT_LIMIT_MIB * 2**20:
        raise RtError(f"the output is over the limit of {OUTPUT_LIMIT_MIB} MiB.")
    if tool == custom.NAME:
        return custom.parse(plain_text(text), **own_format)
    lines, document = rt_tests_json.split_off(
        without_prefixes(plain_text(text), [rt_tests_json.MARK, *_MARKS.values()])
    )
    keys = {key for thread in document.get("thread", {}).values() for key in thread}
    found = [
        name
        for name, mark in _MARKS.items()
        if TOOLS[name].json_key in keys - {""} or re.search(mark, lines, re.MULTILINE)
    ]
    if len(found) > 1:
        raise several_runs_error(f"of {' and '.join(found)}")
    if not found or tool not in (None, found[0]) or not (read := TOOLS[found[0]].parse):
        raise RtError(f"this output holds no result of {tool or ', '.join(_MARKS)}.")
    first = re.search(_MARKS[found[0]], lines, re.MULTILINE)
    output = Output(found[0], lines, document, start=first.start() if first else 0)
    _, *redrawn = _REDRAW.split(text[-200:])
    if redrawn and not re.search(_MARKS[output.tool], plain_text(redrawn[-1]), re.MULTILINE):
        raise output.cut_off_error()
    evidence = read(output)
    return {**evidence, "faults": [*evidence["faults"], *failed_pins(output.tool, lines)]}


def failed_pins(tool: str, text: str) -> list[str]:
    """Return a fault if the output warns that a thread was not pinned. The tool's result still names the CPU."""
    warning = re.search(r"(?i)(could not set cpu affinity|setaffinity).{0,200}", text)
    return [f"{tool} could not pin a thread to its CPU: {warning[0].strip()}"] if warning else []

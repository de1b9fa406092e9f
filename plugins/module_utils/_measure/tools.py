"""The measuring tools, by the names that inventories use."""

from __future__ import annotations

import re
from typing import Any

from .._errors import WRONG_SHAPE, RtError
from . import custom, cyclictest, hwlatdetect, oslat, round_trip, timerlat
from .result import Result, several_runs

# In the order in which output is recognised.
TOOLS = {
    "rtla-timerlat": timerlat.TOOL,
    "hwlatdetect": hwlatdetect.TOOL,
    "oslat": oslat.TOOL,
    "cyclictest": cyclictest.TOOL,
    round_trip.NAME: round_trip.TOOL,
    custom.NAME: custom.TOOL,
}
OUTPUT_LIMIT_MIB = 32
_TERMINAL_CODES = re.compile(r"\x1b(?:\[[\d;?]*[A-Za-z]|c)")


def recognise(text: str) -> str:
    # A file's name in cyclictest's own command line may mention any tool.
    if '"cycles"' in text:
        return "cyclictest"
    for name, tool in TOOLS.items():
        if re.search(tool.mark, text, re.MULTILINE):
            return name
    raise RtError(f"this output holds no result of {', '.join(list(TOOLS)[:-2])}.")


def parse(tool: str | None, text: str, **own_format: Any) -> Result:
    """Read a tool's output. `own_format` is for the user's own binary."""
    if len(text) > OUTPUT_LIMIT_MIB * 2**20:
        raise RtError(f"the output is over the limit of {OUTPUT_LIMIT_MIB} MiB.")
    text = re.sub(r"\r\n?", "\n", _TERMINAL_CODES.sub("", text.removeprefix("\ufeff")))
    tool = tool or recognise(text)
    try:
        if tool == custom.NAME:
            return custom.parse(text, **own_format)
        if len(found := [name for name, one in TOOLS.items() if re.search(one.result_mark, text, re.MULTILINE)]) > 1:
            raise several_runs(f"of {' and '.join(found)}")
        return TOOLS[tool].parse(text)
    except (*WRONG_SHAPE, re.error) as error:
        raise RtError(f"the output of {tool} is cut off or malformed ({error}).") from error

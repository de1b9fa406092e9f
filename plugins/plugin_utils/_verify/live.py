"""What a run on the host shows: its output, and what we know from having started and watched it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ...module_utils._errors import RtError
from ...module_utils._measure.tools import parsing
from ...module_utils._measure.tools.result import Evidence, RawRun, ToolRun, on_cpus
from ...module_utils._measure.tools.table import TOOLS


def evidence_from(run: ToolRun, raw: RawRun, own_format: Mapping[str, Any]) -> Evidence:
    """Turn the host's report of a finished run into Evidence. Raises if the tool failed or gave no result."""
    name = run["tool"]
    tool = TOOLS[name]
    said = (raw["err"].strip() or raw["out"].strip())[-300:]
    printed = raw["out"] + raw["err"]
    # Some tools exit with an error when they stop at the threshold.
    if raw["status"] and not (run["stop_us"] and re.search(tool.stop_mark, printed)):
        raise RtError(f"{name} exited with status {raw['status']}: {said}")
    if not raw["json"] and re.search(r"^[ \t]*usage:", printed, re.IGNORECASE | re.MULTILINE):
        raise RtError(f"{name} printed its help and measured nothing: it does not know one of its options")
    text = raw["json"] or (printed if tool.result_on_stderr else raw["out"])
    if not text.strip():
        raise RtError(f"{name} printed no result{f': {said}' if said else ''}")
    shown = parsing.parse(name, text, **own_format)
    threads = shown["threads"]
    if shown["cpus"] is None and threads and len(threads) == len(run["cpus"]):
        threads = on_cpus(threads, run["cpus"])
    faults = [*parsing.failed_pins(name, printed), *tool.doubts(run)]
    if raw["err"].strip() and any(thread["samples"] == 0 for thread in threads):
        faults.append(f"{name} said: {said}")
    return {
        **shown,
        "version": raw.get("version") or shown["version"],
        "threads": threads,
        "cpus": [thread["cpu"] for thread in threads if thread["cpu"] is not None] if threads else run["cpus"],
        "seconds": raw["elapsed"],
        "unit": shown["unit"] or "us",
        "floor_us": shown["floor_us"] or 0,
        "completed": not raw["stopped_early"],
        "early_end": "it stopped at its threshold" if raw["stopped_early"] else "",
        "interval_us": run["interval_us"],
        "histogram_us": min(run["histogram_us"], tool.longest_histogram_us),
        "faults": faults,
    }

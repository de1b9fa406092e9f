"""The verdict on a round trip, which has a limit for each of its figures."""

from __future__ import annotations

import json
from typing import Any

from ...module_utils._measure.model import RawRun
from ...module_utils._measure.tools.result import ToolRun, is_short
from .limits import Limits
from .percentiles import percentile, shown_percentiles

_COPIED_TO_REPORT = ("command", "load", "priority", "elapsed", "stopped_early")
_FIGURES = {
    "min_us": "the minimum is {} us",
    "mean_us": "the mean is {} us",
    "median_us": "the median is {} us",
    "max_us": "the maximum is {} us",
    "lost": "{} packet(s) were lost",
    "missed": "{} deadline(s) were missed",
}


def judge_round_trip(
    run: ToolRun, raw: RawRun, limits: Limits, under: str
) -> tuple[dict[str, Any], list[str], list[str]]:
    """Return a round trip's report entry, the doubts about it, and its excesses. `under` names the load in messages."""
    result = json.loads(raw["json"])
    (thread,) = result["threads"]
    shares = shown_percentiles(thread, run["histogram_us"])
    median = middle["us"] if (middle := percentile(thread, 50, run["histogram_us"])) else None
    figures = {**result, "min_us": thread["min_us"], "mean_us": thread["avg_us"], "median_us": median}
    entry = {
        **figures,
        **{key: raw.get(key) for key in _COPIED_TO_REPORT},
        "threads": [{**thread, "percentiles": shares}],
        "scenario": run["scenario"],
        "cpus": run["cpus"],
        "limit_us": limits.by_tool[run["tool"]],
        "limits": limits.by_figure,
        "smis": raw["witness"]["smis"],
        "causes": [],
        "assumed": [],
    }
    over = [
        f"round trip: {_FIGURES[name].format(figures[name])}, over the limit of "
        f"{limit}{' us' * name.endswith('_us')}{under}"
        for name, limit in limits.by_figure.items()
        if figures[name] > limit
    ]
    short = (
        f"the round trip covered only {raw['elapsed']:.1f} s of {run['seconds']} s, and lost {result['lost']} "
        f"packet(s){under}"
    )
    doubts = [short] if is_short(raw["elapsed"], run["seconds"]) else []
    if result.get("lost_is_lower_bound") and limits.by_figure.keys() & {"lost", "missed"} and not over:
        doubts.append(
            f"round trip: at least {result['lost']} packet(s) were lost{under}. sockperf stops counting at a loss, so "
            "it can prove only that none was. For an exact count, use rt_verify_round_trip.custom"
        )
    return entry, doubts, over

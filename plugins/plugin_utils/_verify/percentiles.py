"""Percentiles from a histogram that may have overflowed."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import TypedDict

from ...module_utils._measure.tools.result import ThreadResult

SHOWN = (50, 99, 99.9, 99.99, 99.999)


class Percentile(TypedDict):
    us: float
    # It lies beyond the histogram's end, so it is at least this, and at most the maximum.
    lower_bound: bool


def percentile(thread: ThreadResult, share: float, histogram_us: int) -> Percentile | None:
    """Return a thread's latency at the percentile `share` (0 to 100), or None if it has no histogram."""
    if thread["histogram"] is None or not thread["samples"]:
        return None
    rank = math.ceil(Fraction(str(share)) * thread["samples"] / 100)
    seen = 0
    for us in sorted(thread["histogram"], key=int):
        seen += thread["histogram"][us]
        if seen >= rank:
            return {"us": min(int(us), thread["max_us"]), "lower_bound": False}
    return {"us": min(histogram_us, thread["max_us"]), "lower_bound": True}


def has_samples_for(thread: ThreadResult, share: float) -> bool:
    """Return whether a thread has enough samples for one of them to lie above the percentile `share`."""
    return (thread["samples"] or 0) * (100 - Fraction(str(share))) >= 100


def shown_percentiles(thread: ThreadResult, histogram_us: int) -> dict[str, Percentile | None]:
    """Return a thread's percentiles for the report. A percentile is None if there are too few samples for it."""
    return {
        str(share): percentile(thread, share, histogram_us) if has_samples_for(thread, share) else None
        for share in SHOWN
    }

"""The shape of comparison.json, and the page's view of it, in which every run is a dot."""

from __future__ import annotations

import math

from .._verify import comparison
from .latency import Document
from .shape import OrNull, Table

_ANY_NAME = "(?s).*"
_NUMBER = OrNull(float)
_JUDGED = {"verdict": str, "figures": [float], "median": _NUMBER, "baseline_median": _NUMBER}
_JUDGED |= dict.fromkeys(("change_percent", "p", "rounds_to_show"), _NUMBER)
_CANDIDATE = {**_JUDGED, "variables": dict, "measurement": str, "measurements": Table(_ANY_NAME, _JUDGED)}
SHAPE = {
    **{"time?": str, "rounds": int, "metric": str, "finished": bool, "winner": OrNull(str)},
    **{"failures": Table(_ANY_NAME, str), "baseline": Table(_ANY_NAME, [float])},
    "candidates": Table(_ANY_NAME, _CANDIDATE),
    "runs": [{"round": int, "name": str, "figures": Table(_ANY_NAME, float)}],
}


def _chart(document: Document, measurement: str) -> Document:
    """Return the rows of dots for one tool under one load, each dot placed in percent of a logarithmic scale."""
    rows = {comparison.BASELINE: {"figures": document["baseline"].get(measurement, [])}}
    rows |= {name: one["measurements"].get(measurement, {}) for name, one in document["candidates"].items()}
    every = [figure for row in rows.values() for figure in row.get("figures", ())]
    low, high = min(every, default=0), max(every, default=0)
    # A logarithm has no place for 0, which stands for "nothing over the threshold".
    floor = low if low > 0 else min((figure for figure in every if figure > 0), default=1) / 2

    def place(us: float) -> float:
        return round(100 * math.log(max(us, floor) / floor) / math.log(high / floor), 1) if high > floor else 50

    dots = {name: [(place(us), us) for us in row.get("figures", ())] for name, row in rows.items()}
    band = [left for left, _us in dots[comparison.BASELINE]] or [0]
    return {"low": low, "high": high, "band": (min(band), max(band)), "rows": rows, "dots": dots}


def experiment_view(document: Document) -> Document:
    """Return the template's data for a comparison.json: each candidate's verdict in words, and the charts."""
    candidates = {
        name: {
            **one,
            "explanation": comparison.explanation(document, name),
            "lines": comparison.inventory_lines(one["variables"]),
        }
        for name, one in document["candidates"].items()
    }
    measurements = dict.fromkeys(name for one in candidates.values() for name in one["measurements"])
    charts = {measurement: _chart(document, measurement) for measurement in measurements}
    return {**document, "headline": comparison.headline(document), "candidates": candidates, "charts": charts}

"""The geometry of the report's charts: a histogram with both axes logarithmic, and the maximum over time."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence

LEFT = 44
RIGHT = 476
TOP = 10
BOTTOM = 170
# Points are merged into columns this wide, which bounds the page's size however long the run was.
_COLUMN = 3
_POWERS = ["1", "10", "100", "1k", "10k", "100k", "1M", "10M", "100M", "1G", "10G", "100G"]
# A single sample still has this height.
_FOOT = 10


class Axes:
    """Logarithmic axes that map a latency histogram to SVG coordinates."""

    def __init__(self, highest_us: float, most_samples: int) -> None:
        self._x_decades = max(math.log10(max(highest_us, 1) * 1.5), 1)
        self._y_decades = math.ceil(math.log10(max(most_samples, 10)))

    def x(self, us: float) -> int:
        """Return the SVG x coordinate of a latency."""
        return round(LEFT + (RIGHT - LEFT) * math.log10(max(us, 1)) / self._x_decades)

    def y(self, samples: int) -> int:
        """Return the SVG y coordinate of a sample count."""
        return round(BOTTOM - _FOOT - (BOTTOM - _FOOT - TOP) * math.log10(max(samples, 1)) / self._y_decades)

    def x_ticks(self) -> list[tuple[int, str]]:
        return [(self.x(10**power), name) for power, name in enumerate(_POWERS[: int(self._x_decades) + 1])]

    def y_ticks(self) -> list[tuple[int, str]]:
        return [(self.y(10**power), name) for power, name in enumerate(_POWERS[: self._y_decades + 1])]

    def outline(self, histogram: Mapping[str, int], max_us: float) -> str:
        """Return an SVG path that outlines a histogram's bars, so that overlaid histograms do not hide each other."""
        columns = Counter[tuple[int, int]]()
        # The maximum always shows, even where it lies beyond the histogram's end.
        for us, samples in {str(int(max_us)): 1, **histogram}.items():
            left, right = (self.x(edge) // _COLUMN * _COLUMN for edge in (int(us), int(us) + 1))
            columns[left, max(right, left + _COLUMN)] += samples
        path = ""
        end = 0
        for (left, right), samples in sorted(columns.items()):
            if not path:
                path = f"M{left} {BOTTOM}"
            elif left > end:
                path += f"V{BOTTOM}M{left} {BOTTOM}"
            path += f"V{self.y(samples)}H{right}"
            end = right
        return f"{path}V{BOTTOM}"


class Trend:
    """The SVG points of a chart of each run's maximum latency, oldest first, on a linear scale from 0."""

    def __init__(self, maxima: Sequence[float], limit_us: float | None) -> None:
        self.top_us = max([*maxima, limit_us or 0, 1])
        step = (RIGHT - LEFT - 16) / max(len(maxima) - 1, 1)
        self.points = [(round(LEFT + 8 + index * step), self.y(us)) for index, us in enumerate(maxima)]

    def y(self, us: float) -> int:
        """Return the SVG y coordinate of a latency."""
        return round(BOTTOM - (BOTTOM - TOP) * us / self.top_us)

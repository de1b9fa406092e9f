"""The geometry of a histogram with both axes logarithmic."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping

LEFT = 26
RIGHT = 236
TOP = 8
BOTTOM = 88
# Points are merged into this many columns, which bounds the page's size however long the run was.
_COLUMNS = 70


class Axes:
    def __init__(self, highest_us: float, most_samples: int) -> None:
        self._x_decades = max(math.log10(max(highest_us, 1) * 1.5), 1)
        self._y_decades = math.ceil(math.log10(max(most_samples, 10)))

    def x(self, us: float) -> int:
        return round(LEFT + (RIGHT - LEFT) * math.log10(max(us, 1)) / self._x_decades)

    def y(self, samples: int) -> int:
        # A single sample still has a height.
        return round(BOTTOM - 5 - (BOTTOM - 5 - TOP) * math.log10(max(samples, 1)) / self._y_decades)

    def x_ticks(self) -> list[tuple[int, str]]:
        names = ["1", "10", "100", "1k", "10k", "100k", "1M", "10M", "100M", "1G"]
        return [(self.x(10**power), names[power]) for power in range(min(int(self._x_decades) + 1, len(names)))]

    def y_ticks(self) -> list[tuple[int, str]]:
        return [(self.y(1), "1"), (self.y(10**self._y_decades), f"1e{self._y_decades}")]

    def bars(self, histogram: Mapping[str, int], max_us: float) -> str:
        """An SVG path. The maximum always shows, even where it lies beyond the histogram's end."""
        width = (RIGHT - LEFT) // _COLUMNS
        columns = Counter[int]()
        for us, samples in histogram.items():
            columns[self.x(int(us)) // width * width] += samples
        columns.setdefault(self.x(max_us) // width * width, 1)
        return "".join(f"M{x + 1} {BOTTOM}V{self.y(samples)}" for x, samples in sorted(columns.items()))

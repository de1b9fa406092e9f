"""The exact two-sided permutation test on ranks, also known as the Wilcoxon-Mann-Whitney test."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from fractions import Fraction


def rank_test(first: Sequence[float], second: Sequence[float]) -> tuple[Fraction, bool]:
    """Return the two-sided p of two groups of figures, and whether the first group ranks lower.

    It counts every way to deal the figures to the groups, so it is exact with ties too.
    """
    pooled = sorted([*first, *second])
    # Tied figures share the mean of their ranks. Twice that is a whole number.
    rank = {figure: bisect_left(pooled, figure) + bisect_right(pooled, figure) - 1 for figure in pooled}
    deals = math.comb(len(pooled), len(first))
    # ways[n] is a long number whose digit s, of `bits` bits, counts the choices of n figures whose ranks add up to s.
    bits = len(pooled)
    ways = [1] + [0] * len(first)
    for index, figure in enumerate(pooled):
        for size in range(min(index + 1, len(first)), max(index - len(second), 0), -1):
            ways[size] += ways[size - 1] << rank[figure] * bits
    # The sum of a number's digits is its remainder by the highest digit.
    highest = (1 << bits) - 1
    from_seen = ways[-1] >> sum(rank[figure] for figure in first) * bits
    at_least = from_seen % highest
    at_most = deals - at_least + (from_seen & highest)
    return min(Fraction(2 * min(at_least, at_most), deals), Fraction(1)), at_most < at_least

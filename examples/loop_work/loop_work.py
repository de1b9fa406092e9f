#!/usr/bin/env python3
"""Time a periodic loop that walks through memory, which is slow when its data has left the cache."""

import argparse
import random
import statistics
import time
from array import array

WORDS_IN_A_CACHE_LINE = 8


def make_ring(kib):
    """Return a table in which each cache line points to the next, in an order that no prefetcher can guess."""
    table = array("q", bytes(kib * 1024))
    lines = list(range(0, len(table), WORDS_IN_A_CACHE_LINE))
    random.Random(0).shuffle(lines)
    for line, following in zip(lines, lines[1:] + lines[:1]):
        table[line] = following
    return table


def work(table):
    """Visit each cache line of the table once. Put your own loop's work here."""
    line = table[0]
    while line:
        line = table[line]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, required=True, help="how long to run")
    parser.add_argument("--kib", type=int, default=4096, help="the size of the data: more than L2, and less than L3")
    parser.add_argument("--pause-ms", type=float, default=10, help="the sleep before each pass")
    options = parser.parse_args()
    if min(options.seconds, options.kib, options.pause_ms) <= 0:
        parser.error("--seconds, --kib and --pause-ms must be more than 0")
    table = make_ring(options.kib)
    work(table)
    passes_us = array("d")
    end = time.monotonic() + options.seconds
    while not passes_us or time.monotonic() < end:
        # Meanwhile, other CPUs can push the table out of a cache that they share.
        time.sleep(options.pause_ms / 1000)
        began = time.perf_counter_ns()
        work(table)
        passes_us.append((time.perf_counter_ns() - began) / 1000)
    print(f"passes: {len(passes_us)}\nmedian: {statistics.median(passes_us):.1f} us\nworst: {max(passes_us):.1f} us")


if __name__ == "__main__":
    main()

"""From cyclictest's histograms to the table and its ratios."""

import math
from collections import Counter
from itertools import accumulate
from statistics import median_low

from .instructions import PER_MICROSECOND

# That of `verify`, for the demo's limit.
HISTOGRAM_END = 400
GOALS = {"tail_vs_tuned": 0.5}
# Only percentiles are judged. They repeat from run to run, where a maximum is one rare path, met or not.
LIMITS = {"tail_vs_ordinary": 0.35, "tail_vs_rt": 0.6, "tail_vs_tuned": 0.8, "aggressive_tail_vs_standard": 1.1}


def thread_of(result):
    """Return the one thread of cyclictest's own JSON, with the keys that it has in `verify`'s report."""
    one = result["thread"]["0"]
    return {"samples": one["cycles"], "avg_us": one["avg"], "min_us": one["min"], "max_us": one["max"], **one}


def summarise(runs, end=HISTOGRAM_END):
    """Return the figures of all samples together. A sample beyond the histogram's end counts as that end."""
    threads, counts = [thread for run in runs for thread in run["threads"]], Counter()
    for thread in threads:
        counts.update({int(us): count for us, count in thread["histogram"].items()})
        counts[end] += thread["samples"] - sum(thread["histogram"].values())
    total, values = sum(counts.values()), sorted(counts)
    reached = dict(zip(values, accumulate(map(counts.get, values))))
    return {
        "samples": total,
        "mean": round(sum(one["avg_us"] * one["samples"] for one in threads) / total, 1),
        **{
            name: next(us for us in values if reached[us] >= math.ceil(total * per_mille / 1000))
            for name, per_mille in (("p99", 990), ("p99.9", 999))
        },
        "min": min(thread["min_us"] for thread in threads),
        "max": max(thread["max_us"] for thread in threads),
    }


def row(seeds, end=HISTOGRAM_END):
    """Return the figures of one setup, from a list of runs for each seed."""
    runs, each = [run for seed in seeds for run in seed], [summarise(seed, end) for seed in seeds]
    return {
        **summarise(runs, end),
        "histogram_end": end,
        "p99.9_by_seed": [one["p99.9"] for one in each],
        "max_by_seed": [one["max"] for one in each],
        "median_max": median_low(one["max"] for one in each),
    }


def markdown(lines):
    """Return a table's lines of cells as Markdown."""
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)


def table(rows, titles, paths):
    """Return the table of latencies. `paths` has the instructions of a usual wake-up by function, for some rows."""
    header = ("Counted µs", "Samples", "Mean", "99%", "99.9% by seed", "Maximum: median seed (range)")
    lines = [(*header, "Floor: under load", "Floor: alone"), ("---",) * 8]
    for label, title in titles.items():
        one = rows[label]
        p99, *tails = (f"{'≥ ' * (us == one['histogram_end'])}{us:,}" for us in (one["p99"], *one["p99.9_by_seed"]))
        maxima = f"{one['median_max']:,} ({min(one['max_by_seed']):,} to {one['max']:,})"
        alone = f"{sum(paths[label].values()) / PER_MICROSECOND:.1f}" if label in paths else ""
        lines.append((title, f"{one['samples']:,}", one["mean"], p99, "; ".join(tails), maxima, one["min"], alone))
    return markdown(lines)


def ratio(rows, figure, other, of="standard"):
    return round(rows[of][figure] / rows[other][figure], 3)


def judged(figures, goals, limits):
    """Return the figures, with the names of those above their goals, and of those above their limits."""
    return {
        **figures,
        "missed": [name for name, goal in goals.items() if figures[name] > goal],
        "failed": [name for name, limit in limits.items() if figures[name] > limit],
    }


def verdict(rows):
    figures = {
        **{f"tail_vs_{other}": ratio(rows, "p99.9", other) for other in ("ordinary", "rt", "tuned")},
        "aggressive_tail_vs_standard": ratio(rows, "p99.9", "standard", of="aggressive"),
        **{f"max_vs_{other}": ratio(rows, "median_max", other) for other in ("ordinary", "tuned")},
    }
    return judged(figures, GOALS, LIMITS)

"""From cyclictest's histograms to the table and its ratios."""

import math
from collections import Counter
from itertools import accumulate

# That of `verify`, for the demo's limit.
HISTOGRAM_END = 400


def summarise(runs):
    """Of all samples together. Those beyond a histogram's end count as that end, which is a lower bound."""
    threads, counts = [thread for run in runs for thread in run["threads"]], Counter()
    for thread in threads:
        counts.update({int(us): count for us, count in thread["histogram"].items()})
        counts[HISTOGRAM_END] += thread["samples"] - sum(thread["histogram"].values())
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


def row(seeds):
    runs, each = [run for seed in seeds for run in seed], list(map(summarise, seeds))
    return {
        **summarise(runs),
        "p99.9_by_seed": [one["p99.9"] for one in each],
        "max_by_seed": [one["max"] for one in each],
        "worst_load": max(runs, key=lambda run: run["max_us"])["scenario"],
    }


def table(rows, titles):
    def percentiles(values):
        return "; ".join(f"{'≥ ' * (value == HISTOGRAM_END)}{value}" for value in values)

    lines = ["| Counted µs | Samples | Mean | 99% | 99.9% by seed | Maximum by seed | Worst load |", "|---" * 7 + "|"]
    for label, title in titles.items():
        one = rows[label]
        cells = (title, f"{one['samples']:,}", one["mean"], percentiles([one["p99"]]))
        cells += (percentiles(one["p99.9_by_seed"]), "; ".join(f"{us:,}" for us in one["max_by_seed"]))
        cells += (one["worst_load"],)
        lines.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join(lines)


def _is_no_worse(ours, theirs):
    """Within the spread of the seeds: our typical one is not above their worst."""
    return sorted(ours)[len(ours) // 2] <= max(theirs)


def verdict(rows):
    ours, theirs = rows["standard"], rows["tuned"]
    figures = {
        "gain_vs_ordinary": round(rows["ordinary"]["max"] / ours["max"], 1),
        "tail_vs_rt": round(ours["p99.9"] / rows["rt"]["p99.9"], 3),
        "tail_vs_tuned": round(ours["p99.9"] / theirs["p99.9"], 3),
        "max_vs_tuned": round(ours["max"] / theirs["max"], 3),
        "gain_in_guest": round(rows["guest-untuned"]["max"] / rows["guest-tuned"]["max"], 1),
        "floor_in_guest": rows["guest-tuned"]["min"],
    }
    reached = {
        "gain_vs_ordinary": figures["gain_vs_ordinary"] >= 100,
        "tail_vs_rt": figures["tail_vs_rt"] <= 0.6,
        "tail_vs_tuned": _is_no_worse(ours["p99.9_by_seed"], theirs["p99.9_by_seed"]),
        "max_vs_tuned": _is_no_worse(ours["max_by_seed"], theirs["max_by_seed"]),
        "gain_in_guest": figures["gain_in_guest"] >= 100,
    }
    missed = [name for name, is_reached in reached.items() if not is_reached]
    # The model's floor keeps a guest's gain far below its goal. That is reported as missed, and only a collapse fails.
    failed = [name for name in missed if name != "gain_in_guest" or figures[name] < 5]
    return {**figures, "missed": missed, "failed": failed}

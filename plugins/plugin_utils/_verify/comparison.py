"""Judges an experiment's candidates against its baseline. The unit is a run, and a lower figure is better."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from fractions import Fraction
from itertools import count
from statistics import NormalDist, median
from typing import Any

import yaml

from ...module_utils._credentials import MASK
from ...module_utils._errors import RtError
from .gate import run_name
from .percentiles import has_samples_for, percentile
from .permutation import rank_test
from .wording import printable

REPORT = "comparison.json"
BASELINE = "baseline"
BETTER, WORSE, NOT_SHOWN = "better", "worse", "not shown"
MOST_ROUNDS = 100
# The share of experiments in which luck alone may give any verdict but "not shown".
_FALSE_VERDICTS = Fraction(5, 100)
# The chance to show a difference that the advised number of rounds aims at.
_POWER = 0.8
_METRIC_NAMES = {"max": "max", "maximum": "max", "mean": "mean", "avg": "mean", "average": "mean", "median": "50"}
Document = dict[str, Any]


def least_rounds(candidates: int, measurements: int = 1) -> int:
    """Return the fewest rounds that can show a difference. `measurements` is the number of tools times scenarios."""
    tests = candidates * measurements
    return next(rounds for rounds in count(1) if Fraction(2 * tests, math.comb(2 * rounds, rounds)) <= _FALSE_VERDICTS)


def read_metric(value: object) -> str:
    """Return rt_compare_metric as "max", "mean" or a percentile such as "99.9"."""
    text = str(value).strip().lower()
    if text in _METRIC_NAMES:
        return _METRIC_NAMES[text]
    found = re.fullmatch(r"p? ?([0-9]{1,2}(?:[.,][0-9]{1,9})?) ?(?:%|th)?", text)
    if not found or (share := float(found[1].replace(",", "."))) < 1:
        raise RtError(
            f"rt_compare_metric: {value!r:.40} is not max, mean or a percentile from 1 to below 100, as 99.9."
        )
    return str(share).removesuffix(".0")


def metric_in_words(metric: str) -> str:
    return {"max": "maximum", "mean": "mean"}.get(metric, f"{metric}% percentile")


def _thread_figure(thread: Any, metric: str) -> float:
    """Return a thread's mean or percentile, or raise an error that says why it is unknown."""
    if metric == "mean":
        if thread["avg_us"] is None:
            raise RtError("it reports none. Compare by max")
        return float(thread["avg_us"])
    if (found := percentile(thread, float(metric), 0)) is None:
        raise RtError("it keeps no histogram. Compare by max")
    if not has_samples_for(thread, float(metric)):
        raise RtError(f"{thread['samples']} samples are too few. Raise rt_verify_duration, or take a lower percentile")
    if found["lower_bound"]:
        raise RtError("it lies beyond the histogram's end. Compare by max, or take a lower percentile")
    return found["us"]


def figure_of(run: Mapping[str, Any], metric: str) -> float:
    """Return the metric of a run of latency.json on its worst CPU, in microseconds. `metric` is from `read_metric`."""
    if metric == "max":
        # A tool that saw nothing over its threshold has no maximum, and ranks below every run that has one.
        return float(run["max_us"] or 0)
    try:
        if not run["threads"]:
            raise RtError("it reports only a maximum. Compare by max")
        return max(_thread_figure(thread, metric) for thread in run["threads"])
    except RtError as error:
        raise RtError(f"rt_compare_metric: {run_name(run)} gives no {metric_in_words(metric)}: {error}.") from error


def _figures(experiment: Mapping[str, Any], name: str) -> dict[str, list[float]]:
    """Return the figures of a candidate or the baseline for each tool and scenario, in the order of the runs."""
    figures: dict[str, list[float]] = {}
    for run in (run for run in experiment["runs"] if run["name"] == name):
        for measurement, figure in run["figures"].items():
            figures.setdefault(measurement, []).append(figure)
    return figures


def _rounds_to_show(rounds: int, p: Fraction, tests: int) -> int | None:
    """Estimate the rounds that would show a difference like the one seen. None if that is over the most allowed."""
    deviations = NormalDist().inv_cdf
    seen = -deviations(float(p / 2))
    needed = deviations(_POWER) - deviations(float(_FALSE_VERDICTS / tests / 2))
    # The evidence for a real difference grows with the root of the rounds.
    estimate = math.ceil(rounds * (needed / seen) ** 2) if seen else math.inf
    return int(estimate) if estimate <= MOST_ROUNDS else None


def _judged(figures: list[float], baseline: list[float], tests: int | None) -> Document:
    """Compare one tool's figures under one load with the baseline's. With `tests` as None, only describe them."""
    middle, before = (median(one) if one else None for one in (figures, baseline))
    entry = {
        **{"verdict": NOT_SHOWN, "figures": figures, "median": middle, "baseline_median": before},
        "change_percent": round(100 * (middle / before - 1), 1) if before and middle is not None else None,
        **{"p": None, "p_uncorrected": None, "rounds_to_show": None},
    }
    if tests and figures and baseline:
        p, is_lower = rank_test(figures, baseline)
        entry.update(p=min(float(p * tests), 1.0), p_uncorrected=float(p))
        if p * tests <= _FALSE_VERDICTS:
            entry["verdict"] = BETTER if is_lower else WORSE
        else:
            entry["rounds_to_show"] = _rounds_to_show(len(figures), p, tests)
    return entry


def _weight(entry: Document) -> tuple[int, float]:
    """Return the key that sorts the deciding measurement first: any that is worse, then any better, by lowest p."""
    return (WORSE, BETTER, NOT_SHOWN).index(entry["verdict"]), entry["p_uncorrected"] or 1


def comparison(experiment: Mapping[str, Any]) -> Document:
    """Return the content of comparison.json: the experiment, with each candidate's figures and verdict."""
    baseline = _figures(experiment, BASELINE)
    measurements = list(dict.fromkeys(name for run in experiment["runs"] for name in run["figures"]))
    # A failed candidate still counts, so that no failure makes the others' test easier.
    tests = len(experiment["candidates"]) * len(measurements)
    candidates = {}
    for name, variables in experiment["candidates"].items():
        own = _figures(experiment, name)
        # Each look at part of the runs would be one more chance for luck.
        is_whole = experiment["finished"] and not experiment["failures"].keys() & {name, BASELINE}
        each = {
            one: _judged(own.get(one, []), baseline.get(one, []), tests if is_whole else None) for one in measurements
        }
        deciding = min(each, key=lambda one: _weight(each[one]), default="")
        summary = each.get(deciding) or _judged([], [], None)
        candidates[name] = {"variables": variables, **summary, "measurement": deciding, "measurements": each}
    better = {name: one["change_percent"] or 0 for name, one in candidates.items() if one["verdict"] == BETTER}
    winner = min(better, key=better.__getitem__, default=None)
    return {**experiment, "baseline": baseline, "candidates": candidates, "winner": winner}


def _change_in_words(entry: Document) -> str:
    """Format a measurement's two medians, their difference and its p."""
    if None in (entry["median"], entry["baseline_median"], entry["p"]):
        return "not tested"
    change = "" if entry["change_percent"] is None else f"{entry['change_percent']:+g}%, "
    return f"median {entry['median']:g} us against {entry['baseline_median']:g} us ({change}p = {entry['p']:.2g})"


def headline(document: Mapping[str, Any]) -> str:
    """Say what an experiment compares, and whether it has finished."""
    rounds = f"{document['rounds']} rounds{'' if document['finished'] else ', unfinished'}"
    return f"Candidates against the inventory, by each run's {metric_in_words(document['metric'])} ({rounds})"


def explanation(document: Mapping[str, Any], name: str) -> str:
    """Say what a candidate's verdict rests on, or why it was not tested."""
    candidate = document["candidates"][name]
    for failed, words in ((name, "it"), (BASELINE, "the baseline")):
        if failed in document["failures"]:
            return f"Not tested, since {words} failed: {document['failures'][failed]}"
    if candidate["p"] is None:
        return "Not tested, since runs are missing. Run compare again to go on."
    shown = [
        f"{measurement} is {entry['verdict']}: {_change_in_words(entry)}."
        for measurement, entry in candidate["measurements"].items()
        if entry["verdict"] != NOT_SHOWN
    ]
    advice = f"A difference like this would take more than {MOST_ROUNDS} rounds to show."
    if rounds := candidate["rounds_to_show"]:
        advice = f"If a difference like this is real, a new experiment of {rounds} rounds could show it."
    return " ".join(shown) or f"{candidate['measurement']}: {_change_in_words(candidate)}. {advice}"


class _InventoryDumper(yaml.SafeDumper):
    """Writes YAML in which Ansible takes no text for a template."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("!unsafe", text) if re.search(r"\{[{%#]", text) else self.represent_str(text)


_InventoryDumper.add_representer(str, _InventoryDumper.represent_text)


def inventory_lines(variables: Mapping[str, Any]) -> list[str]:
    """Return a candidate's variables as lines of YAML for an inventory."""
    # JSON sheds Ansible's own types of text and numbers.
    plain = json.loads(json.dumps(variables))
    return yaml.dump(plain, Dumper=_InventoryDumper, sort_keys=False, width=2**31).splitlines()


def verdict_lines(document: Mapping[str, Any]) -> list[str]:
    """Return the console's lines for a comparison.json: each verdict, and last the winner's inventory lines."""
    candidates = document["candidates"]
    lines = [f"{headline(document)}:"]
    lines += [f"  {name}: {one['verdict']}. {explanation(document, name)}" for name, one in candidates.items()]
    if (winner := document["winner"]) is None:
        return list(map(printable, lines))
    if sum(one["verdict"] == BETTER for one in candidates.values()) > 1:
        lines.append(f"{winner} gained most. The candidates were not tested against each other, or together.")
    pasted = inventory_lines(candidates[winner]["variables"])
    secret = f", with your secret in place of {MASK}," * any(MASK in line for line in pasted)
    lines.append(f"To keep {winner}, put this in the inventory{secret} and run tune:")
    return [*map(printable, lines), *pasted]

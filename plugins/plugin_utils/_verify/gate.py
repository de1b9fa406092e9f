"""The verdict on one run of a tool, live or saved.

Evidence that contradicts what is wanted fails. Whatever the evidence does not show is listed as assumed.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ...module_utils._errors import RtError
from ...module_utils._machine.cpus import format_cpus
from ...module_utils._measure.tools.result import Evidence, RawRun, ToolRun, WantedRun, is_short, on_cpus
from ...module_utils._measure.tools.table import TOOLS
from ...module_utils._settings.model import UNKNOWN
from .causes import disturbances_on
from .limits import Limits
from .live import evidence_from
from .percentiles import percentile, shown_percentiles

# By `run_name`: an earlier maximum, and a description of the run that it comes from.
Baseline = Mapping[str, tuple[float, str]]
# Stands in for an interval that the evidence does not show. It is the most that rt_verify_interval_us can be.
_LONGEST_INTERVAL_US = 10**6
_COPIED_TO_REPORT = ("command", "load", "priority", "elapsed", "stopped_early")
_FIGURES = {
    "min_us": "the minimum is {} us",
    "mean_us": "the mean is {} us",
    "median_us": "the median is {} us",
    "max_us": "the maximum is {} us",
    "lost": "{} packet(s) were lost",
    "missed": "{} deadline(s) were missed",
}


class Judgement(NamedTuple):
    # The run as latency.json has it, if it gave a result.
    entry: dict[str, Any] | None
    # Why the result cannot be trusted, and where it is over a limit.
    doubts: list[str]
    excesses: list[str]
    # Each latency that is over its limit, as a maximum or a percentile, with that limit.
    over_us: tuple[tuple[float, float], ...] = ()


def judge(run: ToolRun, raw: RawRun, limits: Limits, own_format: Mapping[str, Any]) -> Judgement:
    """Judge a run that the host has made against its limits, and add what else happened on its CPUs."""
    if TOOLS[run["tool"]].is_round_trip:
        return _judge_round_trip(run, raw, limits)
    try:
        evidence = evidence_from(run, raw, own_format)
    except RtError as error:
        return Judgement(None, [str(error).rstrip(".") + _load_phrase(run)], [])
    watched = {"command": raw["command"], "load": raw["load"], "priority": raw["priority"]}
    disturbances = {"smis": raw["witness"]["smis"], "disturbances": _disturbances(evidence, raw)}
    return judge_evidence(run, evidence, limits, {**watched, **disturbances})


def judge_evidence(
    wanted: WantedRun, evidence: Evidence, limits: Limits, watched: Mapping[str, Any] | None = None
) -> Judgement:
    """Judge a tool's evidence against the wanted run and the limits. `watched` has report keys of a live run."""
    limit = limits.by_tool[wanted["tool"]]
    end = evidence["histogram_us"]
    assumed = list(_assumptions(wanted, evidence, limit, is_watched=watched is not None))
    if evidence["cpus"] is None and len(evidence["threads"]) in (0, len(wanted["cpus"])):
        evidence = {**evidence, "cpus": wanted["cpus"], "threads": on_cpus(evidence["threads"], wanted["cpus"])}
    stopped_early = evidence["completed"] is False
    over = list(_excesses(evidence, limit)) if limit else []
    # A run that stopped at an excess has failed already, and is short for a good reason.
    doubts = [] if over and stopped_early else list(_doubts(wanted, evidence, None if over else limit))
    over_us = [(evidence["max_us"] or 0, limit)] if limit and over else []
    if TOOLS[wanted["tool"]].longest_histogram_us and not stopped_early:
        for message, figures in _percentile_excesses(evidence, limits.by_percentile, end):
            over.append(message)
            over_us.append(figures)
    measured = evidence["cpus"] or []
    entry = {
        "tool": evidence["tool"],
        "max_us": evidence["max_us"],
        "threads": [{**thread, "percentiles": shown_percentiles(thread, end)} for thread in evidence["threads"]],
        **(watched or {"command": [], "load": None, "priority": 0, "smis": None, "disturbances": []}),
        **_unexplained(),
        "elapsed": evidence["seconds"],
        "stopped_early": stopped_early,
        "scenario": wanted["scenario"],
        "cpus": wanted["cpus"] if set(wanted["cpus"]) <= set(measured) else sorted(set(measured)),
        "limit_us": limit,
        "over_limit": _count_over(evidence, limit, end) if limit else None,
        "version": evidence["version"],
        "assumed": assumed,
        "exits": None,
    }
    under = _load_phrase(wanted)
    return Judgement(entry, [doubt + under for doubt in doubts], [excess + under for excess in over], tuple(over_us))


def _load_phrase(wanted: WantedRun) -> str:
    """Return " under the load <scenario>" for a message, or an empty string for an idle or unknown scenario."""
    return "" if wanted["scenario"] in ("idle", UNKNOWN) else f" under the load {wanted['scenario']}"


def _assumptions(wanted: WantedRun, evidence: Evidence, limit_us: float | None, is_watched: bool) -> Iterator[str]:
    """Yield a phrase, to follow "It is assumed", for each fact that the evidence does not show."""
    if evidence["cpus"] is None:
        yield f"that it ran on CPU {format_cpus(wanted['cpus'])}"
    if evidence["seconds"] is None:
        yield f"that it ran for {wanted['seconds']} s" if wanted["seconds"] else "that it ran long enough"
    if evidence["completed"] is None:
        yield "that it ran to its end"
    if evidence["unit"] is None:
        yield "that its figures are microseconds"
    if evidence["floor_us"] is None and evidence["max_us"] is None and limit_us:
        yield f"that it could see a latency of {limit_us} us"
    if not is_watched and wanted["scenario"] != UNKNOWN:
        yield f"that it ran{_load_phrase(wanted) or ' with no load'}"


def _doubts(wanted: WantedRun, evidence: Evidence, limit_us: float | None) -> Iterator[str]:
    """Yield a message for each way in which the evidence contradicts the wanted run."""
    tool = evidence["tool"]
    seconds = evidence["seconds"]
    yield from evidence["faults"]
    if evidence["cpus"] is None:
        yield (
            f"the output of {tool} has {len(evidence['threads'])} thread(s) and names no CPU, where "
            f"{len(wanted['cpus'])} CPU(s) are to be measured. Run one thread on each, or set rt_verify_cpus"
        )
    elif missing := set(wanted["cpus"]) - set(evidence["cpus"]):
        where = f"it ran on CPU {format_cpus(evidence['cpus'])}" if evidence["cpus"] else "no thread shows a pin"
        yield f"{tool} did not measure CPU {format_cpus(missing)}: {where}"
    if seconds is not None and is_short(seconds, wanted["seconds"]):
        yield f"{tool} ran for only {seconds:.1f} s of {wanted['seconds']} s{TOOLS[tool].advice_when_short}"
    elif evidence["completed"] is False:
        yield f"{tool} ended early: {evidence['early_end']}"
    if limit_us and (evidence["floor_us"] or 0) > limit_us:
        yield f"{tool} could see no latency below {evidence['floor_us']} us, and the limit is {limit_us} us"
    yield from _too_few_samples(wanted, evidence)


def _too_few_samples(wanted: WantedRun, evidence: Evidence) -> Iterator[str]:
    """Yield a message for each thread with no samples, or with too few to cover a quarter of the run."""
    tool = evidence["tool"]
    interval = evidence["interval_us"] or _LONGEST_INTERVAL_US
    for thread in evidence["threads"]:
        samples = thread["samples"]
        # Missed periods are not counted, so a sample stands for an interval and its own lateness.
        covered_us = (samples or 0) * (interval + (thread["avg_us"] or 0))
        if samples == 0:
            yield f"{tool} took no samples on CPU {thread['cpu']}"
        elif samples and TOOLS[tool].periodic and covered_us < wanted["seconds"] * 250_000:
            yield f"{tool} took only {samples} samples on CPU {thread['cpu']} in {wanted['seconds']} s"


def _unexplained() -> dict[str, Any]:
    return {"causes": [], "spike": None, "explanation": ""}


def _disturbances(evidence: Evidence, raw: RawRun) -> list[dict[str, Any]]:
    """List what disturbed each CPU of a live run, starting with the CPU that had the worst latency."""
    is_periodic = TOOLS[evidence["tool"]].periodic
    worst = {thread["cpu"]: thread for thread in sorted(evidence["threads"], key=lambda thread: -thread["max_us"])}
    return [
        disturbance
        for cpu in [cpu for cpu in worst if cpu is not None] or evidence["cpus"] or []
        for disturbance in disturbances_on(
            cpu, raw["witness"], own_wakeups=(worst[cpu]["samples"] or 0) if is_periodic and cpu in worst else 0
        )
    ]


def _count_over(result: Evidence, limit_us: float, histogram_us: int) -> int | None:
    """Return how many samples were over the limit, or None if the histograms do not show that."""
    count = 0
    for thread in (thread for thread in result["threads"] if thread["max_us"] > limit_us):
        if thread["histogram"] is None or thread["samples"] is None or limit_us >= histogram_us:
            return None
        within = sum(samples for us, samples in thread["histogram"].items() if int(us) <= limit_us)
        count += max(thread["samples"] - within, 1)
    return count if result["threads"] or (result["max_us"] or 0) <= limit_us else None


def _judge_round_trip(run: ToolRun, raw: RawRun, limits: Limits) -> Judgement:
    under = _load_phrase(run)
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
        "disturbances": [],
        **_unexplained(),
        "assumed": [],
        "exits": None,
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
    return Judgement(entry, doubts, over)


def _excesses(result: Evidence, limit_us: float) -> Iterator[str]:
    """Yield a message for each maximum latency that is over the limit, the worst first."""
    maxima = [(thread["max_us"], thread["cpu"]) for thread in result["threads"]]
    if all(worst != result["max_us"] for worst, _cpu in maxima):
        maxima.append((result["max_us"] or 0, None))
    for worst, cpu in sorted(maxima, key=lambda pair: -pair[0]):
        if worst > limit_us:
            where = "" if cpu is None else f"CPU {cpu}: "
            yield f"{where}{result['tool']} measured {worst} us, over the limit of {limit_us} us"


def _percentile_excesses(
    result: Evidence, limits: Mapping[float, float], histogram_us: int
) -> Iterator[tuple[str, tuple[float, float]]]:
    """Yield each thread's percentile that is not proven within its limit: a message, and the latency and the limit."""
    for thread in result["threads"]:
        for share, limit in limits.items():
            found = percentile(thread, share, histogram_us)
            # Where only a lower bound is known, the maximum is all that can prove the limit kept.
            if (most := thread["max_us"] if found is None or found["lower_bound"] else found["us"]) > limit:
                value = "unknown" if found is None else f"{'at least ' if found['lower_bound'] else ''}{found['us']} us"
                which = f"CPU {thread['cpu']}: the {share:g}th percentile of {result['tool']}"
                yield f"{which} is {value}, against a limit of {limit} us", (most, limit)


def regression_limit(old_us: float, *, percent: float, tolerance_us: float) -> float:
    """Return the highest maximum that passes against a baseline. A negative `percent` allows no tolerance."""
    return max(old_us * (1 + percent / 100), old_us + tolerance_us if percent >= 0 else 0)


def regressions(runs: list[dict[str, Any]], before: Baseline, *, percent: float, tolerance_us: float) -> Iterator[str]:
    """Yield a message for each run that is too far over its baseline."""
    for run in (run for run in runs if run_name(run) in before):
        old, source = before[run_name(run)]
        if (run["max_us"] or 0) > regression_limit(old, percent=percent, tolerance_us=tolerance_us):
            yield f"{run_name(run)} measured {run['max_us']} us, more than {percent:g}% over the {old:g} us of {source}"


def run_name(run: Mapping[str, Any]) -> str:
    """Return a run's name, such as "cyclictest (idle)"."""
    return f"{run['tool']} ({run['scenario']})"

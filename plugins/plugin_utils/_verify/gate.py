"""The verdict on one run of a tool. It passes only on a complete result from every wanted CPU."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ...module_utils._errors import RtError
from ...module_utils._machine.cpus import format_cpus
from ...module_utils._measure import round_trip, tools
from ...module_utils._measure.result import Result, Run
from ...module_utils._settings.model import UNKNOWN
from .causes import causes_on
from .limits import Limits
from .percentiles import percentile, shown_percentiles

Raw = Mapping[str, Any]
# By `run_name`: an earlier maximum, and which run that is of.
Baseline = Mapping[str, tuple[float, str]]
_FAILED_PIN = re.compile(r"^.*(could not set cpu affinity|setaffinity).*$", re.IGNORECASE | re.MULTILINE)
_FIGURES = {
    "min_us": "the minimum is {} us",
    "mean_us": "the mean is {} us",
    "median_us": "the median is {} us",
    "max_us": "the maximum is {} us",
    "lost": "{} packet(s) were lost",
    "missed": "{} deadline(s) were missed",
}


class Verdict(NamedTuple):
    # The run as latency.json has it, if it gave a result.
    entry: dict[str, Any] | None
    # Why the result cannot be trusted, and where it is over a limit.
    doubts: list[str]
    excesses: list[str]


def judge(run: Run, raw: Raw, limits: Limits, own_format: Mapping[str, Any]) -> Verdict:
    under = "" if run["scenario"] in ("idle", UNKNOWN) else f" under the load {run['scenario']}"
    try:
        result = _read(run, raw, own_format)
    except RtError as error:
        return Verdict(None, [str(error).rstrip(".") + under], [])
    if run["tool"] == round_trip.NAME:
        return _judge_round_trip(run, raw, result=result, limits=limits, under=under)
    tool = tools.TOOLS[run["tool"]]
    limit = limits.by_tool[run["tool"]]
    end = min(run["histogram_us"], tool.longest_histogram_us)
    over = list(_excesses(result, limit)) if limit else []
    # A run that was told to stop at the first excess, and did, is short for a good reason.
    doubts = [] if over and raw["stopped_early"] else list(_doubts(run, raw, result))
    worst = {thread["cpu"]: thread for thread in sorted(result["threads"], key=lambda thread: -thread["max_us"])}
    entry = {
        **result,
        "threads": [{**thread, "percentiles": shown_percentiles(thread, end)} for thread in result["threads"]],
        **{key: raw[key] for key in ("command", "load", "priority", "elapsed", "stopped_early")},
        "scenario": run["scenario"],
        "cpus": run["cpus"],
        "limit_us": limit,
        "over_limit": _count_over(result, limit, end) if limit else None,
        "version": raw.get("version") or _version_in(raw["json"]),
        "smis": raw["witness"]["smis"],
        "causes": [
            cause
            for cpu in [cpu for cpu in worst if cpu is not None] or run["cpus"]
            for cause in causes_on(
                cpu,
                raw["witness"],
                priority=raw["priority"] if tool.periodic else 1,
                own_wakeups=(worst[cpu]["samples"] or 0) if tool.periodic and cpu in worst else 0,
                spike_us=worst[cpu]["max_us"] if cpu in worst else result["max_us"] or 0,
            )
        ],
    }
    over += (
        _percentile_excesses(result, limits.by_percentile, end)
        if tool.longest_histogram_us and not raw["stopped_early"]
        else []
    )
    return Verdict(entry, [doubt + under for doubt in doubts], [excess + under for excess in over])


def _count_over(result: Result, limit_us: float, histogram_us: int) -> int | None:
    """The samples over the limit. None where no histogram tells."""
    count = 0
    for thread in (thread for thread in result["threads"] if thread["max_us"] > limit_us):
        if thread["histogram"] is None or thread["samples"] is None or limit_us >= histogram_us:
            return None
        within = sum(samples for us, samples in thread["histogram"].items() if int(us) <= limit_us)
        count += max(thread["samples"] - within, 1)
    return count if result["threads"] or (result["max_us"] or 0) <= limit_us else None


def _version_in(document: str) -> str | None:
    found = re.search(r'"rt_test_version:?": *"([\w.-]+)"', document)
    return found[1] if found else None


def _judge_round_trip(run: Run, raw: Raw, result: Mapping[str, Any], limits: Limits, under: str) -> Verdict:
    (thread,) = result["threads"]
    shares = shown_percentiles(thread, run["histogram_us"])
    median = middle["us"] if (middle := percentile(thread, 50, run["histogram_us"])) else None
    figures = {**result, "min_us": thread["min_us"], "mean_us": thread["avg_us"], "median_us": median}
    entry = {
        **figures,
        **{key: raw[key] for key in ("command", "load", "priority", "elapsed", "stopped_early")},
        "threads": [{**thread, "percentiles": shares}],
        "scenario": run["scenario"],
        "cpus": run["cpus"],
        "limit_us": limits.by_tool[run["tool"]],
        "limits": limits.by_figure,
        "smis": raw["witness"]["smis"],
        "causes": [],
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
    doubts = [short] if raw["elapsed"] < run["seconds"] * 0.95 else []
    if result.get("lost_is_lower_bound") and limits.by_figure.keys() & {"lost", "missed"} and not over:
        doubts.append(
            f"round trip: at least {result['lost']} packet(s) were lost{under}. sockperf stops counting at a loss, so "
            "it can prove only that none was. For an exact count, use rt_verify_round_trip.custom"
        )
    return Verdict(entry, doubts, over)


def _read(run: Run, raw: Raw, own_format: Mapping[str, Any]) -> Result:
    tool = run["tool"]
    said = (raw["err"].strip() or raw["out"].strip())[-300:]
    printed = raw["out"] + raw["err"]
    # oslat and rtla say by their exit status that they stopped at the threshold.
    if raw["status"] and not (run["stop_us"] and re.search(r"threshold .* triggered|hit stop tracing", printed)):
        raise RtError(f"{tool} exited with status {raw['status']}: {said}")
    if not raw["json"] and re.search(r"^[ \t]*usage:", printed, re.IGNORECASE | re.MULTILINE):
        raise RtError(f"{tool} printed its help and measured nothing: it does not know one of its options")
    text = raw["json"] or (printed if tools.TOOLS[tool].result_on_stderr else raw["out"])
    if not text.strip():
        raise RtError(f"{tool} printed no result{f': {said}' if said else ''}")
    result = tools.parse(tool, text, **own_format)
    if len(result["threads"]) == len(run["cpus"]) and not raw["json"]:
        for thread, cpu in zip(result["threads"], run["cpus"]):
            thread["cpu"] = cpu if thread["cpu"] is None else thread["cpu"]
    return result


def _doubts(run: Run, raw: Raw, result: Result) -> Iterator[str]:
    tool = run["tool"]
    # A failed pin is only a warning to the tool, whose result still names the CPU that was asked for.
    if warning := _FAILED_PIN.search(raw["err"] + raw["out"]):
        yield f"{tool} could not pin a thread to its CPU: {warning[0].strip()}"
    if result["threads"] and (missing := set(run["cpus"]) - {thread["cpu"] for thread in result["threads"]}):
        yield f"{tool} did not measure CPU {format_cpus(missing)}"
    # Nothing says how long an imported run took.
    if raw["elapsed"] is not None and (raw["elapsed"] < run["seconds"] * 0.95 or raw["stopped_early"]):
        advice = tools.TOOLS[tool].advice_when_short
        yield f"{tool} ran for only {raw['elapsed']:.1f} s of {run['seconds']} s{advice}"
    yield from tools.TOOLS[tool].doubts(run) if raw["elapsed"] is not None else ()
    for thread in result["threads"]:
        samples = thread["samples"]
        if samples == 0:
            yield f"{tool} took no samples on CPU {thread['cpu']}. {raw['err'].strip()[-300:]}".strip()
        # Missed periods are not counted, so a sample stands for an interval and its own lateness.
        elif (
            samples
            and tools.TOOLS[tool].periodic
            and samples * (run["interval_us"] + (thread["avg_us"] or 0)) < run["seconds"] * 250_000
        ):
            yield f"{tool} took only {samples} samples on CPU {thread['cpu']} in {run['seconds']} s"


def _excesses(result: Result, limit_us: float) -> Iterator[str]:
    maxima = [(thread["max_us"], thread["cpu"]) for thread in result["threads"]] or [(result["max_us"] or 0, None)]
    for worst, cpu in sorted(maxima, key=lambda pair: -pair[0]):
        if worst > limit_us:
            yield (
                f"{'' if cpu is None else f'CPU {cpu}: '}{result['tool']} "
                f"measured {worst} us, over the limit of {limit_us} us"
            )


def _percentile_excesses(result: Result, limits: Mapping[float, float], histogram_us: int) -> Iterator[str]:
    for thread in result["threads"]:
        for share, limit in limits.items():
            found = percentile(thread, share, histogram_us)
            # Where only a lower bound is known, the maximum is all that can prove the limit kept.
            if (thread["max_us"] if found is None or found["lower_bound"] else found["us"]) > limit:
                value = "unknown" if found is None else f"{'at least ' if found['lower_bound'] else ''}{found['us']} us"
                yield (
                    f"CPU {thread['cpu']}: the {share:g}th percentile of {result['tool']} "
                    f"is {value}, against a limit of {limit} us"
                )


def regressions(runs: list[dict[str, Any]], before: Baseline, *, percent: float, tolerance_us: float) -> Iterator[str]:
    """Name each run that is worse than its baseline. One that has to be better than that gets no tolerance."""
    for run in (run for run in runs if run_name(run) in before):
        old, source = before[run_name(run)]
        if (run["max_us"] or 0) > max(old * (1 + percent / 100), old + tolerance_us if percent >= 0 else 0):
            yield f"{run_name(run)} measured {run['max_us']} us, more than {percent:g}% over the {old:g} us of {source}"


def run_name(run: Mapping[str, Any]) -> str:
    return f"{run['tool']} ({run['scenario']})"

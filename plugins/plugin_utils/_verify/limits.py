"""What a measurement must stay within."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from ...module_utils._errors import RtError
from ...module_utils._measure.tools import round_trip
from ...module_utils._measure.tools.result import number
from ...module_utils._measure.tools.table import TOOLS
from .._options import Options, refuse, within
from .._plan.input.durations import parse_duration
from .peer import trip_options

_NO_LIMIT = "{} is not set, so there is nothing to pass. Set {}, or only measure with rt_verify_gate: false."
_USUAL_SEARCH_SECONDS = 120


class Limits(NamedTuple):
    """What a measurement must stay within. All in microseconds. A tool has none only where the gate is off."""

    by_tool: dict[str, float | None]
    by_percentile: dict[float, float]
    # The round trip's, by figure. Lost packets and missed deadlines are counts.
    by_figure: dict[str, float]


def _parse_microseconds(variable: str, value: object) -> float:
    try:
        if 0 < (microseconds := number(value)) <= 10**9:
            return microseconds
    except (TypeError, ValueError):
        pass
    raise refuse(variable, value, "give a number of microseconds above 0, with no unit.")


def _parse_percentile_limits(given: Mapping[object, object]) -> dict[float, float]:
    limits = {}
    for key, value in given.items():
        text = str(key).lower().strip("p %")
        if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) < 100:
            raise refuse("rt_verify_percentile_limits_us", key, "give a percentile between 0 and 100, such as 99.9.")
        limits[float(text)] = _parse_microseconds(f"rt_verify_percentile_limits_us[{key}]", value)
    return limits


def _given_round_trip_limits(options: Options) -> dict[str, Any]:
    return {name: value for name, value in (trip_options(options)["limits"] or {}).items() if value is not None}


def _round_trip_limits(options: Options, maximum: object) -> dict[str, float]:
    """Return the round trip's checked limits, by figure. `maximum` is its entry in rt_verify_limits_us."""
    variable = "rt_verify_round_trip.limits"
    given = _given_round_trip_limits(options)
    given = given if maximum is None else {"max_us": maximum, **given}
    if not given and options["rt_verify_gate"]:
        raise RtError(_NO_LIMIT.format(variable, "one"))
    # A lost packet is a reply later than any maximum.
    given = {"lost": 0, **given} if "max_us" in given else given
    return {
        name: _parse_microseconds(f"{variable}.{name}", value)
        if name.endswith("_us")
        else within(f"{variable}.{name}", value, low=0, high=10**12)
        for name, value in given.items()
    }


def _refuse_unused(options: Options, by_tool: Mapping[str, object]) -> None:
    """Refuse a limit for a tool that is not run, which would look like a limit that was kept."""
    advice = "Add it to rt_verify_tools, or remove the limit."
    for tool in by_tool.keys() - options["rt_verify_tools"]:
        raise refuse("rt_verify_limits_us", tool, f"this tool is not run. {advice}")
    figures = list(_given_round_trip_limits(options))
    if figures and round_trip.NAME not in options["rt_verify_tools"]:
        raise refuse("rt_verify_round_trip.limits", figures[0], f"the tool {round_trip.NAME} is not run. {advice}")


def check_given_limits(options: Options) -> None:
    """Refuse malformed latency limits or a malformed duration, without requiring that any limit is set."""
    read_limits({**options, "rt_verify_gate": False, "rt_verify_tools": list(TOOLS)})
    parse_duration("rt_verify_duration", options["rt_verify_duration"])
    search_seconds(options)


def search_seconds(options: Options) -> int:
    """Return how long to look for the cause of a failed gate, from rt_verify_explain. 0 for not at all."""
    given = options["rt_verify_explain"]
    if given is None or given is True:
        return min(parse_duration("rt_verify_duration", options["rt_verify_duration"]), _USUAL_SEARCH_SECONDS)
    # YAML reads off and no as false, where -e leaves them text.
    is_off = str(given).strip().lower() in ("false", "off", "no")
    return 0 if is_off else parse_duration("rt_verify_explain", given, shortest=0)


def read_limits(options: Options) -> Limits:
    """Return the latency limits that the variables set. With the gate on, every tool must have a limit."""
    own = {str(tool).strip().lower(): value for tool, value in options["rt_verify_limits_us"].items()}
    for tool in own.keys() - TOOLS.keys():
        raise refuse("rt_verify_limits_us", tool, f"there is no such tool. Choose from {', '.join(TOOLS)}.")
    if options["rt_verify_gate"]:
        _refuse_unused(options, own)
    by_tool: dict[str, float | None] = {}
    figures = (
        _round_trip_limits(options, own.get(round_trip.NAME)) if round_trip.NAME in options["rt_verify_tools"] else {}
    )
    for tool in options["rt_verify_tools"]:
        if TOOLS[tool].is_round_trip:
            by_tool[tool] = figures.get("max_us")
            continue
        variable = f"rt_verify_limits_us.{tool}" if tool in own else "rt_max_latency_us"
        value = own.get(tool, options["rt_max_latency_us"])
        if value is None and options["rt_verify_gate"]:
            raise RtError(_NO_LIMIT.format(variable, "it"))
        by_tool[tool] = None if value is None else _parse_microseconds(variable, value)
    percentiles = _parse_percentile_limits(options["rt_verify_percentile_limits_us"])
    if percentiles and not any(TOOLS[tool].longest_histogram_us for tool in by_tool):
        raise refuse(
            "rt_verify_percentile_limits_us", percentiles, "none of rt_verify_tools keeps a histogram. Add cyclictest."
        )
    return Limits(by_tool, percentiles, figures)


def limits_for(options: Options, tool: str) -> Limits:
    """Return the limits for a saved output. Its own tool takes the place of the default in rt_verify_tools."""
    return read_limits({**options, "rt_verify_tools": [tool]})

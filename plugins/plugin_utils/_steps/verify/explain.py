"""The steps that look for the cause of a failed gate, in a second, traced run that never changes the verdict."""

from __future__ import annotations

from typing import Any

from ....module_utils._errors import RtError
from ....module_utils._measure.job import OWN_SLOT
from ....module_utils._measure.tools import hwlatdetect
from ....module_utils._measure.tools.table import TOOLS
from ....module_utils._measure.trace.model import Search
from ..._verify import gate
from ..._verify.limits import search_seconds
from ..session.scratch import Measurement
from ..session.session import Session, UnreachableError
from . import archive, collect
from .prepare import measurement_of, update_measurement


def wait_and_plan(session: Session) -> None:
    """Wait for the gated runs, and if one is over a limit, plan the search for the cause."""
    collect.wait(session)
    measurement = measurement_of(session)
    result = measurement["result"]
    # A measurement that was found again can have had its search already.
    is_wanted = session.options["rt_verify_gate"] and not result["fault"] and "explanation" not in result
    if is_wanted and search_seconds(session.options) and (search := _furthest_over(session, measurement)):
        update_measurement(session, {"search": search})
        note_explanation(session, why="a task of the second run failed")
        session.result["explain"] = True


def _furthest_over(session: Session, measurement: Measurement) -> Search | None:
    """Return the search for the run that is furthest over a limit, among the runs that a trace can explain."""
    options = session.options
    candidates = []
    for index, verdict in enumerate(collect.verdicts_on(session, measurement)):
        tool = TOOLS[measurement["job"]["runs"][index]["tool"]]
        # An excess of hwlatdetect is a stall by definition.
        is_explained = tool is hwlatdetect.TOOL or measurement["result"]["runs"][index].get("spike")
        if not (run := verdict.entry) or tool.is_round_trip or is_explained:
            continue
        figures = list(verdict.over_us)
        if before := measurement["baseline"].get(gate.run_name(run)):
            percent, tolerance = (
                options["rt_verify_max_regression_percent"],
                options["rt_verify_regression_tolerance_us"],
            )
            figures.append(
                (run["max_us"] or 0, gate.regression_limit(before[0], percent=percent, tolerance_us=tolerance))
            )
        candidates += [(us / max(limit, 0.001), index, us, limit, run) for us, limit in figures if us > limit]
    if not candidates:
        return None
    _ratio, index, us, limit, run = max(candidates, key=lambda one: one[0])
    worst: dict[str, Any] = max(run["threads"], key=lambda thread: thread["max_us"], default={})
    median = worst.get("percentiles", {}).get("50")
    return Search(
        run=index,
        over_us=limit,
        worst_us=us,
        usual_us=median["us"] if median else worst.get("avg_us") or 0,
        seconds=search_seconds(options),
        format=archive.own_format(options),
    )


def note_explanation(session: Session, **fields: Any) -> None:
    """Store these fields of how the search has ended. The gated runs stay as they were first collected."""
    measurement = measurement_of(session)
    result = measurement["result"]
    known = result.get("explanation") or {"run": measurement["search"]["run"], "seconds": 0, "spike": None}
    update_measurement(session, {"result": {**result, "explanation": {**known, **fields}}})


def _give_up(session: Session, error: RtError) -> None:
    """Store an error as the reason why the search has found nothing. A lost host is asked nothing more."""
    if not isinstance(error, UnreachableError):
        return note_explanation(session, why=str(error).rstrip("."))
    result = measurement_of(session)["result"]
    runs = [{**raw, "trace": None} for raw in result["runs"]]
    update_measurement(session, {"lost_in_search": True, "result": {**result, "runs": runs}})
    return note_explanation(session, why="the connection to the host was lost")


def start(session: Session) -> None:
    """Start the second run on the host, unless a helper host has stopped doing its part."""
    measurement = measurement_of(session)
    if idle := [helper["host"] for helper in measurement["helpers"].values() if helper.get("fault") != ""]:
        return note_explanation(session, why=f"{idle[0]} was no longer doing its part")
    try:
        session.ask("measure", step="explain", slot=OWN_SLOT, explain=measurement["search"])
    except UnreachableError:
        # The request may have arrived, and the next step waits for the host's return.
        pass
    except RtError as error:
        return _give_up(session, error)
    session.result["searching"] = True
    return None


def wait(session: Session) -> None:
    """Wait for the second run, and store how it has ended."""
    try:
        found = collect.await_result(session).get("explanation")
    except RtError as error:
        return _give_up(session, error)
    return note_explanation(session, **(found or {"why": "the second run did not start, or left no result"}))

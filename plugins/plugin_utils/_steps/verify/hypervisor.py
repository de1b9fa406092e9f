"""The steps that watch a measured guest's vCPUs from its hypervisor. Whatever goes wrong there only becomes a note."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ....module_utils._engine.messages import MeasureStep
from ....module_utils._errors import RtError
from ..._verify.exits import HypervisorView
from ..._verify.measurement import watch_job
from ..session.session import Session, UnreachableError
from .helpers import ask_helper
from .prepare import measurement_of, update_measurement

# Exits are also counted between the runs and around them. With more than this of that time, they say nothing of a run.
_MOST_IDLE_SECONDS = 600


def _note(session: Session, **fields: Any) -> None:
    seen: HypervisorView = measurement_of(session)["hypervisor"]
    update_measurement(session, {"hypervisor": {**seen, **fields}})  # type: ignore[typeddict-item]


def _note_no_counts(session: Session, why: object) -> None:
    _note(session, **dict.fromkeys(("why", "why_no_exits"), str(why).rstrip(".")))


def _set_state(session: Session, **fields: Any) -> None:
    update_measurement(session, {"watch": {**measurement_of(session)["watch"], **fields}})


def _ask(session: Session, step: MeasureStep, job: dict[str, Any], cancel: bool = True) -> dict[str, Any]:
    """Send the hypervisor a request about this guest's watch, and return the answer."""
    host = measurement_of(session)["hypervisor"]["host"]
    try:
        return ask_helper(session, "watch", host, {"step": step, "job": job, "cancel": cancel})
    except UnreachableError as error:
        raise RtError(f"it is unreachable: {error}") from error


def begin(session: Session) -> None:
    """Start counting on the hypervisor, or find the watch of a measurement that is running already."""
    watch = measurement_of(session)["watch"]
    try:
        _set_state(session, running=True, **_ask(session, "start", watch["job"], cancel=not watch["guest_is_busy"]))
    except RtError as error:
        _note_no_counts(session, error)


def read_counts(session: Session) -> None:
    """Store the counts of the gated runs, which have ended. If a second run follows, start tracing for it."""
    measurement = measurement_of(session)
    watch = measurement["watch"]
    if not watch["running"]:
        return
    try:
        reply = _ask(session, "read", watch["job"])
    except RtError as error:
        _note_no_counts(session, error)
        return
    _set_state(session, running=False)
    measured = sum(raw["elapsed"] for raw in measurement["result"]["runs"])
    if measurement["resumed"] and not watch["resumed"]:
        _note_no_counts(session, "the measurement had ended before the watch began")
    elif reply["exits"] and reply["exits"]["seconds"] > 2 * measured + _MOST_IDLE_SECONDS:
        _note_no_counts(session, "the watch went on for much longer than the runs")
    else:
        _note(session, counted=reply["seen"], exits=reply["exits"], why=reply["fault"], why_no_exits=reply["why"])
    if search := measurement.get("search"):
        # A wait can be the larger part of an excess without being over the limit itself.
        job = watch_job(session.options, watch["job"]["watch"], deadline=0, over_us=search["over_us"] / 2)
        try:
            _ask(session, "start", job)
            _set_state(session, running=True, job=job)
        except RtError as error:
            _note(session, why=str(error).rstrip("."))


def read_waits(session: Session) -> None:
    """End the trace on the hypervisor, and store the longest waits of the second run."""
    watch = measurement_of(session)["watch"]
    if watch["running"] and watch["job"]["watch"]["over_us"] is not None:
        try:
            reply = _ask(session, "read", watch["job"])
            _set_state(session, running=False)
            _note(session, waits=reply["seen"], why=reply["fault"])
        except RtError as error:
            _note(session, why=str(error).rstrip("."))


def abandon(session: Session) -> None:
    """Remove the watch after a failure, unless the measurement that it belongs to may be going on."""
    measurement = measurement_of(session)
    watch = measurement["watch"]
    if watch["running"] and ("result" in measurement or not ("began" in measurement or watch["resumed"])):
        # It also ends by itself.
        with suppress(RtError):
            _ask(session, "clear", {})

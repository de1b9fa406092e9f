"""The steps that are delegated to the hosts that help a measurement: a guest's hypervisor, and a peer."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from typing import Any

from ....module_utils._engine.messages import Details
from ....module_utils._errors import RtError
from ....module_utils._measure.tools import round_trip
from ..session.scratch import Measurement
from ..session.session import Session, UnreachableError
from .binaries import binaries
from .explain import note_explanation
from .prepare import measurement_of, reporting_failure, start_job, update_measurement


def _slot_on_helper(session: Session, role: str, host: str) -> Details:
    """Return the request's fields that keep this host's job apart from other hosts' jobs on a helper host."""
    slot = role + hashlib.sha256(session.host.encode()).hexdigest()[:12]
    return {"slot": slot, "root": session.variable_of(host, "rt_fixture_root")}


def ask_helper(session: Session, role: str, host: str, details: Details) -> dict[str, Any]:
    """Send a helper host a request about its job for this host, and return the answer."""
    request: Details = {**_slot_on_helper(session, role, host), **details}
    return session.ask("measure", **request)["measurement"]


def _update_helper_record(session: Session, **entries: Any) -> None:
    helpers = measurement_of(session)["helpers"]
    role = session.arguments["helper"]
    update_measurement(session, {"helpers": {**helpers, role: {**helpers[role], **entries}}})


def start(session: Session) -> None:
    """Start a helper host's job for a measurement: a peer's servers, or the load on a guest's hypervisor."""
    role = session.arguments["helper"]
    helper = measurement_of(session)["helpers"][role]
    place = _slot_on_helper(session, role, helper["host"])
    with reporting_failure(session):
        try:
            machine = session.ask("survey", {"mode": "audit"}, concerns=[], root=place["root"])["machine"]
            if machine["watchdog"] and role == "hypervisor":
                session.warn(
                    "its hypervisor has an active watchdog, which can reboot it under the load. We never touch it"
                )
            files = binaries(session, machine["architecture"], [round_trip.NAME] if role == "peer" else [])
            _update_helper_record(session, resumed=start_job(session, helper["job"], files, place=place)["resumed"])
        except UnreachableError as error:
            raise RtError(f"its {role} {helper['host']} is unreachable: {error}") from error


def _fault_of(measurement: Measurement, helper: dict[str, Any], reply: dict[str, Any]) -> str:
    """Return what has gone wrong with a helper host's job, by its reply, or an empty string."""
    fault = reply.get("result", {}).get("fault", "")
    if measurement.get("resumed") and not helper["resumed"]:
        fault = "the load was not running when the measurement began"
    return fault and f"on {helper['host']}, {fault}"


def check(session: Session) -> None:
    """Record that a helper host's job has lasted through the gated runs, so that its later failure fails no gate."""
    measurement, role = measurement_of(session), session.arguments["helper"]
    helper = measurement["helpers"][role]
    # Stopping the job then reports the same error.
    with suppress(RtError):
        if "progress" in ask_helper(session, role, helper["host"], {"step": "wait", "seconds": 0}):
            _update_helper_record(session, fault=_fault_of(measurement, helper, {}))


def stop(session: Session) -> None:
    """Stop a peer's servers or a hypervisor's load. Also after a failure, unless the measurement may be going on."""
    measurement, role = measurement_of(session), session.arguments["helper"]
    helper = measurement["helpers"][role]
    if "resumed" not in helper or "stopped" in helper or ("began" in measurement and "result" not in measurement):
        return
    is_checked = "fault" in helper
    try:
        fault = _fault_of(measurement, helper, ask_helper(session, role, helper["host"], {"step": "clear"}))
    except RtError as error:
        if not is_checked:
            raise
        fault = f"{helper['host']} could not be asked whether it did its part: {error}"
    _update_helper_record(session, stopped=True, fault=helper.get("fault", fault))
    if is_checked and fault and not helper["fault"]:
        note_explanation(session, why="; ".join(filter(None, (measurement["result"]["explanation"]["why"], fault))))

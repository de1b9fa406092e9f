"""The steps that are delegated to the hosts that help a measurement: a guest's hypervisor, and a peer."""

from __future__ import annotations

import hashlib
from typing import Any

from ....module_utils._engine.messages import Details
from ....module_utils._errors import RtError
from ....module_utils._measure.tools import round_trip
from ..session.session import Session, UnreachableError
from .binaries import binaries
from .prepare import measurement_of, reporting_failure, start_job, update_measurement


def _slot_on_helper(session: Session, helper: dict[str, Any]) -> Details:
    """Return the request's fields that keep this host's job apart from other hosts' jobs on a helper host."""
    slot = session.arguments["helper"] + hashlib.sha256(session.host.encode()).hexdigest()[:12]
    return {"slot": slot, "root": session.variable_of(helper["host"], "rt_fixture_root")}


def _update_helper_record(session: Session, **entries: Any) -> None:
    helpers = measurement_of(session)["helpers"]
    role = session.arguments["helper"]
    update_measurement(session, {"helpers": {**helpers, role: {**helpers[role], **entries}}})


def start(session: Session) -> None:
    """Start a helper host's job for a measurement: a peer's servers, or the load on a guest's hypervisor."""
    role = session.arguments["helper"]
    helper = measurement_of(session)["helpers"][role]
    place = _slot_on_helper(session, helper)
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


def stop(session: Session) -> None:
    """Stop a peer's servers or a hypervisor's load. Also after a failure, unless the measurement may be going on."""
    measurement = measurement_of(session)
    helper = measurement["helpers"][session.arguments["helper"]]
    if "resumed" not in helper or "fault" in helper or ("began" in measurement and "result" not in measurement):
        return
    details: Details = {**_slot_on_helper(session, helper), "step": "clear"}
    fault = session.ask("measure", **details)["measurement"].get("result", {}).get("fault", "")
    if measurement.get("resumed") and not helper["resumed"]:
        fault = "the load was not running when the measurement began"
    _update_helper_record(session, fault=fault and f"on {helper['host']}, {fault}")

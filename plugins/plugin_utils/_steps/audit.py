"""The step that reads a host and fails on drift."""

from __future__ import annotations

from ...module_utils._engine.rows import Row
from ...module_utils._errors import RtError
from ...module_utils._machine.cpus import format_cpus
from ...module_utils._settings.domain import SHUT_OFF
from ...module_utils._settings.model import PENDING, UNKNOWN
from ...module_utils._settings.values import summarise
from .._plan.build import HostPlan
from .._report.changes import name_of
from .._report.outcome import not_live, note_rows
from . import offline, planning, standing
from .session import Session
from .watch import watch, watch_seconds

REPORT = "audit.json"


def _unless_shut_off(row: Row) -> Row:
    """Turn the note on a guest that should be running into a fault. Only an audit fails for that."""
    is_off = row["kind"] == "domain" and row["note"] == SHUT_OFF
    return {**row, "state": PENDING, "needs": "user"} if is_off else row


def _look_at_host(session: Session, concerns: list[str]) -> tuple[HostPlan, list[Row]]:
    seen = planning.survey(session, concerns, "audit")
    plan = planning.plan_as_tuned(session, seen, concerns)
    rows = planning.compare(session, seen, plan, mode="audit")
    rows = list(map(_unless_shut_off, rows))
    rows += standing.trial_rows(seen) if {"kernel", "boot"} & set(concerns) else []
    if seen["in_turn"]:
        session.outcome["warnings"].append(
            "an interrupted rollout may have left it drained. Run tune with -e rt_allow_reboot=true"
        )
    return plan, rows + standing.guest_rows(seen) + standing.container_rows(seen["machine"])


def audit(session: Session) -> None:
    session.withdraw_report(REPORT)
    concerns = planning.chosen_concerns(session)
    if not concerns:
        raise RtError("--tags leaves nothing to audit.")
    session.outcome["action"] = "audit"
    seconds = watch_seconds(session.options)
    if session.options["rt_sysroot"]:
        if seconds:
            raise RtError("rt_audit_watch: a capture in rt_sysroot cannot be watched. Unset one of them.")
        plan = planning.plan_as_tuned(session, session.read_dump(), concerns)
        rows = offline.audit_rows(session, plan)
    else:
        plan, rows = _look_at_host(session, concerns)
    note_rows(session.outcome, [row for row in rows if row["state"] != UNKNOWN])
    faults = not_live(rows)
    watched = watch(session, plan.inputs, seconds) if seconds else None
    noisy = watched and watched["over"]
    settings = [planning.public_row(row) for row in rows]
    session.write_report(
        REPORT,
        {
            "passed": not (faults or noisy),
            "settings": settings,
            "watch": watched,
            "captured": plan.inputs.machine["captured"] or None,
        },
    )
    if faults:
        raise RtError(
            f"{len(faults)} setting(s) are not as planned: {summarise(name_of(row['target']) for row in faults)}"
        )
    if noisy:
        limit = session.options["rt_audit_max_interruptions"]
        raise RtError(f"CPU {format_cpus(noisy)} got more than rt_audit_max_interruptions={limit} in {seconds} s")
    session.outcome["checked"] = True

"""The step that reads a host and fails on drift."""

from __future__ import annotations

from ....module_utils._engine.core.rows import Row
from ....module_utils._engine.messages import Reply
from ....module_utils._errors import RtError
from ....module_utils._machine.cpus import format_cpus
from ....module_utils._settings.model import PENDING, UNKNOWN
from ....module_utils._settings.values import summarise
from ..._plan.build import HostPlan
from ..._report import audits
from ..._report.changes import name_of
from ..._report.outcome import not_live, note_rows
from ..._secrets import hide_in_refusal
from ..session import reports
from ..session.session import Session
from . import planning, standing
from .watch import watch, watch_seconds


def _fault_if_shut_off(row: Row) -> Row:
    """Return the row, made pending if its guest should run and is shut off. Only an audit fails for that."""
    return {**row, "state": PENDING, "needs": "user"} if row["activity"] == "should_run" else row


def audited_rows(seen: Reply, rows: list[Row], concerns: list[str]) -> list[Row]:
    """Return the rows that an audit judges: the settings', and rows for an open trial boot or a stopped guest."""
    trial = standing.trial_rows(seen) if {"kernel", "boot"} & set(concerns) else []
    return [
        *map(_fault_if_shut_off, rows),
        *trial,
        *standing.guest_rows(seen),
        *standing.container_rows(seen["machine"]),
    ]


def _compare_live_host(session: Session, concerns: list[str]) -> tuple[HostPlan, list[Row]]:
    """Plan the running host, compare it with that plan, and return the plan and the rows to judge."""
    seen = planning.survey(session, concerns, "audit")
    plan = planning.plan_as_tuned(session, seen, concerns)
    rows = planning.compare(session, seen, plan, mode="audit")
    if seen["in_turn"]:
        session.outcome["text"]["warnings"].append(
            "an interrupted rollout may have left it drained. Run tune with -e rt_allow_reboot=true"
        )
    return plan, audited_rows(seen, rows, concerns)


def audit(session: Session) -> None:
    """Audit the host. In a user's own play, which has no summary, also carry a new verdict to the page."""
    before = None if session.playbook else audits.read(session.folder)
    session.withdraw_report(audits.REPORT)
    try:
        _compare_and_report(session)
    except RtError as error:
        if not session.check_mode:
            reports.fail_audit(session.report_dir, session.host, hide_in_refusal(str(error), session.secrets))
            if not session.playbook:
                reports.withdraw_summary(session.report_dir, session.host, ["audit"])
        raise
    finally:
        if not (session.playbook or (before and before["passed"] and session.outcome["evidence"]["checked"])):
            reports.refresh_page(session)


def _compare_and_report(session: Session) -> None:
    """Compare the host or its capture with its plan, write audit.json, and raise for drift or too much noise."""
    concerns = planning.chosen_concerns(session)
    if not concerns:
        raise RtError("--tags leaves nothing to audit.")
    session.outcome["action"] = "audit"
    seconds = watch_seconds(session.options)
    if session.options["rt_sysroot"]:
        if seconds:
            raise RtError("rt_audit_watch: a capture in rt_sysroot cannot be watched. Unset one of them.")
        from .capture_audit import audit_rows  # noqa: PLC0415 - few runs need it

        seen = session.read_dump()
        # The units that an audit compares name a fixture's root.
        seen["root"] = (session.options["rt_fixture_root"] or "").rstrip("/")
        plan = planning.plan_as_tuned(session, seen, concerns)
        rows = audit_rows(session, plan)
    else:
        plan, rows = _compare_live_host(session, concerns)
    note_rows(session.outcome, [row for row in rows if row["state"] != UNKNOWN])
    faults = not_live(rows)
    watched = watch(session, plan.inputs, seconds) if seconds else None
    noisy = watched and watched["over"]
    settings = [planning.public_row(row) for row in rows]
    reason = ""
    if faults:
        what = "unknown or not as planned" if any(row["state"] == UNKNOWN for row in faults) else "not as planned"
        reason = f"{len(faults)} setting(s) are {what}: {summarise(name_of(row['target']) for row in faults)}"
    elif noisy:
        limit = session.options["rt_audit_max_interruptions"]
        reason = f"CPU {format_cpus(noisy)} got more than rt_audit_max_interruptions={limit} in {seconds} s"
    session.write_report(
        audits.REPORT,
        {
            **(audits.failed(session.folder, reason) if reason else {"passed": True, "reasons": []}),
            "settings": settings,
            "watch": watched,
            "captured": plan.inputs.machine["captured"] or None,
        },
    )
    if reason:
        raise RtError(reason)
    session.outcome["evidence"]["checked"] = True

"""Keeping a host's reports true while a measurement is under way, and after it has failed."""

from __future__ import annotations

from pathlib import Path

from ....module_utils._errors import RtError
from ..._report import latency
from ..._report.files import host_folder, write_report
from ..._report.shape import DamagedReportError
from ..._report.verdict import HELD, MEASURING_PLAYBOOKS
from ..._secrets import hide_in_refusal
from ..session.reports import refresh_page, withdraw_page, withdraw_summary
from ..session.session import Session
from . import archive

UNFINISHED = "the measurement did not finish"


def announce(session: Session) -> None:
    """Withdraw the host's last latency verdict, before Ansible checks rt_verify's arguments. A gate has none."""
    if session.outcome["rollout"]["verify_is_gate"] or not session.selected("rt_verify"):
        return
    session.scratch.measurements[session.host] = {}
    session.outcome["result"].update({"passed": False, "max_us": None})
    session.outcome["evidence"].update({"measured": "", "unmeasured": None})
    session.scratch.outcomes[session.host] = session.outcome
    session.result["rt_result"] = session.outcome["result"]
    if not session.check_mode:
        write_report(session.folder / latency.REPORT, latency.blank(UNFINISHED))
        withdraw_page(session.report_dir)
        withdraw_summary(session.report_dir, session.host, MEASURING_PLAYBOOKS)


def fail_measurement(session: Session, report_dir: Path, host: str, reason: str) -> None:
    """Make a host's latency.json, and the run that this attempt has stored, say that it failed."""
    folder = host_folder(report_dir, host)
    header = session.scratch.measurements[host].get("header", {})
    stored = "sequence" in header and archive.revise(folder, header["sequence"], passed=False, reason=reason)
    try:
        last = latency.read(folder / latency.REPORT)
    except DamagedReportError:
        last = None
    if stored:
        write_report(folder / latency.REPORT, stored)
    elif last is None or last["passed"] is not False:
        write_report(folder / latency.REPORT, latency.blank(reason))
    elif last["reasons"] == [UNFINISHED]:
        write_report(folder / latency.REPORT, {**last, "reasons": [reason]})


def after_step(session: Session, has_new_verdict: bool = False) -> None:
    """Carry the failure of a measuring step into rt_result and the reports, whatever raised it."""
    if session.experiment_run:
        return
    error = session.outcome["error"]
    if error:
        session.outcome["result"]["passed"] = False
    try:
        if error and not session.check_mode:
            fail_measurement(session, session.report_dir, session.host, hide_in_refusal(error, session.secrets))
            if not session.playbook:
                withdraw_summary(session.report_dir, session.host, MEASURING_PLAYBOOKS)
        if error or has_new_verdict:
            refresh_page(session)
    except (RtError, OSError) as problem:
        session.warn(f"its reports are not up to date: {problem}")


def hold(session: Session) -> None:
    """Mark a measurement as failed until the user's tasks after it end. If they lose the host, none of ours runs."""
    outcome = session.outcome
    if outcome["evidence"]["measured"]:
        outcome["result"]["passed"] = False
        outcome["evidence"]["held"] = True
        session.result["held"] = True
        fail_measurement(session, session.report_dir, session.host, HELD)
        refresh_page(session)


def release(session: Session) -> None:
    """Restore a measurement's real verdict, after the user's tasks that follow it have ended well."""
    outcome = session.outcome
    if not outcome["evidence"]["held"]:
        return
    passed = outcome["evidence"]["measured"] == "judged" or None
    sequence = session.scratch.measurements[session.host]["header"]["sequence"]
    if not (stored := archive.revise(session.folder, sequence, passed=passed)):
        raise RtError(f"the run's folder in {session.folder} was removed or damaged before the run had ended.")
    write_report(session.folder / latency.REPORT, stored)
    outcome["result"]["passed"] = passed
    outcome["evidence"]["held"] = False
    refresh_page(session)

"""Keeping a host's reports true while an attempt to measure or audit it is under way, and after that has failed."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from ....module_utils._errors import RtError
from ..._report import audits, latency
from ..._report.files import JUNIT, PAGE, SUMMARY, host_folder, locked, write_report, write_text
from ..._report.shape import DamagedReportError, OrNull, Table, read_report
from ..._report.verdict import HELD, MEASURING_PLAYBOOKS
from ..._secrets import hide_in_refusal
from ..session.session import Session
from . import archive

UNFINISHED = "the measurement did not finish"
_MEASURING_STEPS = ("prepare_measuring", "start_helper", "start_measuring", "wait", "judge", "hold", "release")
_WITHDRAWN_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>No verdict</title>
<h1>The last run <b class="badge failed">has not finished</b></h1>
<p>It is under way, or it ended early. The playbook quietcore.linux.report writes this page from the results so far.
</html>
"""


def withdraw_page(folder: Path) -> None:
    """Replace report.html, where there is one, with a page that passes nothing."""
    if (folder / PAGE).exists():
        write_text(folder / PAGE, _WITHDRAWN_PAGE)


def withdraw_summary(folder: Path, host: str, playbooks: Collection[str]) -> None:
    """Delete the summary of an earlier run of one of these playbooks, if it passes the host. For a user's own play."""
    shape = {"playbook": str, "hosts": Table("(?s).*", {"passed?": OrNull(bool)})}
    # Another host's fork may delete it first.
    with suppress(DamagedReportError):
        summary = read_report(folder / SUMMARY, shape)
        if summary and summary["playbook"] in playbooks and summary["hosts"].get(host, {}).get("passed"):
            for name in (JUNIT, SUMMARY):
                (folder / name).unlink(missing_ok=True)


def write_page(session: Session, folder: Path, faults: dict[str, str]) -> None:
    from ..._report.page import render_page  # noqa: PLC0415 - only a run that has a page should pay for its template

    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        write_text(folder / PAGE, render_page(folder, faults, others=session.variables["groups"].get("all", ())))


def has_page(folder: Path) -> bool:
    """Say whether a folder has a report.html that is not withdrawn."""
    return (folder / PAGE).exists() and (folder / PAGE).stat().st_size != len(_WITHDRAWN_PAGE)


def refresh_page(session: Session) -> None:
    """Bring report.html up to date in a user's own play, unless there is none or a later task will write it."""
    if not (session.playbook or session.check_mode) and has_page(session.report_dir):
        write_page(session, session.report_dir, {})


def announce(session: Session) -> None:
    """Withdraw the host's last verdict, before Ansible checks the arguments of the role rt_verify.

    A rollout's gate has no arguments to check.
    """
    if session.outcome["rollout"]["verify_is_gate"] or not session.selected("rt_verify"):
        return
    session.scratch.put_measurement(session.host, {})
    session.outcome["result"].update({"passed": False, "max_us": None})
    session.outcome["evidence"].update({"measured": "", "unmeasured": None})
    session.scratch.put_outcome(session.host, session.outcome)
    session.result["rt_result"] = session.outcome["result"]
    if not session.check_mode:
        write_report(session.folder / latency.REPORT, latency.blank(UNFINISHED))
        withdraw_page(session.report_dir)
        withdraw_summary(session.report_dir, session.host, MEASURING_PLAYBOOKS)


def fail_measurement(session: Session, report_dir: Path, host: str, reason: str) -> None:
    """Make a host's latency.json, and the run that this attempt has stored, say that it failed."""
    folder = host_folder(report_dir, host)
    header = session.scratch.measurement(host).get("header", {})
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


def fail_audit(report_dir: Path, host: str, reason: str) -> None:
    """Make a host's audit.json say that it failed, and keep what the audit has found."""
    folder = host_folder(report_dir, host)
    found = audits.read(folder) or {"passed": True}
    if found["passed"]:
        blank: latency.Document = {"settings": [], "watch": None, "captured": None}
        write_report(folder / audits.REPORT, {**blank, **found, **audits.failed(folder, reason)})


def after_step(session: Session) -> None:
    """Carry the failure of a measuring step into rt_result and the reports, whatever raised it."""
    if session.step not in _MEASURING_STEPS:
        return
    error = session.outcome["error"]
    if error:
        session.outcome["result"]["passed"] = False
    try:
        if error and not session.check_mode:
            fail_measurement(session, session.report_dir, session.host, hide_in_refusal(error, session.secrets))
            if not session.playbook:
                withdraw_summary(session.report_dir, session.host, MEASURING_PLAYBOOKS)
        if error or session.step == "judge":
            refresh_page(session)
    except (RtError, OSError) as problem:
        session.warn(f"its reports are not up to date: {problem}")


def hold(session: Session) -> None:
    """Count a measurement as failed until the user's tasks after it have ended.

    No task of ours would run after they had lost the host.
    """
    outcome = session.outcome
    if outcome["evidence"]["measured"]:
        outcome["result"]["passed"] = False
        outcome["evidence"]["held"] = True
        session.result["held"] = True
        fail_measurement(session, session.report_dir, session.host, HELD)
        refresh_page(session)


def release(session: Session) -> None:
    """Give a measurement the verdict that `hold` has kept back."""
    outcome = session.outcome
    if not outcome["evidence"]["held"]:
        return
    passed = outcome["evidence"]["measured"] == "judged" or None
    sequence = session.scratch.measurement(session.host)["header"]["sequence"]
    if not (stored := archive.revise(session.folder, sequence, passed=passed)):
        raise RtError(f"the run's folder in {session.folder} was removed or damaged before the run had ended.")
    write_report(session.folder / latency.REPORT, stored)
    outcome["result"]["passed"] = passed
    outcome["evidence"]["held"] = False
    refresh_page(session)

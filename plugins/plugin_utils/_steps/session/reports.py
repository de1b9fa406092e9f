"""Keeping the page, the summary and the hosts' reports from showing a result that no longer holds."""

from __future__ import annotations

import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from ....module_utils._errors import RtError
from ..._assess.model import REPORT as ASSESSMENT
from ..._report import audits, latency
from ..._report.files import JUNIT, PAGE, SUMMARY, host_folder, locked, write_report, write_text
from ..._report.shape import DamagedReportError, OrNull, Table, read_report
from .session import Session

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


def outdate_assessment(folder: Path) -> None:
    """Mark the assessment.json in a host's folder as outdated, since we have changed that host. Its time stays."""
    # The page names a damaged report, and the step's own reports name a folder that cannot be written.
    with suppress(RtError, OSError):
        if (document := read_report(folder / ASSESSMENT, {})) and not document.get("outdated"):
            write_text(folder / ASSESSMENT, json.dumps({**document, "outdated": True}, indent=1) + "\n")


def write_page(session: Session, folder: Path, faults: dict[str, str], problems: dict[str, str] | None = None) -> None:
    """Render and write report.html in a folder of reports. `render_page` explains `faults` and `problems`."""
    from ..._report.page import render_page  # noqa: PLC0415 - only a run that has a page should pay for its template

    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        write_text(folder / PAGE, render_page(folder, faults, session.variables["groups"].get("all", ()), problems))


def has_page(folder: Path) -> bool:
    """Return whether a folder has a report.html that is not withdrawn."""
    return (folder / PAGE).exists() and (folder / PAGE).stat().st_size != len(_WITHDRAWN_PAGE)


def refresh_page(session: Session) -> None:
    """Bring report.html up to date in a user's own play, unless there is none or a later task will write it."""
    if not (session.playbook or session.check_mode) and has_page(session.report_dir):
        write_page(session, session.report_dir, {})


def fail_audit(report_dir: Path, host: str, reason: str) -> None:
    """Make a host's audit.json say that it failed, and keep what the audit has found."""
    folder = host_folder(report_dir, host)
    found = audits.read(folder) or {"passed": True}
    if found["passed"]:
        blank: latency.Document = {"settings": [], "watch": None, "captured": None}
        write_report(folder / audits.REPORT, {**blank, **found, **audits.failed(folder, reason)})

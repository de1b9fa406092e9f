"""Beginning a playbook's run: its hosts, its folders of reports, and the withdrawal of old verdicts."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ....module_utils._errors import RtError
from ..._assess.model import REPORT, SUGGESTION
from ..._capture import latest
from ..._report import audits, fleet, latency
from ..._report.files import JUNIT, PAGE, SUMMARY, host_folder, write_report, write_text
from ..._report.metrics import PUBLISHING
from ..._report.verdict import MEASURING_PLAYBOOKS, Outcomes
from ..session import reports
from ..session.scratch import ALL_HOSTS, RunState
from ..session.session import Session
from ..session.task import GROUPS, report_dir_from
from . import targets
from .publishing import metrics_folder

_HOST_REPORTS = {"verify": latency.REPORT, "site": latency.REPORT, "audit": audits.REPORT}
HALF_WAY = (
    "this run has left out the playbook's first task, as --start-at-task, --step and --skip-tags always do. "
    "Run it whole, and narrow it with the roles' tags."
)


def _named_playbook(session: Session) -> str:
    """Return the name of the collection's playbook that this task is in. Empty in a user's own play."""
    return str(session.variables.get("__rt_playbook") or "")


def hosts_of_run(session: Session) -> list[str]:
    """Return the play's hosts that rt_target matches or, in the inventory's order, that are in one of our groups."""
    groups = session.variables["groups"]
    playing = session.variables["ansible_play_hosts_all"]
    if session.target:
        matched = set(session.target["hosts"])
        return [host for host in playing if host in matched]
    ours = {host for group in GROUPS for host in groups.get(group, [])}.intersection(playing)
    return [host for host in groups.get("all", playing) if host in ours]


def report_dirs(session: Session, hosts: list[str]) -> dict[str, list[str]]:
    """Return each folder of reports with its hosts. Each folder gets the summary, so that none keeps an old one."""

    def in_inventory(host: str) -> Path:
        try:
            return report_dir_from(session.variable_of(host, "rt_report_dir"))
        except RtError:
            return report_dir_from(None)

    try:
        own = session.report_dir
    except RtError:
        own = report_dir_from(None)
    # A variable of the play holds for all its hosts.
    if not hosts or own != in_inventory(session.host):
        return {str(own): hosts}
    folders: dict[str, list[str]] = {}
    for host in hosts:
        folders.setdefault(str(in_inventory(host)), []).append(host)
    return folders


def withdraw_reports(session: Session, folder: Path, hosts: list[str]) -> None:
    """Delete the last summary and the hosts' reports that this playbook writes, so that no old pass stands."""
    playbook = _named_playbook(session)
    if session.check_mode:
        return
    paths = [folder / SUMMARY, folder / JUNIT, *([folder / PAGE] if playbook in MEASURING_PLAYBOOKS else [])]
    paths += [host_folder(folder, host) / _HOST_REPORTS[playbook] for host in hosts if playbook in _HOST_REPORTS]
    if playbook == "assess":
        paths += [host_folder(folder, host) / name for host in hosts for name in (REPORT, SUGGESTION)]
    for path in paths:
        path.unlink(missing_ok=True)
    if playbook == "capture":
        for host in hosts:
            latest.record(host_folder(folder, host), latest.Latest())
    if playbook in ("audit", "assess") and hosts:
        reports.withdraw_page(folder)


def open_run(session: Session) -> RunState:
    """Store a new run's state, and withdraw the old reports, so that a run that is cut short leaves no pass."""
    hosts = hosts_of_run(session)
    folders = report_dirs(session, hosts)
    run = RunState(
        playbook=_named_playbook(session), ended=False, members=hosts, report_dirs=folders, batches=[], turns={}
    )
    session.scratch.run[ALL_HOSTS] = run
    for folder, its_hosts in folders.items():
        withdraw_reports(session, Path(folder), its_hosts)
    return run


def write_summary(session: Session, run: RunState, outcomes: Outcomes) -> dict[str, Any]:
    """Write summary.json and the JUnit file into each folder of reports, and return the summary."""
    document = fleet.summary_of(run["playbook"], outcomes)
    for folder in map(Path, run["report_dirs"]):
        if write_report(folder / SUMMARY, document, session.check_mode):
            write_text(folder / JUNIT, fleet.junit(document, outcomes))
    return document


def begin(session: Session) -> None:
    """Start a playbook's run, for all hosts. Run once."""
    target = session.target
    session.scratch.clear()
    run = open_run(session)
    try:
        targets.refuse_late_target(session)
        if not run["members"]:
            raise targets.no_host(target)
        if target:
            targets.sort_into_groups(session, target, run["members"])
    except RtError:
        write_summary(session, run, {})
        raise
    if {"always", "tagged"}.intersection(session.variables.get("ansible_skip_tags", ())):
        raise RtError(HALF_WAY)


def require_beginning(session: Session) -> None:
    """Refuse to go on if the playbook's first task was left out, or if rt_prometheus_dir is wrong."""
    if _named_playbook(session) not in ("", session.playbook):
        withdraw_reports(session, session.report_dir, [session.host])
        raise RtError(HALF_WAY)
    if session.playbook in PUBLISHING and not session.outcome["error"]:
        metrics_folder(session)

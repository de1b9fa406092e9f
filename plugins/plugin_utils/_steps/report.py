"""The steps that begin and end a run.

A playbook rescues a failed host and fails it again at the very end. Otherwise Ansible would stop as soon as all hosts
had failed, before the summary.
"""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

from ...module_utils._errors import RtError
from .._options import refuse
from .._report import fleet, latency
from .._report.files import JUNIT, PAGE, SUMMARY, host_folder, write_report, write_text
from .._report.lines import outcome_lines
from .._report.metrics import PUBLISHING, metrics, superseded
from .._report.verdict import MEASURING_PLAYBOOKS, Outcomes, fault_of, verdict_on
from .._secrets import hide_in_refusal
from . import audit
from .scratch import Run
from .session import GROUPS, Session, report_dir_from

_HOST_REPORTS = {"verify": latency.REPORT, "site": latency.REPORT, "audit": audit.REPORT}
_HALF_WAY = (
    "this run has left out the playbook's first task, as --start-at-task, --step and --skip-tags always do. "
    "Run it whole, and narrow it with the roles' tags."
)


def _named_playbook(session: Session) -> str:
    return str(session.variables.get("__rt_playbook") or "")


def _members(session: Session) -> list[str]:
    groups = session.variables["groups"]
    playing = session.variables["ansible_play_hosts_all"]
    ours = {host for group in GROUPS for host in groups.get(group, [])}.intersection(playing)
    return [host for host in groups.get("all", playing) if host in ours]


def _report_dirs(session: Session, hosts: list[str]) -> dict[str, list[str]]:
    """Each folder of reports, with its hosts.

    Should hosts differ in rt_report_dir, each folder gets the summary, so that none keeps an old one.
    """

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


def _withdraw(session: Session, folder: Path, hosts: list[str]) -> None:
    playbook = _named_playbook(session)
    paths = [folder / SUMMARY, folder / JUNIT, *([folder / PAGE] if playbook in MEASURING_PLAYBOOKS else [])]
    paths += [host_folder(folder, host) / _HOST_REPORTS[playbook] for host in hosts if playbook in _HOST_REPORTS]
    for path in () if session.check_mode else paths:
        path.unlink(missing_ok=True)


def _open_run(session: Session) -> Run:
    """Start the record of a run.

    Old reports go first, so that a run that is cut short leaves none that says it passed.
    """
    hosts = _members(session)
    folders = _report_dirs(session, hosts)
    run = Run(playbook=_named_playbook(session), ended=False, members=hosts, report_dirs=folders, batches=[], turns={})
    session.scratch.put_run(run)
    for folder, its_hosts in folders.items():
        _withdraw(session, Path(folder), its_hosts)
    return run


def begin(session: Session) -> None:
    """Start a playbook's run, for all hosts. Run once."""
    session.scratch.clear()
    run = _open_run(session)
    if not run["members"]:
        _write_summary(session, run, {})
        raise RtError(f"no host is in the groups {', '.join(sorted(GROUPS))}. Check the inventory, -i and --limit.")
    if {"always", "tagged"}.intersection(session.variables.get("ansible_skip_tags", ())):
        raise RtError(_HALF_WAY)


def require_beginning(session: Session) -> None:
    if _named_playbook(session) not in ("", session.playbook):
        _withdraw(session, session.report_dir, [session.host])
        raise RtError(_HALF_WAY)
    if session.playbook in PUBLISHING and not session.outcome["error"]:
        _metrics_folder(session)


def note_failure(session: Session) -> None:
    session.outcome["error"] = failure_of_task(session)


def failure_of_task(session: Session) -> str:
    failed = session.variables.get("ansible_failed_result") or {}
    doing = f"in its {session.outcome['unfinished']}: " if session.outcome["unfinished"] else ""
    return doing + hide_in_refusal(str(failed.get("msg") or "a task failed"), session.secrets)


def report(session: Session) -> None:
    """Print a host's outcome. After a role in a user's own play. What another host has just said is not said again."""
    outcome = session.outcome
    if outcome["skipped"] or not outcome["action"]:
        session.result.update(skipped=True, skip_reason=outcome["skipped"] or "nothing was done")
        return
    lines = outcome_lines(outcome)
    session.result.update(msg=lines, result=outcome["result"])
    first = session.scratch.first_to_say("\n".join([str(session.variables.get("role_uuid")), *lines]), session.host)
    if first != session.host and len(lines) > 2:
        session.announce(f"the same as {first}")
    elif lines:
        session.say("\n  ".join([f"{session.host}:", *lines]))


def _write_summary(session: Session, run: Run, outcomes: Outcomes) -> dict[str, Any]:
    document = fleet.summary_of(run["playbook"], outcomes)
    for folder in map(Path, run["report_dirs"]):
        if write_report(folder / SUMMARY, document, session.check_mode):
            write_text(folder / JUNIT, fleet.junit(document, outcomes))
    return document


def _write_page(session: Session, folder: Path, faults: dict[str, str]) -> None:
    from .._report.page import render_page  # noqa: PLC0415 - only a run that measures should pay for its template

    write_text(folder / PAGE, render_page(folder, faults, others=session.variables["groups"].get("all", ())))


def page(session: Session) -> None:
    """Write report.html.

    Run once, by the role in a user's own play. A host that never came to the role keeps no old pass on it.
    """
    faults = {}
    for host in session.variables["ansible_play_hosts_all"]:
        outcome = session.scratch.outcome(host)
        was_reached = outcome["measured"] or outcome["unmeasured"]
        faults[host] = fault_of(outcome) or ("" if was_reached else "not measured in this run")
    if session.check_mode or not session.selected("rt_verify"):
        session.result["skipped"] = True
    else:
        _write_page(session, session.report_dir, faults)


def rebuild_page(session: Session) -> None:
    """Write report.html from the results that the folders hold, and touch nothing else. Run once."""
    for folder in map(Path, _report_dirs(session, _members(session))):
        if not any(
            (host_folder(folder, host) / latency.REPORT).exists() for host in session.variables["groups"]["all"]
        ):
            raise RtError(f"{folder} holds no result of a host of this inventory. Check -i and rt_report_dir.")
        if not session.check_mode:
            _write_page(session, folder, {})
            session.say(f"Report: {folder / PAGE}")


def _write_latency(session: Session, run: Run, hosts: dict[str, Any]) -> None:
    """Each host's latency.json says what the verdict does, unless it is that of a measurement or its failure."""
    for folder, its_hosts in run["report_dirs"].items():
        for host in its_hosts:
            path = host_folder(Path(folder), host) / latency.REPORT
            entry = hosts[host]
            # Only a measurement writes a pass, which has no reason.
            reason = entry["fault"] or entry["not_judged"]
            if reason and (entry["status"] == "unmeasured" or not path.exists()):
                verdict = {"passed": entry["passed"], "reasons": [reason]}
                write_report(path, {**(latency.read(path) or latency.blank("")), **verdict})
        _write_page(session, Path(folder), {host: hosts[host]["fault"] or "" for host in its_hosts})


def summary(session: Session) -> None:
    """Give the verdicts, and write the reports for all hosts. Run once."""
    run = session.run if session.playbook else _open_run(session)
    outcomes = {host: session.scratch.outcome(host) for host in run["members"]}
    for host, outcome in outcomes.items():
        outcome["verdict"] = verdict_on(host, outcomes, run["playbook"])
        session.scratch.put_outcome(host, outcome)
    session.scratch.put_run({**run, "ended": True})
    document = _write_summary(session, run, outcomes)
    measuring = run["playbook"] in MEASURING_PLAYBOOKS
    if measuring and not session.check_mode:
        _write_latency(session, run, document["hosts"])
    places = [f"Report: {Path(folder, PAGE if measuring else SUMMARY)}" for folder in run["report_dirs"]]
    lines = [*fleet.host_lines(outcomes), "", *fleet.table(document, outcomes), *(() if session.check_mode else places)]
    session.say("\n".join(lines))
    session.result["summary"] = {
        "lines": lines,
        "stats": {key: document[key] for key in ("playbook", "passed", "counts", "faults")},
        "usable_host": next((host for host, outcome in outcomes.items() if outcome["usable"]), session.host),
    }


def _metrics_folder(session: Session) -> str:
    folder = str(session.render("rt_prometheus_dir") or "").strip() if "rt_prometheus_dir" in session.variables else ""
    if folder and not folder.startswith("/"):
        raise refuse("rt_prometheus_dir", folder, "give the absolute path of a folder on the host.")
    return folder


def verdict(session: Session) -> None:
    outcome = session.outcome
    playbook = session.run["playbook"]
    if (given := outcome["verdict"]) is None:
        _withdraw(session, session.report_dir, [session.host])
        raise RtError(_HALF_WAY.replace("first task", "summary"))
    if given["passed"] is not False:
        session.result.update(outcome["result"])
    publish = playbook in PUBLISHING and not session.check_mode and not outcome["unreachable"]
    try:
        if publish and (folder := _metrics_folder(session)) and not session.options["rt_sysroot"]:
            text = metrics(playbook, outcome, passed=given["passed"], now=time.time())
            paths = {name: f"{folder.rstrip('/')}/quietcore_{name}.prom" for name in PUBLISHING}
            stale = {paths[name]: gauges for name, gauges in superseded(playbook, outcome).items()}
            session.ask("metrics", path=paths[playbook], text=text, superseded=stale)
    finally:
        if given["passed"] is False:
            raise RtError(given["reason"])

"""The steps that begin and end a run.

A playbook rescues a failed host and fails it again at the very end. Otherwise Ansible would stop as soon as all hosts
had failed, before the summary.
"""

from __future__ import annotations

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from ....module_utils._errors import RtError
from ..._capture import latest
from ..._options import refuse
from ..._report import audits, fleet, latency, record
from ..._report.files import JUNIT, PAGE, SUMMARY, host_folder, locked, write_report, write_text
from ..._report.lines import outcome_lines
from ..._report.metrics import PUBLISHING, metrics, superseded
from ..._report.outcome import unfinished_work
from ..._report.shape import DamagedReportError
from ..._report.verdict import MEASURING_PLAYBOOKS, Outcomes, fault_of, verdict_on
from ..._secrets import hide_in_refusal
from ..session.scratch import RunState
from ..session.session import GROUPS, Session, UnreachableError, report_dir_from
from ..verify import attempt

_HOST_REPORTS = {"verify": latency.REPORT, "site": latency.REPORT, "audit": audits.REPORT}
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
    if session.check_mode:
        return
    paths = [folder / SUMMARY, folder / JUNIT, *([folder / PAGE] if playbook in MEASURING_PLAYBOOKS else [])]
    paths += [host_folder(folder, host) / _HOST_REPORTS[playbook] for host in hosts if playbook in _HOST_REPORTS]
    for path in paths:
        path.unlink(missing_ok=True)
    if playbook == "capture":
        for host in hosts:
            latest.record(host_folder(folder, host), latest.Latest())
    if playbook == "audit" and hosts:
        attempt.withdraw_page(folder)


def _open_run(session: Session) -> RunState:
    """Start the record of a run.

    Old reports go first, so that a run that is cut short leaves none that says it passed.
    """
    hosts = _members(session)
    folders = _report_dirs(session, hosts)
    run = RunState(
        playbook=_named_playbook(session), ended=False, members=hosts, report_dirs=folders, batches=[], turns={}
    )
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
    doing = f"in its {work}: " if (work := unfinished_work(session.outcome)) else ""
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


def _write_summary(session: Session, run: RunState, outcomes: Outcomes) -> dict[str, Any]:
    document = fleet.summary_of(run["playbook"], outcomes)
    for folder in map(Path, run["report_dirs"]):
        if write_report(folder / SUMMARY, document, session.check_mode):
            write_text(folder / JUNIT, fleet.junit(document, outcomes))
    return document


def page(session: Session) -> None:
    """Write report.html.

    For the role in a user's own play. A host that failed before it came to the role keeps no old pass.
    """
    # The role has withdrawn the page, so one that stands was written by another host of this task.
    is_written = "__rt_verify_announced" in session.variables and attempt.has_page(session.report_dir)
    if session.check_mode or is_written or not session.selected("rt_verify"):
        session.result["skipped"] = True
        return
    faults = {}
    playing = set(session.variables.get("ansible_play_hosts", ()))
    for host in session.variables["ansible_play_hosts_all"]:
        outcome = session.scratch.outcome(host)
        if outcome["evidence"]["measured"] or outcome["evidence"]["unmeasured"] or fault_of(outcome):
            faults[host] = fault_of(outcome)
        # One that is still in the play is in a later batch, or is left out by a condition.
        elif host not in playing:
            faults[host] = "not measured in this run"
    for folder, hosts in _report_dirs(session, list(faults)).items():
        for host in hosts:
            if faults[host] and not session.scratch.outcome(host)["evidence"]["measured"]:
                # A run that it stored earlier in this process has not failed.
                session.scratch.put_measurement(host, {})
                attempt.fail_measurement(session, Path(folder), host, faults[host])
                attempt.withdraw_summary(Path(folder), host, MEASURING_PLAYBOOKS)
        attempt.write_page(session, Path(folder), {host: faults[host] for host in hosts})


def _damage_in(folder: Path) -> list[str]:
    """Return a message for each latency.json of a host that cannot be read."""
    with locked(folder):
        damage = record.read(folder, save_index=False).damage
    try:
        latency.read(folder / latency.REPORT)
    except DamagedReportError as error:
        return [str(error), *damage]
    return damage


def rebuild_page(session: Session) -> None:
    """Write report.html from the results that the folders hold, and change no result. Run once."""
    from ..._report.page import has_verdict  # noqa: PLC0415 - only a run that has a page should pay for its template

    for folder in map(Path, _report_dirs(session, _members(session))):
        if not (hosts := [host for host in session.variables["groups"]["all"] if has_verdict(folder, host)]):
            raise RtError(f"{folder} holds no result of a host of this inventory. Check -i and rt_report_dir.")
        if not session.check_mode:
            attempt.write_page(session, folder, {})
            session.say(f"Report: {folder / PAGE}")
        for host in hosts:
            for message in _damage_in(host_folder(folder, host)):
                session.say(f"{host}: warning: {message}")


def _write_host_reports(session: Session, run: RunState, outcomes: Outcomes) -> None:
    """Make each host's latency.json or audit.json say what its verdict does, and bring the page up to date."""
    measuring = run["playbook"] in MEASURING_PLAYBOOKS
    for name, hosts in run["report_dirs"].items():
        folder = Path(name)
        faults = {}
        for host in hosts:
            given = verdict_on(host, outcomes, run["playbook"])
            fault = given["reason"] if given["passed"] is False else ""
            path = host_folder(folder, host) / latency.REPORT
            if measuring and given["status"] == "unmeasured":
                said = {"passed": given["passed"], "reasons": [given["reason"]]}
                write_report(path, {**(latency.read(path) or latency.blank("")), **said})
            elif fault and measuring:
                attempt.fail_measurement(session, folder, host, fault)
            elif fault and run["playbook"] == "audit":
                attempt.fail_audit(folder, host, fault)
            faults[host] = fault
        # A rollout's gate measures too.
        has_news = run["playbook"] == "audit" or any(map(session.scratch.measurement, hosts))
        if measuring or (has_news and (folder / PAGE).exists()):
            attempt.write_page(session, folder, faults if measuring else {})


def summary(session: Session) -> None:
    """Give the verdicts, and write the reports for all hosts. Run once."""
    run = session.run if session.playbook else _open_run(session)
    outcomes = {host: session.scratch.outcome(host) for host in run["members"]}
    for host, outcome in outcomes.items():
        outcome["verdict"] = verdict_on(host, outcomes, run["playbook"])
        session.scratch.put_outcome(host, outcome)
    session.scratch.put_run({**run, "ended": True})
    # The summary comes last, so that it does not say "passed" where another report could not be written.
    if not session.check_mode:
        _write_host_reports(session, run, outcomes)
    document = _write_summary(session, run, outcomes)
    measuring = run["playbook"] in MEASURING_PLAYBOOKS
    places = [f"Report: {Path(folder, PAGE if measuring else SUMMARY)}" for folder in run["report_dirs"]]
    lines = [*fleet.host_lines(outcomes), "", *fleet.table(document, outcomes), *(() if session.check_mode else places)]
    session.say("\n".join(lines))
    session.result["summary"] = {
        "lines": lines,
        "stats": {key: document[key] for key in ("playbook", "passed", "counts", "faults")},
        "usable_host": next((host for host, outcome in outcomes.items() if outcome["host"]["usable"]), session.host),
    }


def _metrics_folder(session: Session) -> str:
    folder = str(session.render("rt_prometheus_dir") or "").strip() if "rt_prometheus_dir" in session.variables else ""
    if folder and not folder.startswith("/"):
        raise refuse("rt_prometheus_dir", folder, "give the absolute path of a folder on the host.")
    return folder


def _send_metrics(session: Session, folder: str, passed: bool | None, stale: dict[str, list[str]]) -> None:
    paths = {name: f"{folder.rstrip('/')}/quietcore_{name}.prom" for name in PUBLISHING}
    text = metrics(session.playbook, session.outcome, passed=passed, now=time.time())
    outdated = {paths[name]: gauges for name, gauges in stale.items()}
    session.ask("metrics", path=paths[session.playbook], text=text, superseded=outdated)


def publish(session: Session) -> None:
    """Write the host's metrics. This comes before the summary, where a failure to write them fails the host."""
    outcome = session.outcome
    if session.playbook not in PUBLISHING or session.check_mode or outcome["unreachable"]:
        return
    # Only a hypervisor's verdict depends on others, which are its guests.
    guests = set(outcome["evidence"]["unmeasured"]["guests"] if outcome["evidence"]["unmeasured"] else ()).intersection(
        session.run["members"]
    )
    outcomes = {**{guest: session.scratch.outcome(guest) for guest in guests}, session.host: outcome}
    given = verdict_on(session.host, outcomes, session.playbook)
    folder = ""
    try:
        if (folder := _metrics_folder(session)) and not session.options["rt_sysroot"]:
            _send_metrics(
                session, folder, passed=given["passed"], stale=superseded(session.playbook, outcome, given["passed"])
            )
    except RtError as error:
        problem = hide_in_refusal(f"its metrics could not be written in rt_prometheus_dir: {error}", session.secrets)
        if given["passed"] is False:
            outcome["text"]["warnings"].append(problem)
        else:
            outcome["error"] = problem
            if outcome["evidence"]["measured"] != "unjudged":
                outcome["text"]["latency_verdict"] = ""
            outcome["unreachable"] = isinstance(error, UnreachableError)
        session.scratch.put_outcome(session.host, outcome)
        # The failure may have come after this playbook's own file was written.
        if folder and given["passed"] is not False and not outcome["unreachable"]:
            with suppress(RtError):
                _send_metrics(session, folder, passed=False, stale={})


def verdict(session: Session) -> None:
    """Set rt_result, and fail the host if the summary has."""
    if (given := session.outcome["verdict"]) is None:
        _withdraw(session, session.report_dir, [session.host])
        raise RtError(_HALF_WAY.replace("first task", "summary"))
    session.result.update(session.outcome["result"])
    if given["passed"] is False:
        session.result["passed"] = False
        raise RtError(given["reason"])

"""The steps that write report.html outside a playbook's summary."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ....module_utils._errors import RtError
from ..._report import latency, record
from ..._report.files import PAGE, SUMMARY, host_folder, locked
from ..._report.shape import DamagedReportError, OrNull, Table, read_report
from ..._report.verdict import MEASURING_PLAYBOOKS, fault_of
from ..session import reports
from ..session.session import Session
from ..verify import attempt
from . import targets
from .beginning import hosts_of_run, report_dirs


def page(session: Session) -> None:
    """Write report.html after rt_verify in a user's own play. A host that failed before the role keeps no old pass."""
    # The role has withdrawn the page, so one that stands was written by another host of this task.
    is_written = "__rt_verify_announced" in session.variables and reports.has_page(session.report_dir)
    if session.check_mode or is_written or not session.selected("rt_verify"):
        session.result["skipped"] = True
        return
    faults = {}
    playing = set(session.variables.get("ansible_play_hosts", ()))
    for host in session.variables["ansible_play_hosts_all"]:
        outcome = session.scratch.outcomes[host]
        if outcome["evidence"]["measured"] or outcome["evidence"]["unmeasured"] or fault_of(outcome):
            faults[host] = fault_of(outcome)
        # One that is still in the play is in a later batch, or is left out by a condition.
        elif host not in playing:
            faults[host] = "not measured in this run"
    for folder, hosts in report_dirs(session, list(faults)).items():
        for host in hosts:
            if faults[host] and not session.scratch.outcomes[host]["evidence"]["measured"]:
                # A run that it stored earlier in this process has not failed.
                session.scratch.measurements[host] = {}
                attempt.fail_measurement(session, Path(folder), host, faults[host])
                reports.withdraw_summary(Path(folder), host, MEASURING_PLAYBOOKS)
        reports.write_page(session, Path(folder), {host: faults[host] for host in hosts})


def problems_of(playbook: str, faults: Mapping[str, str | None]) -> dict[str, str]:
    """Return the page's line for each host that has failed in a playbook whose own reports hold no failure."""
    if playbook not in ("assess", "plan", "compare"):
        return {}
    return {host: f"{playbook} failed: {fault}" for host, fault in faults.items() if fault}


def _last_problems(folder: Path) -> dict[str, str]:
    """Return the page's lines for the hosts that failed in the last run, from its summary.json."""
    with suppress(DamagedReportError):
        if last := read_report(folder / SUMMARY, {"playbook": str, "hosts": Table("(?s).*", {"fault": OrNull(str)})}):
            return problems_of(last["playbook"], {host: entry["fault"] for host, entry in last["hosts"].items()})
    return {}


def _damage_in(folder: Path) -> list[str]:
    """Return a message for each measurement, assessment or plan of a host that cannot be read."""
    from ..._report.overview import read_results  # noqa: PLC0415 - only a run that has a page needs it

    with locked(folder):
        damage = record.read(folder, save_index=False).damage + read_results(folder)[1]
    try:
        latency.read(folder / latency.REPORT)
    except DamagedReportError as error:
        return [str(error), *damage]
    return damage


def rebuild_page(session: Session) -> None:
    """Write report.html from the results that the folders hold, and change no result. Run once."""
    from ..._report.page import has_verdict  # noqa: PLC0415 - only a run that has a page should pay for its template

    targets.refuse_late_target(session)
    if not (members := hosts_of_run(session)) and session.target:
        raise targets.no_host(session.target)
    for folder in map(Path, report_dirs(session, members)):
        if not (hosts := [host for host in session.variables["groups"]["all"] if has_verdict(folder, host)]):
            raise RtError(f"{folder} holds no result of a host of this inventory. Check -i and rt_report_dir.")
        if not session.check_mode:
            reports.write_page(session, folder, {}, _last_problems(folder))
            session.say(f"Report: {folder / PAGE}")
        for host in hosts:
            for message in _damage_in(host_folder(folder, host)):
                session.say(f"{host}: warning: {message}")

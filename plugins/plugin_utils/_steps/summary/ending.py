"""The steps that end a run, or a role in a user's own play.

A playbook rescues a failed host and fails it again at the very end. Otherwise Ansible would stop as soon as all hosts
had failed, before the summary.
"""

from __future__ import annotations

from pathlib import Path

from ....module_utils._errors import RtError
from ..._report import fleet, latency
from ..._report.files import PAGE, SUMMARY, host_folder, write_report
from ..._report.lines import outcome_lines
from ..._report.verdict import MEASURING_PLAYBOOKS, Outcomes, verdict_on
from ..session import reports
from ..session.scratch import ALL_HOSTS, RunState
from ..session.session import Session
from ..verify import attempt
from .beginning import HALF_WAY, open_run, withdraw_reports, write_summary
from .pages import problems_of

_WITH_PAGE = (*MEASURING_PLAYBOOKS, "assess", "plan", "compare")


def note_failure(session: Session) -> None:
    """Record the message of the task that Ansible is rescuing as the host's error."""
    session.outcome["error"] = session.rescued_failure()


def _is_brief(session: Session) -> bool:
    """Return whether the console is to have the short form, which it does without -v."""
    return not session.variables.get("ansible_verbosity")


def report(session: Session) -> None:
    """Print a host's outcome after a role in a user's own play, or name an earlier host that had the same lines."""
    outcome = session.outcome
    if outcome["skipped"] or not outcome["action"]:
        session.result.update(skipped=True, skip_reason=outcome["skipped"] or "nothing was done")
        return
    # All hosts have been assessed by now, and have withdrawn the page. So only the first to arrive writes it.
    if outcome["action"] == "assess" and not (session.check_mode or reports.has_page(session.report_dir)):
        reports.write_page(session, session.report_dir, {})
    lines = outcome_lines(outcome, _is_brief(session))
    session.result.update(msg=outcome_lines(outcome), result=outcome["result"])
    first = session.scratch.first_to_say("\n".join([str(session.variables.get("role_uuid")), *lines]), session.host)
    if first != session.host and len(lines) > 2:
        session.announce(f"the same as {first}")
    elif lines:
        session.say("\n  ".join([f"{session.host}:", *lines]))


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
                reports.fail_audit(folder, host, fault)
            faults[host] = fault
        # A rollout's gate measures too.
        has_news = run["playbook"] == "audit" or any(session.scratch.measurements[host] for host in hosts)
        if run["playbook"] in _WITH_PAGE or (has_news and (folder / PAGE).exists()):
            problems = problems_of(run["playbook"], faults)
            reports.write_page(session, folder, faults if measuring else {}, problems)


def summary(session: Session) -> None:
    """Give every host its verdict, write the reports, and print the run's summary. Run once."""
    run = session.run if session.playbook else open_run(session)
    outcomes = {host: session.scratch.outcomes[host] for host in run["members"]}
    for host, outcome in outcomes.items():
        outcome["verdict"] = verdict_on(host, outcomes, run["playbook"])
        session.scratch.outcomes[host] = outcome
    session.scratch.run[ALL_HOSTS] = {**run, "ended": True}
    # The summary comes last, so that it does not say "passed" where another report could not be written.
    if not session.check_mode:
        _write_host_reports(session, run, outcomes)
    document = write_summary(session, run, outcomes)
    name = PAGE if run["playbook"] in _WITH_PAGE else SUMMARY
    places = [f"Report: {Path(folder, name)}" for folder in run["report_dirs"]]
    lines = [*fleet.host_lines(outcomes, _is_brief(session)), *fleet.table(document, outcomes)]
    lines += () if session.check_mode else places
    for host, outcome in outcomes.items():
        lines += ["", f"{host}:", *outcome["text"]["comparison"]] if outcome["text"]["comparison"] else []
    session.say("\n".join(lines))
    session.result["summary"] = {
        "lines": lines,
        "stats": {key: document[key] for key in ("playbook", "passed", "counts", "faults")},
        "usable_host": next((host for host, outcome in outcomes.items() if outcome["host"]["usable"]), session.host),
    }


def verdict(session: Session) -> None:
    """Set rt_result, and fail the host if the summary has."""
    if (given := session.outcome["verdict"]) is None:
        withdraw_reports(session, session.report_dir, [session.host])
        raise RtError(HALF_WAY.replace("first task", "summary"))
    session.result.update(session.outcome["result"])
    if given["passed"] is False:
        session.result["passed"] = False
        raise RtError(given["reason"])

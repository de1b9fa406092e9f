"""The step that reads a host and fails on drift."""

from __future__ import annotations

from typing import Any

from ....module_utils._engine.core.rows import Row
from ....module_utils._engine.messages import Reply
from ....module_utils._errors import RtError
from ....module_utils._machine.cpus import format_cpus
from ....module_utils._settings.model import PENDING, UNKNOWN
from ....module_utils._settings.values import summarise
from ..._options import Options, refuse, within
from ..._plan.build import HostPlan
from ..._plan.input.durations import parse_duration
from ..._plan.model import Inputs
from ..._report import audits
from ..._report.changes import name_of
from ..._report.latency import machine_map
from ..._report.noise import noise_line, noise_on, starvation_lines
from ..._report.outcome import not_live, note_rows
from ..._secrets import hide_in_refusal
from ..session import reports
from ..session.session import Session
from . import planning, standing

_LONGEST_SECONDS = 600


def audited_rows(seen: Reply, rows: list[Row], concerns: list[str]) -> list[Row]:
    """Return the rows that an audit judges: the settings', and rows for an open trial boot or a stopped guest."""
    trial = standing.trial_rows(seen) if {"kernel", "boot"} & set(concerns) else []
    # Only an audit fails for a guest that should run, and is shut off.
    rows = [{**row, "state": PENDING, "needs": "user"} if row["activity"] == "should_run" else row for row in rows]
    return [*rows, *trial, *standing.guest_rows(seen), *standing.container_rows(seen["machine"])]


def _compare_live_host(session: Session, concerns: list[str]) -> tuple[HostPlan, list[Row]]:
    """Plan the running host, compare it with that plan, and return the plan and the rows to judge."""
    seen = planning.survey(session, concerns, "audit")
    plan = planning.plan_as_tuned(session, seen, concerns)
    rows = planning.compare(session, seen, plan, mode="audit")
    if seen["in_turn"]:
        session.warnings.append(
            "an interrupted rollout may have left it drained. Run tune with -e rt_allow_reboot=true"
        )
    return plan, standing.experiment_rows(seen) + audited_rows(seen, rows, concerns)


def audit(session: Session) -> None:
    """Audit the host. In a user's own play, which has no summary, also carry a new verdict to the page."""
    before = None if session.playbook else audits.read(session.folder)
    if not session.check_mode:
        (session.folder / audits.REPORT).unlink(missing_ok=True)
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
    note_rows(session.outcome, [row for row in rows if not (row["state"] == UNKNOWN and row["conflict"])])
    faults = not_live(rows)
    watched = watch(session, plan.inputs, seconds) if seconds else None
    noisy = watched and watched["over"]
    settings = [planning.public_row(row) for row in rows]
    reason = ""
    if any(row["variable"] == "rt_compare" for row in faults):
        reason = standing.IN_EXPERIMENT
    elif faults:
        what = "unknown or not as planned" if any(row["state"] == UNKNOWN for row in faults) else "not as planned"
        reason = f"{len(faults)} setting(s) are {what}: {summarise(name_of(row['target']) for row in faults)}"
    elif noisy:
        limit = session.options["rt_audit_max_interruptions"]
        reason = f"CPU {format_cpus(noisy)} got more than rt_audit_max_interruptions={limit} in {seconds} s"
    verdict = audits.failed(session.folder, reason) if reason else {"passed": True, "reasons": []}
    captured = plan.inputs.machine["captured"] or None
    found = {"settings": settings, "watch": watched, "captured": captured, "machine": machine_map(plan.inputs)}
    session.write_report(audits.REPORT, {**verdict, **found})
    if reason:
        raise RtError(reason)
    session.outcome["evidence"]["checked"] = True


def watch_seconds(options: Options) -> int:
    """Return how many seconds an audit watches the isolated CPUs, from rt_audit_watch. 0 for no watch."""
    given = options["rt_audit_watch"]
    limit = options["rt_audit_max_interruptions"]
    within("rt_audit_max_interruptions", limit or 0, low=0, high=10**9)
    if given in (None, False, "", "0"):
        if limit is not None:
            raise refuse("rt_audit_max_interruptions", limit, "nothing is watched. Set rt_audit_watch, such as 5s.")
        return 0
    return parse_duration("rt_audit_watch", given, longest=_LONGEST_SECONDS)


def watch(session: Session, inputs: Inputs, seconds: int) -> dict[str, Any]:
    """Count the interruptions of each isolated CPU for some seconds, and return the counts for audit.json."""
    cpus = sorted(inputs.cpus.isolated)
    limit = session.options["rt_audit_max_interruptions"]
    if not cpus or inputs.machine["container"]:
        problem = "a container has no CPUs of its own to watch" if cpus else "no CPU is isolated, so none is watched"
        if limit is not None and not cpus:
            raise RtError(f"rt_audit_max_interruptions={limit}: {problem}. Unset it for this host.")
        session.warnings.append(problem)
        return {"seconds": 0, "limit": limit, "cpus": [], "over": []}
    reply = session.ask("watch", cpus=cpus, housekeeping=sorted(inputs.cpus.housekeeping), seconds=seconds)
    noises = [noise_on(cpu, reply["measurement"]) for cpu in cpus]
    silent = format_cpus(one["cpu"] for one in noises if not one["interruptions"])
    session.outcome["text"]["latency"] += [
        f"watched for {seconds} s" + (f"; no interruption on CPU {silent}" if silent else ""),
        *(noise_line(one) for one in noises if one["interruptions"]),
    ]
    session.outcome["text"]["warnings"] += [line for one in noises for line in starvation_lines(one)]
    over = [one["cpu"] for one in noises if limit is not None and one["interruptions"] > limit]
    return {"seconds": seconds, "limit": limit, "cpus": noises, "over": over}

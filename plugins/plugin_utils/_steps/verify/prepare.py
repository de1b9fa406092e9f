"""The steps that check that the tuning is live, and start a measurement or find it again."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ....module_utils._engine.core.rows import Row
from ....module_utils._engine.messages import Details, Reply
from ....module_utils._errors import RtError
from ....module_utils._machine.cpus import format_cpus
from ....module_utils._measure.job import OWN_SLOT
from ....module_utils._settings.model import PENDING
from ..._options import SPECS, read_options, refuse
from ..._plan.build import CONCERNS, HostPlan, with_companions
from ..._plan.model import Inputs
from ..._program import DIGEST, collection_version
from ..._report import latency, lines
from ..._report.outcome import Unmeasured, not_live, note_rows
from ..._report.verdict import MEASURING_PLAYBOOKS
from ..._secrets import hide, hide_in_refusal
from ..._verify.exits import HypervisorView
from ..._verify.limits import read_limits
from ..._verify.measurement import cpus_left_to_services, needs_peer, plan_measurement, watch_job
from ..._verify.peer import peer_address
from ..plan import audit, planning, standing
from ..session import inventory
from ..session.scratch import Measurement
from ..session.session import Session
from . import archive, attempt, imported, untuned
from .baseline import baseline_maxima, check_labels
from .binaries import binaries

ALL_RESERVED = (
    "every isolated CPU is in rt_reserved or runs a vCPU or a pod, or shares its core with one that does. "
    "Isolate one more, name others in rt_verify_cpus, or count their interruptions with audit and rt_audit_watch"
)


def measurement_of(session: Session) -> Measurement:
    """Return what the measuring steps have stored for this host so far. Empty where nothing is to be measured."""
    return session.scratch.measurements[session.host]


def measurement_with(session: Session, entry: str) -> Measurement:
    """Return the host's stored measurement. Raise if it lacks the key `entry`, because a task was left out."""
    if entry not in (measurement := measurement_of(session)):
        raise RtError("not measured, because a task before this one was left out.")
    return measurement


def update_measurement(session: Session, entries: Measurement) -> None:
    """Add these keys to the host's stored measurement."""
    session.scratch.measurements[session.host] = {**measurement_of(session), **entries}


def _write_verdict(session: Session, reason: str, passed: bool | None = False) -> None:
    """Write a latency.json that has a verdict and its reason but no figures, and set rt_result to match."""
    document = latency.blank(hide_in_refusal(reason, session.secrets), passed)
    session.outcome["result"].update({"passed": passed, "max_us": None})
    if not session.experiment_run:
        session.write_report(latency.REPORT, {**document, **measurement_of(session).get("header", {})})


@contextmanager
def reporting_failure(session: Session) -> Iterator[None]:
    """Write any RtError of the block into latency.json as a failed verdict, and raise it again."""
    try:
        yield
    except RtError as error:
        _write_verdict(session, str(error))
        raise


def prepare(session: Session) -> None:
    """Withdraw the host's last latency verdict and prepare a new measurement, unless tags leave rt_verify out."""
    # A rollout's gate is asked for by rt_reboot_verify, whatever the tags.
    if not session.outcome["rollout"]["verify_is_gate"] and not session.selected("rt_verify"):
        _note_left_out(session)
        return
    session.scratch.measurements[session.host] = {}
    session.outcome["evidence"].update({"measured": "", "unmeasured": None, "assumed": [], "tuning_unchecked": False})
    if not session.outcome["rollout"]["verify_is_gate"]:
        session.outcome["action"] = "verify"
    _write_verdict(session, attempt.UNFINISHED)
    with reporting_failure(session):
        _prepare_or_import(session)


def faults_of(rows: list[Row], as_audit: bool = False) -> list[str]:
    """Return a line for each setting that is not live. A pending one that needs nothing counts only `as_audit`."""
    return [
        f"{'conflict' if row['conflict'] else row['state']}: {lines.describe(row)}"
        for row in not_live(rows)
        if as_audit or row["state"] != PENDING or row["needs"]
    ]


def _timer_notes(inputs: Inputs) -> Iterator[str]:
    """Yield a note for an x86 guest that has no TSC deadline timer."""
    flags = inputs.machine["cpu_flags"]
    if inputs.x86 and "hypervisor" in flags and "tsc_deadline_timer" not in flags:
        yield (
            "this guest has no TSC deadline timer, so its wake-ups come later. On a KVM hypervisor, give it "
            "host_passthrough in rt_domains, or <feature policy='require' name='tsc-deadline'/> in its <cpu>"
        )


def plan_job(session: Session, inputs: Inputs, cpus_are_final: bool = True) -> Measurement:
    """Check every variable of a measurement, and return its job, its helper hosts and its baseline. Write nothing."""
    limits = read_limits(session.options)
    check_labels(session.options)
    for name in ("before", "after"):
        session.task_file(f"rt_verify_{name}_tasks")
    architecture = inputs.machine["architecture"]
    digests = {tool: hashlib.sha256(content).hexdigest() for tool, content in binaries(session, architecture).items()}
    job, helping = plan_measurement(inputs, limits, binaries=digests, address=_peer_address(session))
    busy = format_cpus(cpus_left_to_services(inputs))
    note = f"CPU {busy} is not measured, since rt_workload_services has it. See rt_verify_allow_busy"
    return Measurement(
        job=job,
        helpers={role: {"host": _helper_host(session, role), "job": part} for role, part in helping.items()},
        architecture=architecture,
        baseline=baseline_maxima(session, job["runs"], cpus_are_final),
        notes=[*([note] if busy else []), *_timer_notes(inputs)],
    )


def _concerns_of_playbook(session: Session) -> list[str]:
    """Return the concerns that audit would check. Tags that name no tuning role, such as rt_verify, narrow nothing."""
    skipped = set(session.variables.get("ansible_skip_tags", ()))
    unskipped = [name for name in planning.suitable_concerns(session) if not skipped >= set(CONCERNS[name].roles)]
    return planning.chosen_concerns(session) or with_companions(unskipped, session.options)


def _prepare_or_import(session: Session) -> None:
    """Start the report's header, then prepare a live measurement or read the saved output in rt_verify_from."""
    outcome = session.outcome
    options = session.options
    limit_us = outcome["evidence"]["limit_us"] = next(iter(read_limits(options).by_tool.values()), None)
    header = {"label": options["rt_verify_label"], "limit_us": limit_us, "collection": collection_version()}
    untuned.refuse_after_tuning(session, is_gate=outcome["rollout"]["verify_is_gate"])
    if not options[untuned.VARIABLE]:
        header["tuning_unchecked"] = True
        outcome["evidence"].update({"tuning_unchecked": True, "assumed": [untuned.ASSUMED]})
    update_measurement(session, {"header": header})
    if not options["rt_verify_from"]:
        _prepare_live_run(session, header)
    elif session.check_mode:
        _not_measured(session, "this is check mode", excused=True)
    else:
        update_measurement(session, imported.read_measurement(session, header))
        session.result["imported"] = outcome["evidence"]["imported"] = True


def _plan_to_check(session: Session) -> tuple[Reply, HostPlan]:
    """Read the host, and return that with the plan of the concerns that have to be live."""
    is_gate = session.outcome["rollout"]["verify_is_gate"]
    # In a rollout, the domains come after the gate.
    tuning = [concern for concern in planning.suitable_concerns(session) if not (is_gate and concern == "domain")]
    required = _concerns_of_playbook(session) if _is_as_audit(session) else []
    seen = planning.survey(session, list(dict.fromkeys([*required, *tuning])), "audit")
    # In a user's own play, a host that was tuned by single roles answers for those, and one never tuned for all.
    tuned = [concern for concern in tuning if concern in seen["stored"] or concern in seen["recorded"]]
    try:
        return seen, planning.plan_as_tuned(session, seen, list(dict.fromkeys([*required, *tuned])) or tuning)
    except RtError as error:
        raise _with_advice(seen, str(error)) from error


def _is_as_audit(session: Session) -> bool:
    """Return whether the host is held to all that audit checks, as in the playbooks verify, site and compare."""
    return session.playbook in (*MEASURING_PLAYBOOKS, "compare") and not session.outcome["rollout"]["verify_is_gate"]


def _with_advice(seen: Reply, problem: str) -> RtError:
    """Return the error for a problem with the tuning. For a host that we have never tuned, it names the way out."""
    return RtError(problem if seen["stored"] else f"{problem.rstrip('.')}. {untuned.ADVICE}")


def _require_live(session: Session, seen: Reply, plan: HostPlan, header: dict[str, Any]) -> None:
    """Compare the host with its plan, add the result to the report's header, and refuse tuning that is not live."""
    outcome, as_audit = session.outcome, _is_as_audit(session)
    rows = planning.compare(session, seen, plan, mode="audit")
    note_rows(
        outcome, audit.audited_rows(seen, rows, list(plan.concerns)) if as_audit else rows + standing.guest_rows(seen)
    )
    outcome["host"]["is_untuned"] = not seen["stored"] and outcome["action"] == "verify"
    header.update(latency.tuning_of(plan, rows))
    update_measurement(session, {"header": header, "plans": plan.concerns})
    if (session.options["rt_verify_gate"] or session.experiment_run) and (
        faults := faults_of(outcome["rows"], as_audit)
    ):
        header["not_live"] = [hide(fault, session.secrets) for fault in faults]
        update_measurement(session, {"header": header})
        problem = f"not measured, because {len(faults)} setting(s) are not live: {'; '.join(faults[:5])}"
        raise _with_advice(seen, problem)


def _prepare_live_run(session: Session, header: dict[str, Any]) -> None:
    """Check that the host's tuning is live, and plan the measuring job. Note why, where it cannot be measured."""
    outcome = session.outcome
    inventory.require_hypervisor(session, "measured")
    if session.options[untuned.VARIABLE]:
        seen, plan = _plan_to_check(session)
    else:
        seen, plan = planning.survey(session, [], "audit"), None
    if "experiment_boot" in seen and not (session.experiment_run or outcome["rollout"]["verify_is_gate"]):
        raise RtError(f"not measured, because {standing.IN_EXPERIMENT}.")
    inputs = plan.inputs if plan else untuned.inputs_as_found(session, seen)
    header["machine"] = latency.machine_map(inputs, with_cmdline=True)
    update_measurement(session, {"header": header})
    measurement = plan_job(session, inputs)
    if seen["machine"]["stray_container_mark"] and not session.check_mode:
        return _not_measured(session, standing.STRAY_MARK)
    if seen["machine"]["container"] or session.check_mode:
        return _not_measured(session, f"this is {'check mode' if session.check_mode else 'a container'}", excused=True)
    if plan:
        _require_live(session, seen, plan, header)
    if not all(run["cpus"] for run in measurement["job"]["runs"]):
        return _not_measured(session, ALL_RESERVED, guests=inventory.guests_of(session))
    if measurement["job"]["loads"] and seen["machine"]["watchdog"]:
        session.warn("a watchdog is active, and can reboot this host if the load starves its daemon. We never touch it")
    # A run is found again only while the tuning and the engine are the ones that it began with.
    measurement["job"]["tuning"] = [DIGEST, seen["stored"]]
    update_measurement(session, measurement)
    _plan_watch(session, measurement["job"])
    session.result.update(
        measure=True,
        helpers=[{"role": role, "host": one["host"]} for role, one in measurement["helpers"].items()],
        **{name: session.task_file(f"rt_verify_{name}_tasks") for name in ("before", "after")},
    )
    outcome["evidence"]["measuring"] = True
    return None


def _plan_watch(session: Session, job: dict[str, Any]) -> None:
    """Plan the watch over a guest's measured vCPUs, if a hypervisor of the inventory lists this host."""
    entry = None
    # A guest has been refused for this already, and any other host has no need of the hypervisors' variables.
    with suppress(RtError):
        entry = inventory.domain_entry_of(session)
    if not entry:
        return
    host = entry["hypervisor"]
    try:
        if session.target and host not in session.target["hosts"]:
            raise RtError("it is outside rt_target")
        uri = session.variable_of(host, "rt_domain_uri") or SPECS["rt_domain_uri"]["default"]
        vcpus = sorted({cpu for run in job["runs"] for cpu in run["cpus"]})
        what = {"domain": entry["domain"], "uri": str(uri).strip(), "vcpus": vcpus}
        # Starting a watch can interrupt the vCPUs, so a measurement that is running gets no new one.
        is_running = "progress" in session.ask("measure", step="wait", slot=OWN_SLOT, seconds=0)["measurement"]
        is_busy = is_running and not session.options["rt_verify_cancel"]
        watch = watch_job(session.options, what, deadline=job["deadline_seconds"], over_us=None)
        update_measurement(session, {"watch": {"job": watch, "guest_is_busy": is_busy, "running": False}})
        session.result["watcher"] = host
        why = "a task that was delegated to it failed"
    except RtError as error:
        why = str(error).rstrip(".")
    seen = HypervisorView(host=host, exits=None, why_no_exits=why, counted=[], waits=[], why=why)
    update_measurement(session, {"hypervisor": seen})


def _peer_address(session: Session) -> str:
    """Return rt_verify_peer's address, or "" if unneeded. Only an inventory host, which checks it, gets traffic."""
    if not needs_peer(session.options):
        return ""
    peer = session.options["rt_verify_peer"]
    if peer == session.host or peer not in session.variables["groups"].get("all", ()):
        raise refuse("rt_verify_peer", peer, "a round trip or traffic needs another host of the inventory. Name one.")
    return peer_address(session.options, session.variable_of(peer, "ansible_host") or peer)


def _helper_host(session: Session, role: str) -> str:
    """Return the inventory name of the host that helps the measurement in a role: the peer, or the hypervisor."""
    if role == "peer":
        host = str(session.options["rt_verify_peer"])
    elif entry := inventory.domain_entry_of(session):
        host = entry["hypervisor"]
    else:
        problem = "no hypervisor's rt_domains names this host. Add it there, or use host."
        raise refuse("rt_verify_load_on", "hypervisor", problem)
    if session.target and host not in session.target["hosts"]:
        problem = f"this measurement needs its {role} {host}, which is outside the pattern."
        raise refuse(
            "rt_target", session.target["pattern"], f"{problem} Add it; --limit can still leave it unmeasured."
        )
    return host


def _not_measured(session: Session, why: str, excused: bool = False, guests: list[str] | None = None) -> None:
    """Record why the host is not measured. Raise in a role or a rollout, which has no summary, unless it is excused."""
    outcome = session.outcome
    excused = excused or not session.options["rt_verify_gate"]
    outcome["evidence"]["unmeasured"] = Unmeasured(reason=why, excused=excused, guests=guests or [])
    has_summary = bool(session.playbook) and not outcome["rollout"]["verify_is_gate"]
    if not (excused or guests or has_summary):
        raise RtError(f"not measured: {why}.")
    _write_verdict(session, f"not measured: {why}", None if excused or guests else False)


def _note_left_out(session: Session) -> None:
    """Record that tags have left the measurement out. In a playbook, an unmeasured host without this record fails."""
    outcome = session.outcome
    reason = "--tags or --skip-tags leaves out rt_verify"
    session.result.update(skipped=True, skip_reason=reason)
    if not session.playbook:
        outcome["skipped"] = reason
    elif not (outcome["evidence"]["measured"] or outcome["evidence"]["unmeasured"]):
        gate = read_options(session.variables, session.render, only=["rt_verify_gate"])["rt_verify_gate"]
        excused = session.playbook == "site" or session.check_mode or not gate
        outcome["evidence"]["unmeasured"] = Unmeasured(reason=reason, excused=excused, guests=[])


def start_job(session: Session, job: dict[str, Any], files: dict[str, bytes], *, place: Details) -> dict[str, Any]:
    """Start a measuring job on a host, or find it running, and return the reply. Store any uncollected run first."""
    details: Details = {
        "step": "start",
        "job": job,
        "binaries": {tool: base64.b64encode(content).decode() for tool, content in files.items()},
        "cancel": session.options["rt_verify_cancel"],
        "header": {},
        **place,
    }
    reply = session.ask("measure", **details)["measurement"]
    if "leftover" in reply:
        archive.keep_leftover(session, reply["leftover"])
        reply = session.ask("measure", **details)["measurement"]
    session.outcome["changed"] += [f"package {name}" for name in reply["installed"]]
    session.result["changed"] = bool(reply["installed"])
    return reply


def start(session: Session) -> None:
    """Start the prepared measurement on the host, or find it again, and record when it began."""
    measurement = measurement_with(session, "job")
    header = {**measurement["header"], "own_format": archive.own_format(session.options)}
    header.update({"in_experiment": True} if session.experiment_run else {})
    with reporting_failure(session):
        files = binaries(session, measurement["architecture"])
        reply = start_job(session, measurement["job"], files, place={"slot": OWN_SLOT, "header": header})
    update_measurement(session, {"began": reply["began"], "resumed": reply["resumed"]})

"""The steps that check that the tuning is live, and start a measurement or find it again."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...module_utils._engine.converge import Row
from ...module_utils._errors import RtError
from ...module_utils._settings.model import PENDING
from .._options import refuse, within
from .._plan.limits import read_limits
from .._plan.measurement import needs_peer, plan_measurement
from .._plan.peer import peer_address
from .._program import DIGEST, ENCODED
from .._report import latency, lines
from .._report.outcome import not_live, note_rows
from . import inventory, planning
from .binaries import binaries
from .session import Session

OWN_SLOT = "own"


def notebook(session: Session) -> dict[str, Any]:
    """What this host's measuring steps hand on. Empty where nothing is to be measured."""
    return dict(session.scratch.get(f"measurement={session.host}") or {})


def note(session: Session, **entries: Any) -> None:
    session.scratch.put(f"measurement={session.host}", {**notebook(session), **entries})


@contextmanager
def reporting_failure(session: Session) -> Iterator[None]:
    try:
        yield
    except RtError as error:
        latency.write(session.folder, {**latency.blank(str(error)), **notebook(session).get("header", {})})
        raise


def prepare(session: Session) -> None:
    session.scratch.put(f"measurement={session.host}", None)
    latency.write(session.folder, latency.blank("the measurement did not finish"))
    with reporting_failure(session):
        _prepare(session)


def faults_of(rows: list[Row]) -> list[str]:
    return [
        f"{row['state']}: {lines.describe(row)}" for row in not_live(rows) if row["state"] != PENDING or row["needs"]
    ]


def _prepare(session: Session) -> None:
    outcome, options = session.outcome, session.options
    in_turn, limits = outcome["unfinished"] == "reboot", read_limits(options)
    outcome["action"], outcome["limit_us"] = (
        outcome["action"] if in_turn else "verify",
        next(iter(limits.by_tool.values()), None),
    )
    note(session, header={"label": options["rt_verify_label"], "limit_us": outcome["limit_us"]})
    own_tasks = {name: session.task_file(f"rt_verify_{name}_tasks") for name in ("before", "after")}
    _check_labels(session)
    inventory.require_hypervisor(session, "measured")
    # In a rollout, the domains come after the gate.
    tuning = [concern for concern in planning.suitable_concerns(session) if not (in_turn and concern == "domain")]
    seen = planning.survey(session, tuning, "audit")
    # A host that was tuned by single roles answers for those. One that was never tuned answers for all.
    plan = planning.make_plan(session, seen, [concern for concern in tuning if concern in seen["stored"]] or tuning)
    header = {**notebook(session)["header"], "machine": latency.machine_map(plan.inputs)}
    note(session, header=header)
    digests = {
        tool: hashlib.sha256(content).hexdigest()
        for tool, content in binaries(session, seen["machine"]["architecture"]).items()
    }
    job, helping = plan_measurement(plan.inputs, limits, digests, _peer_address(session))
    helpers = {role: {"host": _helper(session, role), "job": part} for role, part in helping.items()}
    if seen["machine"]["container"] or session.check_mode:
        return _not_measured(session, f"this is {'check mode' if session.check_mode else 'a container'}")
    note_rows(outcome, planning.compare(session, seen, plan, "audit"))
    if options["rt_verify_gate"] and (faults := faults_of(outcome["rows"])):
        note(session, header={**header, "not_live": faults})
        raise RtError(f"not measured, because {len(faults)} setting(s) are not live: {'; '.join(faults[:5])}")
    if not all(run["cpus"] for run in job["runs"]):
        return _not_measured(session, "every isolated CPU is reserved or runs a vCPU, so the guests' results decide")
    if job["loads"] and seen["machine"]["watchdog"]:
        session.warn("a watchdog is active, and can reboot this host if the load starves its daemon. We never touch it")
    # A run is found again only while the tuning and the engine are the ones that it began with.
    job["tuning"] = [DIGEST, seen["stored"]]
    note(
        session,
        job=job,
        helpers=helpers,
        plans=plan.concerns,
        architecture=seen["machine"]["architecture"],
    )
    session.result.update(
        measure=True, helpers=[{"role": role, "host": one["host"]} for role, one in helpers.items()], **own_tasks
    )
    outcome["unfinished"] = outcome["unfinished"] or "measurement"
    return None


def _peer_address(session: Session) -> str:
    """Traffic goes only to a host of the inventory, which checks that the address is its own."""
    if not needs_peer(session.options):
        return ""
    peer = session.options["rt_verify_peer"]
    if peer == session.host or peer not in session.variables["groups"].get("all", ()):
        raise refuse("rt_verify_peer", peer, "a round trip or traffic needs another host of the inventory. Name one.")
    return peer_address(session.options, session.variable_of(peer, "ansible_host") or peer)


def _helper(session: Session, role: str) -> str:
    if role == "peer":
        return str(session.options["rt_verify_peer"])
    if link := inventory.link_of(session):
        return link["hypervisor"]
    raise refuse(
        "rt_verify_load_on", "hypervisor", "no hypervisor's rt_domains names this host. Add it there, or use host."
    )


def _check_labels(session: Session) -> None:
    label, baseline = session.options["rt_verify_label"], session.options["rt_verify_baseline"]
    if not 0 < len(label.encode()) <= 60:
        raise refuse("rt_verify_label", label, "give from 1 to 60 bytes of text.")
    within("rt_verify_max_regression_percent", session.options["rt_verify_max_regression_percent"], -100, 10**6)
    if baseline == label:
        raise refuse(
            "rt_verify_baseline", baseline, "this run would overwrite it. Give this one another rt_verify_label."
        )
    if baseline and not latency.read(latency.label_folder(session.folder, baseline) / latency.REPORT):
        labels = ", ".join(document["label"] for document in latency.labelled(session.folder)) or "none"
        raise refuse("rt_verify_baseline", baseline, f"this host has no result under that label. It has: {labels}.")


def _not_measured(session: Session, why: str) -> None:
    session.outcome["latency"] = [f"latency not measured: {why}"]
    latency.write(session.folder, {**latency.blank(f"not measured: {why}", None), **notebook(session)["header"]})


def start_job(session: Session, job: dict[str, Any], files: dict[str, bytes], **where: Any) -> dict[str, Any]:
    encoded = {tool: base64.b64encode(content).decode() for tool, content in files.items()}
    reply = session.ask(
        "measure",
        step="start",
        job=job,
        program=ENCODED,
        binaries=encoded,
        cancel=session.options["rt_verify_cancel"],
        **where,
    )
    session.outcome["changed"] += [f"package {name}" for name in reply["installed"]]
    session.result["changed"] = bool(reply["installed"])
    return reply


def start(session: Session) -> None:
    book = notebook(session)
    with reporting_failure(session):
        reply = start_job(session, book["job"], binaries(session, book["architecture"]), slot=OWN_SLOT)
    note(session, began=reply["began"], resumed=reply["resumed"])

"""A host's outcome as a few lines for a person."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils._engine.items import Row
from ...module_utils._machine.cpus import format_cpus
from ...module_utils._machine.kernel import join_arguments
from ...module_utils._settings.model import BLOCKED, DRIFT, KEPT, OK, PENDING, UNSUPPORTED
from ...module_utils._settings.values import summarise
from .._plan.build import HostPlan
from .._plan.domain import layout_of
from .._plan.loader import no_trial
from .outcome import Outcome, waiting_for
from .verdict import fault_of

UNKNOWN = "unknown"
_MOST_DRIFT = 10


def layout_lines(plan: HostPlan) -> list[str]:
    inputs, cpus = plan.inputs, plan.inputs.cpus
    kernel = inputs.machine["kernel"]
    flavour = {True: " (PREEMPT_RT)", False: " (not PREEMPT_RT)", None: ""}[kernel["realtime"]]
    lines = [
        f"isolated CPUs {inputs.isolated or 'none'}, housekeeping {inputs.housekeeping}; "
        f"kernel {kernel['release'] or UNKNOWN}{flavour}"
    ]
    if len(nodes := inputs.machine["numa_nodes"]) > 1:
        for node, members in nodes.items():
            isolated, housekeeping = (
                format_cpus(part.intersection(members)) or "none" for part in (cpus.isolated, cpus.housekeeping)
            )
            lines.append(f"node {node}: isolated {isolated}, housekeeping {housekeeping}")
    lines.append(f"boot loader {inputs.boot['loader']}; arguments: {join_arguments(plan.boot_arguments) or 'none'}")
    reason = no_trial(inputs)
    lines.append(f"no trial boot: {reason}" if reason else "a new kernel or new arguments get a trial boot")
    return lines + [f"domain {guest.name}: {layout_of(guest)}" for guest in inputs.guests]


def _actual(row: Row) -> object:
    return row["stored"] if row["running"] in (None, row["wanted"]) else row["running"]


def describe(row: Row) -> str:
    """One finding: what it is, what it should be, and the variable that decides."""
    actual = _actual(row)
    if row["reverting"]:
        return f"{row['target']}: {row['note'] or 'back to ' + row['wanted']}"
    if row["note"] and (
        row["conflict"] or row["state"] != DRIFT or row["running"] == row["stored"] or actual == row["wanted"]
    ):
        return f"{row['target']}: {row['note']} [{row['variable']}]"
    note = f"; {row['note']}" if row["note"] else ""
    return f"{row['target']}: is {actual or UNKNOWN}, should be {row['wanted']}{note} [{row['variable']}]"


def _change(row: Row) -> str:
    if row["reverting"]:
        return f"{row['target']}: {row['note']}"
    if row["kind"] in ("file", "program"):
        return f"write {row['target']} ({row['why']})"
    actual = _actual(row)
    if row["note"] and actual == row["wanted"]:
        return f"{row['target']}: {row['note']} ({row['why']})"
    note = f", {row['note']}" if row["note"] else ""
    return f"{row['target']}: {f'{actual} -> ' if actual else ''}{row['wanted']}{note} ({row['why']})"


def _findings(outcome: Outcome) -> Iterator[str]:
    rows = outcome["rows"]
    if outcome["action"] == "plan":
        yield from (f"would change: {_change(row)}" for row in rows if row["state"] == DRIFT)
        yield from (f"would set: {_change(row)}" for row in rows if row["state"] == UNKNOWN)
    elif outcome["action"] in ("audit", "verify", "reboot"):
        drifting = [f"drift: {describe(row)}" for row in rows if row["state"] == DRIFT]
        yield from drifting[:_MOST_DRIFT]
        if len(drifting) > _MOST_DRIFT:
            yield f"drift: {len(drifting) - _MOST_DRIFT} more settings, which plan lists"
    for need, words in (("reboot", "a reboot"), ("restart", "a guest restart")):
        if waiting := waiting_for(rows, need):
            yield f"pending {words}: {summarise(row['target'] for row in waiting)}"
    yield from (f"pending: {describe(row)}" for row in waiting_for(rows, "user"))
    yield from (f"conflict: {describe(row)}" for row in rows if row["conflict"])
    for state, word in ((BLOCKED, "blocked"), (KEPT, "kept"), (OK, "note")):
        yield from (
            f"{word}: {row['target']}: {row['note']}" for row in rows if row["state"] == state and not row["conflict"]
        )
    unsupported: dict[str, list[str]] = {}
    for row in (row for row in rows if row["state"] == UNSUPPORTED):
        unsupported.setdefault(row["note"], []).append(row["target"])
    yield from (f"unsupported ({note}): {summarise(targets)}" for note, targets in unsupported.items())


def _next(outcome: Outcome) -> str:
    rows = outcome["rows"]
    if "Missing sudo password" in outcome["error"]:
        return "run again with -K, which asks for the password"
    if outcome["error"] and outcome["action"] not in ("audit", "verify"):
        return "mend the cause, and run again"
    guests = "; running guests need -e rt_allow_guest_restart=true as well" if outcome["libvirt"] else ""
    if any(row["state"] in (DRIFT, UNKNOWN) for row in rows):
        boots = any(row["concern"] in ("kernel", "boot") and row["state"] in (DRIFT, PENDING, UNKNOWN) for row in rows)
        return "run quietcore.linux.tune" + (
            f", with -e rt_allow_reboot=true to let it reboot{guests}" if boots else ""
        )
    if waiting_for(rows, "reboot"):
        return (
            f"run {'revert' if outcome['action'] == 'revert' else 'tune'} with "
            f"-e rt_allow_reboot=true, or reboot the host yourself and run it again{guests}"
        )
    if waiting_for(rows, "restart"):
        return "run tune with -e rt_allow_guest_restart=true, or shut the guest down and start it yourself"
    if outcome["action"] == "tune" and outcome["changed"] and not waiting_for(rows, "user"):
        return "run quietcore.linux.verify to measure"
    return ""


def outcome_lines(outcome: Outcome) -> list[str]:
    lines = list(outcome["layout"] if outcome["action"] == "plan" else outcome["layout"][:1])
    if outcome["changed"]:
        lines.append(f"changed {len(outcome['changed'])} setting(s): {summarise(outcome['changed'])}")
    elif outcome["action"] in ("tune", "revert") and not outcome["error"]:
        lines.append("changed nothing")
    elif outcome["action"] == "plan" and not any(row["state"] in (DRIFT, UNKNOWN) for row in outcome["rows"]):
        lines.append("would change nothing")
    lines += ["rebooted once"] if outcome["rebooted"] else []
    lines += [*_findings(outcome), *(f"warning: {warning}" for warning in outcome["warnings"]), *outcome["latency"]]
    lines += [f"latency not measured: {outcome['unmeasured']['reason']}"] if outcome["unmeasured"] else []
    lines += [f"FAILED: {fault_of(outcome)}"] if outcome["error"] else []
    return lines + ([f"next: {advice}"] if (advice := _next(outcome)) else [])

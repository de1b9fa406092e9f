"""A host's outcome as a few lines for a person."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from ...module_utils._engine.core.rows import Row
from ...module_utils._machine.cpus import format_cpus
from ...module_utils._machine.kernel import join_arguments
from ...module_utils._settings.model import BLOCKED, DRIFT, KEPT, OK, PENDING, UNKNOWN, UNSUPPORTED
from ...module_utils._settings.values import summarise
from .._plan.build import HostPlan
from .._plan.model import Inputs
from .._plan.resolve.guest import layout_of
from .._plan.resolve.loader import has_trial, no_trial
from .changes import actual_value, change_lines, in_words, name_of
from .outcome import Outcome, has_changed, waiting_for
from .verdict import fault_of

_MOST_DRIFT = 10
_PLANNING = ("plan", "plan revert")


class Statement(NamedTuple):
    """One thing to say about a host. Hosts that share it say it once."""

    # Empty where it stands by itself.
    heading: str
    text: str


def layout_lines(plan: HostPlan) -> list[str]:
    inputs = plan.inputs
    cpus = plan.inputs.cpus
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
    if cpus.reserved:
        lines.append(f"reserved CPUs {format_cpus(cpus.reserved)}")
    lines.append(f"boot loader {inputs.boot['loader']}; arguments: {join_arguments(plan.boot_arguments) or 'none'}")
    lines.append(_trial_line(inputs))
    return lines + [f"domain {guest.name}: {layout_of(guest)}" for guest in inputs.guests]


def _trial_line(inputs: Inputs) -> str:
    return {
        True: "a new kernel or new arguments get a trial boot",
        False: f"no trial boot: {no_trial(inputs)}",
        None: "this copy does not show whether the machine can have a trial boot; plan on the machine itself does",
    }[has_trial(inputs)]


def describe(row: Row) -> str:
    """One finding: what it is, what it should be, and the variable that decides."""
    name = name_of(row["target"])
    actual = in_words(row, actual_value(row))
    wanted = in_words(row, row["wanted"])
    if row["reverting"]:
        return f"{name}: {row['note'] or 'back to ' + wanted}"
    if row["note"] and (
        row["conflict"] or row["state"] != DRIFT or row["running"] == row["stored"] or actual == wanted
    ):
        return f"{name}: {row['note']} [{row['variable']}]"
    note = f"; {row['note']}" if row["note"] else ""
    return f"{name}: is {actual or UNKNOWN}, should be {wanted}{note} [{row['variable']}]"


def _conflicts(rows: list[Row]) -> Iterator[str]:
    """Yield a line for each conflict. What only the running kernel is known to lack may come with the next one."""
    kernel_changes = any(row["kind"] == "kernel" and row["state"] in (DRIFT, PENDING) for row in rows)
    for row in (row for row in rows if row["conflict"]):
        if kernel_changes and row["state"] == UNSUPPORTED:
            note = "the running kernel lacks it, so it is tried again after the reboot"
            yield f"pending: {describe({**row, 'note': note})}"
        else:
            yield f"conflict: {describe(row)}"


def _findings(outcome: Outcome) -> Iterator[str]:
    rows = outcome["rows"]
    if outcome["action"] in ("audit", "verify", "reboot"):
        drifting = [f"drift: {describe(row)}" for row in rows if row["state"] == DRIFT]
        yield from drifting[:_MOST_DRIFT]
        if len(drifting) > _MOST_DRIFT:
            yield f"drift: {len(drifting) - _MOST_DRIFT} more settings, which plan lists"
    for words, waiting in (
        ("a reboot", waiting_for(rows, "reboot")),
        ("a guest restart", waiting_for(rows, "restart")),
    ):
        if waiting:
            yield f"pending {words}: {summarise(name_of(row['target']) for row in waiting)}"
    yield from (f"pending: {describe(row)}" for row in waiting_for(rows, "user"))
    yield from _conflicts(rows)
    for state, word in ((BLOCKED, "blocked"), (KEPT, "kept"), (OK, "note")):
        yield from (
            f"{word}: {name_of(row['target'])}: {row['note']}"
            for row in rows
            if row["state"] == state and not row["conflict"]
        )
    unsupported: dict[str, list[str]] = {}
    for row in (row for row in rows if row["state"] == UNSUPPORTED and not row["conflict"]):
        unsupported.setdefault(row["note"], []).append(name_of(row["target"]))
    yield from (f"unsupported ({note}): {summarise(targets)}" for note, targets in unsupported.items())


def _next(outcome: Outcome) -> str:
    rows = outcome["rows"]
    if "Missing sudo password" in outcome["error"]:
        return "run again with -K, which asks for the password"
    if outcome["error"] and outcome["action"] not in ("audit", "verify"):
        return "fix the error, and run again"
    if outcome["text"]["advice"]:
        return outcome["text"]["advice"]
    guests = "; running guests need -e rt_allow_guest_restart=true as well" if outcome["host"]["has_libvirt"] else ""
    can_reboot = not outcome["host"]["is_local"]
    playbook = "revert" if outcome["action"] in ("revert", "plan revert") else "tune"
    if any(row["state"] in (DRIFT, UNKNOWN) for row in rows):
        command = (
            "quietcore.linux.tune" if playbook == "tune" else "revert without --check, with -e rt_revert_confirm=true"
        )
        boots = any(row["concern"] in ("kernel", "boot") and row["state"] in (DRIFT, PENDING, UNKNOWN) for row in rows)
        return f"run {command}" + (f"; -e rt_allow_reboot=true lets it reboot{guests}" if boots and can_reboot else "")
    if waiting_for(rows, "reboot"):
        again = " and run it again" if playbook == "revert" or outcome["host"]["has_libvirt"] else ""
        if not can_reboot:
            return "reboot the host yourself" + (f", and run {playbook} again" if again else "")
        return f"run {playbook} with -e rt_allow_reboot=true, or reboot the host yourself{again}{guests}"
    if waiting_for(rows, "restart"):
        return f"run {playbook} with -e rt_allow_guest_restart=true, or shut the guest down and start it yourself"
    if any(row["conflict"] for row in rows):
        return "remove the cause of each conflict, then run quietcore.linux.tune"
    if outcome["action"] == "tune" and has_changed(outcome) and not waiting_for(rows, "user"):
        return "run quietcore.linux.verify to measure"
    return ""


def _changes(outcome: Outcome) -> Iterator[Statement]:
    if outcome["action"] in _PLANNING:
        differing = [row for row in outcome["rows"] if row["state"] in (DRIFT, UNKNOWN)]
        verb = "would set" if any(row["state"] == UNKNOWN for row in differing) else "would change"
        yield from map(Statement._make, change_lines(differing, verb))
        if not differing and not outcome["error"]:
            yield Statement("", "would change nothing")
        return
    yield from map(Statement._make, change_lines(outcome["changes"], "changed"))
    settings = {row["target"] for row in outcome["changes"]}
    if others := [name for name in outcome["changed"] if name not in settings]:
        yield Statement("", f"changed {', '.join(others)}")
    if outcome["action"] in ("tune", "revert") and not has_changed(outcome) and not outcome["error"]:
        yield Statement("", "changed nothing")


def statements(outcome: Outcome) -> list[Statement]:
    layout = outcome["text"]["layout"] if outcome["action"] == "plan" else outcome["text"]["layout"][:1]
    rest = ["rebooted once"] if outcome["rollout"]["rebooted"] else []
    rest += (
        ["ended its turn in an interrupted rollout"]
        if outcome["rollout"]["resumed"] and outcome["rollout"]["turns_ended"]
        else []
    )
    rest += [
        *_findings(outcome),
        *(f"warning: {warning}" for warning in outcome["text"]["warnings"]),
        *outcome["text"]["latency"],
    ]
    if outcome["text"]["latency_verdict"] and not outcome["evidence"]["held"]:
        rest.append(outcome["text"]["latency_verdict"])
    rest += [f"wrote {path}" for path in outcome["text"]["written"]]
    rest += (
        [f"latency not measured: {outcome['evidence']['unmeasured']['reason']}"]
        if outcome["evidence"]["unmeasured"]
        else []
    )
    rest += [f"FAILED: {fault_of(outcome)}"] if outcome["error"] else []
    rest += [f"next: {advice}"] if (advice := _next(outcome)) else []
    return [*(Statement("", text) for text in layout), *_changes(outcome), *(Statement("", text) for text in rest)]


def as_lines(told: Iterable[Statement]) -> Iterator[str]:
    for heading, members in groupby(told, lambda statement: statement.heading):
        texts = [line for statement in members for line in statement.text.split("\n")]
        yield from [heading, *(f"  {text}" for text in texts)] if heading else texts


def outcome_lines(outcome: Outcome) -> list[str]:
    return list(as_lines(statements(outcome)))

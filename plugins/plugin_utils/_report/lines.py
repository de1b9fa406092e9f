"""Turns a host's outcome into lines for the console."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby

from ...module_utils._engine.core.rows import Row
from ...module_utils._machine.cpus import format_cpus
from ...module_utils._machine.kernel import join_arguments
from ...module_utils._settings.model import BLOCKED, DRIFT, KEPT, OK, PENDING, UNKNOWN, UNSUPPORTED
from ...module_utils._settings.values import summarise
from .._plan.build import HostPlan
from .._plan.input.arguments import removed_arguments
from .._plan.resolve.guest import layout_of
from .._plan.resolve.loader import has_trial, no_trial
from .changes import Statement, actual_value, brief_change_lines, change_lines, in_words, name_of
from .outcome import Outcome, has_changed, not_live, waiting_for
from .verdict import fault_of

_MOST_DRIFT = 10
_PLANNING = ("plan", "plan revert")


def layout_lines(plan: HostPlan) -> list[str]:
    """Return the lines that describe a plan's layout: its CPUs, kernel, boot arguments and guests."""
    inputs = plan.inputs
    cpus = inputs.cpus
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
    if removed := removed_arguments(inputs.options["rt_boot_remove_args"]):
        lines[-1] += f"; without {join_arguments(removed)}"
    if trial := has_trial(inputs):
        lines.append("a new kernel or new arguments get a trial boot")
    elif trial is None:
        lines.append(
            "this copy does not show whether the machine can have a trial boot; plan on the machine itself does"
        )
    else:
        lines.append(f"no trial boot: {no_trial(inputs)}")
    return lines + [f"domain {guest.name}: {layout_of(guest)}" for guest in inputs.guests]


def describe(row: Row) -> str:
    """Format a setting's finding as a line: its actual value, its wanted value, and the variable that decides it."""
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


def _conflict_lines(rows: list[Row]) -> Iterator[str]:
    """Yield a line for each conflict. A feature that the running kernel lacks is only pending if a new one is due."""
    kernel_changes = any(row["kind"] == "kernel" and row["state"] in (DRIFT, PENDING) for row in rows)
    for row in (row for row in rows if row["conflict"]):
        if kernel_changes and row["state"] == UNSUPPORTED:
            note = "the running kernel lacks it, so it is tried again after the reboot"
            yield f"pending: {describe({**row, 'note': note})}"
        else:
            yield f"conflict: {describe(row)}"


def _finding_lines(outcome: Outcome, brief: bool) -> Iterator[str]:
    """Yield the lines for a host's settings that have drifted, are pending, conflict, or have a note."""
    rows = outcome["rows"]
    if brief and outcome["host"]["is_untuned"] and not outcome["error"]:
        yield f"not tuned yet: {len(not_live(rows))} settings differ from the plan, which -v lists"
        return
    if outcome["action"] in ("audit", "verify", "reboot"):
        drifting = [row for row in rows if row["state"] == DRIFT]
        shown = [
            row
            for index, row in enumerate(drifting)
            if not brief or index < _MOST_DRIFT or row["variable"] in outcome["named"]
        ]
        yield from (f"drift: {describe(row)}" for row in shown)
        if folded := len(drifting) - len(shown):
            yield f"drift: {folded} more settings, which -v lists"
    if waiting := waiting_for(rows, "reboot"):
        yield f"pending a reboot: {', '.join(name_of(row['target']) for row in waiting)}"
    if waiting := waiting_for(rows, "restart"):
        yield f"pending a guest restart: {', '.join(name_of(row['target']) for row in waiting)}"
    yield from (f"pending: {describe(row)}" for row in waiting_for(rows, "user"))
    yield from _conflict_lines(rows)
    for state, word in ((BLOCKED, "blocked"), (KEPT, "kept"), (OK, "note")):
        for row in rows:
            if row["state"] == state and not row["conflict"]:
                yield f"{word}: {name_of(row['target'])}: {row['note']}"
    yield from (f"unknown: {describe(row)}" for row in rows if row["state"] == UNKNOWN and row["note"])
    unsupported: dict[str, list[str]] = {}
    for row in (row for row in rows if row["state"] == UNSUPPORTED and not row["conflict"]):
        unsupported.setdefault(row["note"], []).append(name_of(row["target"]))
    for note, targets in unsupported.items():
        yield f"unsupported ({note}): {summarise(targets, 2 if brief else len(targets))}"


def _next_step(outcome: Outcome) -> str:
    """Return advice on what the user should do next for a host, or "" if there is nothing to do."""
    rows = outcome["rows"]
    if "Missing sudo password" in outcome["error"]:
        return "run again with -K, which asks for the password"
    if outcome["error"] and outcome["action"] not in ("audit", "verify", "assess"):
        return "fix the error, and run again"
    if outcome["text"]["advice"]:
        return outcome["text"]["advice"]
    if outcome["host"]["is_untuned"]:
        return "run quietcore.linux.plan to see what tune would change"
    guests = "; running guests need -e rt_allow_guest_restart=true as well" if outcome["host"]["has_libvirt"] else ""
    can_reboot = not outcome["host"]["is_local"]
    playbook = "revert" if outcome["action"] in ("revert", "plan revert") else "tune"
    if any(row["state"] == DRIFT or (row["state"] == UNKNOWN and outcome["action"] in _PLANNING) for row in rows):
        commands = {"tune": "quietcore.linux.tune", "revert": "revert without --check, with -e rt_revert_confirm=true"}
        boots = any(row["concern"] in ("kernel", "boot") and row["state"] in (DRIFT, PENDING, UNKNOWN) for row in rows)
        reboot = f"; -e rt_allow_reboot=true lets it reboot{guests}" if boots and can_reboot else ""
        return f"run {commands[playbook]}{reboot}"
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


def _change_statements(outcome: Outcome, brief: bool) -> Iterator[Statement]:
    """Yield the statements on what a run has changed on a host, or for a plan what it would change."""
    if outcome["action"] in _PLANNING:
        differing = [row for row in outcome["rows"] if row["state"] in (DRIFT, UNKNOWN)]
        verb = "would set" if any(row["state"] == UNKNOWN for row in differing) else "would change"
        if brief and outcome["action"] == "plan":
            yield from brief_change_lines(differing, verb, outcome["named"])
        else:
            yield from change_lines(differing, verb)
        if not differing and not outcome["error"]:
            yield Statement("", "would change nothing")
        return
    yield from change_lines(outcome["changes"], "changed")
    settings = {row["target"] for row in outcome["changes"]}
    if others := [name for name in outcome["changed"] if name not in settings]:
        yield Statement("", f"changed {', '.join(others)}")
    if outcome["action"] in ("tune", "revert") and not has_changed(outcome) and not outcome["error"]:
        yield Statement("", "changed nothing")


def _closing_lines(outcome: Outcome, brief: bool) -> Iterator[str]:
    """Yield the lines that follow a host's changes: its reboot, findings, warnings, latency, and the next step."""
    rollout, evidence, text = outcome["rollout"], outcome["evidence"], outcome["text"]
    if rollout["rebooted"]:
        yield "rebooted once"
    if rollout["resumed"] and rollout["turns_ended"]:
        yield "ended its turn in an interrupted rollout"
    yield from text["assessment"]
    yield from _finding_lines(outcome, brief)
    yield from (f"warning: {warning}" for warning in text["warnings"])
    yield from text["latency"]
    if text["latency_verdict"] and not evidence["held"]:
        yield text["latency_verdict"]
    yield from (f"wrote {path}" for path in text["written"])
    if evidence["unmeasured"]:
        yield f"latency not measured: {evidence['unmeasured']['reason']}"
    if outcome["error"]:
        yield f"FAILED: {fault_of(outcome)}"
    if advice := _next_step(outcome):
        yield f"next: {advice}"


def statements(outcome: Outcome, brief: bool) -> Iterator[Statement]:
    """Yield what the console says about a host: its layout, changes and findings. `brief` only counts our defaults."""
    layout = outcome["text"]["layout"] if outcome["action"] == "plan" else outcome["text"]["layout"][:1]
    yield from (Statement("", line) for line in layout)
    yield from _change_statements(outcome, brief)
    yield from (Statement("", line) for line in _closing_lines(outcome, brief))


def as_lines(told: Iterable[Statement]) -> Iterator[str]:
    """Yield statements as console lines, indented under their shared headings."""
    for heading, members in groupby(told, lambda statement: statement.heading):
        texts = [line for statement in members for line in statement.text.split("\n")]
        yield from [heading, *(f"  {text}" for text in texts)] if heading else texts


def outcome_lines(outcome: Outcome, brief: bool = False) -> list[str]:
    return list(as_lines(statements(outcome, brief)))

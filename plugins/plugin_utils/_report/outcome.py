"""What the steps have found and done on one host."""

from __future__ import annotations

from typing import Literal, TypedDict

from ...module_utils._engine.core.rows import Row
from ...module_utils._settings.model import DRIFT, OK, PENDING, Need
from .._plan.model import MachineKind

Status = Literal["unreachable", "failed", "drift", "unmeasured", "skipped", "pending", "changed", "ok"]

# What a host was last asked for. Empty until a step has reached it. Check mode plans, in place of tuning or reverting.
Action = Literal["", "plan", "plan revert", "tune", "audit", "verify", "revert", "reboot", "capture"]


class RtResult(TypedDict):
    """The variable rt_result. What this run has not planned or measured is None."""

    isolated_cpus: list[int] | None
    housekeeping_cpus: list[int] | None
    reserved_cpus: list[int] | None
    free_cpus: list[int] | None
    boot_args: list[str] | None
    domains: dict[str, dict[str, list[int]]] | None
    reboot_pending: bool
    passed: bool | None
    max_us: float | None


class Verdict(TypedDict):
    status: Status
    # None where it does not fail, but nothing was proved either.
    passed: bool | None
    # Why it did not pass.
    reason: str
    # It has no result of its own, and needs none: tags left it out, or its guests' results stand for it.
    exempt: bool


class Unmeasured(TypedDict):
    reason: str
    # It fails no run: the gate is off, this is check mode or a container, or tags have narrowed a site.
    excused: bool
    # On a hypervisor, the inventory's guests that have its isolated CPUs.
    guests: list[str]


class Turn(TypedDict):
    """A host's part in a rollout."""

    # An earlier rollout left it in its turn.
    resumed: bool
    # Guests that we shut down are still off.
    guests_down: bool
    on_trial: bool


class Outcome(TypedDict):
    action: Action
    machine_kind: MachineKind | None
    concerns: list[str]
    layout: list[str]
    # The findings that are worth a word, and the settings that were changed.
    rows: list[Row]
    changes: list[Row]
    # The names of those settings, and of what else was changed.
    changed: list[str]
    warnings: list[str]
    # The verdict of a measurement.
    latency: list[str]
    # The last of those lines, while the user's tasks after the measurement can still fail it.
    held: str
    # What the measurement's evidence did not show.
    assumed: list[str]
    # What a step has written on the controller, and what to do next where the findings do not tell.
    written: list[str]
    advice: str
    # The guests that this run has started.
    started: list[str]
    # Without libvirt there are no guests to ask about.
    libvirt: bool
    # The run is on the host itself, which it therefore never reboots.
    is_local: bool
    reboot: bool
    turn: Turn
    # These four outlast a role.
    result: RtResult
    concerns_to_reboot: list[str]
    turns_ended: list[int]
    reboots_begun: int
    rebooted: bool
    # The evidence, without which nothing passes: it was held against its plan, or a whole measurement was read.
    checked: bool
    measured: Literal["", "judged", "unjudged"]
    # What it was judged by came from a file: an output in rt_verify_from, or for an audit a capture.
    imported: bool
    # Or why there is no evidence.
    unmeasured: Unmeasured | None
    skipped: str
    # Ansible could start an action for it, so its connection variables are sound.
    usable: bool
    max_us: float | None
    limit_us: float | None
    # The step that was begun and has not ended.
    unfinished: Literal["", "reboot", "measurement"]
    unreachable: bool
    error: str
    # Given by the summary of a playbook.
    verdict: Verdict | None


def new_result() -> RtResult:
    return RtResult(
        isolated_cpus=None,
        housekeeping_cpus=None,
        reserved_cpus=None,
        free_cpus=None,
        boot_args=None,
        domains=None,
        reboot_pending=False,
        passed=None,
        max_us=None,
    )


def new_outcome() -> Outcome:
    return Outcome(
        action="",
        machine_kind=None,
        concerns=[],
        layout=[],
        rows=[],
        changes=[],
        changed=[],
        warnings=[],
        latency=[],
        held="",
        assumed=[],
        written=[],
        advice="",
        started=[],
        libvirt=False,
        is_local=False,
        reboot=False,
        turn=Turn(resumed=False, guests_down=False, on_trial=False),
        result=new_result(),
        concerns_to_reboot=[],
        turns_ended=[],
        reboots_begun=0,
        rebooted=False,
        checked=False,
        measured="",
        imported=False,
        unmeasured=None,
        skipped="",
        usable=False,
        max_us=None,
        limit_us=None,
        unfinished="",
        unreachable=False,
        error="",
        verdict=None,
    )


def start_afresh(outcome: Outcome) -> None:
    """For the next role in a user's own play."""
    fresh = new_outcome()
    fresh["result"] = outcome["result"]
    fresh["concerns_to_reboot"] = outcome["concerns_to_reboot"]
    fresh["turns_ended"] = outcome["turns_ended"]
    fresh["reboots_begun"] = outcome["reboots_begun"]
    outcome.update(fresh)


def note_rows(outcome: Outcome, rows: list[Row]) -> None:
    """These findings replace the earlier ones. Changes add up."""
    rows = [{**row, "diff": None} for row in rows]
    earlier = set(outcome["changed"])
    changes = {row["target"]: row for row in rows if row["changed"] and row["target"] not in earlier}
    outcome["changes"] += changes.values()
    outcome["changed"] += changes
    outcome["rows"] = [row for row in rows if row["state"] != OK or row["note"]]
    not_looked_at = set(outcome["concerns_to_reboot"]) - {row["concern"] for row in rows} - set(outcome["concerns"])
    outcome["concerns_to_reboot"] = sorted(not_looked_at | {row["concern"] for row in waiting_for(rows, "reboot")})
    outcome["result"]["reboot_pending"] = bool(outcome["concerns_to_reboot"])


def not_live(rows: list[Row]) -> list[Row]:
    return [row for row in rows if row["state"] in (DRIFT, PENDING) or row["conflict"]]


def waiting_for(rows: list[Row], need: Need) -> list[Row]:
    return [row for row in rows if row["state"] == PENDING and row["needs"] == need]


def has_changed(outcome: Outcome) -> bool:
    """A turn in a rollout reboots or undrains the host, even where every setting was stored already."""
    return bool(outcome["changed"] or outcome["turns_ended"])

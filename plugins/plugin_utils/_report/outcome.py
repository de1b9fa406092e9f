"""What the steps have found and done on one host."""

from __future__ import annotations

from typing import Literal, TypedDict

from ...module_utils._engine.items import Row
from ...module_utils._settings.model import DRIFT, OK, PENDING

Status = Literal["unreachable", "failed", "drift", "unmeasured", "skipped", "pending", "changed", "ok"]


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
    # "plan" also stands for check mode. Empty until a step has reached the host.
    action: str
    machine_kind: str
    concerns: list[str]
    layout: list[str]
    # The findings that are worth a word, and those that were changed.
    rows: list[Row]
    changed: list[str]
    warnings: list[str]
    # The verdict of a measurement.
    latency: list[str]
    # The guests that this run has started.
    started: list[str]
    # Without libvirt there are no guests to ask about.
    libvirt: bool
    reboot: bool
    turn: Turn
    # These two last for a whole play, which can have several rollouts.
    turns_ended: list[int]
    reboots_begun: int
    rebooted: bool
    # The evidence, without which nothing passes: it was held against its plan, or a whole measurement was read.
    checked: bool
    measured: Literal["", "judged", "unjudged"]
    # Or why there is none.
    unmeasured: Unmeasured | None
    skipped: str
    # Ansible could start an action for it, so its connection variables are sound.
    usable: bool
    max_us: float | None
    limit_us: float | None
    # The step that was begun and has not ended.
    unfinished: str
    unreachable: bool
    error: str
    # Given by the summary of a playbook.
    verdict: Verdict | None


def new_outcome() -> Outcome:
    return Outcome(
        action="",
        machine_kind="",
        concerns=[],
        layout=[],
        rows=[],
        changed=[],
        warnings=[],
        latency=[],
        started=[],
        libvirt=False,
        reboot=False,
        turn=Turn(resumed=False, guests_down=False, on_trial=False),
        turns_ended=[],
        reboots_begun=0,
        rebooted=False,
        checked=False,
        measured="",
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


def note_rows(outcome: Outcome, rows: list[Row]) -> None:
    outcome["changed"] = list(dict.fromkeys(outcome["changed"] + [row["target"] for row in rows if row["changed"]]))
    outcome["rows"] = [
        {name: value for name, value in row.items() if name != "diff"}
        for row in rows
        if row["state"] != OK or row["note"]
    ]


def not_live(rows: list[Row]) -> list[Row]:
    return [row for row in rows if row["state"] in (DRIFT, PENDING) or row["conflict"]]


def waiting_for(rows: list[Row], need: str) -> list[Row]:
    return [row for row in rows if row["state"] == PENDING and row["needs"] == need]

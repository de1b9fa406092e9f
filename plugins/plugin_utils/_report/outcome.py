"""What the steps have found and done on one host."""

# The types are read at run time, and the tests run this on Python 3.9, so `Optional` stands for `| None`.
from typing import Any, Literal, Optional, TypedDict, cast, get_args, get_origin

from ...module_utils._engine.core.rows import Row
from ...module_utils._settings.model import DRIFT, OK, PENDING, Need
from .._plan.model import MachineKind

Status = Literal["unreachable", "failed", "drift", "unmeasured", "skipped", "pending", "changed", "ok"]

# What a host was last asked for. Empty until a step has reached it. Check mode plans, in place of tuning or reverting.
Action = Literal["", "plan", "plan revert", "tune", "audit", "verify", "revert", "reboot", "capture", "assess"]


class RtResult(TypedDict):
    """The variable rt_result. What this run has not planned or measured is None."""

    isolated_cpus: Optional[list[int]]
    housekeeping_cpus: Optional[list[int]]
    reserved_cpus: Optional[list[int]]
    free_cpus: Optional[list[int]]
    boot_args: Optional[list[str]]
    domains: Optional[dict[str, dict[str, list[int]]]]
    reboot_pending: bool
    passed: Optional[bool]
    max_us: Optional[float]


class Verdict(TypedDict):
    """Whether a host has passed a run, and if not, why."""

    status: Status
    # None where it does not fail, but nothing was proved either.
    passed: Optional[bool]
    # Why it did not pass.
    reason: str
    # It has no result of its own, and needs none: tags left it out, or its guests' results stand for it.
    exempt: bool


class Unmeasured(TypedDict):
    """Why a host was not measured, and what can stand in for its measurement."""

    reason: str
    # It fails no run: the gate is off, this is check mode or a container, or tags have narrowed a site.
    excused: bool
    # On a hypervisor, the inventory's guests that have its isolated CPUs.
    guests: list[str]


class HostFacts(TypedDict):
    """What the steps have learnt about the host itself."""

    machine_kind: Optional[MachineKind]
    # Without libvirt there are no guests to ask about.
    has_libvirt: bool
    # It was to be measured, and we have never tuned it.
    is_untuned: bool
    # We have changed the files of its kubelet.
    has_kubelet: bool
    # The run is on the host itself, which it therefore never reboots.
    is_local: bool
    # Ansible could start an action for the host, so its connection variables are sound.
    usable: bool


class RolloutState(TypedDict):
    """A host's part in a rollout, which reboots the hosts in turn."""

    # The host waits for its turn.
    due: bool
    # It may restart its kubelet in that turn, and may not reboot.
    without_reboot: bool
    # Its turn has begun, and has not ended.
    in_turn: bool
    # A measurement now is the rollout's gate: it ignores tags, and keeps the outcome so far.
    verify_is_gate: bool
    # An earlier rollout left the host in its turn.
    resumed: bool
    # Another host's failure has kept it from its turn.
    held_back: bool
    on_trial: bool
    rebooted: bool
    # Guests that we shut down are still off.
    guests_down: bool
    started_guests: list[str]
    # These three outlast a role.
    concerns_to_reboot: list[str]
    turns_ended: list[int]
    reboots_begun: int


class HostEvidence(TypedDict):
    """What this run has proved about a host. Nothing passes unless it is `checked` or `measured`."""

    # The host was compared with its plan.
    checked: bool
    # A measurement has begun, and is not judged yet.
    measuring: bool
    # A whole measurement was read.
    measured: Literal["", "judged", "unjudged"]
    # The user's tasks after the measurement can still fail it.
    held: bool
    # The evidence came from a file: an output in rt_verify_from, or for an audit a capture.
    imported: bool
    # The host was measured as it is, by rt_verify_require_tuning: false.
    tuning_unchecked: bool
    unmeasured: Optional[Unmeasured]
    # What the measurement did not show.
    assumed: list[str]
    max_us: Optional[float]
    limit_us: Optional[float]


class HostText(TypedDict):
    """The lines to show for a host. No step decides anything by them."""

    layout: list[str]
    assessment: list[str]
    warnings: list[str]
    # The figures of a measurement or a watch, and the line that ends a measurement which has not failed.
    latency: list[str]
    latency_verdict: str
    # The verdicts of an experiment, which end the console's summary.
    comparison: list[str]
    # The paths that a step has written on the controller.
    written: list[str]
    # What to do next, where the findings do not tell.
    advice: str


class Outcome(TypedDict):
    """What the steps of a run have found and done on one host."""

    action: Action
    concerns: list[str]
    # The findings that are worth a word, and the settings that were changed.
    rows: list[Row]
    changes: list[Row]
    # The names of those settings, and of what else was changed.
    changed: list[str]
    # Those of an assessment, as assessment.json has them.
    findings: list[dict[str, Any]]
    # The variables whose settings the inventory asks for by name. The console never folds those away.
    named: list[str]
    host: HostFacts
    rollout: RolloutState
    evidence: HostEvidence
    text: HostText
    # This outlasts a role.
    result: RtResult
    # Why the host was left out, or why it failed.
    skipped: str
    error: str
    unreachable: bool
    # Given by the summary of a playbook.
    verdict: Optional[Verdict]


def _empty(kind: Any) -> Any:
    """Return the empty value of a type: None where that is allowed, and for a TypedDict the empty value of each key."""
    if type(None) in get_args(kind):
        return None
    if hasattr(kind, "__required_keys__"):
        return {key: _empty(field) for key, field in kind.__annotations__.items()}
    return "" if get_origin(kind) is Literal else kind()


def new_outcome() -> Outcome:
    """Return the outcome of a host that no step has reached."""
    return cast("Outcome", _empty(Outcome))


def start_afresh(outcome: Outcome) -> None:
    """Reset a host's outcome for the next role in a user's own play. rt_result and the record of reboots stay."""
    fresh = new_outcome()
    fresh["result"] = outcome["result"]
    for key in ("concerns_to_reboot", "turns_ended", "reboots_begun"):
        fresh["rollout"][key] = outcome["rollout"][key]
    outcome.update(fresh)


def unfinished_work(outcome: Outcome) -> Literal["", "reboot", "measurement"]:
    """Return the word for the work that a host has begun and not ended, or an empty string."""
    if outcome["rollout"]["in_turn"]:
        return "reboot"
    return "measurement" if outcome["evidence"]["measuring"] else ""


def note_rows(outcome: Outcome, rows: list[Row]) -> None:
    """Replace an outcome's findings with these rows, add their changes, and note which concerns need a reboot."""
    rows = [{**row, "diff": None} for row in rows]
    earlier = set(outcome["changed"])
    changes = {row["target"]: row for row in rows if row["changed"] and row["target"] not in earlier}
    outcome["changes"] += changes.values()
    outcome["changed"] += changes
    outcome["rows"] = [row for row in rows if row["state"] != OK or row["note"]]
    not_looked_at = (
        set(outcome["rollout"]["concerns_to_reboot"]) - {row["concern"] for row in rows} - set(outcome["concerns"])
    )
    outcome["rollout"]["concerns_to_reboot"] = sorted(
        not_looked_at | {row["concern"] for row in waiting_for(rows, "reboot")}
    )
    outcome["result"]["reboot_pending"] = bool(outcome["rollout"]["concerns_to_reboot"])


def not_live(rows: list[Row]) -> list[Row]:
    """Return the rows of settings that are not in effect: they have drifted, are pending, or have a conflict."""
    return [row for row in rows if row["state"] in (DRIFT, PENDING) or row["conflict"]]


def waiting_for(rows: list[Row], need: Need) -> list[Row]:
    """Return the pending rows that wait for `need`: a reboot, a guest's restart, or the user."""
    return [row for row in rows if row["state"] == PENDING and row["needs"] == need]


def kubelet_is_outdated(rows: list[Row]) -> bool:
    """Return whether the kubelet waits for a restart."""
    return any(row["kind"] == "kubelet" and row["activity"] == "outdated" for row in rows)


def has_changed(outcome: Outcome) -> bool:
    """Return whether the run has changed the host. A turn in a rollout counts, since it reboots or undrains it."""
    return bool(outcome["changed"] or outcome["rollout"]["turns_ended"])

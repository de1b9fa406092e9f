"""Whether a host takes part in the rollout, which reboots the hosts in turn."""

from __future__ import annotations

from ....module_utils._errors import RtError
from ..._options import refuse, within
from ..._plan.input.batches import batch_size
from ..._report.outcome import Outcome, kubelet_is_outdated, waiting_for
from ..session.session import Session
from ..verify import untuned

# In a host's folder of reports, from the start of its turn until it is known to be back.
IN_TURN = "in-turn"


def check_rollout(session: Session) -> None:
    """Check the variables of a rollout. They are used late, and a mistake in them must stop the first write."""
    options = session.options
    batch_size(options["rt_serial"], 1)
    within("rt_max_reboots", options["rt_max_reboots"] or 0, low=0, high=10**6)
    for variable in ("rt_reboot_drain_tasks", "rt_reboot_undrain_tasks"):
        session.task_file(variable)
    if options["rt_reboot_verify"] and options["rt_verify_from"]:
        raise refuse("rt_verify_from", options["rt_verify_from"], "rt_reboot_verify has to measure. Unset one of them.")
    untuned.refuse_after_tuning(session, is_gate=options["rt_reboot_verify"])
    if may_reboot(session):
        _require_linear(session, "rt_allow_reboot")


def _require_linear(session: Session, subject: str) -> None:
    if session.strategy.endswith(("free", "host_pinned")):
        raise RtError(
            f"{subject}: hosts cannot take turns under the strategy {session.strategy}. "
            "Give this play strategy: linear."
        )


def may_reboot(session: Session) -> bool:
    """Return whether rt_allow_reboot and the tags allow a reboot, outside check mode."""
    return bool(session.options["rt_allow_reboot"] and session.selected("rt_reboot") and not session.check_mode)


def has_reboot_in_turn(outcome: Outcome) -> bool:
    """Return whether a host's turn in the rollout includes a reboot."""
    return bool(waiting_for(outcome["rows"], "reboot")) and not outcome["rollout"]["without_reboot"]


def decide_turn(session: Session, in_turn: bool) -> None:
    """Make the host due for the rollout if it may have the reboot, or else the kubelet's restart, that it needs."""
    decide_kubelet_restart(session, in_turn and not waiting_for(session.outcome["rows"], "reboot"))
    _decide_reboot(session, in_turn)


def decide_kubelet_restart(session: Session, in_turn: bool) -> None:
    """Make a node due for a turn without a reboot, if its kubelet needs a restart and has consent for it."""
    outcome = session.outcome
    is_needed = kubelet_is_outdated(outcome["rows"]) or (in_turn and outcome["host"]["has_kubelet"])
    if is_needed and (may_reboot(session) or (session.options["rt_allow_disruption"] and not session.check_mode)):
        _require_linear(session, "the kubelet's restart")
        outcome["rollout"].update({"due": True, "without_reboot": True, "resumed": in_turn})
        session.result.update(reboot=True)


def _decide_reboot(session: Session, in_turn: bool) -> None:
    """Make the host due for the rollout if it needs a reboot and may have one. Otherwise warn where it helps.

    A host that an interrupted rollout left in its turn is due again, even with nothing to reboot for.
    """
    outcome = session.outcome
    options = session.options
    allowed = may_reboot(session)
    needed = bool(waiting_for(outcome["rows"], "reboot"))
    if not in_turn and not session.check_mode:
        (session.folder / IN_TURN).unlink(missing_ok=True)
    if in_turn and not allowed and not outcome["rollout"]["resumed"]:
        session.warnings.append(
            "an interrupted rollout may have left it drained. Run again with -e rt_allow_reboot=true"
        )
    if not allowed or not (needed or in_turn):
        return
    if needed and session.is_local:
        session.warnings.append(
            "not rebooted: this run is on the host itself, as with ansible-pull. Reboot it yourself"
        )
    elif (
        needed
        and outcome["host"]["has_libvirt"]
        and not options["rt_allow_guest_restart"]
        and (running := session.ask("guests", step="list")["running"])
    ):
        session.warnings.append(
            f"not rebooted under the running domain {', '.join(running)}: "
            "that needs -e rt_allow_guest_restart=true as well"
        )
    else:
        outcome["rollout"].update({"due": True, "without_reboot": False, "resumed": in_turn})
        session.result.update(reboot=True)

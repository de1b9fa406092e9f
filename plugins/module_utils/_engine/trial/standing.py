"""How the trial boot stands, for the controller."""

from __future__ import annotations

from ..._machine.host import Host
from ..messages import Reply, TrialStage
from .removed_kernels import has_lost_the_trials_kernel, replacement_for_known
from .state import State, read_record, read_state

_STAGES: dict[State, TrialStage] = {
    State.NONE: "",
    State.HELD: "held",
    State.INTERRUPTED: "held",
    State.STAGED: "staged",
    State.TIMED: "staged",
    State.WATCHED: "running",
    State.UNWATCHED: "running",
    State.RETURNED: "returned",
}


def describe_trial(host: Host) -> Reply:
    """Return the reply's fields that say how the trial boot stands. The host must have a trial's record."""
    state = read_state(host)
    record = read_record(host)
    return Reply(
        trial=_STAGES[state],
        trial_timed=state is State.TIMED,
        trial_watched=state is State.WATCHED,
        trial_fault=record.get("fault", ""),
        trial_lacks_kernel=bool(replacement_for_known(host, record)) or has_lost_the_trials_kernel(host, record),
    )

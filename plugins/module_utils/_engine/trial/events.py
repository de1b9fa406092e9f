"""What each event does in each state of the trial boot.

A new kernel or new arguments are booted once, and become the default only when that boot has passed.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

from ..._settings.model import Context
from .ending import clear_if_needless, keep, refuse, spend, stop_timer
from .fallback import bring_back_late, bring_back_new, bring_back_old, end_fallback, fall_back_late
from .staging import arm_unwatched, hold, mend, offer, renew, set_deadline
from .state import EventStep, State, read_state


class Event(Enum):
    BOOTED = "the boot-time run begins"
    KEEPER_STARTED = "the keeper begins, once TuneD and libvirt run"
    KERNELS_CHANGED = "a kernel may have been removed"
    APPLYING = "a run is about to apply its plans"
    WRITING = "a run is about to write to the loader"
    WRITTEN = "a run has applied the plans of the kernel or its arguments"
    RETRY = "a run that cannot reboot asks for another trial"
    REBOOTING = "a play is about to reboot the host, and to wait for it"
    CALLED_OFF = "that reboot did not take place"
    REACHED = "a play has reached the host"
    PASSED = "a play or the keeper finds this boot in order"
    FAILED = "the keeper gives up on this boot"


Action = Callable[[EventStep], None]
_NONE = (State.NONE,)
_BEFORE_THE_BOOT = (State.HELD, State.STAGED, State.TIMED)
_RUNNING = (State.WATCHED, State.UNWATCHED)
_FALLEN_BACK = (State.RETURNED, State.INTERRUPTED)
_ANY_TRIAL = _BEFORE_THE_BOOT + _RUNNING + _FALLEN_BACK

# For each event, every state once, with the actions that it takes in order.
TABLE: Mapping[Event, Mapping[tuple[State, ...], tuple[Action, ...]]] = {
    Event.BOOTED: {_RUNNING: (bring_back_new,), _FALLEN_BACK: (bring_back_old,), _NONE + _BEFORE_THE_BOOT: ()},
    Event.KEEPER_STARTED: {
        _BEFORE_THE_BOOT: (mend,),
        _RUNNING: (spend, mend, bring_back_late),
        _FALLEN_BACK: (spend, mend, fall_back_late),
        _NONE: (),
    },
    Event.KERNELS_CHANGED: {_ANY_TRIAL: (mend,), _NONE: ()},
    Event.APPLYING: {_ANY_TRIAL + _NONE: (end_fallback,)},
    Event.WRITING: {_ANY_TRIAL: (mend, hold), _NONE: (hold,)},
    Event.WRITTEN: {
        (State.HELD, State.INTERRUPTED): (offer,),
        (State.STAGED,): (renew, clear_if_needless),
        (State.TIMED, State.RETURNED, *_RUNNING): (clear_if_needless,),
        _NONE: (),
    },
    Event.RETRY: {_FALLEN_BACK: (hold, offer), _NONE + _BEFORE_THE_BOOT + _RUNNING: ()},
    Event.REBOOTING: {_ANY_TRIAL: (mend, set_deadline), _NONE: (set_deadline,)},
    Event.CALLED_OFF: {
        (State.TIMED,): (arm_unwatched,),
        (State.HELD, State.STAGED, *_NONE, *_RUNNING, *_FALLEN_BACK): (),
    },
    Event.REACHED: {_RUNNING + _FALLEN_BACK: (stop_timer,), _NONE + _BEFORE_THE_BOOT: ()},
    Event.PASSED: {_RUNNING: (keep,), _NONE + _BEFORE_THE_BOOT + _FALLEN_BACK: ()},
    Event.FAILED: {(State.UNWATCHED,): (refuse,), (State.WATCHED, *_NONE, *_BEFORE_THE_BOOT, *_FALLEN_BACK): ()},
}


def handle(context: Context, event: Event, **details: Any) -> EventStep:
    """Take the trial boot's actions for an event, and return their step. Hold the lock, except for REACHED."""
    step = EventStep(context, read_state(context.host), **details)
    (actions,) = (actions for states, actions in TABLE[event].items() if step.state in states)
    for action in actions:
        action(step)
    return step


def keep_if_live(context: Context) -> bool:
    """Make the running trial boot the default if its kernel and arguments are live, and return whether it was."""
    return handle(context, Event.PASSED).state in _RUNNING and read_state(context.host) is State.NONE

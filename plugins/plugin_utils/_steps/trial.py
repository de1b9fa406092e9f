"""The controller's side of a trial boot."""

from __future__ import annotations

import shlex

from ...module_utils._engine.requests import Message
from ...module_utils._engine.state import TRIAL_TIMER
from ...module_utils._errors import RtError
from .session import Session

_RETURNED = (
    "an earlier trial boot was not kept, so the host is on its old entry and stays there. "
    "Run tune with -e rt_allow_reboot=true to try again, or with -e rt_boot_trial=false to do without a trial"
)


def watch(session: Session) -> bool:
    """True if the coming reboot is a trial."""
    seconds = session.options["rt_reboot_timeout"]
    return session.ask("trial", step="watch", seconds=seconds).get("trial") == "staged"


def unwatch(session: Session) -> None:
    session.ask("trial", step="unwatch")


def arrival_command(session: Session) -> str:
    """Ansible ends a task for a whole batch before it starts the next. So the reboot itself stops each host's timer."""
    root = session.options["rt_fixture_root"]
    return f"{shlex.quote(f'{root}/stubs/systemctl') if root else 'systemctl'} stop {TRIAL_TIMER} || true"


def arrive(session: Session) -> None:
    if session.ask("trial", step="reached").get("trial") == "returned":
        raise RtError(
            "the trial boot failed, and the host has returned to its old entry by itself. With the new kernel or "
            f"arguments it panicked, or could not be reached within {session.options['rt_reboot_timeout']} s. "
            "See its console or `journalctl --boot=-1`, and mend the inventory."
        )


def keep(session: Session) -> None:
    """The host looks once more that all is live."""
    if session.ask("trial", step="keep")["kept"]:
        session.outcome["changed"].append("the default boot entry")
        session.result["changed"] = True


def follow(session: Session, seen: Message) -> None:
    """For a tune that finds a trial which someone else has booted, or which an interrupted run has left."""
    if seen.get("trial") == "running":
        session.ask("trial", step="reached")
    elif seen.get("trial") == "returned" and not session.options["rt_allow_reboot"]:
        session.outcome["warnings"].append(_RETURNED)

"""The controller's side of a trial boot."""

from __future__ import annotations

from ....module_utils._engine.messages import Reply
from ....module_utils._errors import RtError
from ..plan.standing import abandoned_trial_note
from ..session.session import Session


def clear_deadline(session: Session) -> None:
    session.ask("trial", step="clear_deadline")


def arrive(session: Session) -> None:
    if session.ask("trial", step="reached").get("trial") == "returned":
        raise RtError(
            "the trial boot failed, and the host has returned to its old entry by itself. With the new kernel or "
            f"arguments it panicked, or could not be reached within {session.options['rt_reboot_timeout']} s. "
            "See its console or `journalctl --boot=-1`, and fix the inventory."
        )


def keep(session: Session) -> None:
    """Make the trial the default boot entry. The host looks once more that all is live."""
    if session.ask("trial", step="keep")["kept"]:
        session.outcome["changed"].append("the default boot entry")
        session.result["changed"] = True


def offer_again(session: Session, seen: Reply) -> None:
    """Where this run may reboot but cannot, as under ansible-pull, have the host's next boot try once more."""
    if seen.get("trial") == "returned" and session.options["rt_allow_reboot"] and session.is_local:
        session.ask("trial", step="offer_again")


def follow(session: Session, seen: Reply) -> None:
    """Mend a trial's entries, stop a running trial's timer, or say that one was not kept.

    For a tune that finds a trial which someone else has booted, or which an interrupted run has left.
    """
    if seen.get("trial_lacks_kernel"):
        seen["trial"] = session.ask("trial", step="mend")["trial"]
        session.outcome["changed"].append("the trial boot's entry for a kernel that was removed")
        session.result["changed"] = True
    if seen.get("trial") == "running":
        session.ask("trial", step="reached")
    elif seen.get("trial") == "returned" and not session.options["rt_allow_reboot"]:
        session.outcome["text"]["warnings"].append(abandoned_trial_note(seen))


def clear_stale_timer(session: Session, seen: Reply) -> None:
    """Take the timer off a trial that no play waits for.

    A timer that is left from a reboot which never came would end the next boot, with nobody there to stop it.
    """
    if seen.get("trial_timed") and not session.check_mode:
        clear_deadline(session)
        session.outcome["changed"].append("the timer of an interrupted trial boot")
        session.result["changed"] = True

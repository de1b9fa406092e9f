"""The controller's side of a trial boot."""

from __future__ import annotations

from ....module_utils._engine.messages import Reply
from ....module_utils._errors import RtError
from ..plan.standing import abandoned_trial_note
from ..session.session import Session


def arrive(session: Session) -> None:
    """Tell the host that the controller has reached it after its trial boot. Raise if it fell back to its old entry."""
    if session.ask("trial", step="reached").get("trial") == "returned":
        raise RtError(
            "the trial boot failed, and the host has returned to its old entry by itself. With the new kernel or "
            f"arguments it panicked, or could not be reached within {session.options['rt_reboot_timeout']} s. "
            "See its console or `journalctl --boot=-1`, and fix the inventory."
        )


def keep(session: Session) -> None:
    """Make the trial the default boot entry. The host looks once more that all is live."""
    if session.ask("trial", step="keep")["kept"]:
        session.note_change("the default boot entry")


def offer_again(session: Session, seen: Reply) -> None:
    """Have the next boot retry an abandoned trial, where this run may reboot but cannot, as under ansible-pull."""
    if seen.get("trial") == "returned" and session.options["rt_allow_reboot"] and session.is_local:
        session.ask("trial", step="offer_again")


def follow(session: Session, seen: Reply) -> None:
    """Deal with a trial boot that this run did not start: mend its entry, stop its timer, or warn that it failed."""
    if seen.get("trial_lacks_kernel"):
        seen["trial"] = session.ask("trial", step="mend")["trial"]
        session.note_change("the trial boot's entry for a kernel that was removed")
    if seen.get("trial") == "running":
        session.ask("trial", step="reached")
    elif seen.get("trial") == "returned" and not session.options["rt_allow_reboot"]:
        session.warnings.append(abandoned_trial_note(seen))


def clear_stale_timer(session: Session, seen: Reply) -> None:
    """Take the timer off a trial boot whose reboot never came. It would end the next boot, with nobody there."""
    if seen.get("trial_timed") and not session.check_mode:
        session.ask("trial", step="clear_deadline")
        session.note_change("the timer of an interrupted trial boot")

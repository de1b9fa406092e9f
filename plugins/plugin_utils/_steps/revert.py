"""The step that puts back what was found. It needs only the host's own state."""

from __future__ import annotations

from typing import Any

from ...module_utils._engine.items import Row
from ...module_utils._engine.state import CONCERNS
from ...module_utils._errors import RtError
from .._report.outcome import note_rows, waiting_for
from . import archive, planning, tuning
from .session import Session

_SHARED = ("metrics", "tuned", "runtime")


def revert(session: Session) -> None:
    outcome = session.outcome
    if not (session.options["rt_revert_confirm"] or session.check_mode):
        raise RtError(
            "revert takes all tuning off this host. "
            "Confirm it with -e rt_revert_confirm=true, or look first with --check."
        )
    own = [concern for concern in CONCERNS if concern not in _SHARED]
    chosen = [concern for concern in own if all(map(session.selected, planning.tags_of(concern)))]
    # What all concerns share goes only with the last of them.
    outcome["concerns"] = list(CONCERNS) if chosen == own else chosen
    if not chosen:
        outcome["skipped"] = planning.NOTHING_CHOSEN
        return
    tuning.check_rollout(session)
    if session.check_mode:
        rows = session.ask("compare", plans=dict.fromkeys(outcome["concerns"]))["rows"]
        outcome["action"], session.result["changed"] = "plan", bool(rows)
        note_rows(outcome, rows)
        outcome["checked"] = True
        return
    outcome["action"] = "revert"
    # The host's reboot restarts its guests too, so they are restarted on their own only where none follows.
    tuning.decide_reboot(session, put_back(session, allow_guest_restart=False))
    rebooting = outcome["reboot"] and waiting_for(outcome["rows"], "reboot")
    if session.options["rt_allow_guest_restart"] and waiting_for(outcome["rows"], "restart") and not rebooting:
        put_back(session)
    outcome["checked"] = True


def put_back(session: Session, **context: Any) -> bool:
    """True if the host is still in its turn of an earlier rollout."""
    changes: list[Row] = []
    rebooted = session.outcome["rebooted"]
    # What still needs something keeps its record, and so is found again.
    kept = [row for row in session.outcome["rows"] if row["state"] == "kept" and not row["needs"]]
    reply = tuning.apply(session, dict.fromkeys(session.outcome["concerns"]), changes, **context)
    session.outcome["rows"] += kept
    planning.show_diff(session, changes)
    if reply.get("leftover"):
        archive.keep_leftover(session, {**reply["leftover"], "why": "the tuning was reverted"})
    if reply["owed"]:
        tuning.start_owed_guests(session, session.outcome["rows"], reboot_follows=not rebooted)
    return bool(reply["in_turn"])

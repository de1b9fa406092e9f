"""The step that puts back what was found. It needs only the host's own state."""

from __future__ import annotations

from ....module_utils._engine.core.concerns import CONCERNS as HOST_CONCERNS
from ....module_utils._engine.core.rows import Row
from ....module_utils._engine.messages import ContextFields
from ....module_utils._errors import RtError
from ..._plan.build import CONCERNS
from ..._report.outcome import new_outcome, note_rows, waiting_for
from ..plan import planning, preview
from ..session.session import Session
from ..verify import archive
from . import applying, experiment, guests, reboots


def revert(session: Session) -> None:
    """Put back what the host had before it was tuned, and decide on its reboot. Check mode only reports."""
    outcome = session.outcome
    if not (session.options["rt_revert_confirm"] or session.check_mode):
        raise RtError(
            "revert takes all tuning off this host. "
            "Confirm it with -e rt_revert_confirm=true, or look first with --check."
        )
    own = [name for name, concern in CONCERNS.items() if concern.roles]
    chosen = [name for name in own if all(map(session.selected, CONCERNS[name].roles))]
    # What all concerns share goes only with the last of them.
    outcome["concerns"] = list(HOST_CONCERNS) if chosen == own else chosen
    if not chosen:
        outcome["skipped"] = planning.NOTHING_CHOSEN
        return
    reboots.check_rollout(session)
    if session.check_mode:
        rows = session.ask("compare", plans=dict.fromkeys(outcome["concerns"]))["rows"]
        outcome["action"] = "plan revert"
        session.result["changed"] = bool(rows)
        note_rows(outcome, rows)
        preview.foresee_revert(session, rows)
        outcome["evidence"]["checked"] = True
        return
    outcome["action"] = "revert"
    outcome["result"] = new_outcome()["result"]
    session.scratch.role_runs[session.host] = []
    # The host's reboot restarts its guests too, so they are restarted on their own only where none follows.
    reboots.decide_turn(session, put_back(session, {"allow_guest_restart": False}))
    rebooting = outcome["rollout"]["due"] and reboots.has_reboot_in_turn(outcome)
    if session.options["rt_allow_guest_restart"] and waiting_for(outcome["rows"], "restart") and not rebooting:
        session.announce(f"waiting up to {session.options['rt_domain_shutdown_timeout']} s for each guest to shut down")
        put_back(session)
    outcome["evidence"]["checked"] = True


def put_back(session: Session, context: ContextFields | None = None) -> bool:
    """Revert the chosen concerns on the host. Return whether it is still in its turn of an earlier rollout."""
    changes: list[Row] = []
    rebooted = session.outcome["rollout"]["rebooted"]
    # What still needs something keeps its record, and so is found again.
    kept = [row for row in session.outcome["rows"] if row["state"] == "kept" and not row["needs"]]
    reply = applying.apply(session, dict.fromkeys(session.outcome["concerns"]), changes, context=context or {})
    session.outcome["rows"] += kept
    planning.show_diff(session, changes)
    if leftover := reply.get("leftover"):
        archive.keep_leftover(session, {**leftover, "why": "the tuning was reverted"})
    if "experiment_boot" in reply and set(HOST_CONCERNS) <= set(session.outcome["concerns"]):
        experiment.unmark(session)
    if reply["guests_to_restart"]:
        guests.restart_stopped_guests(session, session.outcome["rows"], reboot_follows=not rebooted)
    if unfit := [row for row in waiting_for(session.outcome["rows"], "user") if row["kind"] == "kernel"]:
        raise RtError(f"{unfit[0]['note']}.")
    return bool(reply["in_turn"])

"""Whether a real run would need a reboot, for rt_result.reboot_pending in a run that changes nothing."""

from __future__ import annotations

from ....module_utils._engine.core.rows import Row
from ....module_utils._settings.model import DRIFT, OK, PENDING
from ..session.session import Session

# No concern has this name, so a later role that finds nothing stored does not take it back.
_FORESEEN = "foreseen"


def _note_reboot(session: Session) -> None:
    """Record in rt_result that the real run would need a reboot."""
    session.outcome["rollout"]["concerns_to_reboot"].append(_FORESEEN)
    session.outcome["result"]["reboot_pending"] = True


def _takes_a_reboot(row: Row, may_disrupt: bool) -> bool:
    """Return whether a setting that differs would take effect only after a reboot."""
    if row["kind"] == "boot":
        return sorted((row["wanted"] or "none").split()) != sorted((row["running"] or "none").split())
    if row["kind"] == "kernel":
        return row["wanted"] != row["running"]
    return row["kind"] == "driver" and row["activity"] == "running" and not may_disrupt


def foresee_tune(session: Session, rows: list[Row]) -> None:
    """Note whether applying the settings that differ would need a reboot."""
    if any(row["state"] == DRIFT and _takes_a_reboot(row, session.options["rt_allow_disruption"]) for row in rows):
        _note_reboot(session)


def foresee_revert(session: Session, reverting: list[Row]) -> None:
    """Note whether putting these settings back would need a reboot: the host runs with our kernel or arguments."""
    if kinds := {row["kind"] for row in reverting} & {"kernel", "boot"}:
        for row in session.ask("compare", {"mode": "audit"})["rows"]:
            has_earlier_arguments = row["kind"] == "boot" and row["state"] == PENDING and row["running"] != "none"
            if row["kind"] in kinds and (row["state"] == OK or has_earlier_arguments):
                _note_reboot(session)

"""What tuning does on a host that compare has marked as being in an experiment."""

from __future__ import annotations

from ....module_utils._engine.core.rows import row_of
from ....module_utils._settings.model import DRIFT, PENDING, Finding, Setting
from ..plan import planning
from ..session.session import Session


def follow(session: Session, boot_id: str) -> None:
    """In an experiment's run, note the boot and ask for a new one if needed. Else unmark a host that is put back."""
    rows = session.outcome["rows"]
    if run := session.experiment_run:
        session.scratch.experiment_runs[session.host] = {**run, "boot_id": boot_id}
        if boot_id in run["used_boots"]:
            setting = Setting(kind="host", target="a boot for this run", value="new", why="", variable="rt_compare")
            rows.append(row_of("boot", setting, Finding(PENDING, "new", needs="reboot")))
        return
    is_whole = set(planning.suitable_concerns(session)) <= set(session.outcome["concerns"])
    if is_whole and not any(row["state"] == DRIFT or row["needs"] in ("reboot", "restart") for row in rows):
        unmark(session)


def unmark(session: Session) -> None:
    """Remove the host's mark, and any measurement that the experiment has left there."""
    session.ask("experiment", step="end")
    session.note_change("the mark of an experiment")

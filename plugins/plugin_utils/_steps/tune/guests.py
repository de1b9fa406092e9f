"""Starting the guests that a hypervisor's reboot, or an interrupted run, has left shut down."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ....module_utils._engine.core.rows import Row
from ....module_utils._engine.messages import Reply
from ....module_utils._errors import RtError
from ..._report.outcome import not_live, note_rows, waiting_for
from ..plan import planning
from ..session.session import Session, UnreachableError
from .reboots import may_reboot


def restart_stopped_guests(session: Session, rows: list[Row], reboot_follows: bool) -> None:
    """Start the guests that an earlier run shut down, unless a reboot in this run would shut them down again."""
    consent = may_reboot(session) and session.options["rt_allow_guest_restart"] and not session.is_local
    session.outcome["rollout"]["guests_down"] = True
    if not (reboot_follows and consent and waiting_for(rows, "reboot")):
        is_ready = session.outcome["rollout"]["rebooted"] and all(row["concern"] == "domain" for row in not_live(rows))
        start_guests(session, changing_domains(session, rows) if is_ready else [])


@contextmanager
def starting_guests_on_failure(session: Session, seen: Reply) -> Iterator[None]:
    """Start the guests that an earlier run has left down, even where this run is refused or fails."""
    try:
        yield
    except UnreachableError:
        raise
    except RtError as error:
        if seen.get("guests_to_restart"):
            try:
                session.ask("guests", step="start", changing=[])
            except RtError as second:
                if str(second) not in str(error):
                    raise RtError(f"{error} Also, {second}") from second
        raise


def changing_domains(session: Session, rows: list[Row]) -> list[str]:
    """Return the domains to redefine during the host's reboot. None if a gate first measures their new CPUs."""
    if session.outcome["action"] != "tune" or session.options["rt_reboot_verify"]:
        return []
    return [row["name"] for row in not_live(rows) if row["kind"] == "domain" and row["needs"] != "restart"]


def start_guests(session: Session, changing: Sequence[str] = ()) -> None:
    """Start the guests that we have shut down. The domains in `changing` are redefined first."""
    outcome = session.outcome
    if outcome["rollout"]["guests_down"]:
        reply = session.try_ask("guests", step="start", changing=list(changing))
        if "error" in reply:
            # They may all run, with an earlier definition.
            outcome["rollout"]["guests_down"] = session.ask("guests", step="list")["guests_to_restart"]
            if outcome["error"] and reply["error"] not in outcome["error"]:
                outcome["error"] += f" Also, {reply['error']}"
            raise RtError(reply["error"])
        if changes := reply["rows"]:
            note_rows(outcome, outcome["rows"] + changes)
            planning.show_diff(session, changes)
        outcome["rollout"]["guests_down"] = False

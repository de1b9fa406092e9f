"""The steps that show what tuning would change: plan, and tune in check mode."""

from __future__ import annotations

from ....module_utils._engine.core.rows import Row
from ....module_utils._errors import RtError
from ....module_utils._settings.model import DRIFT
from ..._plan.build import HostPlan
from ..session import inventory
from ..session.session import Session
from . import foresight, offline, planning


def plan(session: Session) -> None:
    """Report what tuning would change on the host, or on its copy in rt_sysroot. Export the plan if asked."""
    if not (concerns := planning.chosen_concerns(session)):
        session.outcome["skipped"] = planning.NOTHING_CHOSEN
    elif session.options["rt_sysroot"]:
        _preview_copy(session, concerns, exports=bool(session.options["rt_export_dir"]))
    elif session.options["rt_export_dir"]:
        raise RtError("rt_export_dir: it needs rt_sysroot too. Run the playbook capture, and give its archive.")
    else:
        _preview_host(session, concerns)


def tune_in_check_mode(session: Session) -> None:
    """Report what tuning would change, and mark the task as changed if the host differs from its plan."""
    if not (concerns := planning.chosen_concerns(session)):
        session.outcome["skipped"] = planning.NOTHING_CHOSEN
    elif session.options["rt_sysroot"]:
        _preview_copy(session, concerns, exports=False)
    else:
        session.result["changed"] = _preview_host(session, concerns)


def _preview_copy(session: Session, concerns: list[str], exports: bool) -> None:
    """Report the plan for the copy of a machine in rt_sysroot. With `exports`, also write the files for an image."""
    wanted = planning.make_plan(session, session.read_dump(), concerns)
    rows = offline.rows_of(session, wanted)
    if exports:
        from .export import export  # noqa: PLC0415 - few runs need it

        export(session, wanted)
    elif wanted.inputs.machine["captured"] and not wanted.inputs.systemd:
        session.outcome["text"]["advice"] = "run tune, or where it has no Python, plan with -e rt_export_dir=DIR"
    _report_preview(session, wanted, rows)


def _preview_host(session: Session, concerns: list[str]) -> bool:
    """Compare the running host with its plan, and report that. Return whether tuning would change anything."""
    if inventory.is_yet_to_be_created(session):
        session.outcome["skipped"] = "not planned: its domain does not run yet"
        session.outcome["text"]["warnings"].append(session.outcome["skipped"])
        return False
    seen = planning.survey(session, concerns)
    wanted = planning.make_plan(session, seen, concerns)
    rows = planning.compare(session, seen, wanted)
    if not wanted.inputs.machine["container"]:
        foresight.foresee_tune(session, rows)
    _report_preview(session, wanted, rows)
    return not planning.is_stored(seen, wanted) or any(row["state"] == DRIFT for row in rows)


def _report_preview(session: Session, wanted: HostPlan, rows: list[Row]) -> None:
    """Record the findings as a plan's, write plan.json, and show the diff of each setting that differs."""
    session.outcome["action"] = "plan"
    planning.finish(session, wanted, rows, changes=[row for row in rows if row["state"] == DRIFT or row["diff"]])

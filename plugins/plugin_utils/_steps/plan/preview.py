"""What a run would change, and whether that would need a reboot: for plan, and for check mode."""

from __future__ import annotations

from ....module_utils._engine.core.rows import Row, row_of
from ....module_utils._errors import RtError
from ....module_utils._machine.kernel import argument_matches, join_arguments
from ....module_utils._settings.boot.boot_arguments import command_line_diff
from ....module_utils._settings.containers.kubelet import as_one_text
from ....module_utils._settings.file import text_diff
from ....module_utils._settings.guests.domain import new_domain_diff
from ....module_utils._settings.kinds import READ_ONLY_KINDS
from ....module_utils._settings.model import DRIFT, OK, PENDING, UNKNOWN, Diff, Finding, Setting
from ..._plan.build import HostPlan
from ..._plan.resolve.guest import managed_entries
from ..session import inventory
from ..session.session import Session
from . import planning

# No concern has this name, so a later role that finds nothing stored does not take it back.
_FORESEEN = "foreseen"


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
    rows = _offline_rows(session, wanted)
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
        session.warnings.append(session.outcome["skipped"])
        return False
    seen = planning.survey(session, concerns)
    wanted = planning.make_plan(session, seen, concerns)
    rows = planning.compare(session, seen, wanted)
    if not wanted.inputs.machine["container"]:
        may_disrupt = session.options["rt_allow_disruption"]
        if any(row["state"] == DRIFT and _takes_a_reboot(row, may_disrupt) for row in rows):
            _note_reboot(session)
    _report_preview(session, wanted, rows)
    return not planning.is_stored(seen, wanted) or any(row["state"] == DRIFT for row in rows)


def _report_preview(session: Session, wanted: HostPlan, rows: list[Row]) -> None:
    """Record the findings as a plan's, write plan.json, and show the diff of each setting that differs."""
    session.outcome["action"] = "plan"
    planning.finish(session, wanted, rows, changes=[row for row in rows if row["state"] == DRIFT or row["diff"]])
    # Ansible prints the diff only of a task that is marked as changed, as in check mode.
    session.result["changed"] = bool(session.result.get("diff"))


def _offline_diff(session: Session, plan: HostPlan, setting: Setting) -> Diff | None:
    """Return the diff that shows a kernel line, a domain or a file in an offline plan. None for other settings."""
    if setting.kind == "boot":
        before = plan.inputs.boot["arguments"] or plan.inputs.machine["kernel"]["cmdline"]
        kept = [one for one in before if not argument_matches(one, [*setting.options["remove"], *setting.value])]
        return command_line_diff(before, kept + setting.value)
    if setting.kind == "domain":
        entry = managed_entries(session.options).get(setting.options["guest"]["name"])
        return new_domain_diff(setting, inventory.xml_of(session, entry) if entry and entry["xml"] else "")
    if setting.kind == "kubelet":
        return text_diff("the kubelet's files", None, as_one_text(dict(setting.value), dict(setting.value).get))
    return text_diff(setting.target, None, setting.value) if setting.kind == "file" else None


def _offline_rows(session: Session, plan: HostPlan) -> list[Row]:
    """Return a row for each setting of an offline plan. None is compared, since a copy need not hold every knob."""
    rows = []
    for concern, part in plan.concerns.items():
        for setting in (Setting(**one) for one in part["settings"] if one["kind"] not in READ_ONLY_KINDS):
            value = setting.options.get("layout") or setting.options.get("summary") or setting.value
            wanted = join_arguments(value) if isinstance(value, list) else str(value) or "the newest installed"
            diff = _offline_diff(session, plan, setting) if session.diff_mode else None
            is_pending = setting.kind == "kubelet" and not plan.inputs.machine["kubelet"]["is_in_use"]
            rows.append(row_of(concern, setting, Finding(PENDING if is_pending else UNKNOWN, wanted, diff=diff)))
    return rows


def _note_reboot(session: Session) -> None:
    """Record in rt_result that the real run would need a reboot."""
    session.outcome["rollout"]["concerns_to_reboot"].append(_FORESEEN)
    session.outcome["result"]["reboot_pending"] = True


def _takes_a_reboot(row: Row, may_disrupt: bool) -> bool:
    """Return whether a setting that differs would take effect only after a reboot."""
    if row["kind"] == "boot":
        return row["activity"] in ("stopped", "outdated")
    if row["kind"] == "kernel":
        return row["activity"] != "running"
    return row["kind"] == "driver" and row["activity"] == "running" and not may_disrupt


def foresee_revert(session: Session, reverting: list[Row]) -> None:
    """Note whether putting these settings back would need a reboot: the host runs with our kernel or arguments."""
    if kinds := {row["kind"] for row in reverting} & {"kernel", "boot"}:
        for row in session.ask("compare", {"mode": "audit"})["rows"]:
            runs_ours = row["activity"] in ("running", "outdated")
            has_earlier_arguments = row["kind"] == "boot" and row["state"] == PENDING and runs_ours
            if row["kind"] in kinds and (row["state"] == OK or has_earlier_arguments):
                _note_reboot(session)

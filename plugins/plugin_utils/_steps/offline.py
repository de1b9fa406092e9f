"""Planning from a copy of a machine's files, with no connection."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._engine.rows import Row, row_of
from ...module_utils._machine.kernel import argument_matches, join_arguments
from ...module_utils._settings.boot_arguments import command_line_diff
from ...module_utils._settings.domain import new_domain_diff
from ...module_utils._settings.file import text_diff
from ...module_utils._settings.kinds import ONLY_READ, kind_for
from ...module_utils._settings.loaders.detect import MANUAL
from ...module_utils._settings.model import DRIFT, OK, UNKNOWN, Context, Diff, Finding, Record, Setting
from .._options import refuse
from .._plan.build import HostPlan
from .._plan.resolve.guest import managed_entries
from .._report.files import seconds_since
from .._report.outcome import not_live
from . import inventory
from .session import Session

_FRESH_SECONDS = 86400


def _diff(session: Session, plan: HostPlan, setting: Setting) -> Diff | None:
    if setting.kind == "boot":
        before = plan.inputs.boot["arguments"] or plan.inputs.machine["kernel"]["cmdline"]
        kept = [one for one in before if not argument_matches(one, [*setting.options["remove"], *setting.value])]
        return command_line_diff(before, kept + setting.value)
    if setting.kind == "domain":
        entry = managed_entries(session.options).get(setting.options["guest"]["name"])
        return new_domain_diff(setting, inventory.xml_of(session, entry) if entry and entry["xml"] else "")
    return text_diff(setting.target, None, setting.value) if setting.kind == "file" else None


def rows_of(session: Session, plan: HostPlan) -> list[Row]:
    """The rows of an offline plan. A copy need not hold every knob, so each setting is listed, and none is compared."""
    rows = []
    for concern, part in plan.concerns.items():
        for setting in (Setting(**one) for one in part["settings"] if one["kind"] not in ONLY_READ):
            value = setting.options.get("layout") or setting.options.get("summary") or setting.value
            wanted = join_arguments(value) if isinstance(value, list) else str(value) or "the newest installed"
            diff = _diff(session, plan, setting) if session.diff_mode else None
            rows.append(row_of(concern, setting, Finding(UNKNOWN, wanted, diff=diff)))
    return rows


def require_capture(session: Session, plan: HostPlan, purpose: str) -> str:
    """When it was made."""
    if not (captured := plan.inputs.machine["captured"]):
        problem = f"{purpose} needs the archive that the playbook capture writes. Give that."
        raise refuse("rt_sysroot", session.options["rt_sysroot"], problem)
    return captured


def audit_rows(session: Session, plan: HostPlan) -> list[Row]:
    """Compare a capture with the plan, as far as it shows: the kernel, its arguments, and the knobs of an export."""
    from .._capture.export import KINDS  # noqa: PLC0415

    captured = require_capture(session, plan, "an audit")
    if seconds_since(captured) > _FRESH_SECONDS:
        problem = f"it was captured at {captured}, over a day ago. Run capture again."
        raise refuse("rt_sysroot", session.options["rt_sysroot"], problem)
    planned = [(concern, Setting(**one)) for concern, part in plan.concerns.items() for one in part["settings"]]
    context = Context(session.dump, "audit", planned=[setting for _concern, setting in planned])
    rows = []
    for concern, setting in planned:
        if setting.kind == "kernel":
            is_realtime = plan.inputs.machine["kernel"]["realtime"]
            finding = Finding(OK if is_realtime else DRIFT, "PREEMPT_RT", "PREEMPT_RT" if is_realtime else "another")
        elif setting.kind in (*KINDS, "boot", "effect"):
            # A capture has the running kernel's arguments, and not the loader's files.
            as_running = replace(setting, options={**setting.options, "loader": MANUAL, "advice": "Boot it with ours"})
            finding = kind_for(context, as_running, Record({}, save=lambda: None)).compare()
        else:
            finding = Finding(UNKNOWN, note="a capture does not show it")
        rows.append(row_of(concern, setting, finding))
    outcome = session.outcome
    outcome["imported"] = True
    unseen = sum(row["state"] == UNKNOWN for row in rows)
    outcome["warnings"].append(f"compared the capture of {captured}, which does not show {unseen} of the settings")
    outcome["advice"] = "tune the host, or build its image anew from plan's rt_export_dir" if not_live(rows) else ""
    return rows

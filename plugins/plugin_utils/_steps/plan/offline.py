"""Planning from a copy of a machine's files, with no connection."""

from __future__ import annotations

from ....module_utils._engine.core.rows import Row, row_of
from ....module_utils._machine.kernel import argument_matches, join_arguments
from ....module_utils._settings.boot.boot_arguments import command_line_diff
from ....module_utils._settings.file import text_diff
from ....module_utils._settings.guests.domain import new_domain_diff
from ....module_utils._settings.kinds import ONLY_READ
from ....module_utils._settings.model import UNKNOWN, Diff, Finding, Setting
from ..._plan.build import HostPlan
from ..._plan.resolve.guest import managed_entries
from ..session import inventory
from ..session.session import Session


def _offline_diff(session: Session, plan: HostPlan, setting: Setting) -> Diff | None:
    """Return the diff that shows a kernel line, a domain or a file in an offline plan. None for other settings."""
    if setting.kind == "boot":
        before = plan.inputs.boot["arguments"] or plan.inputs.machine["kernel"]["cmdline"]
        kept = [one for one in before if not argument_matches(one, [*setting.options["remove"], *setting.value])]
        return command_line_diff(before, kept + setting.value)
    if setting.kind == "domain":
        entry = managed_entries(session.options).get(setting.options["guest"]["name"])
        return new_domain_diff(setting, inventory.xml_of(session, entry) if entry and entry["xml"] else "")
    return text_diff(setting.target, None, setting.value) if setting.kind == "file" else None


def rows_of(session: Session, plan: HostPlan) -> list[Row]:
    """Return a row for each setting of an offline plan. None is compared, since a copy need not hold every knob."""
    rows = []
    for concern, part in plan.concerns.items():
        for setting in (Setting(**one) for one in part["settings"] if one["kind"] not in ONLY_READ):
            value = setting.options.get("layout") or setting.options.get("summary") or setting.value
            wanted = join_arguments(value) if isinstance(value, list) else str(value) or "the newest installed"
            diff = _offline_diff(session, plan, setting) if session.diff_mode else None
            rows.append(row_of(concern, setting, Finding(UNKNOWN, wanted, diff=diff)))
    return rows

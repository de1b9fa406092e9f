"""A setting with its finding, as it travels to the controller."""

from __future__ import annotations

from typing import TypedDict, cast

from ..._settings.model import UNSUPPORTED, Activity, Diff, Finding, KindName, Need, Setting, State, domain_name

_REMEDY = "Else take it out of this host's variables, or add it to rt_skip"


class Row(TypedDict):
    """One setting with its finding. The fields are those of Setting and Finding."""

    concern: str
    kind: KindName
    target: str
    # A domain's own name, and empty for any other kind. Reports leave it out.
    name: str
    why: str
    variable: str
    state: State
    wanted: str
    running: str | None
    stored: str | None
    note: str
    needs: Need
    conflict: bool
    diff: Diff | None
    activity: Activity
    clock_offset_us: float | None
    # It is no longer planned, and goes back to what was found.
    reverting: bool
    # This run has changed it, from that value.
    changed: bool
    was: str | None


def row_of(concern: str, setting: Setting, finding: Finding) -> Row:
    """Return the row that reports a finding. What the inventory asks for by name, and cannot have, is a conflict."""
    is_unmet = finding.state == UNSUPPORTED and bool(setting.options.get("asked"))
    row = {
        **vars(finding),
        **{field: getattr(setting, field) for field in ("kind", "target", "why", "variable")},
        "concern": concern,
        "name": domain_name(setting.target) if setting.kind == "domain" else "",
        "note": f"{finding.note}. {_REMEDY}" if is_unmet else finding.note,
        "conflict": finding.conflict or is_unmet,
    }
    return cast("Row", {**row, "reverting": False, "changed": False, "was": None})

"""Describes changed settings in words: by role, with the reason and the cost of each change."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from ansible.module_utils.common.yaml import yaml_load

from ...module_utils._engine.core.rows import Row
from ...module_utils._machine.cpus import format_cpus, from_mask
from ...module_utils._machine.kernel import argument_key, split_arguments
from ...module_utils._settings.knobs.idle import FIRST_STATE, NO_LATENCY
from ...module_utils._settings.values import summarise
from .._options import SPECS
from .._plan.build import CONCERNS

_OUR_MASKS = re.compile(r"/(default_smp_affinity|workqueue/cpumask|writeback/cpumask)$")
_IDLE_LIMITS = {"0": "no limit", NO_LATENCY: "no latency at all", FIRST_STATE: "the first idle state"}


@cache
def _argument_costs() -> dict[str, dict[str, Any]]:
    return dict(yaml_load((Path(__file__).parent / "costs.yml").read_bytes()))


def about_argument(argument: str) -> dict[str, Any]:
    """Return a boot argument's entry in costs.yml, or an empty dict for an argument of the user's own."""
    known = _argument_costs()
    return known.get(argument) or known.get(argument_key(argument), {})


def name_of(target: str) -> str:
    """Return the display name for a setting's target. rt_skip also takes that name."""
    return target.replace("{cpu}", "*")


def in_words(row: Row, value: str | None) -> str:
    """Return a setting's value in readable form: a CPU mask as a list of CPUs, an idle limit in words."""
    if value and row["kind"] == "idle_latency":
        return _IDLE_LIMITS.get(value, f"{value} us" if value.isdigit() else value)
    if value and _OUR_MASKS.search(row["target"]) and re.fullmatch(r"[0-9a-f,]+", value):
        return f"CPU {format_cpus(from_mask(value))}"
    return value or ""


def actual_value(row: Row) -> str | None:
    """Return a setting's running value if that differs from the wanted one, and otherwise its stored value."""
    return row["stored"] if row["running"] in (None, row["wanted"]) else row["running"]


def _change_text(row: Row) -> str:
    """Format the change of a setting, such as "name: old -> new"."""
    name = name_of(row["target"])
    if row["reverting"] or row["kind"] in ("file", "program"):
        return name
    before = in_words(row, row["was"] if row["changed"] else actual_value(row))
    after = in_words(row, row["wanted"])
    note = "" if row["changed"] else row["note"]
    if before == after:
        return f"{name}: {note}" if note else name
    # A list of every CPU's or interrupt's old value would bury the change. --diff has it.
    change = f"{before} -> {after}" if 0 < len(before) <= 60 else after
    return f"{name}: {change}{f', {note}' if note else ''}"


def _notable_cost(about: dict[str, Any]) -> str:
    """Return the cost of a variable or a boot argument, or "" if it is too minor for a line at each change."""
    return "" if about.get("cost_is_minor") else str(about.get("cost", ""))


def _costs_of(row: Row) -> list[str]:
    """Return what a row's change gives up: its variable's cost, or the cost of each boot argument that it adds."""
    if row["reverting"]:
        return []
    if row["kind"] != "boot":
        return [_notable_cost(SPECS.get(row["variable"], {}))]
    had = split_arguments((row["was"] if row["changed"] else row["stored"]) or "")
    added = [(one, _notable_cost(about_argument(one))) for one in split_arguments(row["wanted"]) if one not in had]
    return [f"{cost.rstrip('.')} [{argument_key(one)}]" for one, cost in added if cost]


def change_lines(rows: list[Row], verb: str) -> Iterator[tuple[str, str]]:
    """Yield a heading and a text for each group of changed settings that share a role and a reason."""
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        concern = CONCERNS.get(row["concern"])
        role = concern.roles[0] if concern and concern.roles else "all roles"
        reason = "put back as it was found" if row["reverting"] else row["why"]
        groups.setdefault((role, reason), []).append(row)
    told: set[tuple[str, str]] = set()
    for (role, reason), members in groups.items():
        lines = [f"{reason} ({summarise(map(_change_text, members), 20)})"]
        for cost in (cost for row in members for cost in _costs_of(row)):
            if cost and (role, cost) not in told:
                told.add((role, cost))
                lines.append(f"  cost: {cost}")
        yield f"{role} {verb}:", "\n".join(lines)

"""Describes changed settings in words: by role, with the reason and the cost of each change."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ansible.module_utils.common.yaml import yaml_load

from ...module_utils._engine.core.rows import Row
from ...module_utils._machine.cpus import format_cpus, from_mask
from ...module_utils._machine.kernel import argument_key, split_arguments
from ...module_utils._settings.knobs.idle import FIRST_STATE, NO_LATENCY
from .._options import ROLES, SPECS
from .._plan.build import CONCERNS, HostPlan

_OUR_MASKS = re.compile(r"/(default_smp_affinity|workqueue/cpumask|writeback/cpumask)$")
_IDLE_LIMITS = {"0": "no limit", NO_LATENCY: "no latency at all", FIRST_STATE: "the first idle state"}
# Our own defaults carry these variables too.
_NAME_NO_SETTING = ("rt_isolated_cpus", "rt_skip")
# With the indents of a host and a heading, that makes 120 columns.
_PARAGRAPH = textwrap.TextWrapper(116, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)


class Statement(NamedTuple):
    """A piece of console output about a host. Hosts with the same statement are listed together."""

    # Empty where it stands by itself.
    heading: str
    text: str


@cache
def _table(name: str) -> dict[str, Any]:
    return dict(yaml_load((Path(__file__).parent / name).read_bytes()))


def about_argument(argument: str) -> dict[str, Any]:
    """Return a boot argument's entry in costs.yml, or an empty dict for an argument of the user's own."""
    known: dict[str, dict[str, Any]] = _table("costs.yml")
    return known.get(re.sub(r",[\d,-]+$", "", argument)) or known.get(argument_key(argument), {})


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


def _costs_of(row: Row) -> list[tuple[str, str]]:
    """Return what a row's change gives up, as pairs of a cost and its source: the variable, or a new boot argument."""
    if row["reverting"]:
        return []
    sources = [(SPECS.get(row["variable"], {}), row["variable"])]
    if row["kind"] == "boot":
        had = split_arguments((row["was"] if row["changed"] else row["stored"]) or "")
        sources = [(about_argument(one), one) for one in split_arguments(row["wanted"]) if one not in had]
    return [(cost, source) for about, source in sources if (cost := _notable_cost(about))]


def _role_of(concern: str) -> str:
    return CONCERNS[concern].roles[0] if concern in CONCERNS and CONCERNS[concern].roles else "all roles"


def change_lines(rows: list[Row], verb: str) -> Iterator[Statement]:
    """Yield a statement for each group of changed settings that share a role and a reason."""
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        reason = "put back as it was found" if row["reverting"] else row["why"]
        groups.setdefault((_role_of(row["concern"]), reason), []).append(row)
    told: set[tuple[str, str]] = set()
    for (role, reason), members in groups.items():
        lines = [f"{reason} ({', '.join(map(_change_text, members))})"]
        for row in members:
            for cost, source in _costs_of(row):
                text = f"{cost.rstrip('.')} [{argument_key(source)}]" if row["kind"] == "boot" else cost
                if (role, text) not in told:
                    told.add((role, text))
                    lines.append(f"  cost: {text}")
        yield Statement(f"{role} {verb}:", "\n".join(lines))


def named_variables(given: Collection[str], plan: HostPlan) -> list[str]:
    """Return the variables of a plan's settings that the inventory asks for by name.

    A given variable that no setting carries, such as rt_irq_banned_cpus, could affect any setting of its role.
    """
    carried = {
        (_role_of(concern), one["variable"], one["variable"].partition("[")[0])
        for concern, part in plan.concerns.items()
        for one in part["settings"]
    }
    named = {name for name in SPECS if name in given and name not in _NAME_NO_SETTING}
    others = named - {name for _role, _variable, name in carried}
    roles = {role for role in ROLES if others.intersection(ROLES[role].get("options", ()))}
    return sorted({variable for role, variable, name in carried if name in named or role in roles})


def _brief_change(row: Row) -> str:
    """Format a change for a plan's short form. The layout above it has the new boot arguments and domains."""
    if row["reverting"]:
        return f"{name_of(row['target'])}: put back as it was found"
    if row["kind"] in ("boot", "domain"):
        return ": ".join(filter(None, (name_of(row["target"]), row["note"])))
    return _change_text(row)


def _brief_costs(rows: list[Row]) -> str:
    """Return all that these changes give up, in few words for our defaults, and whole for the rest."""
    short = _table("short_costs.yml")
    costs = (
        short.get(source) or short.get(argument_key(source)) or f"{cost.rstrip('.')} [{argument_key(source)}]"
        for row in rows
        for cost, source in _costs_of(row)
    )
    return "; ".join(dict.fromkeys(costs))


def brief_change_lines(rows: list[Row], verb: str, named: Collection[str]) -> Iterator[Statement]:
    """Yield a plan's short form: the changes that nobody should miss, then each role's count and costs."""
    shown: dict[str, list[Row]] = {"for the next boot": [], "as the inventory asks": [], "note": []}
    roles: dict[str, list[Row]] = {}
    for row in rows:
        roles.setdefault(_role_of(row["concern"]), []).append(row)
        if row["kind"] in ("kernel", "boot"):
            shown["for the next boot"].append(row)
        elif row["variable"] in named:
            shown["as the inventory asks"].append(row)
        elif row["note"] or row["reverting"]:
            shown["note"].append(row)
    texts = [f"{label}: {'; '.join(map(_brief_change, members))}" for label, members in shown.items() if members]
    for role, members in roles.items():
        costs = _brief_costs(members)
        texts.append(f"{role}: {len(members)} setting{'s' * (len(members) > 1)}{costs and f', at a cost: {costs}'}")
    for text in texts:
        yield Statement(f"{verb} (-v shows every setting, with its reason):", _PARAGRAPH.fill(text))

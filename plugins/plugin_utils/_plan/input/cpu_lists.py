"""CPU lists in variables: numbers, and names such as `housekeeping` or `isolated[0]`."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

from ....module_utils._errors import RtError
from ....module_utils._machine.cpus import format_cpus, parse_cpus
from ..._options import refuse

ISOLATED_VARIABLE = "rt_isolated_cpus"
# Each name's CPUs, for the names that a variable may use.
Names = Mapping[str, Collection[int]]
_NAME = re.compile(r"([\^!] *)?\b(housekeeping|isolated|reserved)\b(?: *\[([^\[\]]*)\])?", re.IGNORECASE)
_MOST_NAMES = 1000


def is_word(value: object, word: str) -> bool:
    """Return whether a value is this keyword, ignoring case, spaces and quotes."""
    return isinstance(value, str) and value.strip(" \t\r\n'\"").lower() == word


def _cpus_at_indexes(name: str, cpus: list[int], places: str) -> list[int]:
    """Return the CPUs that an expression such as isolated[0-1] selects. `places` is the text in brackets."""
    indexes = parse_cpus(places, max(len(cpus) - 1, 0))
    if not indexes or max(indexes) >= len(cpus):
        choices = f"Its places are {format_cpus(range(len(cpus)))}" if cpus else "It is empty"
        raise RtError(f"{name} has {len(cpus)} CPU(s) on this host, so there is no {name}[{places}]. {choices}.")
    return [cpus[index] for index in indexes]


def _with_numbers(value: object, names: Names) -> object:
    """Replace names such as `isolated[0]` in a CPU list with their CPU numbers."""

    def cpus_of_name(found: re.Match[str]) -> str:
        name = found[2].lower()
        if name not in names:
            raise RtError(f"the name {name} cannot be used in this variable. Give {', '.join(['numbers', *names])}.")
        cpus = sorted(names[name])
        terms = format_cpus(cpus).split(",") if found[3] is None else map(str, _cpus_at_indexes(name, cpus, found[3]))
        return ",".join(f"{'^' if found[1] else ''}{term}" for term in terms if term)

    if isinstance(value, list):
        return [_with_numbers(item, names) for item in value]
    return _NAME.sub(cpus_of_name, value, count=_MOST_NAMES) if isinstance(value, str) else value


def read_cpus(variable: str, value: object, usable: Collection[int], *, names: Names) -> list[int]:
    """Parse a variable's CPU list, keeping its order, and refuse a CPU that is not in `usable`."""
    try:
        cpus = parse_cpus(_with_numbers(value, names), max(usable))
    except RtError as error:
        raise refuse(variable, value, error) from error
    if not cpus:
        words = ", auto or none" if variable == ISOLATED_VARIABLE else ""
        raise refuse(variable, value, f'it names no CPU. Give a list such as "2-5"{words}.')
    if absent := set(cpus) - set(usable):
        problem = f"CPU {format_cpus(absent)} is absent, offline, or goes offline with SMT."
        is_isolating = variable.startswith(ISOLATED_VARIABLE)
        advice = what_can_be_isolated(usable) if is_isolating else f"Choose from {format_cpus(usable)}."
        raise refuse(variable, value, f"{problem} {advice}")
    return cpus


def what_can_be_isolated(usable: Collection[int]) -> str:
    """Return advice for an error message that names the CPUs which can be isolated."""
    others = format_cpus(set(usable) - {min(usable)})
    return f"Choose from {others}." if others else "This machine has only one CPU; use none."

"""How the kernel reads a command line: which arguments count, and where their order matters."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ..._machine.kernel import argument_key, argument_matches, join_arguments

_HUGE_PAGES = ("default_hugepagesz", "hugepagesz", "hugepages")
# Arguments that add up when they are repeated. For most others, the last one wins.
_CUMULATIVE = {"console", "hugepagesz", "hugepages", "memmap", "dyndbg", "video", "mem", "modprobe.blacklist"}
_UNITS = {"": 1 / 1024, "K": 1, "M": 1024, "G": 1024**2}


def _group(argument: str) -> str:
    """Return the name of the group within which a kernel argument's order matters."""
    return "hugepages" if (key := argument_key(argument)) in _HUGE_PAGES else key


def in_plain_order(arguments: Sequence[str]) -> list[str]:
    """Sort kernel arguments so that two lines are equal if they differ only in an order that does not matter."""
    return sorted(arguments, key=_group)


def page_counts(arguments: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Yield the page size in KiB and the value of each `hugepages=`. A count is for the size named before it."""
    size = 2048
    for argument in arguments:
        name, _equals, value = argument.partition("=")
        if name in _HUGE_PAGES[:2] and (match := re.fullmatch(r"(\d+)([KMG]?)B?", value.upper())):
            size = int(int(match[1]) * _UNITS[match[2]])
        elif name == "hugepages":
            yield size, value


def clashing_page_count(arguments: Sequence[str], wanted: Sequence[str]) -> str:
    """Describe another hugepages= count for a page size that we set, or return "". The kernel takes only one."""
    counts = list(page_counts(arguments))
    for size, count in (pair for pair in counts if f"hugepages={pair[1]}" in wanted):
        if others := [other for its_size, other in counts if its_size == size and other != count]:
            return f"it also has hugepages={others[0]} for pages of {size // 1024} MiB, and only one count would hold"
    return ""


def overrides(argument: str, wanted: Sequence[str], remove: Sequence[str]) -> bool:
    """Whether someone else's kernel argument conflicts with the arguments that we want or remove."""
    ours = set(map(argument_key, wanted)) - _CUMULATIVE
    return argument not in wanted and (argument_matches(argument, remove) or argument_key(argument) in ours)


def fault_of_line(arguments: Sequence[str], wanted: Sequence[str], remove: Sequence[str]) -> str:
    """Return why the wanted arguments would not all take effect on a command line, or "" if they would."""
    remaining = iter(in_plain_order(arguments))
    if not all(argument in remaining for argument in in_plain_order(wanted)):
        return f"it lacks {join_arguments([one for one in wanted if one not in arguments] or wanted)}"
    # A repetition of ours does harm only where repetitions add up.
    surplus = (one for one in arguments if one not in wanted or argument_key(one) in _CUMULATIVE)
    unwanted = [one for one in surplus if argument_matches(one, remove) and arguments.count(one) > wanted.count(one)]
    if unwanted:
        return f"it also has {join_arguments(unwanted)}"
    last = {argument_key(one): one for one in arguments}
    ours = {argument_key(one): one for one in wanted if argument_key(one) not in _CUMULATIVE}
    if later := [last[key] for key, one in ours.items() if last[key] != one]:
        return f"a later {join_arguments(later)} overrides ours"
    return clashing_page_count(arguments, wanted)

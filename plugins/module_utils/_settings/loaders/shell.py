"""Lines for the drop-ins that a loader's generator reads as a shell script."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from ..._machine.host import Host
from ..file import HEADER

# One word of a command line, in which quotes hold spaces together.
_WORD = r"""([^[:space:]"']|"[^"]*"|'[^']*')"""


def script(*lines: str) -> str:
    return HEADER + "".join(f"{line}\n" for line in lines)


def removal(remove: Sequence[str], *variables: str) -> list[str]:
    """The variables are filtered each time that the generator runs, so later edits of theirs count."""
    if not remove:
        return []
    unwanted = "|".join(map(_sed_pattern, remove))
    edit = f"s/^([[:space:]]*({_WORD}+[[:space:]]+)*)({unwanted})([[:space:]]+|$)/\\1/"
    return [f"quietcore_filter={shlex.quote(edit)}"] + [
        f"""{name}=$(printf '%s\\n' "${{{name}-}}" | sed -E -e :again -e "$quietcore_filter" -e 't again')"""
        for name in variables
    ]


def addition(add: Sequence[str], variable: str) -> str:
    """The text is parsed twice, by the shell and then by GRUB, whose single quotes work the same way."""
    return f'{variable}="${{{variable}-}} "{shlex.quote(shlex.join(add))}'


def _sed_pattern(argument: str) -> str:
    name, equals, value = argument.partition("=")
    name = re.sub(r"[-_]", "[-_]", name).replace(".", "[.]")
    value = re.sub(r"([./+])", r"\\\1", value)
    return f"{name}={value}" if equals else f"{name}(={_WORD}*)?"


def later_drop_ins(host: Host, pattern: str, ours: str) -> list[str]:
    return [other for other in host.glob(pattern) if other > ours and "quietcore" not in other]

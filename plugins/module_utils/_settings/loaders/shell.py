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
    """Return the text of a shell drop-in: our header, then these lines."""
    return HEADER + "".join(f"{line}\n" for line in lines)


def removal(remove: Sequence[str], *variables: str) -> list[str]:
    """Return shell lines that filter arguments out of variables at each run, so that later edits count too."""
    if not remove:
        return []
    unwanted = "|".join(map(_sed_pattern, remove))
    edit = f"s/^([[:space:]]*({_WORD}+[[:space:]]+)*)({unwanted})([[:space:]]+|$)/\\1/"
    return [f"quietcore_filter={shlex.quote(edit)}"] + [
        f"""{name}=$(printf '%s\\n' "${{{name}-}}" | sed -E -e :again -e "$quietcore_filter" -e 't again')"""
        for name in variables
    ]


def addition(add: Sequence[str], variable: str) -> str:
    """Return a shell line that appends arguments to a variable, quoted for the shell and then for GRUB."""
    return f'{variable}="${{{variable}-}} "{shlex.quote(shlex.join(add))}'


def _sed_pattern(argument: str) -> str:
    """Return a sed expression that matches a kernel argument: one name=value, or a name with any value."""
    name, equals, value = argument.partition("=")
    name = re.sub(r"[-_]", "[-_]", name).replace(".", "[.]")
    value = re.sub(r"([./+])", r"\\\1", value)
    return f"{name}={value}" if equals else f"{name}(={_WORD}*)?"


def later_drop_ins(host: Host, pattern: str, ours: str) -> list[str]:
    """Return other people's drop-ins that match the glob `pattern` and sort after the path `ours`."""
    return [other for other in host.glob(pattern) if other > ours and "quietcore" not in other]

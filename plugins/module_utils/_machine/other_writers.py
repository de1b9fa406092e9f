"""Lines in other people's files that set what we set too, and the sysctl.d files. hand_tuning.py searches the rest."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Literal, TypedDict

from .host import Host

Source = Literal["sysctl.d", "script", "irqbalance", "boot loader", "pin"]
_SYSCTL_FOLDERS = ("/lib/sysctl.d", "/usr/lib/sysctl.d", "/usr/local/lib/sysctl.d", "/run/sysctl.d", "/etc/sysctl.d")


class OtherWriter(TypedDict):
    """A line in someone else's file that sets what we may set too. Its text is not kept: it can hold a secret."""

    source: Source
    path: str
    line: int
    # A knob as script_lines.py names it; a variable of irqbalance's; a boot argument; or the CPUs of a pin.
    what: str
    # Empty for a script and for a pin.
    value: str


OtherWriters = list[OtherWriter]


def sysctl_path(name: str) -> str:
    """Return a sysctl's /proc/sys path. If its first separator is a dot, dots and slashes trade places."""
    if "/" not in name.partition(".")[0]:
        name = name.translate(str.maketrans("./", "/."))
    return f"/proc/sys/{name.lstrip('/')}"


def sysctl_lines(host: Host) -> Iterator[OtherWriter]:
    """Yield every assignment of the sysctl.d files, ours too, in the order in which they are applied."""
    by_name = {os.path.basename(path): path for folder in _SYSCTL_FOLDERS for path in host.glob(f"{folder}/*.conf")}
    for path in [*(by_name[name] for name in sorted(by_name)), "/etc/sysctl.conf"]:
        for number, line in enumerate((host.read(path) or "").splitlines(), 1):
            name, equals, value = line.strip().removeprefix("-").partition("=")
            if equals and not name.startswith(("#", ";")):
                knob = sysctl_path(name.strip())
                yield OtherWriter(source="sysctl.d", path=path, line=number, what=knob, value=" ".join(value.split()))

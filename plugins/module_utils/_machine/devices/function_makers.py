"""The lines with which an administrator has something else make a port's virtual functions (VFs)."""

from __future__ import annotations

import re
from contextlib import suppress
from fnmatch import fnmatchcase

from ..hand_tuning import read_other_writers
from ..host import Host
from .sriov import Port

# The files of network services and of drivers, each with the key that sets a number of VFs.
_KEYS = {
    "/etc/NetworkManager/system-connections/*": "total-vfs",
    "/etc/sysconfig/network-scripts/ifcfg-*": "SRIOV_TOTAL_VFS",
    "/etc/netplan/*.yaml": "virtual-function-count",
    "/etc/systemd/network/*.link": "SR-IOVVirtualFunctions",
    "/etc/modprobe.d/*.conf": "(max|num)_vfs",
}


def read_makers(host: Host) -> list[tuple[str, str]]:
    """Return each configuration line that creates SR-IOV VFs, as `file:number`, with a pattern for its ports."""
    makers = [
        (f"{one['path']}:{one['line']}", found[1])
        for one in read_other_writers(host, ())
        if (found := re.search(r"([^/]+?)(?:/device)?/sriov_numvfs$", one["what"]))
    ]
    for pattern, key in _KEYS.items():
        for path in host.glob(pattern):
            with suppress(OSError):
                lines = enumerate(host.lines(path), 1)
                makers += [(f"{path}:{n}", "*") for n, line in lines if re.match(rf"[^#]*\b{key} *[=:]\W*[1-9]", line)]
    return makers


def makers_of(port: Port, makers: list[tuple[str, str]], *, had_functions: bool) -> list[str]:
    """Return the lines that make one port's VFs.

    A line that does not spell out its port counts only where this port was seen with VFs.
    """
    return [
        line
        for line, pattern in makers
        if pattern in port["names"] or (had_functions and any(fnmatchcase(name, pattern) for name in port["names"]))
    ]

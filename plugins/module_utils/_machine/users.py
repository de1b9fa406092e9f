"""A machine's groups of users."""

from __future__ import annotations

import grp

from .host import Host


def has_group(host: Host, name: str) -> bool:
    """Whether a group exists, in /etc/group or in a directory service such as LDAP."""
    if any(line.partition(":")[0] == name for line in host.lines("/etc/group")):
        return True
    try:
        # The C library answers for the running machine, and not for a folder that stands for one.
        return not host.root and bool(grp.getgrnam(name))
    except KeyError:
        return False

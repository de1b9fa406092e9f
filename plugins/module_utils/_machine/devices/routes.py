"""The interfaces by which a machine is reached."""

from __future__ import annotations

import json
import re

from ..host import Host
from ..threads import parent_of


def routes(host: Host) -> list[tuple[str, bool]]:
    """Return each route's interface, and whether it is a default route. Skip lo, link-local and multicast IPv6."""
    ipv4 = [line.split() for line in host.lines("/proc/net/route")]
    ipv6 = [line.split() for line in host.lines("/proc/net/ipv6_route")]
    found = [(row[0], row[1] == "00000000") for row in ipv4 if len(row) > 1 and row[0] != "Iface"]
    found += [(row[-1], row[1] == "00") for row in ipv6 if len(row) > 1 and not row[0].startswith(("fe80", "ff"))]
    return [(name, is_default) for name, is_default in found if name != "lo"]


def connection_interfaces(host: Host) -> set[str]:
    """Return the interfaces with a default route, and the interface towards our SSH client.

    sudo drops SSH_CONNECTION, so the parent processes are searched for it.
    """
    names = {name for name, is_default in routes(host) if is_default}
    process = "self"
    while process != "0":
        client = re.search(r"(?:^|\0)SSH_CONNECTION=([\w.:]+)", host.read(f"/proc/{process}/environ") or "")
        if client and host.which("ip"):
            found = host.run("ip", "-json", "route", "get", client[1], check=False).stdout
            return names | {route["dev"] for route in json.loads(found or "[]")}
        process = parent_of(host, process)
    return names

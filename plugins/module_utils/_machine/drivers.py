"""The kernel modules that a machine cannot do without."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator

from .host import Host
from .network import NET
from .threads import parent_of

_SYSTEM_MOUNTS = ("/", "/usr", "/var", "/boot", "/boot/efi", "/boot/firmware")
_STACKED = {"dm": "dm_mod", "md": "md_mod"}


def vital_modules(host: Host) -> dict[str, str]:
    """Each module, with what needs it."""
    vital = {}
    for line in host.lines("/proc/self/mountinfo"):
        front, _dash, back = line.partition(" - ")
        number = front.split()[2]
        point = front.split()[4]
        (kind, source) = back.split()[:2]
        if point in _SYSTEM_MOUNTS:
            # btrfs reports a made-up device number, and /dev/root is no device's name.
            disks = (f"/sys/dev/block/{number}", f"/sys/class/block/{os.path.basename(host.resolve(source))}")
            modules = [kind, *(module for disk in filter(host.exists, disks) for module in _beneath(host, disk))]
            vital.update(dict.fromkeys(modules, f"the disk of {point}"))
    for name in _connection_interfaces(host):
        vital.update(dict.fromkeys(_beneath(host, f"{NET}/{name}"), f"our own connection, over {name},"))
    loaded = {module: host.names(f"/sys/module/{module}/holders") for module in host.names("/sys/module")}
    while more := {
        module: vital[user]
        for module, users in loaded.items()
        for user in users
        if user in vital and module not in vital
    }:
        vital.update(more)
    return vital


def _beneath(host: Host, device: str) -> Iterator[str]:
    """The drivers of a device, of the buses above it, and of the devices that it is made of."""
    folder = host.resolve(device)
    names = host.names(folder)
    yield from (module for name, module in _STACKED.items() if name in names)
    for part in host.glob(f"{folder}/slaves/*") + host.glob(f"{folder}/lower_*"):
        yield from _beneath(host, part)
    while folder.startswith("/sys/devices/"):
        if host.exists(f"{folder}/driver/module"):
            yield os.path.basename(host.resolve(f"{folder}/driver/module"))
        folder = os.path.dirname(folder)


def _connection_interfaces(host: Host) -> set[str]:
    """Those of a default route, and that towards the SSH client, whom sudo's parents still know."""
    routes = [line.split() for line in host.lines("/proc/net/route")]
    names = {route[0] for route in routes if route[1] == "00000000"}
    process = "self"
    while process != "0":
        client = re.search(r"(?:^|\0)SSH_CONNECTION=([\w.:]+)", host.read(f"/proc/{process}/environ") or "")
        if client and host.which("ip"):
            found = host.run("ip", "-json", "route", "get", client[1], check=False).stdout
            return names | {route["dev"] for route in json.loads(found or "[]")}
        process = parent_of(host, process)
    return names

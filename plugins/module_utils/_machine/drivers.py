"""The kernel modules that a machine cannot do without."""

from __future__ import annotations

import os
from collections.abc import Iterator

from .host import Host
from .mounts import mounted
from .network import NET
from .routes import connection_interfaces

_SYSTEM_MOUNTS = ("/", "/usr", "/var", "/boot", "/boot/efi", "/boot/firmware")
_STACKED = {"dm": "dm_mod", "md": "md_mod"}


def vital_drivers(host: Host) -> dict[str, str]:
    """Those of the system's disks and file systems, and of our connection. Each has what needs it."""
    vital = {one.kind: f"the disk of {point}" for point, one in mounted(host).items() if point in _SYSTEM_MOUNTS}
    for line in host.lines("/proc/self/mountinfo"):
        front, _dash, back = line.partition(" - ")
        number = front.split()[2]
        point = front.split()[4]
        (kind, source) = back.split()[:2]
        if point in _SYSTEM_MOUNTS:
            # btrfs reports a made-up device number, and /dev/root is no device's name.
            disks = (f"/sys/dev/block/{number}", f"/sys/class/block/{os.path.basename(host.resolve(source))}")
            modules = [kind, *(module for disk in filter(host.exists, disks) for module in drivers_beneath(host, disk))]
            vital.update(dict.fromkeys(modules, f"the disk of {point}"))
    for name in connection_interfaces(host):
        vital.update(dict.fromkeys(drivers_beneath(host, f"{NET}/{name}"), f"our own connection, over {name},"))
    return vital


def vital_modules(host: Host) -> dict[str, str]:
    """The vital drivers, and the modules that they use."""
    vital = vital_drivers(host)
    loaded = {module: host.names(f"/sys/module/{module}/holders") for module in host.names("/sys/module")}
    while more := {
        module: vital[user]
        for module, users in loaded.items()
        for user in users
        if user in vital and module not in vital
    }:
        vital.update(more)
    return vital


def drivers_beneath(host: Host, device: str) -> Iterator[str]:
    """The drivers of a device, of the buses above it, and of the devices that it is made of."""
    folder = host.resolve(device)
    names = host.names(folder)
    yield from (module for name, module in _STACKED.items() if name in names)
    for part in host.glob(f"{folder}/slaves/*") + host.glob(f"{folder}/lower_*"):
        yield from drivers_beneath(host, part)
    while folder.startswith("/sys/devices/"):
        if host.exists(f"{folder}/driver/module"):
            yield os.path.basename(host.resolve(f"{folder}/driver/module"))
        folder = os.path.dirname(folder)

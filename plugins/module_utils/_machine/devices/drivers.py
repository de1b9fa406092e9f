"""The kernel modules that a machine cannot do without."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from ..host import Host
from ..mounts import mounted
from .network import NET
from .routes import connection_interfaces

_SYSTEM_MOUNTS = ("/", "/usr", "/var", "/boot", "/boot/efi", "/boot/firmware")
_STACKED = {"dm": "dm_mod", "md": "md_mod"}


def _system_mounts(host: Host) -> Iterator[tuple[str, str, list[str]]]:
    """Yield the mount point, file system type and disks' /sys folders of /, /usr, /var and the boot mounts."""
    for line in host.lines("/proc/self/mountinfo"):
        front, _dash, back = line.partition(" - ")
        number = front.split()[2]
        point = front.split()[4]
        kind, source = back.split()[:2]
        if point in _SYSTEM_MOUNTS:
            # btrfs reports a made-up device number, and /dev/root is no device's name.
            disks = (f"/sys/dev/block/{number}", f"/sys/class/block/{os.path.basename(host.resolve(source))}")
            found = list(filter(host.exists, disks))
            yield point, kind, found + (_btrfs_members(host, found) if kind == "btrfs" else [])


def _btrfs_members(host: Host, disks: list[str]) -> list[str]:
    """Return every disk of the btrfs file system that one of these disks belongs to. Its mount names only one."""
    names = {os.path.basename(host.resolve(disk)) for disk in disks}
    folders = (folder for folder in host.glob("/sys/fs/btrfs/*/devices") if names.intersection(host.names(folder)))
    return [f"{folder}/{name}" for folder in folders for name in host.names(folder)]


def vital_devices(host: Host) -> dict[str, str]:
    """Map the /sys folder of each system disk, and of our connection's interfaces, to what needs the device."""
    vital = {disk: f"the disk of {point}" for point, _kind, disks in _system_mounts(host) for disk in disks}
    return {**vital, **{f"{NET}/{name}": f"our own connection, over {name}," for name in connection_interfaces(host)}}


def drivers_of_mount(host: Host, point: str) -> set[str]:
    """Return the drivers of the file system and the disks at one of the system's mount points."""
    drivers = {one.kind for one in filter(None, [mounted(host).get(point)])}
    for _point, kind, disks in (mount for mount in _system_mounts(host) if mount[0] == point):
        drivers.update([kind], *(drivers_beneath(host, disk) for disk in disks))
    return drivers


def vital_drivers(host: Host) -> dict[str, str]:
    """Map each driver of the system's disks, file systems and our connection to what needs the driver."""
    points = reversed(_SYSTEM_MOUNTS)
    vital = {driver: f"the disk of {point}" for point in points for driver in sorted(drivers_of_mount(host, point))}
    for device, user in vital_devices(host).items():
        vital = {**dict.fromkeys(drivers_beneath(host, device), user), **vital}
    return vital


def vital_modules(host: Host) -> dict[str, str]:
    """Map each module that the system's disks or our connection need, even indirectly, to what needs it."""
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


def parts_of(host: Host, device: str) -> Iterator[str]:
    """Yield a device's own folder, and those of the devices that it is made of, as a bond or a RAID is."""
    yield (folder := host.resolve(device))
    above = os.path.dirname(folder)
    parts = host.glob(f"{folder}/slaves/*") + host.glob(f"{folder}/lower_*")
    # Only the whole disk says what a partition is made of.
    if host.exists(f"{folder}/partition"):
        parts.append(above)
    # With NVMe multipath a disk belongs to a subsystem, which has a link to each of its controllers.
    if os.path.basename(above).startswith("nvme-subsys"):
        parts += [f"{above}/{name}" for name in host.names(above) if re.fullmatch(r"nvme\d+", name)]
    for part in parts:
        yield from parts_of(host, part)


def drivers_beneath(host: Host, device: str) -> Iterator[str]:
    """Yield the driver modules of a device, of the buses above it, and of the devices that it is made of."""
    for part in parts_of(host, device):
        names = host.names(part)
        yield from (module for name, module in _STACKED.items() if name in names)
        # The controller of a disk on the network has no driver link.
        if (transport := host.value(f"{part}/transport")) in ("tcp", "rdma", "fc"):
            yield f"nvme_{transport}"
        folder = part
        while folder.startswith("/sys/devices/"):
            if host.exists(f"{folder}/driver/module"):
                yield os.path.basename(host.resolve(f"{folder}/driver/module"))
            folder = os.path.dirname(folder)

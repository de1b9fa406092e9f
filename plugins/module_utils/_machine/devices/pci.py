"""PCI devices, as far as passing one through to a guest goes."""

from __future__ import annotations

import os
import re
from typing import TypedDict

from ..host import Host
from .drivers import parts_of, vital_devices

DEVICES = "/sys/bus/pci/devices"
_ADDRESS = re.compile(r"/([0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])(?=/|$)")


class PciDevice(TypedDict):
    # -1 where it belongs to no NUMA node.
    node: int
    # Each is empty where it has none.
    driver: str
    iommu_group: str
    # What the host itself needs it for.
    needed_for: str


def linked_name(host: Host, path: str) -> str:
    """Return the last component of the path that a link points to, or "" where it is absent."""
    return os.path.basename(host.resolve(path)) if host.exists(path) else ""


def read_pci_devices(host: Host) -> dict[str, PciDevice]:
    # A folder's last address is the device's own. Those before it are bridges.
    needed = {
        address: user
        for device, user in vital_devices(host).items()
        for part in parts_of(host, device)
        for address in _ADDRESS.findall(part)[-1:]
    }
    return {
        address: PciDevice(
            node=int(host.value(f"{DEVICES}/{address}/numa_node") or -1),
            driver=linked_name(host, f"{DEVICES}/{address}/driver"),
            iommu_group=linked_name(host, f"{DEVICES}/{address}/iommu_group"),
            needed_for=needed.get(address, ""),
        )
        for address in host.names(DEVICES)
    }

"""The NIC ports that can make virtual functions (VFs)."""

from __future__ import annotations

import os
from typing import TypedDict

from .host import Host
from .network import NET
from .pci import DEVICES, linked_name


class Port(TypedDict):
    address: str
    # Empty until its driver has made one, and udev has named it.
    interface: str
    # All that an inventory can call it: its PCI address, its interfaces, and their MAC addresses.
    names: list[str]
    most_functions: int
    # The PCI address of each VF that it has now, by the VF's number.
    functions: list[str]


def _index(host: Host, interface: str) -> int:
    return int(host.value(f"{NET}/{interface}/ifindex") or 0)


def _read_port(host: Host, folder: str) -> Port:
    address = os.path.basename(folder)
    interfaces = host.names(f"{folder}/net")
    # A bond gives its ports its own address.
    macs = [
        host.value(f"{NET}/{name}/bonding_slave/perm_hwaddr") or host.value(f"{NET}/{name}/address") or ""
        for name in interfaces
    ]
    # In switchdev mode the VFs' representors stand beside the port's own interface, which is the oldest.
    oldest = min(interfaces, key=lambda name: _index(host, name), default="")
    # Older kernels cannot rename an interface that is up, so we keep off one until udev is done with it.
    is_named = not host.exists("/run/udev/data") or host.exists(f"/run/udev/data/n{_index(host, oldest)}")
    count = int(host.value(f"{folder}/sriov_numvfs") or 0)
    return Port(
        address=address,
        interface=oldest if is_named else "",
        names=[address, *interfaces, *macs],
        most_functions=int(host.value(f"{folder}/sriov_totalvfs") or 0),
        functions=[linked_name(host, f"{folder}/virtfn{number}") for number in range(count)],
    )


def read_ports(host: Host) -> list[Port]:
    return [_read_port(host, os.path.dirname(path)) for path in host.glob(f"{DEVICES}/*/sriov_totalvfs")]


def find_port(ports: list[Port], name: str) -> Port | None:
    return next((port for port in ports if name in port["names"]), None)


def address_of(ports: list[Port], name: str, number: int) -> str:
    """The PCI address of a port's VF. Empty while there is none."""
    port = find_port(ports, name)
    return port["functions"][number] if port and number < len(port["functions"]) else ""


def is_in_use(host: Host, address: str) -> bool:
    """Whether a guest, or a program such as DPDK, has this device."""
    driver = linked_name(host, f"{DEVICES}/{address}/driver")
    return "vfio" in driver or "uio" in driver

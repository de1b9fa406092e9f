"""The NIC ports that can make virtual functions (VFs)."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from typing import TypedDict

from ..host import Host
from .network import NET, is_up, mac_lasts, mac_of
from .pci import DEVICES, linked_name
from .port_names import Nic, matching
from .routes import routes


class Port(TypedDict):
    """A NIC port that can make SR-IOV virtual functions."""

    address: str
    # Empty until its driver has made one, and udev has named it.
    interface: str
    # All that an inventory can call it: its PCI address, its interfaces, and their MAC addresses.
    names: list[str]
    # The MAC address of its own interface. Empty unless that is the same in every boot.
    mac: str
    most_functions: int
    # The PCI address of each VF that it has now, by the VF's number. Empty for one that the kernel is still making.
    functions: list[str]
    # How far the first VF's address is from the port's, and each further one's from the last. 0 where unknown.
    offset: int
    stride: int


class Use(TypedDict):
    """What the host shows of who uses a VF."""

    interfaces: list[str]
    is_up: bool
    # A phrase for the use by the host, and one for the use by a program. Empty where there is none.
    by_host: str
    by_program: str


def _ifindex(host: Host, interface: str) -> int:
    return int(host.value(f"{NET}/{interface}/ifindex") or 0)


def _read_port(host: Host, folder: str) -> Port:
    address = os.path.basename(folder)
    interfaces = host.names(f"{folder}/net")
    # In switchdev mode the VFs' representors stand beside the port's own interface, which is the oldest.
    oldest = min(interfaces, key=lambda name: _ifindex(host, name), default="")
    # Older kernels cannot rename an interface that is up, so we keep off one until udev is done with it.
    is_named = not host.exists("/run/udev/data") or host.exists(f"/run/udev/data/n{_ifindex(host, oldest)}")
    count = int(host.value(f"{folder}/sriov_numvfs") or 0)
    return Port(
        address=address,
        interface=oldest if is_named else "",
        names=[address, *interfaces, *(mac_of(host, name) or "" for name in interfaces)],
        mac=(mac_of(host, oldest) or "") if oldest and mac_lasts(host, oldest) else "",
        most_functions=int(host.value(f"{folder}/sriov_totalvfs") or 0),
        functions=[linked_name(host, f"{folder}/virtfn{number}") for number in range(count)],
        offset=int(host.value(f"{folder}/sriov_offset") or 0),
        stride=int(host.value(f"{folder}/sriov_stride") or 0),
    )


def read_ports(host: Host) -> list[Port]:
    """Return every PCI device that can make SR-IOV virtual functions."""
    return [_read_port(host, os.path.dirname(path)) for path in host.glob(f"{DEVICES}/*/sriov_totalvfs")]


def nics_of_ports(ports: list[Port]) -> list[Nic]:
    return [Nic(name=one["interface"], address=one["address"], mac=one["mac"], spellings=one["names"]) for one in ports]


def find_port(ports: list[Port], name: str) -> Port | None:
    """Return the SR-IOV port that `name` means: an interface, a MAC or PCI address, or a plan's port text."""
    addresses = [nic.address for nic in matching(name, nics_of_ports(ports))]
    return next((port for port in ports if port["address"] in addresses), None)


def function_addresses(port: Port, count: int) -> list[str]:
    """Return the PCI addresses of a port's first VFs, made or not. Empty for one whose address cannot be told."""
    domain, bus, slot, function = re.split("[:.]", port["address"])
    first = (int(bus, 16) << 8 | int(slot, 16) << 3 | int(function)) + port["offset"]
    places = (first + number * port["stride"] for number in range(len(port["functions"]), count))
    to_come = [f"{domain}:{one >> 8:02x}:{one >> 3 & 31:02x}.{one & 7}" if port["offset"] else "" for one in places]
    return port["functions"][:count] + to_come


def address_of(ports: list[Port], name: str, number: int) -> str:
    """Return the PCI address of the VF `number` of the port `name`, or "" while there is no such VF."""
    port = find_port(ports, name)
    return port["functions"][number] if port and number < len(port["functions"]) else ""


def _use_of(host: Host, address: str, routed: Collection[str]) -> Use:
    """Return how the host or a program uses the VF at a PCI address. `routed` has the interfaces with a route."""
    folder = f"{DEVICES}/{address}"
    driver = linked_name(host, f"{folder}/driver")
    interfaces = host.names(f"{folder}/net")
    by_host = [f"the host has a route over {name}" for name in interfaces if name in routed]
    by_host += [
        f"{entry.removeprefix('upper_')} is built on {name}"
        for name in interfaces
        for entry in host.names(f"{folder}/net/{name}")
        if entry.startswith("upper_")
    ]
    by_program = ""
    # vfio enables a device for as long as someone has it open. Nothing but a program needs uio.
    if "uio" in driver or ("vfio" in driver and host.value(f"{folder}/enable") not in (None, "0")):
        by_program = f"a program has it through {driver}"
    elif not interfaces and host.exists(f"{folder}/net"):
        by_program = "its interface is in another network namespace"
    return Use(
        interfaces=interfaces,
        is_up=any(is_up(host, name) for name in interfaces),
        by_host=next(iter(by_host), ""),
        by_program=by_program,
    )


def read_uses(host: Host, addresses: Collection[str]) -> dict[str, Use]:
    """Return what uses each of these VFs."""
    routed = {name for name, _is_default in routes(host)} if addresses else set()
    return {address: _use_of(host, address, routed) for address in addresses if address}


def in_use(host: Host, addresses: Collection[str]) -> list[str]:
    """Return the PCI addresses, among `addresses`, of the VFs that the host, a guest or a program uses."""
    return [
        address
        for address, use in read_uses(host, addresses).items()
        if use["by_host"] or use["by_program"] or "vfio" in linked_name(host, f"{DEVICES}/{address}/driver")
    ]

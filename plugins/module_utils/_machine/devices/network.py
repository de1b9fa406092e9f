"""Network interfaces, found by name, by MAC address or by PCI address."""

from __future__ import annotations

import os
import re
from collections import Counter
from typing import TypedDict

from ..host import Host
from .port_names import ADDRESS, MAC, Nic, matching, spellings_in

NET = "/sys/class/net"
NAME = re.compile(r"\w[\w.@-]{0,14}", re.ASCII)


class Interface(TypedDict):
    mac: str
    # The hardware has that address, so it is the same in every boot.
    mac_lasts: bool
    # Empty for one that is on no PCI device.
    address: str
    # A bond, a bridge or a VLAN has no device, and often borrows the address of one.
    physical: bool
    queues: int
    mtu: int


def transmit_queues(host: Host, name: str) -> int:
    """Count a network interface's transmit queues."""
    return sum(queue.startswith("tx-") for queue in host.names(f"{NET}/{name}/queues"))


def is_up(host: Host, name: str) -> bool:
    """Whether a network interface is administratively up."""
    return bool(int(host.value(f"{NET}/{name}/flags") or "0", 16) & 1)


def mac_of(host: Host, name: str) -> str | None:
    """Return an interface's own MAC address, and not the one that a bond has given it. None where it is absent."""
    return host.value(f"{NET}/{name}/bonding_slave/perm_hwaddr") or host.value(f"{NET}/{name}/address")


def mac_lasts(host: Host, name: str) -> bool:
    """Whether the address that `mac_of` gives is the hardware's, and neither random nor set by a program."""
    return host.value(f"{NET}/{name}/addr_assign_type") in (None, "0") or host.exists(f"{NET}/{name}/bonding_slave")


def _pci_address(host: Host, name: str) -> str:
    """Return the PCI address of a network interface, or "" where it is on no PCI device."""
    # A virtio NIC is the only child of its PCI device.
    folder = re.sub(r"/virtio\d+$", "", host.resolve(f"{NET}/{name}/device"))
    return os.path.basename(folder) if ADDRESS.fullmatch(os.path.basename(folder)) else ""


def read_interfaces(host: Host) -> dict[str, Interface]:
    interfaces = {}
    for name in filter(NAME.fullmatch, host.names(NET)):
        if (mac := mac_of(host, name)) is not None:
            physical = host.exists(f"{NET}/{name}/device")
            interfaces[name] = Interface(
                mac=mac,
                mac_lasts=physical and bool(MAC.fullmatch(mac)) and mac_lasts(host, name),
                address=_pci_address(host, name) if physical else "",
                physical=physical,
                queues=transmit_queues(host, name),
                mtu=int(host.value(f"{NET}/{name}/mtu") or 1500),
            )
    return interfaces


def nics_of_interfaces(interfaces: dict[str, Interface]) -> list[Nic]:
    """Convert interfaces to Nic records. A port's MAC address does not also name a bond or VLAN on the port."""
    owners = Counter(word for one in interfaces.values() if one["physical"] for word in (one["mac"], one["address"]))
    return [
        Nic(
            name=name,
            address=one["address"] if owners[one["address"]] == 1 else "",
            mac=one["mac"] if one["mac_lasts"] and owners[one["mac"]] == 1 else "",
            spellings=(name, one["address"], one["mac"] if one["physical"] or not owners[one["mac"]] else ""),
        )
        for name, one in interfaces.items()
    ]


def names_of(link: str, interfaces: dict[str, Interface]) -> list[str]:
    """Return the names of the interfaces that `link` can mean: a name, MAC or PCI address, or a plan's port text."""
    return [nic.name for nic in matching(link, nics_of_interfaces(interfaces))]


def find_interface(host: Host, link: str) -> str | None:
    """Return the present name of the interface that `link` means, by name, MAC or PCI address. None if absent."""
    spellings = spellings_in(link)
    # Nearly always it still has its name and its addresses, and the other interfaces need not be read.
    for name in filter(NAME.fullmatch, spellings):
        if host.exists(f"{NET}/{name}") and {name, mac_of(host, name), _pci_address(host, name)} >= set(spellings):
            return name
    return None if NAME.fullmatch(link) else next(iter(names_of(link, read_interfaces(host))), None)


def with_those_on_top(host: Host, name: str) -> list[str]:
    """Return an interface's name, and the names of the VLANs, bonds and bridges that send through it."""
    uppers = (entry.removeprefix("upper_") for entry in host.names(f"{NET}/{name}") if entry.startswith("upper_"))
    above = (one for upper in filter(NAME.fullmatch, uppers) for one in with_those_on_top(host, upper))
    return list(dict.fromkeys([name, *above]))


def own_addresses(host: Host) -> set[str]:
    """Return this machine's own IPv4 addresses."""
    return set(re.findall(r"([\d.]+)\s+/32 host LOCAL", host.read("/proc/net/fib_trie") or ""))

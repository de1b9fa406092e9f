"""Network interfaces, found by name or by MAC address."""

from __future__ import annotations

import re
from typing import TypedDict

from .host import Host

NET = "/sys/class/net"
MAC = re.compile(r"[0-9a-f]{2}(:[0-9a-f]{2}){5}")
NAME = re.compile(r"\w[\w.@-]{0,14}", re.ASCII)


class Interface(TypedDict):
    mac: str
    # A bond, a bridge or a VLAN has no device, and often borrows the address of one.
    physical: bool
    queues: int
    mtu: int


def transmit_queues(host: Host, name: str) -> int:
    return sum(queue.startswith("tx-") for queue in host.names(f"{NET}/{name}/queues"))


def is_up(host: Host, name: str) -> bool:
    return bool(int(host.value(f"{NET}/{name}/flags") or "0", 16) & 1)


def read_interfaces(host: Host) -> dict[str, Interface]:
    return {
        name: Interface(
            # A bond gives its ports its own address.
            mac=host.value(f"{NET}/{name}/bonding_slave/perm_hwaddr") or mac,
            physical=host.exists(f"{NET}/{name}/device"),
            queues=transmit_queues(host, name),
            mtu=int(host.value(f"{NET}/{name}/mtu") or 1500),
        )
        for name in filter(NAME.fullmatch, host.names(NET))
        if (mac := host.value(f"{NET}/{name}/address")) is not None
    }


def names_of(link: str, interfaces: dict[str, Interface]) -> list[str]:
    """The interfaces that a name or a MAC address can mean."""
    named = [name for name, interface in interfaces.items() if link in (name, interface["mac"])]
    return [name for name in named if interfaces[name]["physical"]] or named


def find_interface(host: Host, link: str) -> str | None:
    if MAC.fullmatch(link):
        return next(iter(names_of(link, read_interfaces(host))), None)
    return link if host.exists(f"{NET}/{link}") else None


def with_those_on_top(host: Host, name: str) -> list[str]:
    """An interface, and the VLANs, bonds and bridges that send through it."""
    uppers = (entry.removeprefix("upper_") for entry in host.names(f"{NET}/{name}") if entry.startswith("upper_"))
    above = (one for upper in filter(NAME.fullmatch, uppers) for one in with_those_on_top(host, upper))
    return list(dict.fromkeys([name, *above]))


def own_addresses(host: Host) -> set[str]:
    """The addresses of this machine. IPv4 only."""
    return set(re.findall(r"([\d.]+)\s+/32 host LOCAL", host.read("/proc/net/fib_trie") or ""))

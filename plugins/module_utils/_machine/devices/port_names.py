"""How a stored plan names a network port, so that it finds the same device after a rename or a new PCI address.

The text is the name under which the port was first tuned, and then its other spellings:
`fh0 (0000:af:00.0, 02:00:00:00:af:00)`. A single spelling is such a text too.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

MAC = re.compile(r"[0-9a-f]{2}(:[0-9a-f]{2}){5}")
ADDRESS = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")


class Nic(NamedTuple):
    """A port as the machine has it now."""

    name: str
    # Its PCI address and its MAC address. Each is empty unless it is lasting, and this port's alone.
    address: str
    mac: str
    # All that an inventory can call it.
    spellings: Collection[str]


def spellings_in(port: str) -> list[str]:
    """Split a port's text, such as "fh0 (0000:af:00.0)", into its name and addresses."""
    return re.findall(r"[^\s(),]+", port)


def label_of(port: str) -> str:
    """Return the first word of a network port's text, which the names of the port's settings use."""
    return port.partition(" ")[0]


def address_in(port: str) -> str:
    """Return the PCI address among a port's spellings. Empty where it has none."""
    return next(filter(ADDRESS.fullmatch, reversed(spellings_in(port))), "")


def port_text(*spellings: str) -> str:
    """Join a network port's name and addresses as "first (second, third)", without blanks or repeats."""
    label, *others = dict.fromkeys(filter(None, spellings))
    return f"{label} ({', '.join(others)})" if others else label


def port_in(options: Mapping[str, Any]) -> str:
    """Return the port that a setting's options name. Empty for a setting that is on none."""
    return str(options.get("link") or options.get("pf") or options.get("only", {}).get("device", ""))


def matching(port: str, nics: list[Nic]) -> list[Nic]:
    """Return the NICs that a port's text can mean.

    The MAC address counts first, since a new card in another slot can shift PCI addresses. The PCI address finds a card
    that was replaced. A name can pass to any other port, so it counts last, and never against both addresses.
    """
    spellings = spellings_in(port)
    macs = set(filter(MAC.fullmatch, spellings))
    addresses = set(filter(ADDRESS.fullmatch, spellings))
    found: list[Nic] = []
    for group in (macs, addresses, set(spellings) - macs - addresses):
        found = [nic for nic in found or nics if group.intersection(nic.spellings)] or found
        if group is addresses and macs and addresses and not found:
            break
    return found

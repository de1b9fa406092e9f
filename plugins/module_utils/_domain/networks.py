"""The host's devices that libvirt's networks hand out to guests."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypedDict

from .document import children, parse, pci_address, text_of


class LibvirtNetwork(TypedDict):
    # It gives a guest the PCI device itself, and not a macvtap on its interface.
    passes_through: bool
    # The devices that it lists, each by its PCI address or its interface.
    devices: list[str]
    # The interfaces of the ports whose every VF it hands out.
    ports: list[str]


def summarise_networks(texts: Iterable[str]) -> dict[str, LibvirtNetwork]:
    """Return the networks that hand out devices, by name. `texts` has each network's XML."""
    networks = {}
    for text in texts:
        parts = {node.tagName: node for node in children(parse(text))}
        if "forward" not in parts or parts["forward"].getAttribute("mode") in ("", "nat", "route", "open"):
            continue
        listed = list(children(parts["forward"]))
        networks[text_of(parts["name"])] = LibvirtNetwork(
            passes_through=parts["forward"].getAttribute("mode") == "hostdev",
            devices=[
                pci_address(one) if one.tagName == "address" else one.getAttribute("dev")
                for one in listed
                if one.tagName in ("address", "interface")
            ],
            ports=[one.getAttribute("dev") for one in listed if one.tagName == "pf"],
        )
    return {name: one for name, one in networks.items() if one["devices"] or one["ports"]}

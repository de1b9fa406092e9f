"""The names of services and interfaces, as people write them."""

from __future__ import annotations

import re

from ..._options import refuse


def unit_name(variable: str, value: object, types: tuple[str, ...] = (".service",)) -> str:
    """Check a systemd unit's name, and return it with .service added unless it ends in one of `types`."""
    name = str(value).strip()
    if not re.fullmatch(r"\w[\w:.-]{0,100}(@\w[\w:.-]{0,100})?", name, re.ASCII):
        raise refuse(variable, value, "this is not the name of one service. Write one such as robot or plc@1.service.")
    return name if name.endswith(types) else f"{name}.service"


def as_mac(text: str) -> str | None:
    """Return a MAC address in lower case with colons, or None if the text is no MAC address."""
    digits = re.sub(r"[:.-]", "", text.lower())
    is_mac = re.fullmatch(r"[0-9a-f]{12}", digits) and re.fullmatch(r"(\w\w[:-]){5}\w\w|(\w{4}\.){2}\w{4}", text)
    return ":".join(re.findall("..", digits)) if is_mac else None


def with_pci_domain(address: str) -> str:
    """Return a PCI address in lower case, with the domain 0000: added if it was left out."""
    return ("" if address.count(":") == 2 else "0000:") + address.lower()

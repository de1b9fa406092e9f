"""The names of services and interfaces, as people write them."""

from __future__ import annotations

import re

from ..._options import refuse


def unit_name(variable: str, value: object, types: tuple[str, ...] = (".service",)) -> str:
    name = str(value).strip()
    if not re.fullmatch(r"\w[\w:.-]{0,100}(@\w[\w:.-]{0,100})?", name, re.ASCII):
        raise refuse(variable, value, "this is not the name of one service. Write one such as robot or plc@1.service.")
    return name if name.endswith(types) else f"{name}.service"


def as_mac(text: str) -> str | None:
    digits = re.sub(r"[:.-]", "", text.lower())
    is_mac = re.fullmatch(r"[0-9a-f]{12}", digits) and re.fullmatch(r"(\w\w[:-]){5}\w\w|(\w{4}\.){2}\w{4}", text)
    return ":".join(re.findall("..", digits)) if is_mac else None


def with_pci_domain(address: str) -> str:
    """A valid PCI address as the kernel writes it. People leave out the domain where it is 0."""
    return ("" if address.count(":") == 2 else "0000:") + address.lower()

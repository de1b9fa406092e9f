"""The parts of a machine's description that the controller has to ask for."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypedDict


class WantedParts(TypedDict):
    """The costly parts of a description, which are read only where a plan needs them."""

    domains: bool
    # The levels whose caches a guest is to get a share of.
    cache_levels: list[int]
    pci_devices: bool
    interfaces: bool
    other_writers: bool
    # The user's choice of loader.
    boot: Mapping[str, Any]

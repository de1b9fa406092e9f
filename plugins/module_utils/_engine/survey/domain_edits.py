"""What we have put into each domain, so that planning does not take our own work for the administrator's."""

from __future__ import annotations

import re
from typing import TypedDict

from ..._machine.host import Host
from ..._settings.model import domain_name
from ..core.ledger import Ledger


class OurEdits(TypedDict):
    # The PCI addresses of the devices that the domain did not have before.
    added_devices: list[str]
    sets_priorities: bool


def read_our_edits(host: Host) -> dict[str, OurEdits]:
    """Return our edits of each domain that has a record of originals, by the domain's name."""
    ledger = Ledger(host, "domain")
    edits = {}
    for setting in (one for one in ledger.settings() if one.kind == "domain"):
        record = ledger.record(setting)
        devices = {slot: found[1] for slot in record.keys if (found := re.search(r"host_device=([^]]+)", slot))}
        its_own = {address for slot, address in devices.items() if record.original(slot)}
        edits[domain_name(setting.target)] = OurEdits(
            added_devices=sorted(set(devices.values()) - its_own),
            sets_priorities=any(slot.startswith("cputune/vcpusched") for slot in record.keys),
        )
    return edits

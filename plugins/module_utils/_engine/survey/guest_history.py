"""What each guest was created from and what we have put into it, so that planning can tell our work from edits."""

from __future__ import annotations

import re
from typing import Any, TypedDict

from ..._domain.origin import XML, Origin, read_origin
from ..._machine.host import Host
from ..._settings.guests.domain_access import connect, documents
from ..._settings.model import Context, domain_name
from ..core.ledger import Ledger


def read_origins(context: Context, planned: list[dict[str, Any]]) -> dict[str, Origin]:
    """Return the origin of each planned guest that has or had a source, by its name."""
    sources = {
        domain_name(one["target"]): source
        for one in planned
        if (source := one["options"].get("source") or one["options"].get("former_source"))
    }
    digests = {}
    if any(source.get("xml") for source in sources.values()):
        ledger = Ledger(context.host, "domain")
        records = {domain_name(setting.target): ledger.record(setting) for setting in ledger.settings()}
        digests = {name: record.written(XML)[-1] for name, record in records.items() if XML in record.keys}
    hypervisor = connect(context)
    return {
        name: read_origin(
            context.host,
            name,
            document=documents(context, name)[0] if hypervisor and hypervisor.has(name) else None,
            xml=digests.get(name),
        )
        for name in sources
    }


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

"""What the guests of the stored plan were created from, so that the controller can tell an edit to their entries."""

from __future__ import annotations

from typing import Any

from ..._domain.origin import XML, Origin, read_origin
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

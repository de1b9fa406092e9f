"""What planning needs to know about the ports that this host has tuned before."""

from __future__ import annotations

from contextlib import suppress
from typing import TypedDict

from ..._errors import RtError
from ..._machine.devices.port_names import label_of, port_in
from ..._machine.host import Host
from ..core import state
from ..core.ledger import Ledger


class KnownPort(TypedDict):
    # As port_names.py writes it.
    port: str
    # The numbers of its VFs that the host itself uses.
    hosts_functions: list[int]


def read_known_ports(host: Host, concern: str) -> list[KnownPort]:
    """Return the ports that a concern's originals and stored plan name. Those with originals come first."""
    options = []
    # A damaged file is reported by the run that works on its concern.
    with suppress(RtError, PermissionError):
        # Originals of interrupts are many, and putting one back under another name disturbs nothing.
        options += [one.options for one in Ledger(host, concern).settings()] if concern != "irq" else []
    with suppress(RtError):
        plan = state.load_plan(host, concern)
        options += [one["options"] for one in plan["settings"]] if plan else []
    known: dict[str, KnownPort] = {}
    for one in options:
        if port := port_in(one):
            entry = known.setdefault(label_of(port), KnownPort(port=port, hosts_functions=[]))
            entry.update({"port": port, "hosts_functions": one.get("hosts_functions", entry["hosts_functions"])})
    return list(known.values())

"""What planning needs to know about the ports that this host has tuned before."""

from __future__ import annotations

from contextlib import suppress
from typing import TypedDict

from ..._errors import RtError
from ..._machine.devices.port_names import label_of, port_in
from ..._machine.host import Host
from ..core.ledger import Ledger
from ..core.plans import load_plan, settings_of


class KnownPort(TypedDict):
    # As port_names.py writes it.
    port: str
    # The numbers of its VFs that the host itself uses.
    hosts_functions: list[int]


def read_known_ports(host: Host, concern: str) -> list[KnownPort]:
    """Return the network ports that a concern's originals and stored plan name, those with originals first."""
    options = []
    # A damaged file is reported by the run that works on its concern.
    with suppress(RtError, PermissionError):
        # Originals of interrupts are many, and putting one back under another name disturbs nothing.
        options += [one.options for one in Ledger(host, concern).settings()] if concern != "irq" else []
    with suppress(RtError):
        options += [one.options for one in settings_of(load_plan(host, concern))]
    known: dict[str, KnownPort] = {}
    for one in options:
        if port := port_in(one):
            entry = known.setdefault(label_of(port), KnownPort(port=port, hosts_functions=[]))
            entry.update({"port": port, "hosts_functions": one.get("hosts_functions", entry["hosts_functions"])})
    return list(known.values())

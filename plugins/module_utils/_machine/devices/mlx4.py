"""Which interrupt of a ConnectX-3 serves which queue.

The driver names an interrupt mlx4-N after its vector, counted from 1. Each port has an equal share of the vectors.
A queue asks for the vector of "its" CPU, and the CPUs of the card's NUMA node are given out first.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator

from ..cpus import kernel_cpus
from ..host import Host
from ..topology import NODE, online_cpus


def _vectors(cpus: list[int], share: range) -> Iterator[int]:
    """Yield the vector that the driver gives to the queue of each CPU, from one port's share."""
    users = Counter[int]()
    for cpu in cpus:
        asked = [vector for vector in (cpu + 1, cpu + share.start) if vector in share]
        vector = asked[0] if asked else min(share, key=users.__getitem__)
        users[vector] += 1
        yield vector


def queues_of(host: Host, folder: str, device: str, names: Collection[str]) -> dict[str, int | None]:
    """Return the first queue of `device` that each mlx4-N in `names` serves. `folder` is the card's, under /sys."""
    numbers = {name: int(found[1]) for name in names if (found := re.match(r"mlx4-(\d+)@", name))}
    ports = host.names(f"{folder}/net") or [device]
    # One vector is for the card's own events.
    size = max(len(host.names(f"{folder}/msi_irqs")) - 1, *numbers.values(), len(ports)) // len(ports)
    local = kernel_cpus(host.value(f"{NODE}/node{host.value(f'{folder}/numa_node')}/cpulist"))
    cpus = sorted(online_cpus(host), key=lambda cpu: (cpu not in local, cpu))
    queues: dict[int, int] = {}
    for port in [device] if device in ports else ports:
        first = 1 + size * min(int(host.value(f"{folder}/net/{port}/dev_port") or 0), len(ports) - 1)
        count = sum(name.startswith("rx-") for name in host.names(f"{folder}/net/{port}/queues")) or len(cpus)
        for queue, vector in enumerate(_vectors(cpus[:count], range(first, first + size))):
            queues.setdefault(vector, queue)
    return {name: queues.get(number) for name, number in numbers.items()}

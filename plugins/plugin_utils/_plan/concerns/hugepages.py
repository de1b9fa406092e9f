"""Huge pages on each NUMA node."""

from __future__ import annotations

from ....module_utils._machine.topology import NODE
from ....module_utils._settings.model import Setting
from ..model import Inputs, Planned
from ..resolve.guests.memory_pools import huge_page_pools


def plan_hugepages(inputs: Inputs) -> Planned:
    # The largest first, while memory is still in one piece.
    for (node, size), kib in sorted(huge_page_pools(inputs).items(), key=lambda pool: (-pool[0][1], pool[0][0])):
        if size and kib:
            folder = f"{NODE}/node{node}" if node >= 0 else "/sys/kernel/mm"
            path = f"{folder}/hugepages/hugepages-{size}kB/nr_hugepages"
            yield Setting(
                kind="hugepages",
                target=path,
                value=str(kib // size),
                why="spare guests most TLB misses",
                variable="rt_memory_hugepages",
            )

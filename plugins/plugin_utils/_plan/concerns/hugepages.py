"""Huge pages on each NUMA node."""

from __future__ import annotations

from ....module_utils._machine.topology import NODE
from ..model import Concern, Inputs, Planned
from ..resolve.guests.memory_pools import huge_page_pools
from ..settings import setting


def plan_hugepages(inputs: Inputs) -> Planned:
    # The largest first, while memory is still in one piece.
    for (node, size), kib in sorted(huge_page_pools(inputs).items(), key=lambda pool: (-pool[0][1], pool[0][0])):
        if size and kib:
            folder = f"{NODE}/node{node}" if node >= 0 else "/sys/kernel/mm"
            path = f"{folder}/hugepages/hugepages-{size}kB/nr_hugepages"
            why = "spare guests most TLB misses"
            yield setting("hugepages", path, str(kib // size), variable="rt_memory_hugepages", why=why)


# A domain cannot start without its huge pages, so either role brings them.
CONCERN = Concern(plan_hugepages, roles=("rt_memory", "rt_domain"))

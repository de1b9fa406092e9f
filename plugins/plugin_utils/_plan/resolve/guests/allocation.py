"""The CPUs that `cpus: auto` gives a guest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from .....module_utils._errors import RtError
from ...._options import refuse
from ...input.sizes import spare_kib
from ...model import BaseInputs, Guest
from ..cpus.claims import claims_of_guests
from ..cpus.nodes import node_of
from ..guest import label


def allocate(
    inputs: BaseInputs, guests: Mapping[str, Guest], free_cpus: frozenset[int], homes: Mapping[str, str | None]
) -> dict[str, Guest]:
    """Choose host CPUs for the guests in `homes`, each on its NUMA node, or on any node where that is None.

    Each vCPU gets a whole core, so that no sibling can slow it. Where those are too few, only the real-time ones do.
    """

    def place_all(is_frugal: bool) -> dict[str, Guest]:
        """Give every guest its CPUs. With `is_frugal`, only real-time vCPUs get isolated cores."""
        placed = dict(guests)
        # Guests that have no choice of node go first.
        for name in sorted(homes, key=lambda name: homes[name] is None and not guests[name].cpus):
            every = list(placed.values())
            free = free_cpus.difference(*(claim.cpus for claim in claims_of_guests(every)))
            placed[name] = _place(inputs, placed[name], every, free=free, home=homes[name], is_frugal=is_frugal)
        return placed

    with suppress(RtError):
        return place_all(is_frugal=False)
    return place_all(is_frugal=True)


def _place(
    inputs: BaseInputs, guest: Guest, guests: list[Guest], *, free: frozenset[int], home: str | None, is_frugal: bool
) -> Guest:
    """Return a guest with a host CPU chosen for each vCPU that has none, from the free cores of one NUMA node."""
    nodes = node_of(inputs.machine)
    little = set(inputs.machine["little_cpus"])
    cores: dict[str, list[int]] = {}
    for core in sorted(inputs.cpus.cores, key=lambda core: (core[0] in little, core)):
        cores.setdefault(nodes.get(core[0], ""), []).extend(core[:1] if free.issuperset(core) else ())
    wanted = nodes.get(guest.cpus[-1], "") if guest.cpus else home
    choices = [wanted] if wanted is not None else list(cores)
    unplaced = range(len(guest.cpus), guest.vcpus)
    with_core = [vcpu for vcpu in unplaced if vcpu in guest.realtime_vcpus or not is_frugal]
    fitting = [node for node in choices if len(cores.get(node, [])) >= len(with_core)]
    if not fitting:
        best = max(len(cores.get(node, [])) for node in choices)
        where = f"NUMA node {wanted}" if wanted else "one NUMA node"
        problem = (
            f"its real-time vCPUs need {len(with_core)} free isolated core(s) on {where}, and there are {best}: "
            f"{len(with_core) - best} short. Isolate more CPUs, or give it fewer vCPUs."
        )
        raise refuse(label(guest.name, "cpus"), "auto", problem)

    def has_memory_for_guest(node: str) -> bool:
        total = inputs.machine["node_memory_kib"].get(node)
        used = sum(other.memory_kib for other in guests if other.cpus and nodes.get(other.cpus[-1]) == node)
        return total is None or used + guest.memory_kib <= spare_kib(total)

    # CPUs that belong to no node come last, since a guest on them has no memory to be near.
    node = max(fitting, key=lambda node: (bool(node) and has_memory_for_guest(node), not node))
    chosen = dict(zip(with_core, cores[node]))
    shared = sorted(cpu for cpu in inputs.cpus.housekeeping if nodes.get(cpu, "") == node)
    load = Counter(cpu for other in guests for cpu in other.cpus)
    for vcpu in (vcpu for vcpu in unplaced if vcpu not in chosen):
        chosen[vcpu] = min(shared or sorted(inputs.cpus.housekeeping), key=load.__getitem__)
        load[chosen[vcpu]] += 1
    return replace(guest, cpus=[*guest.cpus, *map(chosen.__getitem__, unplaced)])

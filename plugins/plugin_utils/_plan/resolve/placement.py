"""Where each guest's threads and memory go."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from ....module_utils._errors import WRONG_SHAPE, RtError
from ....module_utils._machine.cpus import format_cpus
from ....module_utils._machine.folders import PLANS
from ..._options import refuse
from ..input.sizes import spare_kib
from ..model import BaseInputs, Caution, Guest, Service
from .claims import claims_of_guests, claims_of_others, claims_of_services
from .guest import label, managed_entries, read_guest, unmanaged_domains
from .layout import node_of


def _placed_before(inputs: BaseInputs) -> dict[str, Guest]:
    try:
        guests = [Guest(**one["options"]["guest"]) for one in inputs.virtualisation["planned"]]
        for guest in guests:
            numbers = [*guest.realtime_cpus, *guest.cpus, *guest.emulator_cpus, *guest.memory_nodes, guest.vcpus]
            if not all(
                isinstance(one, int) for one in (*numbers, guest.memory_kib, guest.page_kib, guest.found_page_kib)
            ):
                raise TypeError("a number is none")
        return {guest.name: guest for guest in guests}
    except WRONG_SHAPE as error:
        raise RtError(f"{PLANS}/domain.json is damaged ({error}). Restore it, or delete it and run tune.") from error


def place_guests(inputs: BaseInputs, services: Mapping[str, Service]) -> list[Guest]:
    entries = managed_entries(inputs.options)
    existing = inputs.virtualisation["domains"]
    before = _placed_before(inputs)
    guests = {}
    for name, entry in entries.items():
        known = existing.get(name) or inputs.sources.get(name)
        guest = read_guest(entry, known, before=before.get(name), layout=inputs.cpus)
        guests[name] = replace(guest, cpus=before[name].cpus[: guest.vcpus]) if guest.auto and name in before else guest
    named = {entry["name"] for entry in inputs.options["rt_domains"]}
    # Variables files get lost, so a guest that has merely left the list keeps what it has.
    guests.update({name: guest for name, guest in before.items() if name not in named and name in existing})
    others = [*claims_of_others(inputs, unmanaged_domains(inputs, guests)), *claims_of_services(services)]
    free_cpus = inputs.cpus.isolated.difference(*(claim.cpus for claim in others))
    for name, entry in entries.items():
        guest = guests[name]
        if len(guest.cpus) < guest.vcpus:
            more = _allocate(inputs, guest, guests=guests.values(), free_cpus=free_cpus, near=entry["near"])
            guest = replace(guest, cpus=guest.cpus + more)
        guests[name] = _with_memory_and_emulator(inputs, guest, entry["emulator_cpus"])
    for guest in guests.values():
        _require_isolation(inputs, guest)
    return list(guests.values())


def _allocate(
    inputs: BaseInputs, guest: Guest, *, guests: Collection[Guest], free_cpus: frozenset[int], near: str | None
) -> list[int]:
    """One whole core for each vCPU that has no CPU yet, so that no sibling can slow it."""
    free_cpus = free_cpus.difference(*(claim.cpus for claim in claims_of_guests(guests)))
    nodes = node_of(inputs.machine)
    little = set(inputs.machine["little_cpus"])
    free: dict[str, list[int]] = {}
    for core in sorted(inputs.cpus.cores, key=lambda core: (core[0] in little, core)):
        if free_cpus.issuperset(core):
            free.setdefault(nodes.get(core[0], ""), []).append(core[0])
    wanted = nodes.get(guest.cpus[0], "") if guest.cpus else _node_near(inputs, guest, near)
    choices = [wanted] if wanted is not None else list(free)
    needed = guest.vcpus - len(guest.cpus)
    fitting = [node for node in choices if len(free.get(node, [])) >= needed]
    if not fitting:
        best = max((len(free.get(node, [])) for node in choices), default=0)
        where = f"NUMA node {wanted}" if wanted else "one NUMA node"
        problem = f"it needs {needed} free isolated core(s) on {where}, and there are {best}: {needed - best} short."
        raise refuse(label(guest.name, "cpus"), "auto", f"{problem} Isolate more CPUs, or give it fewer vCPUs.")

    def has_memory(node: str) -> bool:
        total = inputs.machine["node_memory_kib"].get(node)
        used = sum(other.memory_kib for other in guests if other.cpus and nodes.get(other.cpus[0]) == node)
        return total is None or used + guest.memory_kib <= spare_kib(total)

    # CPUs that belong to no node come last, since a guest on them has no memory to be near.
    return free[max(fitting, key=lambda node: (bool(node) and has_memory(node), not node))][:needed]


def _node_near(inputs: BaseInputs, guest: Guest, nic: str | None) -> str | None:
    nics = inputs.virtualisation["nic_nodes"]
    if nic and nic not in nics and (nics or not inputs.offline):
        raise refuse(label(guest.name, "near"), nic, f"there is no such interface. Choose from {', '.join(nics)}.")
    return str(nics[nic]) if nic and nics.get(nic, -1) >= 0 and str(nics[nic]) in inputs.machine["numa_nodes"] else None


def _home_nodes(inputs: BaseInputs, guest: Guest) -> set[str]:
    nodes = node_of(inputs.machine)
    return {nodes[cpu] for cpu in guest.realtime_cpus or guest.cpus if cpu in nodes}


def _with_memory_and_emulator(inputs: BaseInputs, guest: Guest, emulator_cpus: object) -> Guest:
    nodes = node_of(inputs.machine)
    home = _home_nodes(inputs, guest)
    sizes = inputs.machine["node_memory_kib"]
    if emulator_cpus is None:
        housekeeping = sorted(inputs.cpus.housekeeping)
        emulator = [cpu for cpu in housekeeping if nodes.get(cpu) in home] or housekeeping
    else:
        emulator = sorted(set(inputs.cpus.read(label(guest.name, "emulator_cpus"), emulator_cpus)))
    memory_nodes = sorted(int(node) for node in home if node in sizes or not sizes)
    return replace(guest, memory_nodes=memory_nodes, emulator_cpus=emulator)


def _require_isolation(inputs: BaseInputs, guest: Guest) -> None:
    for vcpu, cpu in zip(guest.realtime_vcpus, guest.realtime_cpus):
        if cpu not in inputs.cpus.isolated:
            way_out = (
                "auto never moves a guest: isolate that CPU again, or name its CPUs"
                if guest.auto
                else f"Choose from the isolated CPUs: {inputs.isolated or 'there are none'}"
            )
            problem = f"real-time vCPU {vcpu} would run on CPU {cpu}, which is not isolated: it is a housekeeping CPU"
            raise refuse(label(guest.name, "cpus"), format_cpus(guest.cpus), f"{problem}. {way_out}.")


def placement_cautions(inputs: BaseInputs, guests: list[Guest]) -> Iterator[Caution]:
    for guest in guests:
        if len(_home_nodes(inputs, guest)) > 1:
            problem = "spans NUMA nodes, so some of its memory is remote. Use one node"
            yield Caution(f"{label(guest.name, 'cpus')} {problem}")

"""Where each guest's threads and memory go."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from .....module_utils._errors import WRONG_SHAPE, RtError
from .....module_utils._machine.cpus import format_cpus
from .....module_utils._machine.folders import PLANS
from ...._options import refuse
from ...model import BaseInputs, Caution, Function, Guest, PlannedService
from ..cpus.claims import claims_of_others, claims_of_services
from ..cpus.nodes import node_near, node_of
from ..guest import label, managed_entries, read_guest, unmanaged_domains
from .allocation import allocate
from .devices import Devices, nodes_of, summary_of


def placed_before(inputs: BaseInputs) -> dict[str, Guest]:
    """Return the guests of the stored plan whose domains exist or are still in the inventory, by name."""
    try:
        guests = [Guest(**one["options"]["guest"]) for one in inputs.virtualisation["planned"]]
        for guest in guests:
            numbers = [*guest.realtime_cpus, *guest.cpus, *guest.emulator_cpus, *guest.memory_nodes, guest.vcpus]
            numbers += [one["number"] for one in guest.functions]
            numbers += [guest.memory_kib, guest.page_kib, guest.found_page_kib]
            if not all(isinstance(one, int) for one in numbers):
                raise TypeError("a number is none")
        known = {*inputs.virtualisation["domains"], *managed_entries(inputs.options)}
        return {guest.name: guest for guest in guests if guest.name in known}
    except WRONG_SHAPE as error:
        raise RtError(f"{PLANS}/domain.json is damaged ({error}). Restore it, or delete it and run tune.") from error


def place_guests(
    inputs: BaseInputs, services: Mapping[str, PlannedService], devices: Devices, functions: dict[str, list[Function]]
) -> list[Guest]:
    """Return every guest with its host CPUs, emulator CPUs and memory nodes decided."""
    entries = managed_entries(inputs.options)
    existing = inputs.virtualisation["domains"]
    before = placed_before(inputs)
    guests = {}
    for name, entry in entries.items():
        known = summary_of(inputs, name)
        if known and (edits := inputs.virtualisation["our_edits"].get(name)):
            # A VF that we added stays only if the entry still asks for it.
            known = {**known, "devices": [one for one in known["devices"] if one not in edits["added_devices"]]}
        guest = read_guest(entry, known, before=before.get(name), layout=inputs.cpus)
        cpus = before[name].cpus[: guest.vcpus] if guest.auto and name in before else guest.cpus
        guests[name] = replace(guest, cpus=cpus, functions=functions[name])
    named = {entry["name"] for entry in inputs.options["rt_domains"]}
    # Variables files get lost, so a guest that has merely left the list keeps what it has.
    guests.update({name: guest for name, guest in before.items() if name not in named and name in existing})
    others = [*claims_of_others(inputs, unmanaged_domains(inputs, guests)), *claims_of_services(services)]
    free_cpus = inputs.cpus.isolated.difference(*(claim.cpus for claim in others))
    homes = {
        name: node_near(inputs, label(name, "near"), entry["near"])
        or next(iter(nodes_of(inputs, devices[name], functions[name])), None)
        for name, entry in entries.items()
        if len(guests[name].cpus) < guests[name].vcpus
    }
    guests = allocate(inputs, guests, free_cpus, homes)
    for name, entry in entries.items():
        guests[name] = _with_memory_and_emulator(inputs, guests[name], entry["emulator_cpus"])
    for guest in guests.values():
        _require_isolation(inputs, guest)
    return list(guests.values())


def _home_nodes(inputs: BaseInputs, guest: Guest) -> set[str]:
    """Return the NUMA nodes of a guest's real-time vCPUs, or of all its vCPUs if none is real-time."""
    nodes = node_of(inputs.machine)
    return {nodes[cpu] for cpu in guest.realtime_cpus or guest.cpus if cpu in nodes}


def _with_memory_and_emulator(inputs: BaseInputs, guest: Guest, emulator_cpus: object) -> Guest:
    """Return a guest with its memory nodes and emulator CPUs set, by default on the nodes of its vCPUs."""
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
    """Refuse a guest that has a real-time vCPU on a CPU that is not isolated."""
    for vcpu, cpu in zip(guest.realtime_vcpus, guest.realtime_cpus):
        if cpu not in inputs.cpus.isolated:
            way_out = (
                "auto never moves a guest: isolate that CPU again, or name its CPUs"
                if guest.auto
                else f"Choose from the isolated CPUs: {inputs.isolated or 'there are none'}"
            )
            problem = f"real-time vCPU {vcpu} would run on CPU {cpu}, which is not isolated: it is a housekeeping CPU"
            raise refuse(label(guest.name, "cpus"), format_cpus(guest.cpus), f"{problem}. {way_out}.")


def _near(inputs: BaseInputs, guest: Guest) -> str | None:
    """Return the NUMA node that a guest's `near` names, or None if that NIC is gone, which a placed guest can bear."""
    name = next((entry["near"] for entry in inputs.options["rt_domains"] if entry["name"] == guest.name), None)
    with suppress(RtError):
        return node_near(inputs, "near", name)
    return None


def placement_cautions(inputs: BaseInputs, guests: list[Guest], devices: Devices) -> Iterator[Caution]:
    """Warn of each guest that spans NUMA nodes, or is on another node than its devices."""
    for guest in guests:
        if len(_home_nodes(inputs, guest)) > 1:
            problem = "spans NUMA nodes, so some of its memory is remote. Use one node"
            yield Caution(f"{label(guest.name, 'cpus')} {problem}")
        if (near := _near(inputs, guest)) and near not in _home_nodes(inputs, guest):
            problem = f"has no effect: the guest is not on NUMA node {near}, and auto never moves one. Name its cpus"
            yield Caution(f"{label(guest.name, 'near')} {problem} there")
        nodes = nodes_of(inputs, devices.get(guest.name, []), guest.functions)
        if far := [node for node in nodes if node not in _home_nodes(inputs, guest)]:
            problem = f"is not on NUMA node {far[0]}, where it has a device, so that traffic crosses between sockets"
            yield Caution(f"{label(guest.name, 'cpus')} {problem}")

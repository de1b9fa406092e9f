"""Where each guest's threads and memory go, and the placements that would hang or disturb one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from ...module_utils._domain.summary import Summary
from ...module_utils._errors import WRONG_SHAPE, RtError
from ...module_utils._machine.cpus import format_cpus
from ...module_utils._machine.folders import PLANS
from .._options import Options, refuse
from .guest import Guest, label, read_guest
from .inputs import Inputs
from .layout import node_of, read_cpus
from .sizes import spare_kib


def reserved_cpus(inputs: Inputs) -> frozenset[int]:
    value = (inputs.options["rt_reserved"] or {}).get("cpus")
    cpus = frozenset(read_cpus("rt_reserved.cpus", value, inputs.cpus.usable) if value not in (None, "", []) else ())
    if stray := cpus - inputs.cpus.isolated:
        raise refuse(
            "rt_reserved.cpus",
            value,
            f"CPU {format_cpus(stray)} is not isolated. Choose from {inputs.isolated or 'none'}.",
        )
    return cpus


def managed_entries(options: Options) -> dict[str, Options]:
    for name, count in Counter(entry["name"] for entry in options["rt_domains"]).items():
        if count > 1:
            raise RtError(f"rt_domains: {name} is named {count} times. Keep one entry.")
    return {entry["name"]: entry for entry in options["rt_domains"] if entry["state"] == "managed"}


def strangers(inputs: Inputs) -> dict[str, Summary]:
    """The domains that we do not manage, and never did."""
    ours = {guest.name for guest in inputs.guests}
    return {name: summary for name, summary in inputs.virtualisation["domains"].items() if name not in ours}


def _placed_before(inputs: Inputs) -> dict[str, Guest]:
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


def place_guests(inputs: Inputs) -> None:
    entries, existing = managed_entries(inputs.options), inputs.virtualisation["domains"]
    before = _placed_before(inputs)
    listed = [
        read_guest(entry, existing.get(name) or inputs.sources.get(name), before.get(name), inputs.cpus.usable)
        for name, entry in entries.items()
    ]
    named = {entry["name"] for entry in inputs.options["rt_domains"]}
    # Variables files get lost, so a guest that has merely left the list keeps what it has.
    inputs.guests += listed + [guest for name, guest in before.items() if name not in named and name in existing]
    for guest in listed:
        if guest.auto and guest.name in before:
            guest.cpus = before[guest.name].cpus[: guest.vcpus]
    for guest in listed:
        if len(guest.cpus) < guest.vcpus:
            guest.cpus += _allocate(inputs, guest, entries[guest.name]["near"])
        _place_helpers(inputs, guest, entries[guest.name]["emulator_cpus"])
    _check(inputs)


def _pinned_by_strangers(inputs: Inputs) -> dict[int, str]:
    """A domain that may run anywhere is pinned nowhere."""
    running = inputs.virtualisation["running"]
    pins = {
        name: {*summary["cpus"], *running.get(name, summary)["cpus"]} for name, summary in strangers(inputs).items()
    }
    return {cpu: name for name, cpus in pins.items() if not inputs.cpus.usable <= cpus for cpu in cpus}


def _allocate(inputs: Inputs, guest: Guest, near: str | None) -> list[int]:
    """One whole core for each vCPU, so that no sibling can slow it."""
    taken = {cpu for other in inputs.guests for cpu in other.cpus + other.emulator_cpus}
    free_cpus = inputs.cpus.isolated - taken - reserved_cpus(inputs) - set(_pinned_by_strangers(inputs))
    free_cpus = free_cpus.difference(*(service.cpus for service in inputs.services.values()))
    nodes, little = node_of(inputs.machine), set(inputs.machine["little_cpus"])
    free: dict[str, list[int]] = {}
    for core in sorted(inputs.cpus.cores, key=lambda core: (core[0] in little, core)):
        if free_cpus.issuperset(core):
            free.setdefault(nodes.get(core[0], ""), []).append(core[0])
    wanted = nodes.get(guest.cpus[0], "") if guest.cpus else _node_near(inputs, guest, near)
    choices, needed = [wanted] if wanted is not None else list(free), guest.vcpus - len(guest.cpus)
    fitting = [node for node in choices if len(free.get(node, [])) >= needed]
    if not fitting:
        best = max((len(free.get(node, [])) for node in choices), default=0)
        where = f"NUMA node {wanted}" if wanted else "one NUMA node"
        problem = f"it needs {needed} free isolated core(s) on {where}, and there are {best}: {needed - best} short."
        raise refuse(label(guest.name, "cpus"), "auto", f"{problem} Isolate more CPUs, or give it fewer vCPUs.")
    return free[max(fitting, key=lambda node: _has_memory(inputs, guest, node))][:needed]


def _has_memory(inputs: Inputs, guest: Guest, node: str) -> bool:
    nodes, total = node_of(inputs.machine), inputs.machine["node_memory_kib"].get(node)
    used = sum(other.memory_kib for other in inputs.guests if other.cpus and nodes.get(other.cpus[0]) == node)
    return total is None or used + guest.memory_kib <= spare_kib(total)


def _node_near(inputs: Inputs, guest: Guest, nic: str | None) -> str | None:
    nics = inputs.virtualisation["nic_nodes"]
    if nic and nic not in nics and (nics or not inputs.offline):
        raise refuse(label(guest.name, "near"), nic, f"there is no such interface. Choose from {', '.join(nics)}.")
    return str(nics[nic]) if nic and nics.get(nic, -1) >= 0 and str(nics[nic]) in inputs.machine["numa_nodes"] else None


def _place_helpers(inputs: Inputs, guest: Guest, emulator_cpus: object) -> None:
    nodes = node_of(inputs.machine)
    home = {nodes[cpu] for cpu in guest.realtime_cpus or guest.cpus if cpu in nodes}
    sizes = inputs.machine["node_memory_kib"]
    guest.memory_nodes = sorted(int(node) for node in home if node in sizes or not sizes)
    if len(home) > 1:
        inputs.warnings.append(
            f"{label(guest.name, 'cpus')} spans NUMA nodes, so some of its memory is remote. Use one node"
        )
    if emulator_cpus is None:
        housekeeping = sorted(inputs.cpus.housekeeping)
        guest.emulator_cpus = [cpu for cpu in housekeeping if nodes.get(cpu) in home] or housekeeping
    else:
        guest.emulator_cpus = sorted(
            set(read_cpus(label(guest.name, "emulator_cpus"), emulator_cpus, inputs.cpus.usable))
        )


def _check(inputs: Inputs) -> None:
    reserved, owners = reserved_cpus(inputs), dict[int, tuple[Guest, int]]()
    for guest in inputs.guests:
        for key, cpus in (("cpus", guest.cpus), ("emulator_cpus", guest.emulator_cpus)):
            if clash := reserved.intersection(cpus):
                raise _refusal(
                    guest,
                    key,
                    (
                        f"CPU {format_cpus(clash)} is in rt_reserved. "
                        f"Choose from {format_cpus(inputs.cpus.usable - reserved)}."
                    ),
                )
        for vcpu, cpu in zip(guest.realtime_vcpus, guest.realtime_cpus):
            if cpu not in inputs.cpus.isolated:
                way_out = (
                    "auto never moves a guest: isolate that CPU again, or name its CPUs"
                    if guest.auto
                    else f"Choose from the isolated CPUs: {inputs.isolated or 'there are none'}"
                )
                raise _refusal(
                    guest,
                    "cpus",
                    f"real-time vCPU {vcpu} would run on CPU {cpu}, which is not isolated but keeps house. {way_out}.",
                )
            owners.setdefault(cpu, (guest, vcpu))
    for guest in inputs.guests:
        _check_sharing(inputs, guest, owners)
    _check_cores(inputs, owners)


def _refusal(guest: Guest, key: str, problem: str) -> RtError:
    return refuse(label(guest.name, key), format_cpus(getattr(guest, key)), problem)


def _check_sharing(inputs: Inputs, guest: Guest, owners: Mapping[int, tuple[Guest, int]]) -> None:
    def owner(cpu: int) -> str:
        other, vcpu = owners[cpu]
        return f"CPU {cpu} also runs real-time vCPU {vcpu}{'' if other is guest else f' of {other.name}'}"

    for vcpu, cpu in enumerate(guest.cpus):
        if owners.get(cpu, (guest, vcpu)) != (guest, vcpu):
            raise _refusal(
                guest, "cpus", f"{owner(cpu)}, which would starve vCPU {vcpu}. Give each real-time vCPU its own CPU."
            )
    for cpu in sorted(owners.keys() & guest.emulator_cpus):
        raise _refusal(
            guest,
            "emulator_cpus",
            f"{owner(cpu)}, which would starve QEMU. Choose from the housekeeping CPUs: {inputs.housekeeping}.",
        )
    for name, summary in strangers(inputs).items():
        if clash := set(summary["realtime_cpus"]).intersection(guest.cpus + guest.emulator_cpus):
            raise _refusal(
                guest,
                "cpus",
                f"CPU {format_cpus(clash)} runs a real-time vCPU of {name}, which we do not manage. Choose other CPUs.",
            )


def _check_cores(inputs: Inputs, owners: Mapping[int, tuple[Guest, int]]) -> None:
    busy = (
        {cpu for guest in inputs.guests for cpu in guest.cpus + guest.emulator_cpus}
        | reserved_cpus(inputs)
        | inputs.cpus.housekeeping
    )
    for core in inputs.cpus.cores:
        guests = list({owners[cpu][0].name: owners[cpu][0] for cpu in core if cpu in owners}.values())
        if len(guests) > 1:
            problem = (
                f"its real-time vCPU shares the SMT core of CPUs {format_cpus(core)} with one of {guests[0].name}."
            )
            raise _refusal(guests[1], "cpus", f"{problem} Give each guest whole cores.")
        if guests and len(busy.intersection(core)) > 1:
            inputs.warnings.append(
                f"a real-time vCPU of {guests[0].name} is not alone on the SMT core of CPUs {format_cpus(core)}"
            )
    for cpu, name in _pinned_by_strangers(inputs).items():
        if cpu in owners:
            inputs.warnings.append(
                f"domain {name}, which we do not manage, is pinned to CPU {cpu} beside {owners[cpu][0].name}"
            )

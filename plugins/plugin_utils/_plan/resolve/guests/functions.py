"""The virtual function (VF) that each guest's NIC gets from a pool."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from .....module_utils._machine.devices.sriov import function_addresses
from ...._options import Options, refuse
from ...model import BaseInputs, Function, Guest, Pool
from ..guest import addresses_in, label, managed_entries, read_nics
from ..network.pools import hosts_functions
from .devices import handed_out_by_networks, held_by, other_users, summary_of


class _Held(NamedTuple):
    """A VF that a guest has, with what its NIC was last given."""

    number: int
    mac: str | None
    vlan: int | None
    found_vlan: int | None


def _numbers_by_address(pool: Pool) -> dict[str, int]:
    """Return the number of each VF of a pool's port, also of those that are yet to be made."""
    addresses = function_addresses(pool.port, pool.port["most_functions"]) if pool.port else []
    return {address: number for number, address in enumerate(addresses) if address}


def _in_domains(inputs: BaseInputs, pool: Pool) -> dict[str, set[int]]:
    """Return the numbers of the VFs that each domain has: in its definition, as it runs, or in the inventory."""
    addresses = {name: set(addresses_in(entry)) for name, entry in managed_entries(inputs.options).items()}
    for summaries in (inputs.sources, inputs.virtualisation["domains"], inputs.virtualisation["running"]):
        for name, summary in summaries.items():
            addresses.setdefault(name, set()).update(held_by(inputs, summary))
    numbers = _numbers_by_address(pool)
    return {name: {numbers[one] for one in its if one in numbers} for name, its in addresses.items()}


def _candidates(inputs: BaseInputs, pool: Pool, name: str, before: Guest | None) -> list[_Held]:
    """Return the VFs that a guest was given, and then the others that its domain has, in the domain's order."""
    functions = before.functions if before else []
    # The plans of 2.0.0 have no found_vlan. It took such VLANs away, and putting one back would restart the guest.
    held = {
        one["number"]: _Held(one["number"], one["mac"], one["vlan"], one.get("found_vlan"))
        for one in functions
        if one["pf"] == pool.pf
    }
    numbers = _numbers_by_address(pool)
    defined = summary_of(inputs, name)
    for summary in filter(None, (defined, inputs.virtualisation["running"].get(name))):
        # A running domain also shows the VFs that libvirt's networks have lent it.
        lent = {} if summary is defined else handed_out_by_networks(inputs)
        for nic in (nic for nic in summary["nics"] if nic["address"] in numbers and nic["address"] not in lent):
            number = numbers[nic["address"]]
            found_vlan = nic["vlan"] if summary is defined else None
            given = held.setdefault(number, _Held(number, nic["mac"], nic["vlan"], found_vlan))
            held[number] = given._replace(mac=given.mac or nic["mac"])
    entry = managed_entries(inputs.options).get(name)
    # These belong to other NICs of its entry.
    named = {numbers.get(address) for address in addresses_in(entry)} if entry else set()
    return [one for one in held.values() if one.number not in named]


def _holdings(inputs: BaseInputs, pool: Pool, before: Mapping[str, Guest], busy: set[int]) -> dict[str, list[_Held]]:
    """Return the VFs that each of our guests keeps.

    A guest gives up a VF that is not yet in its domain, if that is `busy`. Where two were given the same VF, it stays
    with the guest that runs on it, or else with the guest that has left the inventory and so cannot get another.
    """
    entries = managed_entries(inputs.options)
    in_domains = _in_domains(inputs, pool)
    busy = busy.union(*in_domains.values())
    holdings: dict[str, list[_Held]] = {}
    given: set[int] = set()
    running = inputs.virtualisation["running"]
    for name in sorted({**before, **entries}, key=lambda name: (name not in running, name in entries)):
        stored = {one["number"] for one in before[name].functions if one["pf"] == pool.pf} if name in before else set()
        lost = (busy - in_domains.get(name, set())) | (given & stored) if name in entries else set()
        holdings[name] = [one for one in _candidates(inputs, pool, name, before.get(name)) if one.number not in lost]
        given.update(one.number for one in holdings[name])
    return holdings


def _match(nics: list[Options], held: list[_Held]) -> list[_Held | None]:
    """Return, for each of a guest's NICs, the VF that it has already: matched by MAC, by VLAN, or else by position.

    Where the NICs are as many as before and one names a new VLAN, a VLAN was edited, and the VLANs say nothing.
    """
    vlans = Counter(nic["vlan"] for nic in nics if nic["vlan"] is not None)
    was_edited = len(nics) == len(held) and vlans - Counter(one.vlan or 0 for one in held)
    tests: tuple[Callable[[Options, _Held, bool], object], ...] = (
        lambda nic, one, _in_place: nic["mac"] and nic["mac"] == one.mac,
        lambda nic, one, in_place: in_place and len(nics) == len(held) and nic["vlan"] == (one.vlan or 0),
        lambda nic, one, _in_place: not was_edited and nic["vlan"] == (one.vlan or 0),
        lambda nic, one, _in_place: not was_edited and nic["vlan"] is None and (one.vlan or None) == one.found_vlan,
        lambda _nic, _one, _in_place: True,
    )
    matched: list[_Held | None] = [None] * len(nics)
    for fits in tests:
        for index, nic in enumerate(nics):
            free = (one for place, one in enumerate(held) if one not in matched and fits(nic, one, place == index))
            matched[index] = matched[index] or next(free, None)
    return matched


def _uses(inputs: BaseInputs, pool: Pool) -> dict[int, str]:
    """Return each VF that something other than a domain's hostdev uses, with that use in words."""
    numbers = _numbers_by_address(pool)
    devices = inputs.virtualisation["pci_devices"]
    needed = {address: f"{one['needed_for']} needs it" for address, one in devices.items() if one["needed_for"]}
    uses = {numbers[address]: use for address, use in {**needed, **other_users(inputs)}.items() if address in numbers}
    return {**dict.fromkeys(hosts_functions(inputs, pool.pf), "the host uses it"), **uses}


def _may_be_in_use(inputs: BaseInputs, pool: Pool) -> set[int]:
    """Return the VFs that are bound to vfio or are up, as DPDK leaves them between two starts."""
    facts = inputs.virtualisation
    return {
        number
        for number, address in enumerate(pool.port["functions"] if pool.port else [])
        if "vfio" in facts["pci_devices"][address]["driver"] or facts["uses"][address]["is_up"]
    }


def _hand_out(
    inputs: BaseInputs, name: str, nics: Mapping[str, list[Options]], before: Mapping[str, Guest]
) -> dict[str, list[_Held]]:
    """Return each guest's VFs from one pool, in the order of its `nics` from that pool."""
    pool = inputs.pools[name]
    uses = _uses(inputs, pool)
    holdings = _holdings(inputs, pool, before, busy=set(uses))
    in_domains = set().union(*_in_domains(inputs, pool).values())
    taken = {*uses, *in_domains, *(one.number for held in holdings.values() for one in held)}
    size = max(pool.least, len(pool.port["functions"]) if pool.port else 0)
    doubtful = _may_be_in_use(inputs, pool)
    free = sorted(set(range(size)) - taken, key=lambda number: (number in doubtful, number))
    matched = {guest: _match([nic for nic in nics[guest] if nic["pool"] == name], holdings[guest]) for guest in nics}
    if (short := sum(its.count(None) for its in matched.values()) - len(free)) > 0:
        spare = [n for n in range(size, pool.port["most_functions"] if pool.port else size + short) if n not in taken]
        advice = f"Raise it to {spare[short - 1] + 1}" if len(spare) >= short else "Free one, or use another port"
        reasons = "".join(f" VF {n} is taken: {uses[n]}." for n in sorted(n for n in uses if n < size)[:3])
        problem = f"its {size} VF(s) are {short} short of what the guests need.{reasons} {advice}."
        raise refuse(f"rt_sriov.{name}.vfs", pool.least, problem)
    return {guest: [one or _Held(free.pop(0), None, None, None) for one in its] for guest, its in matched.items()}


def _nics_from_pools(inputs: BaseInputs, entry: Options) -> Iterator[Options]:
    """Yield the NICs of an rt_domains entry that take a VF from a pool, and refuse an unknown pool."""
    for index, nic in enumerate(read_nics(entry)):
        if nic["pool"] and nic["pool"] not in inputs.pools:
            advice = f"Choose from {', '.join(inputs.pools)}" if inputs.pools else "Add it to rt_sriov"
            problem = f'there is no such pool. {advice}, or give a PCI address in quotes, as in "0000:3b:02.0".'
            raise refuse(label(entry["name"], f"nics[{index}].sriov"), nic["pool"], problem)
        if nic["pool"]:
            yield nic


def _function(nic: Options, pf: str, held: _Held) -> Function:
    """Combine a guest's NIC from the inventory with the VF that it was handed into one Function."""
    return Function(
        pool=nic["pool"],
        pf=pf,
        number=held.number,
        found_vlan=held.found_vlan,
        mac=nic["mac"],
        vlan=held.found_vlan if nic["vlan"] is None else nic["vlan"],
        trust=nic["trust"],
        spoofchk=nic["spoofchk"],
    )


def assign_functions(inputs: BaseInputs, before: Mapping[str, Guest]) -> dict[str, list[Function]]:
    """Return the VFs for each guest's NICs from pools. A guest keeps the VFs of its stored plan and of its domain."""
    nics = {name: list(_nics_from_pools(inputs, entry)) for name, entry in managed_entries(inputs.options).items()}
    handed_out = {pool: _hand_out(inputs, pool, nics, before) for pool in inputs.pools}
    return {
        name: [_function(nic, inputs.pools[nic["pool"]].pf, handed_out[nic["pool"]][name].pop(0)) for nic in its_nics]
        for name, its_nics in nics.items()
    }

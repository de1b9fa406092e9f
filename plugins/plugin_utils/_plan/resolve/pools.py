"""The pools of rt_sriov, and the virtual function (VF) that each guest's NIC gets from one."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from ....module_utils._domain.create import PCI_ADDRESS
from ....module_utils._engine.messages import Description
from ....module_utils._errors import RtError
from ....module_utils._machine.sriov import find_port
from ..._options import Options, refuse, validate, within
from ..input.names import as_mac, with_pci_domain
from ..model import BaseInputs, Function, Guest, Pool
from .guest import addresses_in, label, managed_entries, read_nics

_KEYS = {
    "pf": {"type": "str", "required": True, "description": "Give its port's interface, MAC address or PCI address."},
    "vfs": {"type": "int", "required": True, "description": "Give the least number of virtual functions."},
}
_MOST_FUNCTIONS = 1024


def _read_pool(name: str, given: object, seen: Description, may_be_absent: bool) -> Pool:
    where = f"rt_sriov.{name}"
    if not isinstance(given, Mapping) or not re.fullmatch(r"\w[\w-]{0,31}", name, re.ASCII):
        raise refuse(where, given, "write one word, and its port, as in fronthaul: {pf: eth2, vfs: 4}.")
    entry = validate(_KEYS, given, f"{where}.")
    pf = entry["pf"]
    pf = with_pci_domain(pf) if PCI_ADDRESS.fullmatch(pf.lower()) else as_mac(pf) or pf
    ports = seen["virtualisation"]["ports"]
    port = find_port(ports, pf)
    machine = seen["machine"]
    if port is None and (machine["captured"] or ((ports or not may_be_absent) and not machine["container"])):
        choices = ", ".join(one["interface"] or one["address"] for one in ports)
        advice = f"Choose from {choices}." if ports else "Check that the firmware has SR-IOV switched on."
        raise refuse(f"{where}.pf", entry["pf"], f"there is no such port with SR-IOV. {advice}")
    if port and entry["vfs"] > port["most_functions"]:
        raise refuse(f"{where}.vfs", entry["vfs"], f"{pf} has at most {port['most_functions']}. Ask for fewer.")
    return Pool(pf=pf, least=within(f"{where}.vfs", entry["vfs"], low=1, high=_MOST_FUNCTIONS), port=port)


def read_pools(options: Options, seen: Description, auditing: bool) -> dict[str, Pool]:
    """By their names in lower case. Null drops one."""
    pools: dict[str, Pool] = {}
    for key, given in ((key, given) for key, given in options["rt_sriov"].items() if given is not None):
        name = str(key).strip().lower()
        pool = _read_pool(name, given, seen, may_be_absent=auditing or bool(options["rt_sysroot"]))
        for other in (other for other, one in pools.items() if name == other or _identity(one) == _identity(pool)):
            raise RtError(f"rt_sriov: {other} and {key} have the same name or port. Keep one of them.")
        pools[name] = pool
    return pools


def _identity(pool: Pool) -> str:
    return pool.port["address"] if pool.port else pool.pf


def _addresses_by_domain(inputs: BaseInputs) -> dict[str, set[str]]:
    """The devices that each domain has: in its definition, as it runs, or in the inventory."""
    addresses = {name: set(addresses_in(entry)) for name, entry in managed_entries(inputs.options).items()}
    for summaries in (inputs.sources, inputs.virtualisation["domains"], inputs.virtualisation["running"]):
        for name, summary in summaries.items():
            addresses.setdefault(name, set()).update(summary["devices"])
    return addresses


def _numbers(
    inputs: BaseInputs, name: str, wanted: Mapping[str, int], before: Mapping[str, Guest]
) -> dict[str, list[int]]:
    """The numbers of the VFs that each guest has from one pool. `wanted` says how many each needs."""
    pool = inputs.pools[name]
    existing = pool.port["functions"] if pool.port else []
    held = {
        guest: [one["number"] for one in known.functions if one["pool"] == name and one["pf"] == pool.pf]
        for guest, known in before.items()
    }
    for guest, addresses in _addresses_by_domain(inputs).items():
        its_own = (number for number, address in enumerate(existing) if address in addresses)
        held[guest] = list(dict.fromkeys([*held.get(guest, ()), *its_own]))
    devices = inputs.virtualisation["pci_devices"]
    taken = {number for numbers in held.values() for number in numbers}
    taken.update(number for number, address in enumerate(existing) if devices[address]["needed_for"])
    # One that is bound to vfio may be in the hands of DPDK, so those come last.
    bound = {number for number, address in enumerate(existing) if "vfio" in devices[address]["driver"]}
    size = max(pool.least, len(existing))
    free = sorted(set(range(size)) - taken, key=lambda number: (number in bound, number))
    short = sum(max(count - len(held[guest]), 0) for guest, count in wanted.items()) - len(free)
    if short > 0:
        problem = f"its {size} VF(s) are {short} short of what the guests need. Raise it to {size + short}."
        raise refuse(f"rt_sriov.{name}.vfs", pool.least, problem)
    return {
        guest: held[guest][:count] + [free.pop(0) for _nic in range(count - len(held[guest]))]
        for guest, count in wanted.items()
    }


def _pooled_nics(inputs: BaseInputs, entry: Options) -> Iterator[Options]:
    for index, nic in enumerate(read_nics(entry)):
        if nic["pool"] and nic["pool"] not in inputs.pools:
            advice = f"Choose from {', '.join(inputs.pools)}" if inputs.pools else "Add it to rt_sriov"
            problem = f'there is no such pool. {advice}, or give a PCI address in quotes, as in "0000:3b:02.0".'
            raise refuse(label(entry["name"], f"nics[{index}].sriov"), nic["pool"], problem)
        if nic["pool"]:
            yield nic


def assign_functions(inputs: BaseInputs, before: Mapping[str, Guest]) -> dict[str, list[Function]]:
    """Each guest keeps the VFs that it was given, or that its domain has already. `before` are the stored guests."""
    nics = {name: list(_pooled_nics(inputs, entry)) for name, entry in managed_entries(inputs.options).items()}
    numbers = {
        pool: _numbers(inputs, pool, {name: [nic["pool"] for nic in nics[name]].count(pool) for name in nics}, before)
        for pool in inputs.pools
    }
    return {
        name: [
            Function(
                pool=nic["pool"],
                pf=inputs.pools[nic["pool"]].pf,
                number=numbers[nic["pool"]][name].pop(0),
                mac=nic["mac"],
                vlan=nic["vlan"],
                trust=nic["trust"],
                spoofchk=nic["spoofchk"],
            )
            for nic in its_nics
        ]
        for name, its_nics in nics.items()
    }

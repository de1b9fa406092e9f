"""The pools of rt_sriov, and their ports."""

from __future__ import annotations

import re
from collections.abc import Mapping
from copy import deepcopy

from .....module_utils._engine.messages import Description
from .....module_utils._engine.survey.virtualisation import Virtualisation
from .....module_utils._errors import WRONG_SHAPE, RtError
from .....module_utils._machine.devices.port_names import address_in, label_of
from .....module_utils._machine.devices.sriov import Port, find_port, function_addresses, nics_of_ports
from ...._options import Options, refuse, validate, within
from ...model import BaseInputs, Function, Pool
from .ports import identify, text_for

_KEYS = {
    "pf": {"type": "str", "required": True, "description": "Give its port's interface, MAC address or PCI address."},
    "vfs": {"type": "int", "required": True, "description": "Give the least number of virtual functions."},
}
_MOST_FUNCTIONS = 1024


def _read_pool(name: str, given: object, seen: Description, may_be_absent: bool) -> Pool:
    """Check one entry of rt_sriov against the machine's SR-IOV ports, and return it as a Pool."""
    where = f"rt_sriov.{name}"
    if not isinstance(given, Mapping) or not re.fullmatch(r"\w[\w-]{0,31}", name, re.ASCII):
        raise refuse(where, given, "write one word, and its port, as in fronthaul: {pf: eth2, vfs: 4}.")
    entry = validate(_KEYS, given, f"{where}.")
    facts = seen["virtualisation"]
    ports = facts["ports"]
    pf, nic = identify(f"{where}.pf", entry["pf"], nics_of_ports(ports), facts, "sriov")
    port = find_port(ports, nic.address) if nic else None
    machine = seen["machine"]
    if port is None and (machine["captured"] or ((ports or not may_be_absent) and not machine["container"])):
        choices = ", ".join(one["interface"] or one["address"] for one in ports)
        advice = f"Choose from {choices}." if ports else "Check that the firmware has SR-IOV switched on."
        raise refuse(f"{where}.pf", entry["pf"], f"there is no such port with SR-IOV. {advice}")
    if port and entry["vfs"] > port["most_functions"]:
        problem = f"{entry['pf']} has at most {port['most_functions']}. Ask for fewer."
        raise refuse(f"{where}.vfs", entry["vfs"], problem)
    if port and (lost := [n for n, one in enumerate(port["functions"]) if one not in facts["pci_devices"]]):
        problem = (
            f"its sriov_numvfs says {len(port['functions'])}, but it has no virtfn{lost[0]}. If its driver is still "
            "making the VFs, run again. Otherwise see dmesg, or make a new capture."
        )
        raise refuse(f"{where}.pf", entry["pf"], problem)
    return Pool(pf=pf, least=within(f"{where}.vfs", entry["vfs"], low=1, high=_MOST_FUNCTIONS), port=port)


def read_pools(options: Options, seen: Description, auditing: bool) -> dict[str, Pool]:
    """Check rt_sriov, and return its pools of VFs by lower-case name. An entry that is null is left out."""
    pools: dict[str, Pool] = {}
    for key, given in options["rt_sriov"].items():
        if given is None:
            continue
        name = str(key).strip().lower()
        pool = _read_pool(name, given, seen, may_be_absent=auditing or bool(options["rt_sysroot"]))
        port = pool.port or pool.pf
        if same := [other for other, one in pools.items() if name == other or (one.port or one.pf) == port]:
            raise RtError(f"rt_sriov: {same[0]} and {key} have the same name or port. Keep one of them.")
        pools[name] = pool
    return pools


def hosts_functions(inputs: BaseInputs, pf: str) -> list[int]:
    """Return the numbers of the VFs that the stored plan leaves to the host, less those whose link is now down."""
    facts = inputs.virtualisation
    port = find_port(facts["ports"], pf)
    uses = enumerate(map(facts["uses"].get, port["functions"] if port else []))
    down = {number for number, use in uses if use and use["interfaces"] and not use["is_up"]}
    known = (one for one in facts["known_ports"].get("sriov", []) if label_of(one["port"]) == label_of(pf))
    return [number for one in known for number in one["hosts_functions"] if number not in down]


def _port_of(function: Function, devices: list[str], ports: list[Port], pools: Mapping[str, Pool]) -> Port | None:
    """Return the port of a stored guest's VF. `devices` are the addresses in that guest's domain."""
    # A name alone may have passed to another port, or to none.
    if address_in(function["pf"]):
        return find_port(ports, function["pf"])
    number = function["number"]
    by_domain = [port for port in ports if function_addresses(port, number + 1)[number] in devices]
    by_name = find_port(ports, function["pf"])
    if by_name and (by_name in by_domain or not by_domain):
        return by_name
    pool = pools.get(function["pool"])
    by_pool = pool.port if pool else None
    return by_pool if by_pool in by_domain or not by_domain else by_domain[0]


def with_ports_followed(facts: Virtualisation, pools: Mapping[str, Pool]) -> Virtualisation:
    """Return the virtualisation facts, with each stored VF's port renamed to the name that this plan uses."""
    planned = deepcopy(facts["planned"])
    ports = facts["ports"]
    try:
        for guest in (one["options"]["guest"] for one in planned):
            devices = facts["domains"][guest["name"]]["devices"] if guest["name"] in facts["domains"] else []
            for function in guest.get("functions", ()):
                if port := _port_of(function, devices, ports, pools):
                    nic, nics = nics_of_ports([port])[0], nics_of_ports(ports)
                    pooled = (pool.pf for pool in pools.values() if pool.port == port)
                    function["pf"] = next(pooled, "") or text_for(nic, nics, facts, "sriov", spelling=port["address"])
    except WRONG_SHAPE:
        # The code that places the guests says what is damaged.
        return facts
    return {**facts, "planned": planned}

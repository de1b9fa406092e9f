"""The NUMA nodes of CPUs and of NICs."""

from __future__ import annotations

from collections.abc import Mapping

from .....module_utils._engine.messages import Description
from .....module_utils._machine.devices.network import nics_of_interfaces
from .....module_utils._machine.facts import Machine
from ...._options import Options, refuse
from ...model import BaseInputs, Pool
from ..network.ports import as_spelling, identify


def node_of(machine: Machine) -> dict[int, str]:
    """Map each of a machine's CPUs to its NUMA node."""
    return {cpu: node for node, cpus in machine["numa_nodes"].items() for cpu in cpus}


def with_near_by_name(options: Options, seen: Description, pools: Mapping[str, Pool]) -> Options:
    """Return the variables, with each `near` that means an interface replaced by that interface's name."""
    facts = seen["virtualisation"]
    nics = nics_of_interfaces(seen["interfaces"])

    def by_name(variable: str, entry: Options) -> Options:
        """Return an entry with its `near` replaced by the name of the interface that it means."""
        if not (entry and entry["near"]) or entry["near"].lower() in pools:
            return entry
        near = as_spelling(entry["near"])
        nic = None if near in facts["pci_devices"] else identify(variable, near, nics, facts, "network").nic
        return {**entry, "near": nic.name if nic else near}

    domains = [by_name(f"rt_domains[{entry['name']}].near", entry) for entry in options["rt_domains"]]
    return {**options, "rt_reserved": by_name("rt_reserved.near", options["rt_reserved"]), "rt_domains": domains}


def node_near(inputs: BaseInputs, variable: str, name: str | None) -> str | None:
    """Return the NUMA node of the named pool, interface or PCI device, or None if there is no name or no node."""
    nics, devices = inputs.virtualisation["nic_nodes"], inputs.virtualisation["pci_devices"]
    if not name:
        return None
    pool = inputs.pools.get(name.lower())
    if pool and pool.port:
        node = devices[pool.port["address"]]["node"]
    elif name in nics:
        node = nics[name]
    elif name in devices:
        node = devices[name]["node"]
    elif not pool and (nics or not inputs.offline):
        choices = ", ".join([*inputs.pools, *nics])
        raise refuse(variable, name, f"there is no such interface or pool. Choose from {choices}.")
    elif inputs.offline and len(inputs.machine["numa_nodes"]) > 1:
        raise refuse(variable, name, "rt_sysroot does not show where that is. Make it with the playbook capture.")
    else:
        return None
    return str(node) if str(node) in inputs.machine["numa_nodes"] else None

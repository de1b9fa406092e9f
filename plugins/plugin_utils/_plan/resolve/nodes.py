"""The NUMA nodes of CPUs and of NICs."""

from __future__ import annotations

from collections.abc import Mapping

from ....module_utils._engine.virtualisation import Virtualisation
from ....module_utils._machine.facts import Machine
from ..._options import refuse
from ..model import Pool


def node_of(machine: Machine) -> dict[int, str]:
    return {cpu: node for node, cpus in machine["numa_nodes"].items() for cpu in cpus}


def node_near(
    variable: str,
    name: str | None,
    machine: Machine,
    virtualisation: Virtualisation,
    *,
    pools: Mapping[str, Pool],
    offline: bool,
) -> str | None:
    """The NUMA node of a pool or an interface. None where it has none, or none is named."""
    nics = virtualisation["nic_nodes"]
    if not name:
        return None
    pool = pools.get(name.lower())
    if pool and pool.port:
        node = virtualisation["pci_devices"][pool.port["address"]]["node"]
    elif name in nics:
        node = nics[name]
    elif not pool and (nics or not offline):
        raise refuse(variable, name, f"there is no such interface or pool. Choose from {', '.join([*pools, *nics])}.")
    elif offline and len(machine["numa_nodes"]) > 1:
        raise refuse(variable, name, "rt_sysroot does not show where that is. Make it with the playbook capture.")
    else:
        return None
    return str(node) if str(node) in machine["numa_nodes"] else None

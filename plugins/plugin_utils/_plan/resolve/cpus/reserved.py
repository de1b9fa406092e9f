"""The isolated CPUs that rt_reserved keeps for something else, such as DPDK."""

from __future__ import annotations

from collections.abc import Mapping

from .....module_utils._engine.messages import Description
from .....module_utils._machine.cpus import format_cpus
from ...._options import Options, refuse, within
from ...input.cpu_lists import read_cpus
from ...model import Pool
from .nodes import node_near, node_of


def read_reserved(
    options: Options, seen: Description, pools: Mapping[str, Pool], *, cores: list[list[int]], isolated: frozenset[int]
) -> frozenset[int]:
    """Return the isolated CPUs that rt_reserved keeps, by a list of CPUs or by a number of cores."""
    entry = options["rt_reserved"] or {}
    if entry.get("cores") is None:
        return _reserved_cpus(entry, isolated, frozenset(cpu for core in cores for cpu in core))
    return _reserved_cores(options, seen, pools, cores=[core for core in cores if isolated.issuperset(core)])


def _reserved_cores(
    options: Options, seen: Description, pools: Mapping[str, Pool], cores: list[list[int]]
) -> frozenset[int]:
    """Return the CPUs of the last rt_reserved.cores isolated cores, on the NUMA node that `near` names.

    Guests are placed from the first core, so the last ones stay the same as guests come and go.
    """
    entry = options["rt_reserved"]
    if entry["cpus"] is not None:
        raise refuse("rt_reserved.cpus", entry["cpus"], "cores is given too. Keep one of them.")
    count = within("rt_reserved.cores", entry["cores"], low=0, high=8192)
    machine = seen["machine"]
    node = node_near(
        "rt_reserved.near",
        entry["near"],
        machine,
        seen["virtualisation"],
        pools=pools,
        offline=bool(options["rt_sysroot"]),
    )
    nodes = node_of(machine)
    ranked = sorted((core for core in cores if node in (None, nodes.get(core[0]))), reverse=True)
    ranked.sort(key=lambda core: core[0] in machine["little_cpus"])
    if len(ranked) < count:
        where = f"NUMA node {node}" if node else "this machine"
        problem = (
            f"{where} has {len(ranked)} isolated core(s): {count - len(ranked)} short. Isolate more, or ask for fewer."
        )
        raise refuse("rt_reserved.cores", count, problem)
    return frozenset(cpu for core in ranked[:count] for cpu in core)


def _reserved_cpus(entry: Options, isolated: frozenset[int], usable: frozenset[int]) -> frozenset[int]:
    """Parse rt_reserved.cpus, and refuse a CPU that is not isolated."""
    if entry.get("near"):
        raise refuse("rt_reserved.near", entry["near"], "it says where cores are taken. Give cores, or remove it.")
    value = entry.get("cpus")
    if value in (None, "", []):
        return frozenset()
    names = {"housekeeping": usable - isolated, "isolated": isolated}
    cpus = frozenset(read_cpus("rt_reserved.cpus", value, usable, names=names))
    if stray := cpus - isolated:
        problem = f"CPU {format_cpus(stray)} is not isolated. Choose from {format_cpus(isolated) or 'none'}."
        raise refuse("rt_reserved.cpus", value, problem)
    return cpus

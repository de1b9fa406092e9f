"""Which CPUs are isolated, which are reserved, and which do the housekeeping."""

from __future__ import annotations

from collections.abc import Iterator

from ....module_utils._errors import RtError
from ....module_utils._machine.cpus import format_cpus
from ....module_utils._machine.facts import Machine
from ..._options import Options, refuse, within
from ..input.arguments import extra_arguments
from ..input.cpu_lists import ISOLATED_VARIABLE, is_word, read_cpus, what_can_be_isolated
from ..model import Caution, Layout


def read_layout(options: Options, machine: Machine) -> Layout:
    value = options[ISOLATED_VARIABLE]
    housekeeping_cores = options["rt_housekeeping_cores"]
    smt = options["rt_power_smt"] and not {"nosmt", "nosmt=force"} & set(extra_arguments(options["rt_boot_extra_args"]))
    cores = machine["cores"] if smt else [core[:1] for core in machine["cores"]]
    usable = frozenset(cpu for core in cores for cpu in core)
    if value is None:
        raise RtError(
            f'{ISOLATED_VARIABLE} is unset or empty. Set it to a CPU list such as "2-5", to auto, or to none. '
            "(An INI inventory reads a capitalised None as empty: write none.)"
        )
    if is_word(value, "none"):
        isolated: frozenset[int] = frozenset()
    elif is_word(value, "auto"):
        isolated = usable - _kept(cores, within("rt_housekeeping_cores", housekeeping_cores, low=1, high=8192), machine)
        if not isolated:
            problem = (
                f"keeping {housekeeping_cores} core(s) a NUMA node leaves "
                f"none of CPUs {format_cpus(usable)} to isolate."
            )
            raise refuse(
                ISOLATED_VARIABLE, value, f"{problem} Lower rt_housekeeping_cores, name the CPUs, or use none."
            )
    else:
        isolated = frozenset(read_cpus(ISOLATED_VARIABLE, value, usable, names={}))
    if min(usable) in isolated:
        problem = f"CPU {min(usable)} is the boot CPU, which the kernel needs for housekeeping."
        raise refuse(ISOLATED_VARIABLE, value, f"{problem} {what_can_be_isolated(usable)}")
    reserved = _reserved((options["rt_reserved"] or {}).get("cpus"), isolated, usable)
    return Layout(cores=cores, isolated=isolated, housekeeping=usable - isolated, reserved=reserved)


def _reserved(value: object, isolated: frozenset[int], usable: frozenset[int]) -> frozenset[int]:
    if value in (None, "", []):
        return frozenset()
    names = {"housekeeping": usable - isolated, "isolated": isolated}
    cpus = frozenset(read_cpus("rt_reserved.cpus", value, usable, names=names))
    if stray := cpus - isolated:
        problem = f"CPU {format_cpus(stray)} is not isolated. Choose from {format_cpus(isolated) or 'none'}."
        raise refuse("rt_reserved.cpus", value, problem)
    return cpus


def layout_cautions(cpus: Layout) -> Iterator[Caution]:
    if split := [core for core in cpus.cores if cpus.isolated & set(core) and cpus.housekeeping & set(core)]:
        cores = "; ".join(map(format_cpus, split[:4]))
        yield Caution(
            f"rt_isolated_cpus splits the SMT core of CPUs {cores}, so housekeeping slows them. Isolate whole cores"
        )


def node_of(machine: Machine) -> dict[int, str]:
    return {cpu: node for node, cpus in machine["numa_nodes"].items() for cpu in cpus}


def _kept(cores: list[list[int]], count: int, machine: Machine) -> frozenset[int]:
    nodes = node_of(machine)
    little = set(machine["little_cpus"])
    boot_core = cores[0]
    by_node: dict[str | None, list[list[int]]] = {}
    for core in sorted(cores, key=lambda core: (core != boot_core, core[0] not in little, core)):
        by_node.setdefault(nodes.get(core[0]), []).append(core)
    return frozenset(cpu for ranked in by_node.values() for core in ranked[:count] for cpu in core)

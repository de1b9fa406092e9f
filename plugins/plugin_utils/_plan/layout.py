"""Which CPUs are isolated, and which keep house."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from ...module_utils._errors import RtError
from ...module_utils._machine.cpus import format_cpus, parse_cpus
from ...module_utils._machine.facts import Machine
from .._options import refuse, within

_VARIABLE = "rt_isolated_cpus"


@dataclass(frozen=True)
class Layout:
    # The cores as they will be once tuned: with SMT off, each has one CPU.
    cores: list[list[int]]
    isolated: frozenset[int]
    housekeeping: frozenset[int]

    @property
    def usable(self) -> frozenset[int]:
        return self.isolated | self.housekeeping

    def split_cores(self) -> list[list[int]]:
        return [
            core for core in self.cores if self.isolated.intersection(core) and self.housekeeping.intersection(core)
        ]


def is_word(value: object, word: str) -> bool:
    return isinstance(value, str) and value.strip(" \t\r\n'\"").lower() == word


def read_cpus(variable: str, value: object, usable: Collection[int]) -> list[int]:
    """The CPUs in the order written, all of which the machine has."""
    try:
        cpus = parse_cpus(value, max(usable))
    except RtError as error:
        raise refuse(variable, value, error) from error
    if not cpus:
        raise refuse(
            variable,
            value,
            'it names no CPU. Give a list such as "2-5"' + (", auto or none." if variable == _VARIABLE else "."),
        )
    if absent := set(cpus) - set(usable):
        problem = f"CPU {format_cpus(absent)} is absent, offline, or goes offline with SMT."
        advice = _isolable(usable) if variable.startswith(_VARIABLE) else f"Choose from {format_cpus(usable)}."
        raise refuse(variable, value, f"{problem} {advice}")
    return cpus


def _isolable(usable: Collection[int]) -> str:
    others = format_cpus(set(usable) - {min(usable)})
    return f"Choose from {others}." if others else "This machine has only one CPU; use none."


def plan_layout(value: object, housekeeping_cores: int, machine: Machine, smt: bool) -> Layout:
    cores = machine["cores"] if smt else [core[:1] for core in machine["cores"]]
    usable = frozenset(cpu for core in cores for cpu in core)
    if value is None:
        raise RtError(
            f'{_VARIABLE} is unset or empty. Set it to a CPU list such as "2-5", to auto, or to none. '
            "(An INI inventory reads a capitalised None as empty: write none.)"
        )
    if is_word(value, "none"):
        isolated: frozenset[int] = frozenset()
    elif is_word(value, "auto"):
        isolated = usable - _kept(cores, within("rt_housekeeping_cores", housekeeping_cores, 1, 8192), machine)
        if not isolated:
            problem = (
                f"keeping {housekeeping_cores} core(s) a NUMA node leaves "
                f"none of CPUs {format_cpus(usable)} to isolate."
            )
            raise refuse(_VARIABLE, value, f"{problem} Lower rt_housekeeping_cores, name the CPUs, or use none.")
    else:
        isolated = frozenset(read_cpus(_VARIABLE, value, usable))
    if min(usable) in isolated:
        problem = f"CPU {min(usable)} is the boot CPU, which the kernel needs for housekeeping."
        raise refuse(_VARIABLE, value, f"{problem} {_isolable(usable)}")
    return Layout(cores, isolated, usable - isolated)


def node_of(machine: Machine) -> dict[int, str]:
    return {cpu: node for node, cpus in machine["numa_nodes"].items() for cpu in cpus}


def _kept(cores: list[list[int]], count: int, machine: Machine) -> frozenset[int]:
    nodes, little, boot_core = node_of(machine), set(machine["little_cpus"]), cores[0]
    by_node: dict[str | None, list[list[int]]] = {}
    for core in sorted(cores, key=lambda core: (core != boot_core, core[0] not in little, core)):
        by_node.setdefault(nodes.get(core[0]), []).append(core)
    return frozenset(cpu for ranked in by_node.values() for core in ranked[:count] for cpu in core)

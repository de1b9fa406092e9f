"""Which CPUs are isolated, which are reserved, and which do the housekeeping."""

from __future__ import annotations

from collections.abc import Iterator

from ....module_utils._engine.messages import Description
from ....module_utils._engine.virtualisation import Virtualisation
from ....module_utils._errors import RtError
from ....module_utils._machine.cpus import format_cpus
from ....module_utils._machine.facts import Machine
from ....module_utils._machine.interrupts import VECTORS_PER_CPU
from ....module_utils._machine.topology import SMT_FLAWS, X86
from ..._options import Options, refuse, within
from ..input.arguments import extra_arguments
from ..input.cpu_lists import ISOLATED_VARIABLE, is_word, read_cpus, what_can_be_isolated
from ..model import Caution, Layout


def read_layout(options: Options, seen: Description) -> Layout:
    machine = seen["machine"]
    value = options[ISOLATED_VARIABLE]
    cores = machine["cores"] if _keeps_smt(options, machine) else [core[:1] for core in machine["cores"]]
    usable = frozenset(cpu for core in cores for cpu in core)
    if value is None:
        raise RtError(
            f'{ISOLATED_VARIABLE} is unset or empty. Set it to a CPU list such as "2-5", to auto, or to none. '
            "(An INI inventory reads a capitalised None as empty: write none.)"
        )
    if is_word(value, "none"):
        isolated: frozenset[int] = frozenset()
    elif is_word(value, "auto"):
        housekeeping_cores = _housekeeping_cores(options, seen, cores)
        isolated = usable - _kept(cores, housekeeping_cores, machine)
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
    if (options["rt_reserved"] or {}).get("cores") is None:
        reserved = _reserved_cpus(options["rt_reserved"] or {}, isolated, usable)
    else:
        reserved = _reserved_cores(options, seen, [core for core in cores if isolated.issuperset(core)])
    return Layout(cores=cores, isolated=isolated, housekeeping=usable - isolated, reserved=reserved)


def _keeps_smt(options: Options, machine: Machine) -> bool:
    """An argument such as mitigations=auto,nosmt switches SMT off only on a CPU that has one of the flaws."""
    for argument in extra_arguments(options["rt_boot_extra_args"]):
        name, _equals, value = argument.partition("=")
        flaws = SMT_FLAWS if name == "mitigations" else [name]
        asks = "nosmt" in value.split(",") or (name == "l1tf" and value.startswith("full"))
        # Where it is live already, the CPUs that are online tell what the kernel has made of it.
        is_due = asks and argument not in (machine["kernel"]["cmdline"] or [])
        if name == "nosmt" or (is_due and set(flaws) & set(machine["smt_flaws"])):
            return False
    return bool(options["rt_power_smt"])


def _cpus_for_interrupts(seen: Description) -> int:
    """How many CPUs it takes to give each movable interrupt a vector. Only x86 has such a limit."""
    return -(-seen["movable_interrupts"] // VECTORS_PER_CPU) if seen["machine"]["architecture"] in X86 else 0


def _housekeeping_cores(options: Options, seen: Description, cores: list[list[int]]) -> int:
    """For `auto`, on each node. Interrupts come and go with links, so a host keeps the number that it has."""
    if (given := options["rt_housekeeping_cores"]) is not None:
        return int(within("rt_housekeeping_cores", given, low=1, high=8192))
    so_far = set(seen["isolated_so_far"])
    usable = {cpu for core in cores for cpu in core}
    enough = []
    for count in range(1, len(cores) + 1):
        kept = _kept(cores, count, seen["machine"])
        if kept == usable:
            break
        if usable - kept == so_far:
            return count
        if len(kept) >= _cpus_for_interrupts(seen):
            enough.append(count)
            if not kept.isdisjoint(so_far) or not so_far:
                break
    return min(enough, default=1)


def _reserved_cores(options: Options, seen: Description, cores: list[list[int]]) -> frozenset[int]:
    """The last isolated cores of one node. Guests are placed from the first, so these stay as guests come and go."""
    entry = options["rt_reserved"]
    if entry["cpus"] is not None:
        raise refuse("rt_reserved.cpus", entry["cpus"], "cores is given too. Keep one of them.")
    count = within("rt_reserved.cores", entry["cores"], low=0, high=8192)
    machine = seen["machine"]
    node = node_near(
        "rt_reserved.near", entry["near"], machine, seen["virtualisation"], offline=bool(options["rt_sysroot"])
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


def layout_cautions(cpus: Layout, seen: Description) -> Iterator[Caution]:
    if cpus.isolated and (needed := _cpus_for_interrupts(seen)) > len(cpus.housekeeping):
        yield Caution(
            f"its {seen['movable_interrupts']} interrupts need the vectors of {needed} CPUs, and it has "
            f"{len(cpus.housekeeping)} for housekeeping, so some stay on isolated CPUs. "
            "Isolate fewer, as with rt_housekeeping_cores, or give the NICs fewer channels"
        )
    if split := [core for core in cpus.cores if cpus.isolated & set(core) and cpus.housekeeping & set(core)]:
        cores = "; ".join(map(format_cpus, split[:4]))
        yield Caution(
            f"rt_isolated_cpus splits the SMT core of CPUs {cores}, so housekeeping slows them. Isolate whole cores"
        )


def node_near(
    variable: str, nic: str | None, machine: Machine, virtualisation: Virtualisation, *, offline: bool
) -> str | None:
    """An interface's NUMA node. None where it has none, or none is named."""
    nics = virtualisation["nic_nodes"]
    if nic and nic not in nics and (nics or not offline):
        raise refuse(variable, nic, f"there is no such interface. Choose from {', '.join(nics)}.")
    return str(nics[nic]) if nic in nics and str(nics[nic]) in machine["numa_nodes"] else None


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

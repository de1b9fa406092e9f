"""Which CPUs are isolated, which of those rt_reserved keeps, and which do the housekeeping."""

from __future__ import annotations

from collections.abc import Iterator, Set
from dataclasses import replace

from .....module_utils._engine.messages import Description
from .....module_utils._errors import RtError
from .....module_utils._machine.cpus import format_cpus
from .....module_utils._machine.devices.interrupts import VECTORS_PER_CPU
from .....module_utils._machine.facts import Machine
from .....module_utils._machine.topology import SMT_FLAWS, X86
from ...._options import Options, refuse, within
from ...input.arguments import extra_arguments
from ...input.cpu_lists import ISOLATED_VARIABLE, is_word, read_cpus, what_can_be_isolated
from ...model import BaseInputs, Caution, Layout
from .nodes import node_near, node_of


def with_reserved_cpus(inputs: BaseInputs) -> Layout:
    """Return the CPU layout with the isolated CPUs that rt_reserved keeps for something else, such as DPDK."""
    entry = inputs.options["rt_reserved"] or {}
    reserved = _reserved_cpus(inputs.cpus, entry) if entry.get("cores") is None else _reserved_cores(inputs, entry)
    return replace(inputs.cpus, reserved=reserved)


def _reserved_cores(inputs: BaseInputs, entry: Options) -> frozenset[int]:
    """Return the CPUs of the last rt_reserved.cores isolated cores, on the NUMA node that `near` names."""
    if entry["cpus"] is not None:
        raise refuse("rt_reserved.cpus", entry["cpus"], "cores is given too. Keep one of them.")
    count = within("rt_reserved.cores", entry["cores"], low=0, high=8192)
    node = node_near(inputs, "rt_reserved.near", entry["near"])
    nodes = node_of(inputs.machine)
    cores = filter(inputs.cpus.isolated.issuperset, inputs.cpus.cores)
    # Guests are placed from the first core, so the last ones stay the same as guests come and go.
    ranked = sorted((core for core in cores if node in (None, nodes.get(core[0]))), reverse=True)
    ranked.sort(key=lambda core: core[0] in inputs.machine["little_cpus"])
    if len(ranked) < count:
        where = f"NUMA node {node}" if node else "this machine"
        problem = (
            f"{where} has {len(ranked)} isolated core(s): {count - len(ranked)} short. Isolate more, or ask for fewer."
        )
        raise refuse("rt_reserved.cores", count, problem)
    return frozenset(cpu for core in ranked[:count] for cpu in core)


def _reserved_cpus(layout: Layout, entry: Options) -> frozenset[int]:
    """Parse rt_reserved.cpus, and refuse a CPU that is not isolated."""
    if entry.get("near"):
        raise refuse("rt_reserved.near", entry["near"], "it says where cores are taken. Give cores, or remove it.")
    value = entry.get("cpus")
    if value in (None, "", []):
        return frozenset()
    names = {"housekeeping": layout.housekeeping, "isolated": layout.isolated}
    cpus = frozenset(read_cpus("rt_reserved.cpus", value, layout.usable, names=names))
    if stray := cpus - layout.isolated:
        problem = f"CPU {format_cpus(stray)} is not isolated. Choose from {format_cpus(layout.isolated) or 'none'}."
        raise refuse("rt_reserved.cpus", value, problem)
    return cpus


def read_layout(options: Options, seen: Description, *, by_cache: bool = True) -> Layout:
    """Divide the machine's CPUs into isolated and housekeeping CPUs. Without `by_cache`, `auto` ignores L3 caches."""
    machine = seen["machine"]
    value = options[ISOLATED_VARIABLE]
    if options["rt_sysroot"]:
        _require_layout(options, machine)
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
        count = _housekeeping_cores(options, seen, cores)
        isolated = usable - _housekeeping_cpus(cores, count, machine)
        if by_cache and options["rt_housekeeping_cores"] is None:
            beside = _beside_housekeeping(usable - isolated, usable, machine)
            # A CPU that is isolated already may have work on it, and freeing it would take a reboot.
            isolated -= beside if beside.isdisjoint(seen["isolated_so_far"]) else frozenset()
        if not isolated:
            problem = f"keeping {count} core(s) a NUMA node leaves none of CPUs {format_cpus(usable)} to isolate."
            advice = "Lower rt_housekeeping_cores, name the CPUs, or use none."
            raise refuse(ISOLATED_VARIABLE, value, f"{problem} {advice}")
    else:
        isolated = frozenset(read_cpus(ISOLATED_VARIABLE, value, usable, names={}))
    if min(usable) in isolated:
        problem = f"CPU {min(usable)} is the boot CPU, which the kernel needs for housekeeping."
        raise refuse(ISOLATED_VARIABLE, value, f"{problem} {what_can_be_isolated(usable)}")
    return Layout(cores=cores, isolated=isolated, housekeeping=usable - isolated)


def _require_layout(options: Options, machine: Machine) -> None:
    """Refuse variables that depend on cores and NUMA nodes if the dump shows neither. A small board needs neither."""
    if machine["shows_layout"] or (machine["architecture"] not in X86 and len(machine["online_cpus"]) <= 8):
        return
    choices = {
        f"{ISOLATED_VARIABLE}: auto": is_word(options[ISOLATED_VARIABLE], "auto"),
        "cpus: auto": any(is_word(entry["cpus"], "auto") for entry in options["rt_domains"]),
        "rt_reserved.cores": (options["rt_reserved"] or {}).get("cores"),
        "rt_power_smt: false": not options["rt_power_smt"],
    }
    if made := [choice for choice, is_made in choices.items() if is_made]:
        problem = f"it does not show the machine's cores and NUMA nodes, which {made[0]} goes by"
        raise refuse("rt_sysroot", options["rt_sysroot"], f"{problem}. Make it with the playbook capture.")


def _keeps_smt(options: Options, machine: Machine) -> bool:
    """Return whether SMT stays on after tuning, going by rt_power_smt and the user's boot arguments."""
    for argument in extra_arguments(options["rt_boot_extra_args"]):
        name, _equals, value = argument.partition("=")
        # An argument such as mitigations=auto,nosmt switches SMT off only on a CPU that has one of the flaws.
        flaws = SMT_FLAWS if name == "mitigations" else [name]
        asks = "nosmt" in value.split(",") or (name == "l1tf" and value.startswith("full"))
        # Where it is live already, the CPUs that are online tell what the kernel has made of it.
        is_due = asks and argument not in (machine["kernel"]["cmdline"] or [])
        if name == "nosmt" or (is_due and set(flaws) & set(machine["smt_flaws"])):
            return False
    return bool(options["rt_power_smt"])


def _cpus_for_interrupts(seen: Description) -> int:
    """Return how many CPUs it takes to give each movable interrupt a vector. Only x86 has such a limit."""
    return -(-seen["movable_interrupts"] // VECTORS_PER_CPU) if seen["machine"]["architecture"] in X86 else 0


def _housekeeping_cores(options: Options, seen: Description, cores: list[list[int]]) -> int:
    """Return how many cores `auto` keeps on each node: enough for the interrupts, and all the little ones.

    Interrupts come and go with links, so a host keeps the number that it has.
    """
    if (given := options["rt_housekeeping_cores"]) is not None:
        return int(within("rt_housekeeping_cores", given, low=1, high=8192))
    so_far = set(seen["isolated_so_far"])
    usable = {cpu for core in cores for cpu in core}
    little = usable.intersection(seen["machine"]["little_cpus"])
    enough = []
    with_little: list[int] = []
    for count in range(1, len(cores) + 1):
        kept = _housekeeping_cpus(cores, count, seen["machine"])
        if kept == usable:
            break
        if so_far in (usable - kept, usable - kept - _beside_housekeeping(kept, usable, seen["machine"])):
            return count
        if len(kept) >= _cpus_for_interrupts(seen):
            enough.append(count)
            with_little += [count] if little <= kept else []
            if with_little and (not kept.isdisjoint(so_far) or not so_far):
                break
    return min(with_little or enough, default=1)


def _beside_housekeeping(kept: frozenset[int], usable: Set[int], machine: Machine) -> frozenset[int]:
    """Return the further CPUs that `auto` gives to housekeeping, so that no isolated CPU shares an L3 cache with it.

    A NUMA node gives them only if housekeeping then has at most a quarter of its CPUs.
    """
    sharing = kept.union(*(cpus for cpus in machine["l3_caches"] if not kept.isdisjoint(cpus)))
    nodes = [usable & set(cpus) for cpus in machine["numa_nodes"].values()] or [usable]
    return frozenset(cpu for node in nodes if len(sharing & node) * 4 <= len(node) for cpu in sharing & node) - kept


def layout_cautions(cpus: Layout, seen: Description) -> Iterator[Caution]:
    """Warn of too few housekeeping CPUs for the interrupts, mixed big and little cores, and split SMT cores."""
    if cpus.isolated and (needed := _cpus_for_interrupts(seen)) > len(cpus.housekeeping):
        yield Caution(
            f"its {seen['movable_interrupts']} interrupts need the vectors of {needed} CPUs, and it has "
            f"{len(cpus.housekeeping)} for housekeeping, so some stay on isolated CPUs. "
            "Isolate fewer, as with rt_housekeeping_cores, or give the NICs fewer channels"
        )
    if (little := cpus.isolated.intersection(seen["machine"]["little_cpus"])) and little != cpus.isolated:
        yield Caution(
            f"rt_isolated_cpus has both big cores and the little CPUs {format_cpus(little)}, which are slower. "
            f"All other work has CPU {format_cpus(cpus.housekeeping)}. To isolate only the big ones, set it to "
            f"{format_cpus(cpus.isolated - little)}"
        )
    if split := [core for core in cpus.cores if cpus.isolated & set(core) and cpus.housekeeping & set(core)]:
        cores = "; ".join(map(format_cpus, split[:4]))
        yield Caution(
            f"rt_isolated_cpus splits the SMT core of CPUs {cores}, so housekeeping slows them. Isolate whole cores"
        )


def _housekeeping_cpus(cores: list[list[int]], count: int, machine: Machine) -> frozenset[int]:
    """Return the CPUs of `count` cores on each NUMA node, taking the boot core first and then little cores."""
    nodes = node_of(machine)
    little = set(machine["little_cpus"])
    boot_core = cores[0]
    by_node: dict[str | None, list[list[int]]] = {}
    for core in sorted(cores, key=lambda core: (core != boot_core, core[0] not in little, core)):
        by_node.setdefault(nodes.get(core[0]), []).append(core)
    return frozenset(cpu for ranked in by_node.values() for core in ranked[:count] for cpu in core)

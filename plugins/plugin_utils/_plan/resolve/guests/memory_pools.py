"""How many huge pages each NUMA node needs, and whether the guests' memory fits."""

from __future__ import annotations

from collections import Counter

from .....module_utils._domain.cells import Cell
from .....module_utils._errors import RtError
from .....module_utils._settings.boot.argument_rules import page_counts
from ...._options import Options, refuse, within
from ...input.arguments import extra_arguments
from ...input.sizes import page_kib, spare_kib
from ...model import Inputs
from ..cpus.nodes import node_near
from ..guest import label, unmanaged_domains

# (node, page size in KiB) → KiB. The node is -1 on a machine without NUMA; the size is 0 for ordinary pages.
Pools = Counter[tuple[int, int]]


def _nodes(inputs: Inputs) -> list[int]:
    return [int(node) for node in inputs.machine["node_memory_kib"] or inputs.machine["numa_nodes"]] or [-1]


def _sizes_named(arguments: list[str], *names: str) -> list[int]:
    """The page sizes in these of the kernel's arguments."""
    named = [one for one in arguments if one.partition("=")[0] in names]
    return [size for one in named for size, _count in page_counts([one, "hugepages="])]


def has_mount_for_2m_pages(inputs: Inputs) -> bool:
    """Whether 2M is the default size, now and after the next boot. Only that size has a hugetlbfs mount."""
    arguments = [*inputs.boot["arguments"], *extra_arguments(inputs.options["rt_boot_extra_args"])]
    return {inputs.machine["default_huge_page_kib"] or 2048, *_sizes_named(arguments, "default_hugepagesz")} == {2048}


def _require_size(inputs: Inputs, variable: str, size: int) -> None:
    """Some kernels have a pool of the largest size only where an argument names it."""
    sizes = inputs.machine["huge_pages_kib"]
    arguments = extra_arguments(inputs.options["rt_boot_extra_args"])
    is_unknown = inputs.machine["container"] or (inputs.offline and not sizes)
    if size and not is_unknown and size not in (*sizes, *_sizes_named(arguments, "hugepagesz", "default_hugepagesz")):
        choices = ", ".join([*map(_in_words, sizes), "none"])
        raise refuse(variable, _in_words(size), f"this machine has no huge pages of that size. Choose from {choices}.")


def _in_words(kib: int) -> str:
    return f"{kib // 1024**2}G" if kib >= 1024**2 else f"{kib // 1024}M" if kib >= 1024 else f"{kib}K"


def _listed(inputs: Inputs, variable: str, entries: list[Options], home: str | None = None) -> Pools:
    """Return the pools that a variable lists. An entry without a node is for `home`, or else for every node."""
    pools = Pools()
    nodes = _nodes(inputs)
    for index, entry in enumerate(entries):
        size = page_kib(f"{variable}[{index}].size", entry["size"])
        _require_size(inputs, f"{variable}[{index}].size", size)
        if entry["node"] not in (None, *nodes):
            raise refuse(
                f"{variable}[{index}].node",
                entry["node"],
                f"there is no such NUMA node. Choose from {nodes}, or leave it out.",
            )
        usual = nodes if home is None else [int(home)]
        for node in usual if entry["node"] is None else [entry["node"]]:
            pools[node, size] += size * within(f"{variable}[{index}].count", entry["count"], low=0, high=10**8)
    return pools


def _needed(inputs: Inputs) -> Pools:
    reserved = inputs.options["rt_reserved"] or {}
    facts = inputs.virtualisation
    home = node_near(
        "rt_reserved.near", reserved.get("near"), inputs.machine, facts, pools=inputs.pools, offline=inputs.offline
    )
    pools = _listed(inputs, "rt_reserved.hugepages", reserved.get("hugepages", []), home)
    for guest in inputs.guests:
        _require_size(inputs, label(guest.name, "hugepages"), guest.page_kib)
        known = facts["domains"].get(guest.name) or inputs.sources.get(guest.name)
        cells = known["cells"] if known else []
        nodes = guest.memory_nodes or _nodes(inputs)
        for cell in cells:
            if guest.page_kib and cell["memory_kib"] % guest.page_kib:
                problem = (
                    f"its NUMA cell of {cell['memory_kib']} KiB is no whole number of such pages. Choose smaller ones."
                )
                raise refuse(label(guest.name, "hugepages"), _in_words(guest.page_kib), problem)
            # As its tuning binds the cell: to those of its own nodes that the guest's memory may come from.
            bound = [node for node in cell["nodes"] if node in nodes]
            _add(pools, cell["memory_kib"], page=guest.page_kib, nodes=bound or nodes)
        _add(pools, _outside_cells(guest.memory_kib, cells), page=guest.page_kib, nodes=nodes)
    # Others' guests draw on the same pools.
    sizes = {size for _node, size in pools if size}
    for other in unmanaged_domains(inputs, {guest.name for guest in inputs.guests}).values():
        rest = Cell(
            memory_kib=_outside_cells(other["memory_kib"], other["cells"]), nodes=[], page_kib=other["page_kib"]
        )
        for cell in (*other["cells"], rest):
            if cell["page_kib"] in sizes:
                nodes = cell["nodes"] or other["memory_nodes"] or _nodes(inputs)
                _add(pools, cell["memory_kib"], page=cell["page_kib"], nodes=nodes)
    return pools


def _outside_cells(memory_kib: int, cells: list[Cell]) -> int:
    return max(memory_kib - sum(cell["memory_kib"] for cell in cells), 0)


def _add(pools: Pools, memory_kib: int, page: int, nodes: list[int]) -> None:
    unit = page or 1
    for node in nodes:
        pools[node, page] += -(-memory_kib // (unit * len(nodes))) * unit


def huge_page_pools(inputs: Inputs) -> Pools:
    pools = _needed(inputs)
    given = _listed(inputs, "rt_memory_hugepages", inputs.options["rt_memory_hugepages"])
    for (node, size), kib in given.items():
        if kib < pools[node, size]:
            problem = f"node {node} gets {kib // size} pages of {size} KiB, and needs {pools[node, size] // size}"
            raise RtError(
                f"rt_memory_hugepages: {problem}: {(pools[node, size] - kib) // size} short. Ask for more, or unset it."
            )
        pools[node, size] = kib
    sizes = inputs.machine["node_memory_kib"]
    total = inputs.machine["memory_kib"]
    limits = [(f"NUMA node {node}", size, {int(node)}) for node, size in sizes.items()]
    for where, size, nodes in [*limits, *([("this machine", total, set(_nodes(inputs)))] if total else [])]:
        asked = sum(kib for (node, _size), kib in pools.items() if node in nodes)
        if asked > spare_kib(size):
            raise RtError(
                f"rt_domains, rt_reserved and rt_memory_hugepages take {asked // 1024} MiB of {where}, which can spare "
                f"{spare_kib(size) // 1024} MiB: {-(-(asked - spare_kib(size)) // 1024)} MiB short. "
                "Ask for less, or use another node."
            )
    return pools

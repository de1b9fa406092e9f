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
from .devices import summary_of

# (node, page size in KiB) → KiB. The node is -1 on a machine without NUMA; the size is 0 for ordinary pages.
Pools = Counter[tuple[int, int]]


def _memory_nodes(inputs: Inputs) -> list[int]:
    """Return the numbers of the NUMA nodes that have memory, or [-1] on a machine without NUMA."""
    return [int(node) for node in inputs.machine["node_memory_kib"] or inputs.machine["numa_nodes"]] or [-1]


def _sizes_named(arguments: list[str], *names: str) -> list[int]:
    """Return the huge page sizes, in KiB, that the kernel arguments with these names give."""
    named = [one for one in arguments if one.partition("=")[0] in names]
    return [size for one in named for size, _count in page_counts([one, "hugepages="])]


def has_mount_for_2m_pages(inputs: Inputs) -> bool:
    """Return whether 2M is the default huge page size, which alone has a mount, now and after the next boot."""
    arguments = [*inputs.boot["arguments"], *extra_arguments(inputs.options["rt_boot_extra_args"])]
    return {inputs.machine["default_huge_page_kib"] or 2048, *_sizes_named(arguments, "default_hugepagesz")} == {2048}


def _require_size(inputs: Inputs, variable: str, size: int) -> None:
    """Refuse a huge page size that the machine lacks, unless a boot argument names it, which some kernels need."""
    sizes = inputs.machine["huge_pages_kib"]
    arguments = extra_arguments(inputs.options["rt_boot_extra_args"])
    is_unknown = inputs.machine["container"] or (inputs.offline and not sizes)
    if size and not is_unknown and size not in (*sizes, *_sizes_named(arguments, "hugepagesz", "default_hugepagesz")):
        choices = ", ".join([*map(_format_page_size, sizes), "none"])
        problem = f"this machine has no huge pages of that size. Choose from {choices}."
        raise refuse(variable, _format_page_size(size), problem)


def _format_page_size(kib: int) -> str:
    return f"{kib // 1024**2}G" if kib >= 1024**2 else f"{kib // 1024}M" if kib >= 1024 else f"{kib}K"


def _listed_pools(inputs: Inputs, variable: str, entries: list[Options], home: str | None = None) -> Pools:
    """Return the pools that a variable lists. An entry without a node is for `home`, or else for every node."""
    pools = Pools()
    nodes = _memory_nodes(inputs)
    for index, entry in enumerate(entries):
        size = page_kib(f"{variable}[{index}].size", entry["size"])
        _require_size(inputs, f"{variable}[{index}].size", size)
        if entry["node"] not in (None, *nodes):
            problem = f"there is no such NUMA node. Choose from {nodes}, or leave it out."
            raise refuse(f"{variable}[{index}].node", entry["node"], problem)
        usual = nodes if home is None else [int(home)]
        for node in usual if entry["node"] is None else [entry["node"]]:
            pools[node, size] += size * within(f"{variable}[{index}].count", entry["count"], low=0, high=10**8)
    return pools


def _needed_pools(inputs: Inputs) -> Pools:
    """Return the memory that rt_reserved and all guests need, by NUMA node and page size."""
    reserved = inputs.options["rt_reserved"] or {}
    home = node_near(inputs, "rt_reserved.near", reserved.get("near"))
    pools = _listed_pools(inputs, "rt_reserved.hugepages", reserved.get("hugepages", []), home)
    for guest in inputs.guests:
        _require_size(inputs, label(guest.name, "hugepages"), guest.page_kib)
        known = summary_of(inputs, guest.name)
        cells = known["cells"] if known else []
        nodes = guest.memory_nodes or _memory_nodes(inputs)
        for cell in cells:
            if guest.page_kib and cell["memory_kib"] % guest.page_kib:
                problem = (
                    f"its NUMA cell of {cell['memory_kib']} KiB is no whole number of such pages. Choose smaller ones."
                )
                raise refuse(label(guest.name, "hugepages"), _format_page_size(guest.page_kib), problem)
            # As its tuning binds the cell: to those of its own nodes that the guest's memory may come from.
            bound = [node for node in cell["nodes"] if node in nodes]
            _spread_over_nodes(pools, cell["memory_kib"], page=guest.page_kib, nodes=bound or nodes)
        _spread_over_nodes(pools, _outside_cells(guest.memory_kib, cells), page=guest.page_kib, nodes=nodes)
    # Others' guests draw on the same pools.
    sizes = {size for _node, size in pools if size}
    for other in unmanaged_domains(inputs, {guest.name for guest in inputs.guests}).values():
        rest = Cell(
            memory_kib=_outside_cells(other["memory_kib"], other["cells"]), nodes=[], page_kib=other["page_kib"]
        )
        for cell in (*other["cells"], rest):
            if cell["page_kib"] in sizes:
                nodes = cell["nodes"] or other["memory_nodes"] or _memory_nodes(inputs)
                _spread_over_nodes(pools, cell["memory_kib"], page=cell["page_kib"], nodes=nodes)
    return pools


def _outside_cells(memory_kib: int, cells: list[Cell]) -> int:
    """Return how much of a guest's memory, in KiB, belongs to none of its NUMA cells."""
    return max(memory_kib - sum(cell["memory_kib"] for cell in cells), 0)


def _spread_over_nodes(pools: Pools, memory_kib: int, page: int, nodes: list[int]) -> None:
    """Add memory to the pools in equal shares for these NUMA nodes, each rounded up to whole pages."""
    unit = page or 1
    for node in nodes:
        pools[node, page] += -(-memory_kib // (unit * len(nodes))) * unit


def huge_page_pools(inputs: Inputs) -> Pools:
    """Return the KiB to set aside by NUMA node and page size, and refuse more than the machine can spare."""
    pools = _needed_pools(inputs)
    given = _listed_pools(inputs, "rt_memory_hugepages", inputs.options["rt_memory_hugepages"])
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
    for where, size, nodes in [*limits, *([("this machine", total, set(_memory_nodes(inputs)))] if total else [])]:
        asked = sum(kib for (node, _size), kib in pools.items() if node in nodes)
        if asked > spare_kib(size):
            raise RtError(
                f"rt_domains, rt_reserved and rt_memory_hugepages take {asked // 1024} MiB of {where}, which can spare "
                f"{spare_kib(size) // 1024} MiB: {-(-(asked - spare_kib(size)) // 1024)} MiB short. "
                "Ask for less, or use another node."
            )
    return pools

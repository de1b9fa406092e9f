"""A guest's own NUMA nodes, which libvirt calls cells."""

from __future__ import annotations

from typing import TypedDict

from .document import Document, cpuset, to_bytes


class Cell(TypedDict):
    memory_kib: int
    # The host's nodes that a memnode binds it to. Empty where none does.
    nodes: list[int]
    # 0 where it has no huge pages.
    page_kib: int


def read_cells(document: Document) -> list[Cell]:
    """Return the memory, host nodes and page size of each NUMA cell in a domain's XML."""
    pages = document.find("memoryBacking/hugepages/page")
    # A page without a nodeset is for every cell that no other page names.
    sizes = {
        cell: to_bytes(page.getAttribute("size"), page.getAttribute("unit")) // 1024
        for page in pages
        for cell in cpuset(page.getAttribute("nodeset")) or [-1]
    }
    usual = sizes.get(-1, 2048 if document.find("memoryBacking/hugepages") and not pages else 0)
    cells = []
    for place, node in enumerate(document.find("cpu/numa/cell")):
        number = int(node.getAttribute("id") or place)
        cells.append(
            Cell(
                memory_kib=to_bytes(node.getAttribute("memory") or "0", node.getAttribute("unit")) // 1024,
                nodes=cpuset(document.attribute(f"numatune/memnode[cellid={number}]", "nodeset")),
                page_kib=sizes.get(number, usual),
            )
        )
    return cells

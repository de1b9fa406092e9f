"""/proc/interrupts, and which interrupts belong to a device."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from typing import Any, NamedTuple

from ..host import Host

# What stands between the counts and the handlers' names: the chip, then its line and trigger in one of three layouts.
_CHIP = re.compile(r"\S+(?:\s+\d+-\w+|\s+(?:0x)?[0-9a-f]+\s+(?:Level|Edge)(?:\s+-\w+)?)?\s*")
# What is left of a chip whose name has spaces. It stays in an interrupt's name, under which hosts keep its original.
_REST_OF_CHIP = re.compile(r".*\d(?:\s+(?:Level|Edge)|-(?:edge|level|fasteoi))\s+")
_NO_QUEUE = re.compile(r"async|config|misc|mbx|ctrl|event|rdma|CEQ|:(?![rt]x-\d)")
# On older kernels only a write tells that an interrupt cannot move, so whatever writes nothing goes by these names.
USUALLY_FIXED = re.compile(
    r"(timer|cascade|arch_timer|arm-pmu|nvme\d+q[1-9]\d*|virtio\d+-req.*|(megasas|mpt\dsas|mpi3mr).*|irq \d+)(#\d+)?"
)
# An x86 CPU has about 200 vectors for devices, and the interrupts that the kernel manages take some of each CPU's.
VECTORS_PER_CPU = 190
_COLUMN_WIDTH = 11


class Interrupt(NamedTuple):
    label: str
    name: str
    counts: dict[int, int]

    @property
    def is_device(self) -> bool:
        return self.label.isdigit()


def read_interrupts(host: Host, cpus: Collection[int] = ()) -> dict[str, Interrupt]:
    """Parse /proc/interrupts into rows by label, with counts only for `cpus`: it can have a million cells."""
    lines = host.lines("/proc/interrupts")
    columns = [int(cpu) for cpu in re.findall(r"CPU(\d+)", next(lines, ""))]
    wanted = {cpu: index for index, cpu in enumerate(columns) if cpu in cpus}
    interrupts = {}
    for line in lines:
        start = line.find(":") + 1
        label = line[:start].strip(" :\t")
        # The kernel's columns have one width, so where no count is wanted, all but the last can be stepped over.
        end = start + _COLUMN_WIDTH * len(columns)
        is_stepped = not wanted and line[end - 1 : end].isdigit() and line[end : end + 1] == " "
        count = 1 if is_stepped else len(columns)
        cells = line[end - _COLUMN_WIDTH if is_stepped else start :].rstrip().split(None, count)
        # Rows such as ERR have one count for the whole machine.
        if len(cells) >= count and cells[count - 1].isdigit():
            rest = "".join(cells[count:])
            name = _CHIP.sub("", rest, count=1) if label.isdigit() else rest
            interrupts[label] = Interrupt(label, name, {cpu: int(cells[index]) for cpu, index in wanted.items()})
    return interrupts


def handlers_in(name: str) -> list[str]:
    """Split an interrupt's name into the names of its handlers. Several devices can share an interrupt."""
    return _REST_OF_CHIP.sub("", name, count=1).split(", ")


def count_movable(interrupts: dict[str, Interrupt]) -> int:
    """Count the device interrupts whose names suggest that their CPU affinity can be changed."""
    return sum(
        one.is_device and bool(one.name) and not USUALLY_FIXED.fullmatch(one.name) for one in interrupts.values()
    )


def _device_folder(host: Host, device: str) -> str:
    """Return the /sys folder of the device that owns the interrupts of an interface or a PCI address."""
    folder = host.resolve(f"/sys/bus/pci/devices/{device}" if ":" in device else f"/sys/class/net/{device}/device")
    # A virtio NIC's interrupts belong to the PCI device above it.
    return os.path.dirname(folder) if re.fullmatch(r"virtio\d+", os.path.basename(folder)) else folder


def device_interrupts(host: Host, device: str, interrupts: dict[str, Interrupt]) -> set[str]:
    """Return the numbers of an interface's or a PCI device's interrupts, whose names need not mention it."""
    folder = _device_folder(host, device)
    numbers = set(host.names(f"{folder}/msi_irqs")) or {host.value(f"{folder}/irq") or "0"} - {"0"}
    named = re.compile(rf"(?<![a-zA-Z0-9]){re.escape(device)}(?![a-zA-Z0-9])")
    return numbers.intersection(interrupts) or {
        label for label, one in interrupts.items() if one.is_device and named.search(one.name)
    }


def device_queues(host: Host, device: str, names: Collection[str]) -> dict[str, int | None]:
    """Map the name of each of a device's interrupts to its queue number, or to None for a control interrupt."""
    folder = _device_folder(host, device)
    own_names = [device, *host.names(f"{folder}/net")]
    queues = {name: queue_of(handlers_in(name)[0], *own_names) for name in names}
    if any(name.startswith("mlx4-") for name in names):
        from .mlx4 import queues_of

        return {**queues, **queues_of(host, folder, device, names)}
    if os.path.basename(host.resolve(f"{folder}/driver")) != "tg3":
        return queues
    # This driver numbers its interrupts, and the first of those has no receive queue.
    return {name: queue - 1 if queue else None for name, queue in queues.items()}


def queue_of(name: str, *own_names: str) -> int | None:
    """Return the queue number in an interrupt's name, such as eth0-TxRx-3, or None for a control interrupt."""
    # Only the guest knows the queues of its device, so there the vector stands for one.
    if vector := re.match(r"vfio-msix?\[(\d+)\]", name):
        return int(vector[1])
    rest = name.partition("@")[0]
    for own_name in sorted(own_names, key=len, reverse=True):
        rest = rest.replace(own_name, "")
    number = re.search(r"(\d+)$", rest)
    return int(number[1]) if number and not _NO_QUEUE.search(rest) else None


def fired(before: dict[str, Interrupt], after: dict[str, Interrupt]) -> list[dict[str, Any]]:
    """Return how often each interrupt fired on each CPU between two readings, where it fired at all."""
    return [
        {"cpu": cpu, "label": label, "name": now.name, "count": count}
        for label, now in after.items()
        for cpu, total in now.counts.items()
        if (count := total - (before[label].counts.get(cpu, 0) if label in before else 0)) > 0
    ]

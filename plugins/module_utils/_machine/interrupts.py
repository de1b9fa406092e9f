"""/proc/interrupts, and which interrupts belong to a device."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from typing import Any, NamedTuple

from .host import Host

# What stands between the counts and the handlers' names: the chip, then its line and trigger in one of three layouts.
_CHIP = re.compile(r"\S+(?:\s+\d+-\w+|\s+(?:0x)?[0-9a-f]+\s+(?:Level|Edge)(?:\s+-\w+)?)?\s*")
_COLUMN_WIDTH = 11


class Interrupt(NamedTuple):
    label: str
    name: str
    counts: dict[int, int]

    @property
    def is_device(self) -> bool:
        return self.label.isdigit()


def read_interrupts(host: Host, cpus: Collection[int] = ()) -> dict[str, Interrupt]:
    """Every row of /proc/interrupts, by its label.

    With the counts of `cpus` only: on a large machine the table has a million cells.
    """
    lines = host.lines("/proc/interrupts")
    columns = [int(cpu) for cpu in re.findall(r"CPU(\d+)", next(lines, ""))]
    wanted = {cpu: index for index, cpu in enumerate(columns) if cpu in cpus}
    interrupts = {}
    end = _COLUMN_WIDTH * len(columns)
    for line in lines:
        label, _colon, row = line.strip().partition(":")
        # The kernel's columns have one width, so where no count is wanted, all but the last can be stepped over.
        is_stepped = not wanted and row[end - 1 : end].isdigit() and row[end : end + 1] == " "
        count = 1 if is_stepped else len(columns)
        cells = (row[end - _COLUMN_WIDTH :] if is_stepped else row).split(None, count)
        # Rows such as ERR have one count for the whole machine.
        if len(cells) >= count and cells[count - 1].isdigit():
            rest = "".join(cells[count:])
            name = _CHIP.sub("", rest, count=1) if label.isdigit() else rest
            interrupts[label] = Interrupt(label, name, {cpu: int(cells[index]) for cpu, index in wanted.items()})
    return interrupts


def device_interrupts(host: Host, device: str, interrupts: dict[str, Interrupt]) -> set[str]:
    """The numbers of an interface's or a PCI device's interrupts, whose names need not mention it."""
    folder = host.resolve(f"/sys/bus/pci/devices/{device}" if ":" in device else f"/sys/class/net/{device}/device")
    # A virtio NIC's interrupts belong to the PCI device above it.
    folder = os.path.dirname(folder) if re.fullmatch(r"virtio\d+", os.path.basename(folder)) else folder
    numbers = set(host.names(f"{folder}/msi_irqs")) or {host.value(f"{folder}/irq") or "0"} - {"0"}
    named = re.compile(rf"(?<![a-zA-Z0-9]){re.escape(device)}(?![a-zA-Z0-9])")
    return numbers.intersection(interrupts) or {
        label for label, one in interrupts.items() if one.is_device and named.search(one.name)
    }


def queue_of(name: str, device: str) -> int | None:
    """The queue in a name such as eth0-TxRx-3, virtio1-input.3 or mlx5_comp3@pci:…. None for a control interrupt."""
    rest = name.partition("@")[0].replace(device, "")
    number = re.search(r"(\d+)$", rest)
    return int(number[1]) if number and not re.search(r"async|config|misc|mbx|ctrl|event|:", rest) else None


def fired(before: dict[str, Interrupt], after: dict[str, Interrupt]) -> list[dict[str, Any]]:
    """What hit each CPU between two readings."""
    return [
        {"cpu": cpu, "label": label, "name": now.name, "count": count}
        for label, now in after.items()
        for cpu, total in now.counts.items()
        if (count := total - (before[label].counts.get(cpu, 0) if label in before else 0)) > 0
    ]

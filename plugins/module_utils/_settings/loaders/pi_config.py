"""A Raspberry Pi's config.txt, read as its firmware reads it: through includes, and under filters."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..._errors import RtError
from ..._machine.host import Host
from .places import TRIAL_BLOCK
from .u_boot import DEVICE_TREE

_MOST_INCLUDES = 8
# The filters that a board passes, by the part of its model's name that follows "Raspberry Pi". The first match holds.
_MODELS = {
    r"Zero 2": "pi0 pi0w pi02",
    r"Zero W": "pi0 pi0w",
    r"Zero": "pi0",
    r"500": "pi5 pi500",
    r"400": "pi4 pi400",
    r"Compute Module 5": "pi5 cm5",
    r"Compute Module 4S": "pi4 cm4s",
    r"Compute Module 4": "pi4 cm4",
    r"Compute Module 3 Plus": "pi3 pi3+ cm3+",
    r"Compute Module 3": "pi3 cm3",
    r"Compute Module( 1| Rev|$)": "pi1 cm1",
    r"5": "pi5",
    r"4": "pi4",
    r"3 Model . Plus": "pi3 pi3+",
    r"3": "pi3",
    r"2": "pi2",
    r"Model": "pi1",
}


def model_filters(host: Host) -> list[str]:
    model = (host.value(f"{DEVICE_TREE}/model") or "").removeprefix("Raspberry Pi ")
    return next((names.split() for pattern, names in _MODELS.items() if re.match(pattern, model)), [])


def _hex_field_of_cpuinfo(host: Host, name: str) -> int | None:
    found = re.search(rf"^{name}\s*: ([0-9a-f]+)", host.read("/proc/cpuinfo") or "", re.MULTILINE)
    return int(found[1], 16) if found else None


def _evaluate_filter(host: Host, name: str) -> tuple[str, bool | None]:
    """Return a config.txt filter's type, and whether this board passes it. None if only the firmware can tell."""
    if name in ("none", "tryboot"):
        return name, False
    if re.fullmatch(r"(pi|cm)\d\w*\+?", name):
        return "model", name in passed if (passed := model_filters(host)) else None
    if re.fullmatch(r"board-type=0x[0-9a-f]+", name) and (revision := _hex_field_of_cpuinfo(host, "Revision")):
        return "model", revision >> 4 & 0xFF == int(name.partition("=")[2], 16)
    if re.fullmatch(r"0x[0-9a-f]+", name) and (serial := _hex_field_of_cpuinfo(host, "Serial")):
        return "serial", serial & 0xFFFFFFFF == int(name, 16)
    if re.fullmatch(r"boot_partition=\d+", name) and (
        partition := host.read_bytes(f"{DEVICE_TREE}/chosen/bootloader/partition")
    ):
        return "boot_partition", int.from_bytes(partition, "big") == int(name.partition("=")[2])
    return re.sub(r"[=&<>:].*", "", name), None


def _applicable_lines(
    host: Host, folder: str, name: str, *, filters: dict[str, bool | None], depth: int
) -> Iterator[tuple[str, bool]]:
    """Yield each config.txt line, includes too, that may apply here, and whether it surely does."""
    if depth > _MOST_INCLUDES:
        raise RtError(f"{folder}/config.txt has includes more than {_MOST_INCLUDES} deep. Check them for a loop.")
    for line in map(str.strip, TRIAL_BLOCK.taken_from(host.read(f"{folder}/{name}") or "").splitlines()):
        if section := re.match(r"\[(.*?)\]", line.lower()):
            if section[1] == "all":
                filters.clear()
            else:
                # A filter replaces the last filter of its own type.
                filters.update([_evaluate_filter(host, section[1])])
        elif False in filters.values():
            continue
        elif included := re.match(r"include\s+(\S+)", line):
            is_sure = None not in filters.values()
            inner = _applicable_lines(host, folder, included[1], filters=filters, depth=depth + 1)
            yield from ((text, is_sure and surely) for text, surely in inner)
        else:
            yield line, None not in filters.values()


def config_value(host: Host, folder: str, name: str, default: str) -> str:
    """Return a config.txt setting's value in a boot that is no tryboot. Raise RtError if it is ambiguous."""
    values = [default]
    for line, is_sure in _applicable_lines(host, folder, "config.txt", filters={}, depth=0):
        if found := re.match(rf"{name}(?:\s*=\s*|\s+)(\S*)", line):
            values = [found[1]] if is_sure else list(dict.fromkeys([*values, found[1]]))
    if len(values) > 1:
        raise RtError(
            f"{folder}/config.txt gives {name} as {' or as '.join(one or 'nothing' for one in values)}, "
            "by a filter that only the firmware can judge. Keep one, or set rt_boot_loader: manual."
        )
    return values[0]

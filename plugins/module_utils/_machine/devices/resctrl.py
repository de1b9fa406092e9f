"""The ways of the CPUs' caches, and the groups of resctrl that hold them. No read here interrupts a CPU."""

from __future__ import annotations

import re
from typing import TypedDict

from ..._errors import RtError
from ..folders import CAPTURED
from ..host import Host
from ..topology import CPU, cpu_flags, is_x86

RESCTRL = "/sys/fs/resctrl"
# With one way, all other work would evict itself. Devices commonly write into the top two.
_WAYS_LEFT = 2


class Geometry(TypedDict):
    """How the caches of one level can be divided. Like libvirt, we take them all to be alike."""

    level: int
    ways: int
    way_bytes: int
    # The fewest ways that a group may hold.
    fewest: int
    # Why they cannot be divided, and what to do. Empty where they can.
    lack: str


def is_mounted(host: Host) -> bool:
    return host.exists(f"{RESCTRL}/info")


def group_names(host: Host) -> list[str]:
    """Return the names of resctrl's groups, without the default group."""
    return [name for name in host.names(RESCTRL) if host.exists(f"{RESCTRL}/{name}/schemata")]


def _values_by_cache(host: Host, path: str, level: int) -> dict[int, str]:
    """Read a resctrl file's line such as L3:0=7ff;1=7ff, and return the values by cache id."""
    line = re.search(rf"(?m)^ *L{level}:(.*)", host.read(f"{RESCTRL}/{path}") or "")
    return {int(cache): value for cache, value in re.findall(r"(\d+)= *(\w+)", line[1] if line else "")}


def masks_of(host: Host, group: str, level: int) -> dict[int, int]:
    """Return the ways that a group holds, as a bit mask for each cache id. The default group's name is empty."""
    values = _values_by_cache(host, f"{group}/schemata".lstrip("/"), level)
    return {cache: int(mask, 16) for cache, mask in values.items()}


def count_ways(mask: int) -> int:
    return f"{mask:b}".count("1")


def most_groups(host: Host) -> int | None:
    """Return how many groups resctrl can have, with the default one. None where it does not say."""
    return min((int(host.value(path) or 0) for path in host.glob(f"{RESCTRL}/info/*/num_closids")), default=None)


def _may_allocate(host: Host, level: int) -> bool:
    """Return whether the kernel has resctrl, and the CPU may have cache allocation. Only x86 has a flag for that."""
    has_flag = f"cat_l{level}" in cpu_flags(host)
    if host.exists(RESCTRL):
        return has_flag or not is_x86(host)
    # A copy that was made by hand lacks empty folders.
    return has_flag and not host.is_live and not host.exists(CAPTURED)


def read_geometry(host: Host, level: int) -> Geometry:
    """Read the ways of a level's caches from resctrl or, until that is mounted, from the CPU's own description."""
    found = Geometry(level=level, ways=0, way_bytes=0, fewest=1, lack="")
    if is_mounted(host):
        info = f"{RESCTRL}/info/L{level}"
        found["ways"] = count_ways(int(host.value(f"{info}/cbm_mask") or "0", 16))
        found["fewest"] = max(int(host.value(f"{info}/min_cbm_bits") or 1), 1)
        sizes, masks = _values_by_cache(host, "size", level), masks_of(host, "", level)
        # On AMD a group can hold no way of some caches.
        found["way_bytes"] = next((int(sizes[one]) // count_ways(masks[one]) for one in sizes if masks.get(one)), 0)
        if host.exists(f"{info}CODE"):
            return {**found, "lack": f"{RESCTRL} keeps code and data apart in the L{level} cache. Mount it without cdp"}
    elif _may_allocate(host, level):
        for index in host.glob(f"{CPU}/cpu0/cache/index*"):
            if host.value(f"{index}/level") == str(level):
                found["ways"] = int(host.value(f"{index}/ways_of_associativity") or 0)
                size_kib = int((host.value(f"{index}/size") or "0").rstrip("K"))
                found["way_bytes"] = size_kib * 1024 // (found["ways"] or 1)
    if not found["ways"] or not found["way_bytes"]:
        found["lack"] = (
            f"this machine cannot share out its L{level} cache. That takes a CPU with cache allocation (cat_l{level}), "
            f"a kernel with resctrl, and on some Xeons the boot argument rdt=l{level}cat"
        )
    return found


def _format_size(size_bytes: int) -> str:
    return f"{size_bytes // 2**20}M" if size_bytes % 2**20 == 0 else f"{size_bytes // 1024}K"


def _nearest(ways: int, fewest: int, most: int) -> list[int]:
    """Return the counts from `fewest` to `most` that are nearest to a count between `ways` and the next."""
    return sorted({min(max(count, fewest), most) for count in (ways, ways + 1)})


def ways_of_size(geometry: Geometry, size_kib: int) -> int:
    """Return how many cache ways hold `size_kib`. Raises for a size that libvirt never accepts."""
    way, fewest, most = geometry["way_bytes"], geometry["fewest"], geometry["ways"] - 1
    ways, rest = divmod(size_kib * 1024, way)
    if rest or not fewest <= ways <= most:
        choices = " or ".join(_format_size(count * way) for count in _nearest(ways, fewest, most))
        raise RtError(
            f"{_format_size(size_kib * 1024)} is not from {fewest} to {most} whole ways of the "
            f"L{geometry['level']} cache, which are {_format_size(way)} each. Choose {choices}"
        )
    return ways


def ways_of_share(geometry: Geometry, share: str, for_guests: int = 0) -> int:
    """Return the ways in a share such as "50%" or "4 ways". Raises unless they are whole, and leave everyone enough."""
    total = geometry["ways"]
    fewest, most = geometry["fewest"] + for_guests, total - max(geometry["fewest"], _WAYS_LEFT)
    exact = float(share[:-1]) * total / 100 if share.endswith("%") else int(share.split(maxsplit=1)[0])
    # A percentage may be rounded: 5 of 11 ways are 45%.
    if abs(exact - round(exact)) * 200 <= total + 1e-6 and fewest <= round(exact) <= most:
        return round(exact)
    nearest = _nearest(int(exact), fewest, most)
    choices = " or ".join(f"{count / total:.0%} ({count} of {total} ways)" for count in nearest)
    guests = f" The guests' cachetune takes {for_guests} of the share." if for_guests else ""
    raise RtError(
        f"that is {exact:.3g} of the L3 cache's {total} ways. It must be a whole number that gives the isolated CPUs "
        f"at least {geometry['fewest']}, and leaves the others {total - most}.{guests} "
        + (f"Choose {choices}" if fewest <= most else "No share does: remove it, or give the guests less")
    )

"""Whether libvirt can give guests their shares of a cache, by the rules of its virResctrlAllocFindUnused.

A share is a whole number of ways, in one piece, that no group of resctrl holds.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from .._errors import RtError
from .._machine.host import Host

_RESCTRL = "/sys/fs/resctrl"
# An item of the rt_domain module's option cachetune.
Share = Mapping[str, Any]


def _values_by_cache(host: Host, path: str, level: int) -> dict[int, str]:
    """Read a resctrl file's line such as L3:0=7ff;1=7ff, and return the values by cache id."""
    line = re.search(rf"(?m)^ *L{level}:(.*)", host.read(f"{_RESCTRL}/{path}") or "")
    return {int(cache): value for cache, value in re.findall(r"(\d+)= *(\w+)", line[1] if line else "")}


def _count_ways(mask: int) -> int:
    return f"{mask:b}".count("1")


def _format_size(size_bytes: int) -> str:
    return f"{size_bytes // 2**20}M" if size_bytes % 2**20 == 0 else f"{size_bytes // 1024}K"


class _Cache:
    """One of the host's caches, with the ways that each group holds. The default group's name is empty."""

    def __init__(self, host: Host, level: int, cache_id: int, groups: Collection[str]) -> None:
        self.name = f"L{level} cache {cache_id}"
        default = _values_by_cache(host, "schemata", level)
        self.all_ways = int(host.value(f"{_RESCTRL}/info/L{level}/cbm_mask") or "0", 16)
        if host.exists(f"{_RESCTRL}/info/L{level}CODE"):
            raise RtError(f"{_RESCTRL} keeps code and data apart in the {self.name}. Mount it without cdp")
        if not self.all_ways or cache_id not in default:
            raise RtError(f"{_RESCTRL} is not mounted, or cannot share out the {self.name}. Mount it at every boot")
        self.fewest_ways = max(int(host.value(f"{_RESCTRL}/info/L{level}/min_cbm_bits") or 1), 1)
        # libvirt takes all caches of a level to be of one size. On AMD a group can hold no way of some.
        sizes = {cache: int(size) for cache, size in _values_by_cache(host, "size", level).items() if int(size)}
        self.way_bytes = next((size // _count_ways(int(default[cache], 16)) for cache, size in sizes.items()), 0)
        if not self.way_bytes:
            raise RtError(f"{_RESCTRL}/size does not show how large a way of the {self.name} is. Give that group a way")
        self.held = {"": int(default[cache_id], 16)}
        self.held.update(
            {one: int(_values_by_cache(host, f"{one}/schemata", level).get(cache_id, "0"), 16) for one in groups}
        )

    def ways_of(self, size_kib: int) -> int:
        """Return how many cache ways hold `size_kib`. Raises for a size that libvirt never accepts."""
        ways, rest = divmod(size_kib * 1024, self.way_bytes)
        most = _count_ways(self.all_ways) - 1
        if rest or not self.fewest_ways <= ways <= most:
            nearest = sorted({min(max(count, self.fewest_ways), most) for count in (ways, ways + 1)})
            choices = " or ".join(_format_size(count * self.way_bytes) for count in nearest)
            raise RtError(
                f"{_format_size(size_kib * 1024)} is not from {self.fewest_ways} to {most} whole ways of the "
                f"{self.name}, which are {_format_size(self.way_bytes)} each. Choose {choices}"
            )
        return ways

    def take(self, owner: str, ways: int) -> None:
        """Reserve for `owner` the smallest free run of cache ways that is large enough, as libvirt does."""
        free = self.all_ways
        for mask in self.held.values():
            free &= ~mask
        pieces = [(len(run[0]), run.start()) for run in re.finditer("1+", f"{free:b}"[::-1])]
        if not (fitting := [piece for piece in pieces if piece[0] >= ways]):
            others = "".join(f", {name} holds {_count_ways(mask)}" for name, mask in self.held.items() if name and mask)
            raise RtError(
                f"it needs {ways} free ways in one piece, and the largest has {max(pieces, default=(0, 0))[0]}: "
                f"the default group of resctrl holds {_count_ways(self.held[''])} of the "
                f"{_count_ways(self.all_ways)} ways of the {self.name}{others}. "
                f"Ask for less, or shrink a group in {_RESCTRL} at every boot"
            )
        self.held[owner] = self.held.get(owner, 0) | (2**ways - 1) << min(fitting)[1]


def check_shares(
    host: Host, shares: Mapping[str, Sequence[Share]], leaving: Collection[str], room_may_come: bool = False
) -> None:
    """Raise if a guest could not get its cache shares while the other guests hold theirs. `shares` is by guest.

    `leaving` has libvirt's ids of the running guests whose present groups go when they restart.
    With `room_may_come`, only what no change to resctrl's groups can cure is refused.
    """
    gone = tuple(f"qemu-{number}-" for number in leaving)
    names = [name for name in host.names(_RESCTRL) if host.exists(f"{_RESCTRL}/{name}/schemata")]
    groups = [name for name in names if not name.startswith(gone)]
    limits = [int(host.value(path) or 0) for path in host.glob(f"{_RESCTRL}/info/*/num_closids")]
    count = 1 + len(groups)
    caches: dict[tuple[int, int], _Cache] = {}
    for name, its_shares in shares.items():
        try:
            for share in its_shares:
                if room_may_come and not host.exists(f"{_RESCTRL}/info/L{share['level']}"):
                    continue
                key = (share["level"], share["cache_id"])
                cache = caches[key] = caches.get(key) or _Cache(host, *key, groups)
                ways = cache.ways_of(share["size_kib"])
                if not room_may_come:
                    cache.take(f"domain {name}", ways)
            # Each set of vCPUs is a group of its own.
            count += len({str(share["vcpus"]) for share in its_shares})
            if count > min(limits, default=count) and not room_may_come:
                raise RtError(f"resctrl has room for {min(limits)} groups, and this makes {count}. Remove one")
        except RtError as error:
            raise RtError(f"rt_domains[{name}].cachetune: the guest would not start, since {error}.") from error

"""Whether libvirt can give guests their shares of a cache, by the rules of its virResctrlAllocFindUnused.

A share is a whole number of ways, in one piece, that no group of resctrl holds.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from .._errors import RtError
from .._machine.devices import resctrl
from .._machine.devices.resctrl import RESCTRL, count_ways
from .._machine.host import Host

# An item of the rt_domain module's option cachetune.
Share = Mapping[str, Any]


def _free_pieces(ways: int, held: Iterable[int]) -> list[tuple[int, int]]:
    """Return the length and the start of each run of free ways among a cache's lowest `ways`."""
    free = 2**ways - 1
    for mask in held:
        free &= ~mask
    return [(len(run[0]), run.start()) for run in re.finditer("1+", f"{free:b}"[::-1])]


def fit(wanted: Iterable[int], ways: int, held: Iterable[int]) -> list[int] | None:
    """Return the masks that libvirt would give shares of `wanted` ways, or None if one has no room.

    Each gets the smallest free run that is large enough, among the cache's lowest `ways`.
    """
    masks: list[int] = []
    for count in wanted:
        if not (fitting := [piece for piece in _free_pieces(ways, [*held, *masks]) if piece[0] >= count]):
            return None
        masks.append((2**count - 1) << min(fitting)[1])
    return masks


def holders(held: Mapping[str, int], ways: int) -> str:
    """Say how many of a cache's `ways` each group holds. The default group's name is empty."""
    names = (f"{name or 'the default group'} holds {count_ways(mask)}" for name, mask in held.items() if mask)
    return f"of its {ways} ways in {RESCTRL}, {', '.join(names)}"


def check_group_count(host: Host, count: int) -> None:
    """Raise if resctrl cannot have `count` groups, with the default one."""
    if (most := resctrl.most_groups(host)) is not None and count > most:
        raise RtError(f"resctrl has room for {most} groups, and this makes {count}. Remove one")


def check_shares(
    host: Host, shares: Mapping[str, Sequence[Share]], leaving: Collection[str], room_may_come: bool = False
) -> None:
    """Raise if a guest could not get its cache shares while the other guests hold theirs. `shares` is by guest.

    `leaving` has libvirt's ids of the running guests whose present groups go when they restart.
    With `room_may_come`, only what no change to resctrl's groups can cure is refused.
    """
    gone = tuple(f"qemu-{number}-" for number in leaving)
    groups = ["", *(name for name in resctrl.group_names(host) if not name.startswith(gone))]
    count = len(groups)
    caches: dict[tuple[int, int], dict[str, int]] = {}
    for name, its_shares in shares.items():
        try:
            for share in its_shares:
                level, cache = share["level"], share["cache_id"]
                if room_may_come and not host.exists(f"{RESCTRL}/info/L{level}"):
                    continue
                if (geometry := resctrl.read_geometry(host, level))["lack"]:
                    raise RtError(geometry["lack"])
                if cache not in resctrl.masks_of(host, "", level):
                    raise RtError(f"{RESCTRL} is not mounted, or has no L{level} cache {cache}. Check rt_skip")
                ways = resctrl.ways_of_size(geometry, share["size_kib"])
                found = {one: resctrl.masks_of(host, one, level).get(cache, 0) for one in groups}
                held = caches.setdefault((level, cache), found)
                if masks := fit([ways], geometry["ways"], held.values()):
                    held[f"domain {name}"] = held.get(f"domain {name}", 0) | masks[0]
                elif not room_may_come:
                    largest = max(_free_pieces(geometry["ways"], held.values()), default=(0, 0))[0]
                    raise RtError(
                        f"it needs {ways} free ways in one piece, and the largest has {largest} in the L{level} cache "
                        f"{cache}: {holders(held, geometry['ways'])}. Ask for less, or shrink a group. "
                        "A guest's group shrinks when it restarts, and we shrink a default group that has all ways"
                    )
            # Each set of vCPUs is a group of its own.
            count += len({str(share["vcpus"]) for share in its_shares})
            if not room_may_come:
                check_group_count(host, count)
        except RtError as error:
            raise RtError(f"rt_domains[{name}].cachetune: the guest would not start, since {error}.") from error

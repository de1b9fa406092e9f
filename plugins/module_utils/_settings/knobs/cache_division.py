"""Which ways of each cache go to the guests, to the isolated CPUs and to all other work, in that order from way 0.

The guests' ways belong to no group, since libvirt takes only such ways. All other work keeps the top ones, which
devices write into.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple, TypedDict

from ..._domain.cache import check_group_count, fit, holders
from ..._errors import RtError
from ..._machine.cpus import format_cpus, kernel_cpus
from ..._machine.devices import resctrl
from ..._machine.devices.resctrl import RESCTRL
from ..._machine.host import Host

GROUP = "quietcore"
# A mask of ways for each cache, by a name such as L3:0.
Masks = dict[str, int]


class Wish(TypedDict, total=False):
    """The options of the setting."""

    # A guest's name → for each of its sets of vCPUs, the KiB that it wants of each cache.
    guests: dict[str, list[dict[str, int]]]
    # These come with rt_cache_share: the share, the isolated CPUs, and the caches that they share with other CPUs.
    share: str
    cpus: str
    shared_caches: list[str]


class Division(NamedTuple):
    default: Masks
    # Empty without rt_cache_share.
    isolated: Masks


def read_masks(host: Host, group: str) -> Masks:
    """Return the ways that a group holds of every cache. The default group's name is empty."""
    return {f"L{level}:{one}": mask for level in (2, 3) for one, mask in resctrl.masks_of(host, group, level).items()}


def _plain(name: str) -> str:
    """Return the part of a guest's name that libvirt is sure to keep in the names of its groups."""
    return re.sub(r"[^A-Za-z0-9]", "", name)[:40]


class Divider:
    """Works out the division of a mounted resctrl's caches, around the groups that are there."""

    def __init__(self, host: Host, wish: Wish) -> None:
        self.host = host
        self.wish = wish
        named = (cache for sets in wish["guests"].values() for sizes in sets for cache in sizes)
        self.caches = {*named, *wish.get("shared_caches", ())}
        levels = {cache[:2] for cache in self.caches} | ({"L3"} if "share" in wish else set())
        self.geometries = {level: resctrl.read_geometry(host, int(level[1:])) for level in levels}
        if lacks := [one["lack"] for one in self.geometries.values() if one["lack"]]:
            raise RtError(lacks[0])
        # The ways that libvirt has yet to give out, for each set of vCPUs.
        self.waiting = [
            (_plain(name), {cache: resctrl.ways_of_size(self.geometries[cache[:2]], kib) for cache, kib in one.items()})
            for name, sets in wish["guests"].items()
            for one in sets
        ]
        # The groups that stay, and of each cache the ways that libvirt has given out.
        self.groups: dict[str, Masks] = {}
        self.given: Masks = {}
        for name in resctrl.group_names(host):
            if name != GROUP:
                self._note_group(name, read_masks(host, name))

    def _note_group(self, name: str, masks: Masks) -> None:
        """Add a group to those that stay, unless it is of a guest of ours that must restart for other shares."""
        guest = re.fullmatch(r"qemu-\d+-(.*)-vcpus_.*", name)
        counts = {cache: resctrl.count_ways(mask) for cache, mask in masks.items()}
        own: list[str] = []
        if guest and _plain(guest[1]) in map(_plain, self.wish["guests"]):
            served = [one for one in self.waiting if one[0] == _plain(guest[1]) and one[1].items() <= counts.items()]
            if not served:
                return
            self.waiting.remove(served[0])
            own = list(served[0][1])
        elif guest:
            # Of a cache that it has no share of, a guest's group has a copy of the default group's ways.
            tops = {level: 2 ** (one["ways"] - 1) for level, one in self.geometries.items()}
            own = [cache for cache, mask in masks.items() if mask < tops.get(cache[:2], 0)]
        self.groups[name] = masks
        self.given.update({cache: self.given.get(cache, 0) | masks[cache] for cache in own})

    def divide(self, may_change: Callable[[str, int], bool]) -> Division:
        """Return the division, or raise RtError. `may_change` says whether the default group's mask is ours to set."""
        has_share = "share" in self.wish
        found = read_masks(self.host, "")
        if absent := sorted(self.caches - found.keys()):
            raise RtError(f"{RESCTRL}/schemata has no cache {absent[0]}. Bring its CPUs online")
        check_group_count(self.host, 1 + len(self.groups) + len(self.waiting) + has_share)
        shared = kernel_cpus(self.wish["cpus"]) if has_share else set()
        for name in self.groups:
            if cpus := shared & kernel_cpus(self.host.value(f"{RESCTRL}/{name}/cpus_list")):
                raise RtError(f"{RESCTRL}/{name}/cpus_list has the isolated CPU {format_cpus(cpus)}. Take it out")
        division = Division({}, {})
        for cache, mask in found.items():
            is_ours = may_change(cache, mask)
            if cache[:2] in self.geometries:
                division.default[cache], isolated = self._divide_cache(cache, mask, is_ours)
                if has_share and cache.startswith("L3"):
                    division.isolated[cache] = isolated
        return division

    def _divide_cache(self, cache: str, found: int, is_ours: bool) -> tuple[int, int]:
        """Return one cache's ways for the default group, which now has `found`, and for the isolated CPUs."""
        geometry = self.geometries[cache[:2]]
        ways = geometry["ways"]
        held = {name: masks.get(cache, 0) for name, masks in self.groups.items()}
        wanted = [counts[cache] for _name, counts in self.waiting if cache in counts]
        share = self.wish.get("share", "")
        is_shared = cache in self.wish.get("shared_caches", ())
        if not is_ours and not is_shared and fit(wanted, ways, [found, *held.values()]) is not None:
            return found, found
        if not is_ours and not (is_shared and found == 2**ways - 2 ** resctrl.ways_of_share(geometry, share)):
            raise RtError(
                f"someone else has set the default group to {cache}={found:x} in {RESCTRL}/schemata. "
                f"Remove what does that, and write {cache}={2**ways - 1:x} there or reboot"
            )
        tops = range(self.given.get(cache, 0).bit_length(), ways - geometry["fewest"] + 1)
        for_guests = next((top for top in tops if fit(wanted, top, held.values()) is not None), None)
        if for_guests is None:
            raise RtError(
                f"the guests' shares have no room in cache {cache}: {holders({'': found, **held}, ways)}. "
                "Ask for less, shrink a group, or restart the guest that has one"
            )
        reserved = resctrl.ways_of_share(geometry, share, for_guests) if is_shared else for_guests
        default, isolated = 2**ways - 2**reserved, 2**reserved - 2**for_guests
        for name, mask in held.items():
            if mask & isolated and not name.startswith("qemu-"):
                raise RtError(
                    f"{RESCTRL}/{name}/schemata has {cache}={mask:x}, and the isolated CPUs need the ways "
                    f"{isolated:x} to themselves. Move that group into {default:x}, or remove it"
                )
        # A cache that no other CPU uses is all the isolated CPUs' own.
        return default, isolated or default

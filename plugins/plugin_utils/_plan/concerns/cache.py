"""Ways of the CPUs' caches, for the isolated CPUs and the guests' cachetune."""

from __future__ import annotations

import re
from collections import Counter

from ....module_utils._errors import RtError
from ....module_utils._machine.devices.resctrl import ways_of_share, ways_of_size
from ....module_utils._settings.knobs.cache_division import Wish
from ..._options import refuse
from ..model import Caution, Concern, Inputs, Planned
from ..resolve.guests.cache_shares import sizes_by_guest
from ..settings import setting

_VARIABLE = "rt_cache_share"
_TARGET = "cache ways"


def _read_share(value: object) -> str:
    """Parse rt_cache_share into a form such as "50%" or "4 ways". Return "" for no share."""
    text = "".join(str(value).lower().split()).replace(",", ".")
    if text in ("", "none", "false", "no", "off"):
        return ""
    if not (match := re.fullmatch(r"(\d{1,3}(?:\.\d{1,20})?)%|(\d{1,3})ways?", text, re.ASCII)):
        raise refuse(_VARIABLE, value, "this is not a part of a cache. Write one such as 50% or 4 ways, or none.")
    return f"{float(match[1]):g}%" if match[1] else f"{int(match[2])} ways"


def _ways_of_guests(inputs: Inputs, wish: Wish) -> Counter[str]:
    """Return the ways that all guests take of each cache that can be divided. Refuse a size that libvirt would."""
    taken = Counter[str]()
    for name, sets in wish["guests"].items():
        for cache, kib in (item for sizes in sets for item in sizes.items()):
            geometry = inputs.virtualisation["cache_ways"][cache[1:].partition(":")[0]]
            if geometry["lack"]:
                continue
            try:
                taken[cache] += ways_of_size(geometry, kib)
                if taken[cache] > (most := geometry["ways"] - geometry["fewest"]):
                    raise RtError(f"the guests need {taken[cache]} ways of {cache}, and can have {most}. Ask for less")
            except RtError as error:
                raise RtError(f"rt_domains[{name}].cachetune: the guest would not start, since {error}.") from error
    return taken


def _shared_caches(inputs: Inputs) -> list[str]:
    """Return the L3 caches that have both isolated and housekeeping CPUs."""
    ids = inputs.virtualisation["cache_ids"]["3"]
    isolated = {cache for cpu, cache in ids.items() if int(cpu) in inputs.cpus.isolated}
    others = {cache for cpu, cache in ids.items() if int(cpu) in inputs.cpus.housekeeping}
    return [f"L3:{cache}" for cache in sorted(isolated & others)]


def plan_cache(inputs: Inputs) -> Planned:
    wish = Wish(guests=sizes_by_guest(inputs))
    taken = _ways_of_guests(inputs, wish)
    if share := _read_share(inputs.options[_VARIABLE]):
        yield from _with_share(inputs, share, wish, taken)
    elif taken:
        why = "leave libvirt the ways of the cache that the guests' cachetune needs"
        yield setting("cache_share", _TARGET, "room for cachetune", variable="rt_domains", why=why, **wish)


def _with_share(inputs: Inputs, share: str, wish: Wish, taken: Counter[str]) -> Planned:
    """Yield the setting for rt_cache_share, or refuse a share that this machine and its guests do not allow."""
    given = inputs.options[_VARIABLE]
    if not inputs.cpus.isolated:
        raise refuse(_VARIABLE, given, "no CPU is isolated. Set rt_isolated_cpus, or remove it.")
    geometry = inputs.virtualisation["cache_ways"]["3"]
    shared = _shared_caches(inputs)
    flags = inputs.machine["cpu_flags"]
    is_unknown = inputs.is_partial and (not flags or "cat_l3" in flags)
    if geometry["lack"] and (inputs.machine["container"] or inputs.auditing or is_unknown):
        yield Caution(f"{_VARIABLE} could not be checked: as far as can be seen, {geometry['lack']}")
    elif geometry["lack"]:
        raise refuse(_VARIABLE, given, f"{geometry['lack']}.")
    elif not inputs.virtualisation["cache_ids"]["3"]:
        raise refuse(_VARIABLE, given, "the machine does not show which CPUs use each L3 cache. Remove it.")
    else:
        try:
            ways_of_share(geometry, share, max((taken[cache] for cache in shared), default=0))
        except RtError as error:
            raise refuse(_VARIABLE, given, f"{error}.") from error
        if not shared:
            yield Caution(f"{_VARIABLE} divides no cache: the isolated CPUs have their L3 caches to themselves already")
    wish.update({"share": share, "cpus": inputs.isolated, "shared_caches": shared})
    why = "keep other work from evicting the isolated CPUs' data from the L3 cache"
    yield setting("cache_share", _TARGET, share, variable=_VARIABLE, why=why, **wish)


# A domain with cachetune cannot start without its ways, so either role brings them.
CONCERN = Concern(plan_cache, roles=("rt_memory", "rt_domain"))

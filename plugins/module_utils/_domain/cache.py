"""Whether libvirt can give a guest its share of a cache. It takes only ways that no group of resctrl holds."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from .._machine.host import Host

_RESCTRL = "/sys/fs/resctrl"


def _default_groups(host: Host, file: str, share: Mapping[str, Any]) -> str:
    """The default group's value for this cache, from lines such as L3:0=7ff;1=7ff."""
    pattern = rf"(?m)^ *L{share['level']}:(?:.*;)?{share['cache_id']}=(\w+)"
    return next(iter(re.findall(pattern, host.read(f"{_RESCTRL}/{file}") or "")), "")


def shortage(host: Host, share: Mapping[str, Any]) -> str:
    """Why a guest with this share would not start. Empty where it may."""
    cache = f"L{share['level']} cache {share['cache_id']}"
    held = _default_groups(host, "schemata", share)
    every = host.value(f"{_RESCTRL}/info/L{share['level']}/cbm_mask")
    if not held or not every:
        return f"{_RESCTRL} is not mounted, or cannot share out the {cache}. Mount it at every boot"
    held_ways, ways = (f"{int(mask, 16):b}".count("1") for mask in (held, every))
    way_kib = int(_default_groups(host, "size", share) or 0) // 1024 // max(held_ways, 1)
    if held_ways < ways and not 0 < (ways - held_ways) * way_kib < share["size_kib"]:
        return ""
    return (
        f"the default group of resctrl holds {held_ways} of the {ways} ways of the {cache}, which leaves less than "
        f"{share['size_kib']} KiB. Shrink it in {_RESCTRL}/schemata at every boot"
    )

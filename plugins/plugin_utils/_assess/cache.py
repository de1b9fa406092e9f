"""Checks whether other work can evict the isolated CPUs' data from an L3 cache that could be divided."""

from __future__ import annotations

import os
from collections.abc import Iterator

from ...module_utils._machine.cpus import format_cpus, kernel_cpus
from ...module_utils._machine.devices.resctrl import RESCTRL, masks_of
from ...module_utils._machine.topology import CPU
from .model import Checked, Fault, Fine
from .snapshot import Snapshot, checked

_CACHE_ID = f"{CPU}/cpu{{isolated}}/cache/index3/id"
FILES = [_CACHE_ID, f"{RESCTRL}/schemata", f"{RESCTRL}/*/schemata", f"{RESCTRL}/*/cpus_list"]


def _has_own_ways(seen: Snapshot, cpu: int, groups: dict[str, set[int]]) -> bool:
    """Return whether a CPU is in a group of resctrl that has none of the default group's ways of its L3 cache."""
    cache = int(seen.value(_CACHE_ID.format(isolated=cpu)) or 0)
    default = masks_of(seen, "", 3).get(cache, -1)
    return any(cpu in cpus and not masks_of(seen, name, 3).get(cache, -1) & default for name, cpus in groups.items())


def _check_shared_cache(seen: Snapshot) -> Checked:
    lists = {path: text for path, text in seen.running["files"].items() if path.endswith("/cpus_list")}
    groups = {os.path.basename(os.path.dirname(path)): kernel_cpus(text.strip()) for path, text in lists.items()}
    shared = (cpus for cpus in seen.inputs.machine["l3_caches"] if not seen.isolated.issuperset(cpus))
    sharing = seen.isolated.intersection(cpu for cpus in shared for cpu in cpus)
    exposed = [cpu for cpu in sharing if not _has_own_ways(seen, cpu, groups)]
    if not exposed:
        return Fine("shared-cache")
    what = f"Isolated CPU {format_cpus(exposed)} shares its L3 cache with all other work"
    why = "That evicts a loop's data, so its work takes longer. cyclictest does not show it"
    fix = "Give the isolated CPUs ways of their own with rt_cache_share, or isolate whole caches"
    return Fault("shared-cache", "low", what, why, fix, "rt_cache_share")


def check_cache(seen: Snapshot) -> Iterator[Checked]:
    """Yield the result for the L3 cache, on a machine with isolated CPUs and cache allocation."""
    if seen.isolated and "cat_l3" in seen.inputs.machine["cpu_flags"]:
        yield checked("shared-cache", "the L3 cache", lambda: _check_shared_cache(seen))

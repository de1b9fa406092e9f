"""The guests' shares of the CPUs' caches."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .....module_utils._machine.cpus import format_cpus
from .....module_utils._settings.model import domain_name
from ...._options import Options, refuse
from ...input.sizes import size_kib
from ...model import Guest, Inputs
from ..guest import label, managed_entries, realtime_vcpus


def cachetune_of(inputs: Inputs, guest: Guest, shares: list[Options]) -> Iterator[dict[str, Any]]:
    """Yield a guest's <cachetune> allocations: each share once for every cache that its vCPUs run on."""
    owners: dict[int, list[int]] = {}
    taken = set[tuple[int, int, int]]()
    for share in shares:
        given = share["vcpus"]
        vcpus = guest.realtime_vcpus if given is None else realtime_vcpus(guest.name, given, guest.vcpus)
        if not vcpus:
            raise refuse(label(guest.name, "cachetune.vcpus"), given, "the share is for no vCPU. Name at least one.")
        if shared := [vcpu for vcpu in vcpus if owners.setdefault(vcpu, vcpus) != vcpus]:
            problem = (
                f"vCPU {format_cpus(shared)} is in another share too. Give both the same vCPUs, or none in common."
            )
            raise refuse(label(guest.name, "cachetune.vcpus"), format_cpus(vcpus), problem)
        ids = inputs.virtualisation["cache_ids"].get(str(share["level"]), {})
        used = sorted({ids[cpu] for vcpu in vcpus if (cpu := str(guest.cpus[vcpu])) in ids})
        if used and share["cache_id"] not in (None, *used):
            problem = f"its vCPUs run on the cache with id {format_cpus(used)}. Leave cache_id out."
            raise refuse(label(guest.name, "cachetune.cache_id"), share["cache_id"], problem)
        size = size_kib(label(guest.name, "cachetune.size"), share["size"])
        for cache_id in (used or [0]) if share["cache_id"] is None else [share["cache_id"]]:
            if (key := (vcpus[0], share["level"], cache_id)) in taken:
                problem = f"these vCPUs have a share of L{share['level']} cache {cache_id} already. Keep one."
                raise refuse(label(guest.name, "cachetune.vcpus"), format_cpus(vcpus), problem)
            taken.add(key)
            yield {"vcpus": vcpus, "size_kib": size, "level": share["level"], "cache_id": cache_id}


def sizes_by_guest(inputs: Inputs) -> dict[str, list[dict[str, int]]]:
    """Return, for each guest and each of its sets of vCPUs, the KiB that it wants of each cache, such as L3:0."""
    entries = managed_entries(inputs.options)
    stored = {domain_name(one["target"]): one["value"] for one in inputs.virtualisation["planned"]}
    sizes = {}
    for guest in inputs.guests:
        entry = entries.get(guest.name)
        sets: dict[str, dict[str, int]] = {}
        shares = cachetune_of(inputs, guest, entry["cachetune"]) if entry else stored[guest.name].get("cachetune", ())
        for one in shares:
            sets.setdefault(str(one["vcpus"]), {})[f"L{one['level']}:{one['cache_id']}"] = one["size_kib"]
        sizes[guest.name] = list(sets.values())
    return sizes

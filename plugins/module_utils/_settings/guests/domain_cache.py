"""The check that all planned guests' shares of the CPU caches fit together."""

from __future__ import annotations

from ..._domain import cache
from ..._domain.tuning import differences
from ..model import Context, domain_name
from .domain_access import connect, documents


def check_cache_shares(context: Context, room_may_come: bool) -> None:
    """Refuse the planned guests' shares of a CPU cache if libvirt would refuse them."""
    hypervisor = connect(context)
    shares, leaving = {}, []
    for setting in (one for one in context.planned if one.kind == "domain"):
        name = domain_name(setting.target)
        wanted = setting.value.get("cachetune", [])
        live = documents(context, name)[1] if hypervisor and hypervisor.has(name) else None
        # A guest that runs with its shares keeps the ways that it has.
        if live and not differences(live, {"cachetune": wanted}):
            continue
        shares[name] = wanted
        leaving += [live.root.getAttribute("id")] if live else []
    cache.check_shares(context.host, shares, leaving, room_may_come)

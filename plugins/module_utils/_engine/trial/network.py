"""Whether a trial boot has the network that the boot before it had."""

from __future__ import annotations

from typing import TypedDict

from ..._machine.devices.network import NET
from ..._machine.devices.routes import connection_interfaces, routes
from ..._machine.host import Host


class Reachability(TypedDict):
    has_default_route: bool
    # The interfaces that are up and have a route, and the interfaces by which the host was reached.
    working: list[str]
    vital: list[str]


def _working_routes(host: Host) -> list[tuple[str, bool]]:
    """Return (interface, is default) for each route of an interface that is up, which some drivers call unknown."""
    return [route for route in routes(host) if host.value(f"{NET}/{route[0]}/operstate") in ("up", "unknown")]


def _leads_outside(host: Host, name: str) -> bool:
    """Return whether an interface is a device, or is stacked on one. A bridge for guests alone is neither."""
    lower = (path.rpartition("/lower_")[2] for path in host.glob(f"{NET}/{name}/lower_*"))
    return host.exists(f"{NET}/{name}/device") or any(_leads_outside(host, one) for one in lower)


def read_network(host: Host) -> Reachability:
    """Return which interfaces work, and whether there is a default route."""
    found = _working_routes(host)
    names = {name for name, _is_default in found}
    return Reachability(
        has_default_route=any(is_default for _name, is_default in found),
        working=sorted(name for name in names if _leads_outside(host, name)),
        vital=sorted(names & connection_interfaces(host)),
    )


def network_fault(host: Host, before: Reachability) -> str:
    """Describe how the network is worse than `before`, or return an empty text if it is not."""
    now = read_network(host)
    if before["has_default_route"] and not now["has_default_route"]:
        return "it has no default route"
    working = {name for name, _is_default in _working_routes(host)}
    for name in (name for name in before["vital"] if name not in working):
        # Another kernel can give an interface another name.
        if host.exists(f"{NET}/{name}") or not now["has_default_route"]:
            return f"{name} is down, or has no address"
    return "no interface is up with an address" if before["working"] and not now["working"] else ""

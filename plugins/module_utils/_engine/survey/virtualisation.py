"""What planning needs to know about a hypervisor."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypedDict

from ..._domain.presence import is_present
from ..._machine import systemd
from ..._machine.host import Host
from ..._machine.topology import cache_ids
from ..._settings.model import Context

if TYPE_CHECKING:
    from ..._domain.networks import LibvirtNetwork
    from ..._domain.origin import Origin
    from ..._domain.summary import Summary
    from ..._machine.devices.pci import PciDevice
    from ..._machine.devices.resctrl import Geometry
    from ..._machine.devices.sriov import Port, Use
    from .guest_history import OurEdits
    from .ports import KnownPort

_DAEMONS = ("libvirtd", "virtqemud")


class WantedParts(TypedDict):
    """The costly parts of a description, which are read only where a plan needs them."""

    domains: bool
    # The levels whose caches the isolated CPUs or a guest are to get a share of.
    cache_levels: list[int]
    pci_devices: bool
    interfaces: bool
    other_writers: bool
    cpu_map: bool
    speeds: bool
    # The user's choice of loader.
    boot: Mapping[str, Any]


class Virtualisation(TypedDict):
    kvm: bool
    # A test machine has no KVM, so its guests are emulated.
    emulated: bool
    nic_nodes: dict[str, int]
    lacking_apparmor_rules: list[str]
    # Read only where a guest has a PCI device, or may get one.
    pci_devices: dict[str, PciDevice]
    ports: list[Port]
    # What uses each VF, by its address.
    uses: dict[str, Use]
    # The networks of libvirt's that hand out the host's devices.
    networks: dict[str, LibvirtNetwork]
    # Someone else's lines that make VFs, by the address of their port. Read only with the other writers.
    makers: dict[str, list[str]]
    # The ports that each concern has tuned before.
    known_ports: dict[str, list[KnownPort]]
    # A cache's level → CPU → the id of its cache.
    cache_ids: dict[str, dict[str, int]]
    # A cache's level → how its caches can be divided.
    cache_ways: dict[str, Geometry]
    # The sockets that are enabled or listen, of libvirtd and of the modular virtqemud.
    daemons: list[str]
    domains: dict[str, Summary]
    # The running domains, as they run.
    running: dict[str, Summary]
    # What the planned guests that have a source were created from.
    origins: dict[str, Origin]
    our_edits: dict[str, OurEdits]
    # The domain settings of the stored plan.
    planned: list[dict[str, Any]]


def read_virtualisation(context: Context, planned: list[dict[str, Any]], wanted: WantedParts) -> Virtualisation:
    """Read the facts about KVM, libvirt's domains and their devices. `planned` has the stored domain settings."""
    with_domains = wanted["domains"] or bool(planned)
    has_kvm = context.host.exists("/dev/kvm")
    facts = Virtualisation(
        kvm=has_kvm,
        emulated=not has_kvm and (context.host.in_container or context.host.is_stand_in),
        nic_nodes=_nic_nodes(context.host) if with_domains or wanted["interfaces"] else {},
        lacking_apparmor_rules=[],
        pci_devices={},
        ports=[],
        uses={},
        networks={},
        makers={},
        known_ports={},
        cache_ids={},
        cache_ways={},
        daemons=[name for name in _DAEMONS if with_domains and systemd.is_in_use(context.host, f"{name}.socket")],
        domains={},
        running={},
        origins={},
        our_edits={},
        planned=planned,
    )
    stored_levels = (share["level"] for one in planned for share in one["value"].get("cachetune", ()))
    for level in sorted({*wanted["cache_levels"], *stored_levels}):
        from ..._machine.devices.resctrl import read_geometry

        facts["cache_ids"][str(level)] = cache_ids(context.host, level)
        facts["cache_ways"][str(level)] = read_geometry(context.host, level)
    if wanted["interfaces"]:
        from .ports import read_known_ports

        facts["known_ports"] = {name: read_known_ports(context.host, name) for name in ("network", "irq")}
    if with_domains:
        from ..._machine.apparmor import lacking_rules

        facts["lacking_apparmor_rules"] = lacking_rules(context.host)
    if with_domains and is_present(context.host):
        from ..._settings.guests.domain_access import summaries
        from .guest_history import read_origins, read_our_edits

        facts["domains"], facts["running"] = summaries(context)
        facts["origins"] = read_origins(context, planned)
        facts["our_edits"] = read_our_edits(context.host)
    elif with_domains and not context.host.is_live:
        from ..._settings.guests.domain_access import summaries_in_files

        facts["domains"] = summaries_in_files(context.host)
    domains = facts["domains"].values()
    has_devices = wanted["pci_devices"] or any(one["devices"] for one in domains)
    has_devices = has_devices or any(one["options"].get("guest", {}).get("functions") for one in planned)
    if has_devices or any(one["networks"] for one in domains):
        facts["networks"] = _summarise_libvirt_networks(context)
    # Most macvtaps are on ordinary interfaces, which need no look at every PCI device.
    is_indirect = facts["networks"] or any(one["interfaces"] for one in domains)
    if has_devices or (is_indirect and context.host.glob("/sys/class/net/*/device/sriov_totalvfs")):
        _add_devices(context.host, facts, with_makers=wanted["other_writers"])
    return facts


def _summarise_libvirt_networks(context: Context) -> dict[str, LibvirtNetwork]:
    from ..._domain.networks import summarise_networks

    host = context.host
    if context.hypervisor:
        return summarise_networks(context.hypervisor.networks())
    paths = [] if host.is_live else host.glob("/etc/libvirt/qemu/networks/*.xml")
    return summarise_networks(host.read(path) or "" for path in paths)


def _add_devices(host: Host, facts: Virtualisation, *, with_makers: bool) -> None:
    """Add the PCI devices, the SR-IOV ports and the users of their VFs to `facts`."""
    from ..._machine.devices.pci import read_pci_devices
    from ..._machine.devices.sriov import read_ports, read_uses
    from .ports import read_known_ports

    ports = facts["ports"] = read_ports(host)
    facts["pci_devices"] = read_pci_devices(host)
    facts["uses"] = read_uses(host, [address for port in ports for address in port["functions"]])
    facts["known_ports"]["sriov"] = read_known_ports(host, "sriov")
    if with_makers and ports:
        from ..._machine.devices.function_makers import makers_of, read_makers

        makers = read_makers(host)
        facts["makers"] = {
            one["address"]: makers_of(one, makers, had_functions=bool(one["functions"])) for one in ports
        }


def _nic_nodes(host: Host) -> dict[str, int]:
    """Return each NIC's NUMA node, by its interface's name."""
    # -1 where a NIC belongs to no node. A virtio NIC's node is that of the PCI device above it.
    nodes = {}
    for name in host.names("/sys/class/net"):
        folders = host.resolve(f"/sys/class/net/{name}").split("/")
        places = [f"/sys/class/net/{name}/device", *("/".join(folders[:-depth]) or "/" for depth in (2, 3))]
        nodes[name] = int(next(filter(None, (host.value(f"{place}/numa_node") for place in places)), -1))
    return nodes

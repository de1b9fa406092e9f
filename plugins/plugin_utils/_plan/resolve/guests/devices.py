"""The host's PCI devices: who has each of them, where they are, and whether a guest can be given them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from .....module_utils._domain.summary import Summary
from .....module_utils._errors import RtError
from .....module_utils._machine.devices.port_names import ADDRESS
from .....module_utils._machine.devices.sriov import address_of, find_port, function_addresses
from ...._options import Options
from ...model import BaseInputs, Caution, Function, Guest
from ..guest import addresses_in, managed_entries, unmanaged_domains

# vfio takes a device only where the others of its IOMMU group have one of these drivers, or none.
_HARMLESS_DRIVERS = ("", "vfio-pci", "pci-stub", "pcieport")
Devices = dict[str, list[str]]


def _addresses(inputs: BaseInputs, devices: Iterable[str]) -> list[str]:
    """Return the PCI addresses of devices that are named by address, or by the interface of a VF."""
    by_name = {name: address for address, use in inputs.virtualisation["uses"].items() for name in use["interfaces"]}
    return [by_name.get(one, one) for one in devices if one in by_name or ADDRESS.fullmatch(one)]


def held_by(inputs: BaseInputs, summary: Summary) -> list[str]:
    """Return the addresses of the devices that a domain is given whole, and of the VFs beneath its macvtaps."""
    return [*summary["devices"], *_addresses(inputs, summary["interfaces"])]


def handed_out_by_networks(inputs: BaseInputs) -> dict[str, str]:
    """Return each device that a network of libvirt's can give to a guest at any time, with that network's name."""
    owners = {}
    for name, network in inputs.virtualisation["networks"].items():
        ports = filter(None, (find_port(inputs.virtualisation["ports"], one) for one in network["ports"]))
        functions = [address for port in ports for address in function_addresses(port, port["most_functions"])]
        owners.update(dict.fromkeys([*_addresses(inputs, network["devices"]), *filter(None, functions)], name))
    return owners


def other_users(inputs: BaseInputs) -> dict[str, str]:
    """Return each device that is in use other than by its address in a domain, with that use in words."""
    facts = inputs.virtualisation
    users = {address: text for address, use in facts["uses"].items() if (text := use["by_host"] or use["by_program"])}
    for name, summary in (*facts["domains"].items(), *facts["running"].items()):
        users.update(dict.fromkeys(_addresses(inputs, summary["interfaces"]), f"{name} has a macvtap on it"))
    for address, name in handed_out_by_networks(inputs).items():
        users[address] = f"libvirt's network {name} hands it out"
    return users


def summary_of(inputs: BaseInputs, name: str) -> Summary | None:
    """Return a domain as it is defined, or else as the user's XML will define it."""
    return inputs.virtualisation["domains"].get(name) or inputs.sources.get(name)


def draws_on_hostdev_network(inputs: BaseInputs, name: str) -> bool:
    """Return whether the named domain uses a libvirt network that passes PCI devices through."""
    summary = summary_of(inputs, name)
    networks = inputs.virtualisation["networks"]
    return any(networks[one]["passes_through"] for one in (summary["networks"] if summary else ()) if one in networks)


def reached_indirectly(inputs: BaseInputs, name: str) -> list[str]:
    """Return a PCI address for each NIC that a domain has by a macvtap on a VF, or from a network of libvirt's."""
    if not (summary := summary_of(inputs, name)):
        return []
    addresses = _addresses(inputs, summary["interfaces"])
    for network in filter(None, map(inputs.virtualisation["networks"].get, summary["networks"])):
        ports = filter(None, (find_port(inputs.virtualisation["ports"], one) for one in network["ports"]))
        addresses += [*(port["address"] for port in ports), *_addresses(inputs, network["devices"])][:1]
    return addresses


def named_devices(inputs: BaseInputs, entry: Options) -> list[str]:
    """Return the PCI addresses of a guest's devices: from its domain, or from its entry if it is yet to be created."""
    known = summary_of(inputs, entry["name"])
    return known["devices"] if known else addresses_in(entry)


def addresses_of(inputs: BaseInputs, functions: list[Function]) -> list[str]:
    """Return the PCI addresses of the VFs that exist."""
    ports = inputs.virtualisation["ports"]
    return list(filter(None, (address_of(ports, one["pf"], one["number"]) for one in functions)))


def devices_of_guests(
    inputs: BaseInputs, functions: Mapping[str, list[Function]], before: Mapping[str, Guest]
) -> Devices:
    """Return each guest's devices. A VF that it was given and now gives up is about to leave its domain."""
    devices = {}
    for name, entry in managed_entries(inputs.options).items():
        pooled = addresses_of(inputs, functions[name])
        given_up = set(addresses_of(inputs, before[name].functions if name in before else [])) - set(pooled)
        named = [one for one in named_devices(inputs, entry) if one not in given_up]
        devices[name] = named + [one for one in pooled if one not in named]
    return devices


def with_indirect_devices(inputs: BaseInputs, devices: Devices) -> Devices:
    """Return each guest's PCI devices, plus the NICs that it reaches by a macvtap or a libvirt network."""
    return {name: addresses + reached_indirectly(inputs, name) for name, addresses in devices.items()}


def nodes_of(inputs: BaseInputs, addresses: list[str], functions: list[Function]) -> list[str]:
    """Return the NUMA nodes of these PCI devices and VFs, starting with the node that has the most of them."""
    found = inputs.virtualisation["pci_devices"]
    ports = filter(None, (find_port(inputs.virtualisation["ports"], one["pf"]) for one in functions))
    every = [*addresses, *(port["address"] for port in ports if not port["functions"])]
    nodes = [str(found[address]["node"]) for address in every if address in found]
    return sorted(
        dict.fromkeys(filter(inputs.machine["numa_nodes"].__contains__, nodes)), key=nodes.count, reverse=True
    )


def check_devices(inputs: BaseInputs, devices: Devices) -> Iterator[Caution]:
    """Refuse a PCI device that a guest cannot be given, and warn of one that an unmanaged domain also has.

    A device that is already in the guest's domain is refused only if another of our guests or pools has it too.
    """
    others = {one: name for name, other in unmanaged_domains(inputs, devices).items() for one in other["devices"]}
    owners = {pool.port["address"]: f"the pool {name}" for name, pool in inputs.pools.items() if pool.port}
    for name, addresses in devices.items():
        domain = inputs.virtualisation["domains"].get(name)
        for address in addresses:
            is_new = domain is None or address not in domain["devices"]
            where = f"rt_domains[{name}]: the device {address}"
            if owner := owners.get(address) or (is_new and others.get(address)):
                raise RtError(f"{where} is given to {owner} already. Give each guest its own.")
            owners[address] = name
            if address in others:
                yield Caution(f"{where} is also given to {others[address]}, so only one of the two can run")
            if is_new and (problem := _obstacle(inputs, address, addresses)):
                raise RtError(f"{where} {problem}")


def _obstacle(inputs: BaseInputs, address: str, same_guests: list[str]) -> str:
    """Return why a PCI device cannot be passed through to a guest, or an empty string if it can."""
    found = inputs.virtualisation["pci_devices"]
    if address not in found:
        # The user's own tasks may be what makes a virtual function.
        may_come = inputs.options["rt_domain_tasks"] or inputs.machine["container"] or inputs.offline
        return "" if may_come else "is absent. Take its address from `lspci -D`."
    if user := found[address]["needed_for"]:
        return f"cannot be passed through, since {user} needs it. Choose another."
    if use := other_users(inputs).get(address):
        return f"is in use: {use}. Choose another."
    group = found[address]["iommu_group"]
    for other, device in found.items():
        is_in_group = group and device["iommu_group"] == group
        if is_in_group and other not in same_guests and device["driver"] not in _HARMLESS_DRIVERS:
            return (
                f"shares its IOMMU group with {other}, which the host's {device['driver']} uses. "
                "Give the guest both, or move one to another slot."
            )
    return ""

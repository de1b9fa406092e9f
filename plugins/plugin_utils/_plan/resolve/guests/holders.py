"""Who has each of the host's PCI devices: a domain, one of libvirt's networks, the host itself, or a program."""

from __future__ import annotations

from collections.abc import Iterable

from .....module_utils._domain.summary import Summary
from .....module_utils._machine.devices.port_names import ADDRESS
from .....module_utils._machine.devices.sriov import find_port, function_addresses
from ...model import BaseInputs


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

"""The PCI devices that guests are given: whose they are, where they are, and whether the host can spare them."""

from __future__ import annotations

from collections.abc import Iterator

from ....module_utils._errors import RtError
from ..input.names import with_pci_domain
from ..model import BaseInputs, Caution
from .guest import label, managed_entries, read_nic, unmanaged_domains

# vfio takes a device only where the others of its IOMMU group have one of these drivers, or none.
_HARMLESS_DRIVERS = ("", "vfio-pci", "pci-stub", "pcieport")
Devices = dict[str, list[str]]


def devices_of_guests(inputs: BaseInputs) -> Devices:
    """Those of each entry of rt_domains: as its domain has them, or else as it is to be created."""
    devices = {}
    for name, entry in managed_entries(inputs.options).items():
        nics = (read_nic(label(name, f"nics[{index}]"), nic) for index, nic in enumerate(entry["nics"]))
        given = [with_pci_domain(address) for nic in nics if (address := nic["pci"] or nic["sriov"])]
        known = inputs.virtualisation["domains"].get(name) or inputs.sources.get(name)
        devices[name] = known["devices"] if known else given
    return devices


def nodes_of(inputs: BaseInputs, addresses: list[str]) -> list[str]:
    """The NUMA nodes of these devices. That with the most of them is first."""
    found = inputs.virtualisation["pci_devices"]
    nodes = [str(found[address]["node"]) for address in addresses if address in found]
    return sorted(
        dict.fromkeys(filter(inputs.machine["numa_nodes"].__contains__, nodes)), key=nodes.count, reverse=True
    )


def check_devices(inputs: BaseInputs, devices: Devices) -> Iterator[Caution]:
    """Refuses a device that a guest cannot have. One that exists is only held to sharing none with another of ours."""
    others = {one: name for name, other in unmanaged_domains(inputs, devices).items() for one in other["devices"]}
    owners: dict[str, str] = {}
    for name, addresses in devices.items():
        is_new = name not in inputs.virtualisation["domains"]
        for address in addresses:
            where = f"rt_domains[{name}]: the device {address}"
            if owner := owners.get(address) or (is_new and others.get(address)):
                raise RtError(f"{where} is given to {owner} already. Give each guest its own.")
            owners[address] = name
            if address in others:
                yield Caution(f"{where} is also given to {others[address]}, so only one of the two can run")
            if is_new and (problem := _obstacle(inputs, address, addresses)):
                raise RtError(f"{where} {problem}")


def _obstacle(inputs: BaseInputs, address: str, same_guests: list[str]) -> str:
    found = inputs.virtualisation["pci_devices"]
    if address not in found:
        # The user's own tasks may be what makes a virtual function.
        may_come = inputs.options["rt_domain_tasks"] or inputs.machine["container"] or inputs.offline
        return "" if may_come else "is absent. Take its address from `lspci -D`."
    if user := found[address]["needed_for"]:
        return f"cannot be passed through, since {user} needs it. Choose another."
    group = found[address]["iommu_group"]
    for other, device in found.items() if group else ():
        if device["iommu_group"] == group and other not in same_guests and device["driver"] not in _HARMLESS_DRIVERS:
            return (
                f"shares its IOMMU group with {other}, which the host's {device['driver']} uses. "
                "Give the guest both, or move one to another slot."
            )
    return ""

from __future__ import annotations

from typing import Any

from ..._domain.document import Document
from ..._machine.devices.pci import DEVICES
from ..._machine.devices.sriov import address_of, find_port
from ..._machine.kernel import live_arguments
from ..model import Context, Setting
from ..network.functions import ports_of, shown_function
from ..values import summarise


class GuestFunctions:
    """Find a guest's planned VFs on the host, and say why some cannot be passed through yet."""

    def __init__(self, context: Context, setting: Setting) -> None:
        self.context = context
        self.planned = [] if context.host.in_container else setting.options["guest"].get("functions", [])

    def _usable_address(self, function: dict[str, Any]) -> str:
        """Return a VF's PCI address, or "" until the VF exists and has an IOMMU, without which no guest starts."""
        address = address_of(ports_of(self.context), function["pf"], function["number"])
        return address if address and self.context.host.exists(f"{DEVICES}/{address}/iommu_group") else ""

    def usable(self) -> list[dict[str, Any]]:
        """Return the planned VFs that can be passed through now, each with its PCI address."""
        return [{**one, "address": address} for one in self.planned if (address := self._usable_address(one))]

    def awaited(self) -> str:
        """Name the planned VFs that cannot be passed through yet, or return "" if there are none."""
        return summarise(f"VF {one['number']} of {one['pf']}" for one in self.planned if not self._usable_address(one))

    def why_awaited(self) -> str:
        """Say why the guest cannot have its VFs yet. The firmware is blamed only once nothing else is missing."""
        awaited = self.awaited()
        if not all(address_of(ports_of(self.context), one["pf"], one["number"]) for one in self.planned):
            return f"it waits for {awaited}, which its port does not have yet"
        if not any("iommu" in argument for argument in live_arguments(self.context.host)):
            return f"it waits for the host's IOMMU, for {awaited}. The host has yet to boot with the IOMMU's arguments"
        return f"it waits for {awaited}, and for the host's IOMMU, which the firmware must have switched on"

    def with_present_mac(self, document: Document, nic: dict[str, Any]) -> dict[str, Any]:
        """Return a VF's entry with its present MAC, if a hostdev becomes an interface. libvirt would make one up."""
        if nic["mac"] or not nic["vlan"] or not document.find(f"devices/hostdev[host_device={nic['address']}]"):
            return nic
        port = find_port(ports_of(self.context), nic["pf"])
        shown = shown_function(self.context, port["interface"], nic["number"]) if port and port["interface"] else {}
        return {**nic, "mac": shown["address"]} if shown.get("address", "").strip("0:") else nic

"""The interrupts that belong on certain CPUs, by rt_irq_pins or by a traffic class."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from ....module_utils._domain.create import PCI_ADDRESS
from ....module_utils._domain.tuning import cpus_in
from ....module_utils._errors import RtError
from ....module_utils._machine.cpus import format_cpus
from ....module_utils._machine.devices.network import NAME
from ..._options import Options, refuse, within
from ..input.cpu_lists import read_cpus
from ..input.names import as_mac, with_pci_domain
from ..model import BaseInputs, Guest, IrqPin, Link
from .guests.devices import Devices, addresses_of
from .network.ports import pins_on_their_ports


def _normalised_device(where: str, given: str) -> str:
    """Check a pin's interface name, MAC address or PCI address, and return it as the kernel writes it."""
    if PCI_ADDRESS.fullmatch(given.lower()):
        return with_pci_domain(given)
    if given and not as_mac(given) and not NAME.fullmatch(given):
        problem = "give an interface such as eth1, its MAC address, or a PCI address such as 0000:3b:00.0."
        raise refuse(f"{where}.device", given, problem)
    return as_mac(given) or given


def _cpus_of_pin(inputs: BaseInputs, where: str, entry: Options, guest: Guest | None) -> str:
    """Return the host CPUs for an entry of rt_irq_pins: its `cpus`, or the CPUs that run its guest's `vcpus`."""
    if (entry["cpus"] is None) == (entry["vcpus"] is None) or (entry["vcpus"] is not None and not guest):
        raise RtError(f"{where}: give either cpus, or a guest and its vcpus.")
    if not guest or entry["vcpus"] is None:
        return format_cpus(inputs.cpus.read(f"{where}.cpus", entry["cpus"]))
    vcpus = read_cpus(f"{where}.vcpus", entry["vcpus"], range(guest.vcpus), names={})
    return format_cpus(guest.cpus[vcpu] for vcpu in vcpus)


def _devices_of(inputs: BaseInputs, guest: Guest, addresses: list[str]) -> dict[str, dict[str, Any]]:
    """Return a selector for each of a guest's devices, by title. A VF, which may not exist yet, goes by its number."""
    functions = {
        f"{guest.name} VF {one['number']} of {one['pool']}": {"device": one["pf"], "function": one["number"]}
        for one in guest.functions
    }
    pooled = addresses_of(inputs, guest.functions)
    return {**functions, **{f"{guest.name} {one}": {"device": one} for one in addresses if one not in pooled}}


def _pins_of_entry(
    inputs: BaseInputs, where: str, entry: Options, *, guests: Mapping[str, Guest], devices: Devices
) -> Iterator[IrqPin]:
    """Check one entry of rt_irq_pins, and yield an IrqPin for each device that it means."""
    device = _normalised_device(where, entry["device"] or "")
    name = entry["name"]
    guest = guests.get(entry["guest"])
    if entry["guest"] is None:
        if not device and (not name or entry["queue"] is not None):
            raise RtError(f"{where}: give a device or a guest, with or without a queue, or a name.")
        owner = next((one for one in devices if any(own in f"{device} {name}" for own in devices[one])), "")
        choices: dict[str, dict[str, Any]] = {device: {"device": device}}
    elif device or not guest or not (choices := _devices_of(inputs, guest, devices.get(guest.name, []))):
        problem = "name an entry of rt_domains that has a VF or a PCI device, and give no device beside it."
        raise refuse(f"{where}.guest", entry["guest"], problem)
    else:
        owner = guest.name
    queues = [] if entry["queue"] is None else sorted(set(cpus_in(f"{where}.queue", entry["queue"])))
    priority = None if entry["priority"] is None else within(f"{where}.priority", entry["priority"], low=1, high=99)
    # While the guest is off, the host's own driver may have the device. Its interrupts are not meant.
    of_guest = {"name": name or "vfio-*", "of_guest": True} if owner or str(name).startswith("vfio") else {}
    which = " ".join(filter(None, [name, f"queue {format_cpus(queues)}" if queues else ""]))
    cpus = _cpus_of_pin(inputs, where, entry, guest=guest)
    for title, choice in choices.items():
        selector = {**choice, "queues": queues, "name": name, **of_guest}
        yield IrqPin(title, which, selector, cpus=cpus, priority=priority, variable="rt_irq_pins", guest=owner)


def _pins_of_classes(links: list[Link]) -> Iterator[IrqPin]:
    """Yield an IrqPin for each traffic class that names CPUs for its interrupt."""
    for link in links:
        for one in (one for one in link.classes if one.cpus):
            queues = [] if one.queue is None else [one.queue]
            which = "" if one.queue is None else f"queue {one.queue}"
            selector = {"device": link.name, "queues": queues, "name": None}
            yield IrqPin(link.name, which, selector, one.cpus, one.irq_priority, variable="rt_network_interfaces")


def read_irq_pins(inputs: BaseInputs, links: list[Link], guests: list[Guest], *, devices: Devices) -> list[IrqPin]:
    """Return the interrupt pins of rt_irq_pins and of the traffic classes. Refuse a pin that is named twice."""
    by_name = {guest.name: guest for guest in guests}
    pins = [
        pin
        for index, entry in enumerate(inputs.options["rt_irq_pins"])
        for pin in _pins_of_entry(inputs, f"rt_irq_pins[{index}]", entry, guests=by_name, devices=devices)
    ]
    pins = list(pins_on_their_ports(inputs, [*pins, *_pins_of_classes(links)]))
    if twice := [title for title, count in Counter(pin.title for pin in pins).items() if count > 1]:
        raise RtError(f"rt_irq_pins: {twice[0]} is named twice, here or by a traffic class. Keep one entry.")
    return pins

"""The interrupts that belong on certain CPUs, by rt_irq_pins or by a traffic class."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ....module_utils._domain.create import PCI_ADDRESS
from ....module_utils._domain.tuning import cpus_in
from ....module_utils._errors import RtError
from ....module_utils._machine.cpus import format_cpus
from ....module_utils._machine.network import NAME
from ..._options import Options, refuse, within
from ..input.names import as_mac, with_pci_domain
from ..model import BaseInputs, IrqPin, Link


def _pin(inputs: BaseInputs, index: int, entry: Options) -> IrqPin:
    where = f"rt_irq_pins[{index}]"
    device = entry["device"] or ""
    queue = entry["queue"]
    if not device and (not entry["name"] or queue is not None):
        raise RtError(f"{where}: give a device, with or without a queue, or a name.")
    if PCI_ADDRESS.fullmatch(device.lower()):
        device = with_pci_domain(device)
    elif mac := as_mac(device):
        device = mac
    elif device and not NAME.fullmatch(device):
        raise refuse(
            f"{where}.device",
            device,
            "give an interface such as eth1, its MAC address, or a PCI address such as 0000:3b:00.0.",
        )
    queues = [] if queue is None else sorted(set(cpus_in(f"{where}.queue", queue)))
    title = " ".join(filter(None, [device, entry["name"], f"queue {format_cpus(queues)}" if queues else ""]))
    cpus = format_cpus(inputs.cpus.read(f"{where}.cpus", entry["cpus"]))
    priority = None if entry["priority"] is None else within(f"{where}.priority", entry["priority"], low=1, high=99)
    return IrqPin(
        title=title,
        selector={"device": device, "queues": queues, "name": entry["name"]},
        cpus=cpus,
        priority=priority,
        variable="rt_irq_pins",
    )


def _pins_of_classes(links: list[Link]) -> Iterator[IrqPin]:
    for link in links:
        for one in (one for one in link.classes if one.cpus):
            queues = [] if one.queue is None else [one.queue]
            title = link.name + "".join(f" queue {queue}" for queue in queues)
            selector = {"device": link.name, "queues": queues, "name": None}
            yield IrqPin(
                title=title,
                selector=selector,
                cpus=one.cpus,
                priority=one.irq_priority,
                variable="rt_network_interfaces",
            )


def read_irq_pins(inputs: BaseInputs, links: list[Link]) -> list[IrqPin]:
    pins = [_pin(inputs, index, entry) for index, entry in enumerate(inputs.options["rt_irq_pins"])]
    pins += _pins_of_classes(links)
    if twice := [title for title, count in Counter(pin.title for pin in pins).items() if count > 1]:
        raise RtError(f"rt_irq_pins: {twice[0]} is named twice, here or by a traffic class. Keep one entry.")
    return pins

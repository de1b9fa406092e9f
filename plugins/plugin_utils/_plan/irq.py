"""Device interrupts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...module_utils._domain.create import PCI_ADDRESS
from ...module_utils._domain.tuning import cpus_in
from ...module_utils._errors import RtError
from ...module_utils._machine.cpus import format_cpus, to_mask
from ...module_utils._machine.network import NAME
from ...module_utils._settings.file import HEADER
from ...module_utils._settings.irqbalance import PINNED, UNIT
from ...module_utils._settings.model import Setting
from .._options import Options, refuse, within
from .inputs import Inputs
from .layout import read_cpus
from .settings import sysfs, unit
from .traffic import as_mac

_POLICY = "/usr/local/lib/quietcore/irqbalance-policy"
_POLICY_SCRIPT = f'#!/bin/sh\n{HEADER}if grep -qsx -- "$2" {PINNED}; then echo ban=true; fi\n'


class Pin(NamedTuple):
    title: str
    selector: dict[str, Any]
    cpus: str
    priority: int | None
    variable: str = "rt_irq_pins"


def _pin(inputs: Inputs, index: int, entry: Options) -> Pin:
    where, device, queue = f"rt_irq_pins[{index}]", entry["device"] or "", entry["queue"]
    if not device and (not entry["name"] or queue is not None):
        raise RtError(f"{where}: give a device, with or without a queue, or a name.")
    if address := PCI_ADDRESS.fullmatch(device.lower()):
        device = ("" if address[1] else "0000:") + device.lower()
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
    cpus = format_cpus(read_cpus(f"{where}.cpus", entry["cpus"], inputs.cpus.usable))
    priority = None if entry["priority"] is None else within(f"{where}.priority", entry["priority"], 1, 99)
    return Pin(title, {"device": device, "queues": queues, "name": entry["name"]}, cpus, priority)


def _pins_of_classes(inputs: Inputs) -> Iterator[Pin]:
    for link in inputs.links:
        for one in (one for one in link.classes if one.cpus):
            queues = [] if one.queue is None else [one.queue]
            title = link.name + "".join(f" queue {queue}" for queue in queues)
            selector = {"device": link.name, "queues": queues, "name": None}
            yield Pin(title, selector, one.cpus, one.irq_priority, "rt_network_interfaces")


def _irqbalance(inputs: Inputs, banned: frozenset[int], selectors: list[dict[str, Any]]) -> Iterator[Setting]:
    if inputs.options["rt_irq_balance"] == "off":
        yield unit(UNIT, "off", "rt_irq_balance", "leave interrupts where they are put")
        return
    if selectors:
        why = "keep irqbalance from moving pinned interrupts"
        yield Setting("file", _POLICY, _POLICY_SCRIPT, why, "rt_irq_pins", {"mode": 0o755})
        yield Setting(
            "irqbalance_exemptions",
            "irqbalance exemptions",
            "pinned interrupts",
            why,
            "rt_irq_pins",
            {"pins": selectors},
        )
    if banned or selectors:
        policy = {"policy": _POLICY} if selectors else {}
        yield Setting(
            "irqbalance", "irqbalance", format_cpus(banned), "keep it off the isolated CPUs", "rt_irq_balance", policy
        )


def plan_irq(inputs: Inputs) -> Iterator[Setting]:
    options, cpus = inputs.options, inputs.cpus
    spared = options["rt_irq_banned_cpus"]
    banned = cpus.isolated.union(
        read_cpus("rt_irq_banned_cpus", spared, cpus.usable) if spared not in (None, "", []) else ()
    )
    allowed = cpus.usable - banned
    if not allowed:
        raise refuse(
            "rt_irq_banned_cpus", spared, f"no CPU is left for interrupts. Leave out one of {inputs.housekeeping}."
        )
    pins = [_pin(inputs, index, entry) for index, entry in enumerate(options["rt_irq_pins"])]
    pins += _pins_of_classes(inputs)
    selectors = [pin.selector for pin in pins]
    if twice := [title for title, count in Counter(pin.title for pin in pins).items() if count > 1]:
        raise RtError(f"rt_irq_pins: {twice[0]} is named twice, here or by a traffic class. Keep one entry.")
    # irqbalance comes first, or it would undo what follows.
    yield from _irqbalance(inputs, banned, selectors)
    if banned:
        why = "start new interrupts on the housekeeping CPUs"
        yield sysfs("/proc/irq/default_smp_affinity", to_mask(allowed), "rt_isolated_cpus", why, mask=True)
        why = "keep devices from interrupting the isolated CPUs"
        yield Setting(
            "irq", "interrupts", format_cpus(allowed), why, "rt_isolated_cpus", {"cpu_bound": True, "but": selectors}
        )
    for pin in pins:
        choice = {"cpu_bound": True, "only": pin.selector}
        yield Setting(
            "irq", f"interrupts of {pin.title}", pin.cpus, "serve them where they are wanted", pin.variable, choice
        )
        if pin.priority:
            yield Setting(
                "irq_thread",
                f"IRQ threads of {pin.title}",
                f"fifo {pin.priority}",
                "rank them among the others",
                pin.variable,
                choice,
            )

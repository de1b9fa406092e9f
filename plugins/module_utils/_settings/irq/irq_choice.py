from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from ..._machine.devices.interrupts import Interrupt, device_interrupts, device_queues, handlers_in, read_interrupts
from ..._machine.devices.network import NAME, find_interface
from ..._machine.devices.port_names import ADDRESS, address_in
from ..values import Values

Selector = Mapping[str, Any]
# Interrupts' keys, by their queue or by their handler's name. None has all of them.
Index = dict["int | str | None", list[str]]


def _ways_to_name(key: str) -> set[str]:
    """Return the names that select an interrupt: its whole name, and the name of each handler that shares it."""
    name = key.partition("#")[0]
    return {name, *handlers_in(name)}


class PerInterrupt(Values):
    """The base of per-interrupt settings. Keys are handlers' names: numbers change at a driver reload or reboot."""

    on_event = True
    self_contained = True

    def interrupts(self) -> dict[str, Interrupt]:
        return self.context.once("interrupts", lambda: read_interrupts(self.host))

    def numbers(self) -> dict[str, str]:
        """Return each interrupt's present number, by its key."""
        return self.context.once("irq numbers", self._read_numbers)

    def _read_numbers(self) -> dict[str, str]:
        """Read each interrupt's number by its key, which is its name, with "#2" and so on for a repeated name."""
        numbers = {}
        seen = Counter[str]()
        for number in sorted(filter(str.isdigit, self.host.names("/proc/irq")), key=int):
            interrupt = self.interrupts().get(number)
            name = (interrupt and interrupt.name) or f"irq {number}"
            seen[name] += 1
            numbers[name if seen[name] == 1 else f"{name}#{seen[name]}"] = number
        return numbers

    def wanted(self) -> dict[str, str]:
        return dict.fromkeys(self.chosen(), self.setting.value)

    def _index(self, device: str) -> Index:
        """Return a device's interrupts, or with no device all, indexed by queue and by handler's name."""
        names = {key: key.partition("#")[0] for key in self.numbers()}
        if device:
            numbers = device_interrupts(self.host, device, self.interrupts())
            names = {key: name for key, name in names.items() if self.numbers()[key] in numbers}
        queues = device_queues(self.host, device, names.values()) if device else {}
        index: Index = {None: list(names)}
        for key, name in names.items():
            for handler in _ways_to_name(key):
                index.setdefault(handler, []).append(key)
            # A device with a single interrupt has its only queue on it.
            if device and (queue := 0 if len(names) == 1 else queues[name]) is not None:
                index.setdefault(queue, []).append(key)
        return index

    def device_of(self, selector: Selector) -> str | None:
        """Return the interface or PCI address that a pin names: "" if it names none, None if the device is absent."""
        device: str = selector["device"]
        if "function" in selector:
            from ..._machine.devices.sriov import address_of
            from ..network.functions import ports_of

            return address_of(ports_of(self.context), device, selector["function"]) or None
        if not device or NAME.fullmatch(device) or ADDRESS.fullmatch(device):
            return device
        # A port that DPDK has taken keeps its PCI address, and has no interface.
        link = self.context.once(f"link {device}", lambda: find_interface(self.host, device) or "")
        return link or address_in(device) or None

    def select(self, selector: Selector) -> list[str]:
        """Return the keys of the interrupts that one entry of rt_irq_pins names."""
        if (device := self.device_of(selector)) is None:
            return []
        pattern = selector["name"] or "*"
        index = self.context.once(f"irqs of {device}", lambda: self._index(device))
        groups = selector["queues"] or [None if set(pattern) & set("*?[") else pattern]
        keys = (key for group in groups for key in index.get(group, []))
        # The brackets in a name such as vfio-msix[0](…) are no pattern.
        return [
            key for key in keys if any(name == pattern or fnmatchcase(name, pattern) for name in _ways_to_name(key))
        ]

    def _owners(self) -> dict[str, Selector]:
        """Return the selector that pins each pinned interrupt. Where two name an interrupt, the later wins."""
        selectors = [one.options["only"] for one in self.context.planned if one.kind == "irq" and "only" in one.options]
        return {key: selector for selector in selectors for key in self.select(selector)}

    def chosen(self) -> list[str]:
        """Return this setting's interrupts' keys: those in `only` that no later pin takes, or else all not in `but`."""

        def choose() -> list[str]:
            """Work out the keys of this setting's interrupts, from its option `only` or `but`."""
            if only := self.setting.options.get("only"):
                owners = self.context.once("irq owners", self._owners)
                return [key for key in self.select(only) if owners.get(key, only) == only]
            claimed = {key for selector in self.setting.options.get("but", []) for key in self.select(selector)}
            return [key for key in self.numbers() if key not in claimed]

        return self.context.once(self.setting.id, choose)

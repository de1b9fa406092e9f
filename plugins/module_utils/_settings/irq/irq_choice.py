"""Choosing interrupts by device, queue and name."""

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
# Keys, by their queue or by their handler's name.
Index = dict["int | str | None", list[str]]


def _ways_to_name(key: str) -> set[str]:
    name = key.partition("#")[0]
    return {name, *handlers_in(name)}


class PerInterrupt(Values):
    """A setting with a value for each interrupt.

    Keys are handlers' names, since numbers change when a driver reloads or the machine reboots.
    """

    on_event = True
    self_contained = True

    def interrupts(self) -> dict[str, Interrupt]:
        return self.context.once("interrupts", lambda: read_interrupts(self.host))

    def numbers(self) -> dict[str, str]:
        return self.context.once("irq numbers", self._name_numbers)

    def _name_numbers(self) -> dict[str, str]:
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
        """A device's interrupts, or all, so that a pin finds its own without a look at each."""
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
        """Return a pin's interface or PCI address. It is empty for a pin by name alone, and None where it is absent."""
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
        """The keys that one entry of rt_irq_pins names."""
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
        """Each pinned key's selector. Where two name it, the later one has it."""
        selectors = [one.options["only"] for one in self.context.planned if one.kind == "irq" and "only" in one.options]
        return {key: selector for selector in selectors for key in self.select(selector)}

    def chosen(self) -> list[str]:
        """The interrupts that this setting is for.

        Those of the option `only` that no later pin has; or else all, less those of the selectors in `but`.
        """

        def choose() -> list[str]:
            if only := self.setting.options.get("only"):
                owners = self.context.once("irq owners", self._owners)
                return [key for key in self.select(only) if owners.get(key, only) == only]
            claimed = {key for selector in self.setting.options.get("but", []) for key in self.select(selector)}
            return [key for key in self.numbers() if key not in claimed]

        return self.context.once(self.setting.id, choose)

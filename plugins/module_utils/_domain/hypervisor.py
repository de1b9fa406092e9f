"""A connection to libvirt."""

from __future__ import annotations

import importlib
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from .._errors import RtError
from .document import Document, cpuset, element, redact

# Slot → libvirt's method that moves the thread, and the attribute that has the thread's number.
_LIVE_PINS = {
    "cputune/emulatorpin": ("pinEmulator", ""),
    "cputune/iothreadpin": ("pinIOThread", "iothread"),
    "cputune/vcpupin": ("pinVcpuFlags", "vcpu"),
}
_ASK_AGAIN_SECONDS = 10


class NoBindingError(RtError):
    """Python's libvirt module is not installed."""


def can_pin_live(slot: str) -> bool:
    """Tell whether a slot of a domain's XML is a CPU pin, which libvirt can change while the domain runs."""
    return slot.startswith(tuple(_LIVE_PINS))


class Hypervisor:
    def __init__(self, uri: str) -> None:
        try:
            # It may have been installed since this process started.
            importlib.invalidate_caches()
            self._libvirt = importlib.import_module("libvirt")
        except ImportError as error:
            raise NoBindingError(
                "this Python has no libvirt binding. Install python3-libvirt, and use the system's Python."
            ) from error
        # The default handler prints each error, and with it any XML that the error quotes.
        self._libvirt.registerErrorHandler(lambda *_error: None, None)
        with self._explaining_errors(f"connect to {uri}"):
            self._connection = self._libvirt.open(uri)
            self._domains = {domain.name(): domain for domain in self._connection.listAllDomains()}

    @contextmanager
    def _explaining_errors(self, what: str) -> Iterator[None]:
        """Turn a libvirt error in the block into an RtError: "libvirt could not <what>"."""
        try:
            yield
        except self._libvirt.libvirtError as error:
            raise RtError(f"libvirt could not {what}: {redact(str(error))}") from None

    def names(self) -> list[str]:
        return sorted(self._domains)

    def networks(self) -> list[str]:
        """Return the XML of each of libvirt's networks. A host whose libvirt has no network driver has none."""
        try:
            return [network.XMLDesc(0) for network in self._connection.listAllNetworks()]
        except self._libvirt.libvirtError:
            return []

    def has(self, name: str) -> bool:
        return name in self._domains

    def _call_domain(self, name: str, method: str, *arguments: object) -> Any:
        with self._explaining_errors(f"{method} domain {name}"):
            return getattr(self._domains[name], method)(*arguments)

    def is_running(self, name: str) -> bool:
        return bool(self._call_domain(name, "isActive"))

    def has_failed_to_start(self, name: str) -> bool:
        """Tell whether a domain is shut off because its last start failed, and not because someone stopped it."""
        failed = [self._libvirt.VIR_DOMAIN_SHUTOFF, self._libvirt.VIR_DOMAIN_SHUTOFF_FAILED]
        return list(self._call_domain(name, "state")) == failed

    def vcpu_statistics(self, name: str) -> dict[str, int]:
        """Return a running domain's figures as `virsh domstats --vcpu` names them."""
        if not self.has(name):
            raise RtError(f"libvirt has no domain {name}")
        with self._explaining_errors(f"read the statistics of domain {name}"):
            found = self._connection.domainListGetStats([self._domains[name]], self._libvirt.VIR_DOMAIN_STATS_VCPU)
        return {key: value for _domain, figures in found for key, value in figures.items()}

    def is_persistent(self, name: str) -> bool:
        return bool(self._call_domain(name, "isPersistent"))

    def autostart(self, name: str) -> bool:
        return bool(self._call_domain(name, "autostart"))

    def set_autostart(self, name: str, enabled: bool) -> None:
        self._call_domain(name, "setAutostart", int(enabled))

    def stored(self, name: str) -> Document:
        """Return a domain's stored XML. It lacks the passwords, so it must not be defined again."""
        return Document(self._call_domain(name, "XMLDesc", self._libvirt.VIR_DOMAIN_XML_INACTIVE))

    def live(self, name: str) -> Document | None:
        """Return the XML of a domain as it runs now, or None if it is shut off."""
        return Document(self._call_domain(name, "XMLDesc", 0)) if self.is_running(name) else None

    def define(self, document: Document) -> None:
        with self._explaining_errors(f"define domain {document.text('name')}"):
            domain = self._connection.defineXML(str(document))
            self._domains[domain.name()] = domain

    def _definition_with_passwords(self, name: str) -> Document:
        flags = self._libvirt.VIR_DOMAIN_XML_INACTIVE | self._libvirt.VIR_DOMAIN_XML_SECURE
        return Document(self._call_domain(name, "XMLDesc", flags))

    def edit(self, name: str, slots: Mapping[str, str]) -> None:
        """Put new XML into slots of a domain's stored definition."""
        if not self.is_persistent(name):
            raise RtError(f"domain {name} is transient, so it has no definition to edit. Define it first.")
        document = self._definition_with_passwords(name)
        for slot, value in slots.items():
            document.put(slot, value)
        self.define(document)

    def pin_live(self, name: str, slots: Mapping[str, str]) -> None:
        """Re-pin a running domain's threads. QEMU's own go first, to make way for a FIFO vCPU that takes their CPU."""
        wanted = "".join(value for slot, value in slots.items() if can_pin_live(slot))
        pins = Document(element("domain", element("cputune", wanted)))
        for slot, (method, key) in _LIVE_PINS.items():
            for node in pins.find(slot):
                cpus = set(cpuset(node.getAttribute("cpuset")))
                cpumap = tuple(cpu in cpus for cpu in range(max(cpus) + 1))
                which = [int(node.getAttribute(key))] if key else []
                self._call_domain(name, method, *which, cpumap, self._libvirt.VIR_DOMAIN_AFFECT_LIVE)

    def start(self, name: str) -> None:
        try:
            self._call_domain(name, "create")
        except RtError:
            # Autostart may have been quicker.
            if not self.is_running(name):
                raise

    def start_once(self, name: str, live: Document) -> None:
        """Start a domain from the XML of an earlier run, and leave its definition as it is.

        That XML has no passwords, so the consoles come from the definition: none may open without its password.
        """
        document = Document(str(live))
        document.put("devices/graphics", self._definition_with_passwords(name).get("devices/graphics"))
        with self._explaining_errors(f"create domain {name}"):
            self._domains[name] = self._connection.createXML(str(document))

    def shut_down(self, names: Sequence[str], seconds: int) -> list[str]:
        """Ask domains to shut down, never by force, and return the names that still run after `seconds`.

        If libvirt refuses for a domain, the domains asked before it are still waited for, so that they can be started.
        """
        deadline = time.monotonic() + seconds
        asked = float("-inf")
        while running := [name for name in names if self.is_running(name)]:
            # A guest that is still booting misses the request.
            if time.monotonic() - asked > _ASK_AGAIN_SECONDS:
                asked = time.monotonic()
                for place, name in enumerate(running):
                    try:
                        self._ask_to_stop(name)
                    except RtError:
                        self.shut_down(running[:place], max(int(deadline - time.monotonic()), 0))
                        raise
            if time.monotonic() >= deadline:
                break
            time.sleep(0.2)
        return running

    def _ask_to_stop(self, name: str) -> None:
        try:
            self._call_domain(name, "shutdown")
        except RtError:
            state, _reason = self._call_domain(name, "state")
            if state == self._libvirt.VIR_DOMAIN_PAUSED:
                raise RtError(f"domain {name} is paused, so it cannot shut down. Resume it, or stop it.") from None
            # Until its QEMU has ended, which takes seconds with a device, libvirt calls it active and yet refuses.
            if state not in (self._libvirt.VIR_DOMAIN_SHUTDOWN, self._libvirt.VIR_DOMAIN_SHUTOFF):
                raise

"""From the inventory's spelling of a network port to the device, and to the text by which plans name that device.

A port keeps the text that the host has stored for it. So another spelling, or a rename, gives the same plan.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .....module_utils._domain.create import PCI_ADDRESS
from .....module_utils._engine.survey.virtualisation import Virtualisation
from .....module_utils._machine.devices.network import NAME, nics_of_interfaces
from .....module_utils._machine.devices.port_names import Nic, label_of, matching, port_in, port_text, spellings_in
from .....module_utils._machine.devices.sriov import nics_of_ports
from .....module_utils._settings.model import Setting
from ...._options import refuse
from ...input.names import as_mac, with_pci_domain
from ...model import BaseInputs, Caution, IrqPin


class Identified(NamedTuple):
    """A network port that the inventory names: the plan's name for it, and its NIC."""

    # The text for the plan.
    port: str
    # None where the machine does not show it.
    nic: Nic | None


def as_spelling(given: str) -> str:
    """Return a port's name, MAC address or PCI address as the kernel writes it."""
    given = given.strip()
    return with_pci_domain(given) if PCI_ADDRESS.fullmatch(given.lower()) else as_mac(given) or given


def _find(variable: str, spelling: str, nics: list[Nic], stored: list[str]) -> Nic | None:
    """Return the NIC that has this name or address, or had it when it was tuned. Refuse an ambiguous one."""
    found = matching(spelling, nics)
    if len(found) > 1:
        raise refuse(variable, spelling, f"{' and '.join(nic.name for nic in found)} both have it. Give the name.")
    former = next((nic for port in stored if spelling in spellings_in(port) for nic in matching(port, nics)), None)
    if found and former and former != found[0]:
        now, then = (nic.mac or nic.address or nic.name for nic in (found[0], former))
        problem = f'that is now the port "{now}", and was "{then}" when it was tuned. Give one of these two instead.'
        raise refuse(variable, spelling, problem)
    return found[0] if found else former


def _stored_port_names(virtualisation: Virtualisation, *concerns: str) -> list[str]:
    """Return the names of the network ports in the stored plans of these concerns."""
    return [one["port"] for concern in concerns for one in virtualisation["known_ports"].get(concern, [])]


def text_for(nic: Nic, nics: list[Nic], virtualisation: Virtualisation, concern: str, *, spelling: str) -> str:
    """Return the text that names a network port in a concern's plan: the stored text, plus any address it lacks.

    A port that is new to the concern gets a text that starts with `spelling`.
    """
    before = next(
        (port for port in _stored_port_names(virtualisation, concern) if matching(port, nics)[:1] == [nic]), spelling
    )
    spellings = spellings_in(before)
    if {nic.address, nic.mac} <= {"", *spellings} and (len(spellings) > 1 or not (nic.address or nic.mac)):
        return before
    name = next(filter(NAME.fullmatch, spellings), nic.name)
    return port_text(label_of(before), name, nic.address, nic.mac)


def identify(variable: str, given: str, nics: list[Nic], virtualisation: Virtualisation, concern: str) -> Identified:
    """Find the port that the inventory names, and the text by which one concern's plan names it."""
    spelling = as_spelling(given)
    if nic := _find(variable, spelling, nics, _stored_port_names(virtualisation, *virtualisation["known_ports"])):
        return Identified(text_for(nic, nics, virtualisation, concern, spelling=spelling), nic)
    return Identified(
        next((one for one in _stored_port_names(virtualisation, concern) if spelling in spellings_in(one)), spelling),
        None,
    )


def identify_interface(inputs: BaseInputs, variable: str, given: str, concern: str) -> Identified:
    """Find the network interface that the inventory names, and the text by which a concern's plan names it."""
    return identify(variable, given, nics_of_interfaces(inputs.interfaces), inputs.virtualisation, concern)


def former_name_cautions(variable: str, given: str, nic: Nic | None) -> Iterator[Caution]:
    """Warn if the inventory still names a network port by a name or address that it no longer has."""
    if nic and as_spelling(given) not in nic.spellings:
        yield Caution(f"{variable}: the port that was {given} is now {nic.name or nic.address}. Write that instead")


def pins_on_their_ports(inputs: BaseInputs, pins: Iterable[IrqPin]) -> Iterator[IrqPin]:
    """Yield each interrupt pin with its network port renamed to the plan's name for it. Other pins stay as they are."""
    nics = nics_of_interfaces(inputs.interfaces)
    texts: dict[str, str] = {}
    for pin in pins:
        device = pin.selector["device"]
        # A PCI device with several interfaces is meant as a whole.
        is_whole = PCI_ADDRESS.fullmatch(device) and len(matching(device, nics)) > 1
        if not device or pin.selector.get("of_guest") or is_whole:
            yield pin
            continue
        port, nic = identify(pin.variable, device, nics, inputs.virtualisation, "irq")
        port = texts.setdefault(nic.name, port) if nic else port
        yield pin._replace(device_label=label_of(port), selector={**pin.selector, "device": port})


def with_label(inputs: BaseInputs, pattern: str, setting: Setting) -> str:
    """Return a pattern of rt_skip, with any spelling of a setting's port replaced by the one in the setting's name."""
    if not (port := port_in(setting.options)):
        return pattern
    nics = nics_of_interfaces(inputs.interfaces) + nics_of_ports(inputs.virtualisation["ports"])
    spellings = {*spellings_in(port), *(one for nic in matching(port, nics) for one in nic.spellings)}
    return re.sub(r"[\w.:@-]+", lambda word: label_of(port) if as_spelling(word[0]) in spellings else word[0], pattern)

"""Tuning an existing domain, for the rt_domain module."""

from __future__ import annotations

from typing import Any

from .._errors import RtError
from .document import redact
from .hypervisor import Hypervisor, can_pin_live
from .recovery import Changes, Past, restart_unrecorded, start_if_noted
from .tuning import Tuning, check_starvation, differences, xml_before_and_after

_PLACEMENT = ("vcpu_pins", "emulator_cpus", "iothread_cpus", "realtime_vcpus")


def tune_domain(options: Tuning, check_mode: bool) -> dict[str, Any]:
    """Apply the rt_domain module's options to a libvirt domain, and return the module's result."""
    hypervisor = Hypervisor(options["uri"])
    name = options["name"]
    if not hypervisor.has(name):
        raise RtError(f"name={name!r}: there is no such domain at {options['uri']}. Define it first.")
    document = hypervisor.stored(name)
    changes = differences(document, options)
    slots = {slot: wanted for slot, (_actual, wanted) in changes.items()}
    for slot, value in slots.items():
        document.put(slot, value)
    if any(options.get(option) is not None for option in _PLACEMENT):
        check_starvation(document)
    if slots and not check_mode:
        hypervisor.edit(name, slots)
        document = hypervisor.stored(name)
        if lost := differences(document, options):
            raise RtError(f"libvirt did not keep {', '.join(lost)} of domain {name}.")
    disturbed, restart_required = _update_running_domain(hypervisor, options, check_mode, changes)
    before, after = xml_before_and_after(name, changes)
    return {
        "changed": bool(slots) or disturbed,
        "restart_required": restart_required,
        "xml": redact(str(document)),
        "diff": {"before_header": f"domain {name}", "after_header": f"domain {name}", "before": before, "after": after},
    }


def _update_running_domain(
    hypervisor: Hypervisor, options: Tuning, check_mode: bool, changes: Changes
) -> tuple[bool, bool]:
    """Re-pin or restart a running domain if allowed. Returns whether it was disturbed, and still needs a restart."""
    name = options["name"]
    was_noted = start_if_noted(hypervisor, name, check_mode)
    live = hypervisor.live(name)
    behind = {slot: wanted for slot, (_actual, wanted) in differences(live, options).items()} if live else {}
    pins = {slot: value for slot, value in behind.items() if options["allow_disruption"] and can_pin_live(slot)}
    restart = options["allow_restart"] and behind != pins
    if live and restart and not check_mode:
        values = {slot: changes[slot][:1] if slot in changes else () for slot in (*behind, *changes)}
        restart_unrecorded(hypervisor, name, Past(live, values, originals={}), options["shutdown_timeout"])
    elif not check_mode:
        hypervisor.pin_live(name, pins)
    return bool(restart or pins or was_noted), not restart and behind != pins

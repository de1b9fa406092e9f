"""The runs that systemd starts for the devices of guests."""

from __future__ import annotations

import time
from typing import NoReturn

from ..._machine.devices.sriov import find_port, read_ports
from ..._machine.host import Host
from ..._settings.model import Context
from ..._settings.network.functions import FunctionCount
from ..core.items import planned_kinds
from ..core.plans import Plan, load_plan, settings_of
from . import unattended
from .sockets import start_event_run

_DRIVER_SECONDS = 90
_MAKER_SECONDS = 20
_POLL_SECONDS = 2


def make_functions(host: Host) -> bool:
    """Make the planned VFs before libvirt starts, waiting for slow NIC drivers, and return whether all went well."""
    plan = load_plan(host, "sriov")
    names = [one.options["pf"] for one in settings_of(plan) if one.kind == "function_count"]
    for _second in range(_DRIVER_SECONDS):
        ports = read_ports(host)
        if all((port := find_port(ports, name)) and port["interface"] for name in names):
            break
        time.sleep(1)
    _wait_for_makers(host, plan)
    return unattended.reapply(host, "event", only="sriov", allow_disruption=True)


def _wait_for_makers(host: Host, plan: Plan | None) -> None:
    """Wait for the administrator's own scripts to make their VFs, so that guests find the VFs with their flags set."""
    context = Context(host, "event")
    counts = planned_kinds(context, {"sriov": plan})
    theirs = [one for one in counts if isinstance(one, FunctionCount) and not one.port["functions"] and one.makers()]
    for _second in range(_MAKER_SECONDS):
        if all(one.port["functions"] for one in theirs):
            break
        time.sleep(1)
        context.changed()


def _interrupts(host: Host) -> list[object]:
    """Return each interrupt of the devices that are passed to guests, with its handler and its CPUs."""
    devices = "/sys/bus/pci/drivers/*vfio*/*:*"
    numbers = [path.rpartition("/")[2] for path in host.glob(f"{devices}/msi_irqs/*")]
    numbers += filter(None, map(host.value, host.glob(f"{devices}/irq")))
    return [
        (number, host.names(f"/proc/irq/{number}"), host.value(f"/proc/irq/{number}/smp_affinity_list"))
        for number in numbers
    ]


def watch_interrupts(host: Host) -> NoReturn:
    """Start the device-event service whenever the interrupts of guests' devices change."""
    # They come whenever a guest loads its driver. The kernel sends no event for that, and libvirt calls no hook.
    known: list[object] = []
    while True:
        if (found := _interrupts(host)) != known:
            known = found
            start_event_run(host)
        time.sleep(_POLL_SECONDS)

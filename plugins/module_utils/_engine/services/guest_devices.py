"""The runs that systemd starts for the devices of guests."""

from __future__ import annotations

import time
from typing import NoReturn

from ..._machine.devices.sriov import find_port, read_ports
from ..._machine.host import Host
from ..._settings.model import Context
from ..._settings.network.functions import FunctionCount
from ..core import state
from ..core.items import work_for
from . import unattended

_DRIVER_SECONDS = 90
_MAKER_SECONDS = 20
_POLL_SECONDS = 2


def make_functions(host: Host) -> bool:
    """Make the VFs in a boot, before libvirt starts. A NIC's driver can take until long after the boot-time run."""
    plan = state.load_plan(host, "sriov")
    names = [one["options"]["pf"] for one in (plan["settings"] if plan else []) if one["kind"] == "function_count"]
    for _second in range(_DRIVER_SECONDS):
        ports = read_ports(host)
        if all((port := find_port(ports, name)) and port["interface"] for name in names):
            break
        time.sleep(1)
    _wait_for_makers(host, plan)
    return unattended.reapply(host, "event", only="sriov", allow_disruption=True)


def _wait_for_makers(host: Host, plan: state.Plan | None) -> None:
    """Give someone else's lines time to make their VFs, so that guests find them, and with their flags set."""
    context = Context(host, "event")
    counts = [one.kind for one in work_for(context, {"sriov": plan}).items if one.wanted]
    theirs = [one for one in counts if isinstance(one, FunctionCount) and not one.port["functions"] and one.makers()]
    for _second in range(_MAKER_SECONDS):
        if all(one.port["functions"] for one in theirs):
            break
        time.sleep(1)
        context.changed()


def _interrupts(host: Host) -> list[object]:
    """Each interrupt of a device that a guest has, with its handler and its CPUs."""
    devices = "/sys/bus/pci/drivers/*vfio*/*:*"
    numbers = [path.rpartition("/")[2] for path in host.glob(f"{devices}/msi_irqs/*")]
    numbers += filter(None, map(host.value, host.glob(f"{devices}/irq")))
    return [
        (number, host.names(f"/proc/irq/{number}"), host.value(f"/proc/irq/{number}/smp_affinity_list"))
        for number in numbers
    ]


def watch_interrupts(host: Host) -> NoReturn:
    """Start a run whenever the interrupts of guests' devices change.

    They come whenever a guest loads its driver. The kernel sends no event for that, and libvirt calls no hook.
    """
    known: list[object] = []
    while True:
        if (found := _interrupts(host)) != known:
            known = found
            host.run("systemctl", "start", "--", "quietcore-devices.service", check=False)
        time.sleep(_POLL_SECONDS)

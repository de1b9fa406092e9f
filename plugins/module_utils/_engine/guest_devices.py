"""The runs that systemd starts for the devices of guests."""

from __future__ import annotations

import time
from typing import NoReturn

from .._machine.host import Host
from .._machine.sriov import find_port, read_ports
from . import state, unattended

_DRIVER_SECONDS = 90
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
    return unattended.reapply(host, "event", only="sriov", allow_disruption=True)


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

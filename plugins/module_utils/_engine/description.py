"""Reads all that planning needs to know about a machine."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._machine.devices.interrupts import count_movable, read_interrupts
from .._machine.facts import read_machine
from .._machine.kernel import isolated_by_kernel
from .._settings.loaders.detect import read_boot
from .._settings.model import Context
from .core.plans import load_plan, settings_of
from .core.protection import isolated_by_plans
from .survey.virtualisation import WantedParts, read_virtualisation

if TYPE_CHECKING:
    from .messages import Description


def describe(context: Context, wanted: WantedParts) -> Description:
    """Read the machine's description. Of its costly parts, only the `wanted` are read, and their code loaded."""
    host = context.host
    plan = load_plan(host, "domain")
    interrupts = context.once("interrupts", lambda: read_interrupts(host))
    description: Description = {
        "machine": read_machine(host),
        "boot": read_boot(host, wanted["boot"]),
        "virtualisation": read_virtualisation(context, plan["settings"] if plan else [], wanted),
        "interfaces": {},
        "other_writers": [],
        "movable_interrupts": count_movable(interrupts),
        "isolated_so_far": sorted(isolated_by_plans(host) or isolated_by_kernel(host)),
        "root": host.root,
    }
    if wanted["cpu_map"]:
        from .survey.cpu_map import read_cpu_map

        description["machine"]["cpu_map"] = read_cpu_map(host, description["machine"], interrupts.values())
    if wanted["speeds"]:
        from .survey.speeds import read_speed_policies

        machine = description["machine"]
        machine["speed_policies"] = list(read_speed_policies(host, machine["online_cpus"]))
    if wanted["interfaces"]:
        from .._machine.devices.network import read_interfaces

        description["interfaces"] = read_interfaces(host)
    if wanted["other_writers"]:
        from .._machine.hand_tuning import read_other_writers

        ours = [word for one in settings_of(load_plan(host, "boot")) if one.kind == "boot" for word in one.value]
        description["other_writers"] = read_other_writers(host, ours)
    return description

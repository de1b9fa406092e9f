"""Device interrupts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ....module_utils._machine.cpus import format_cpus, to_mask
from ....module_utils._machine.folders import ENGINE_FOLDER
from ....module_utils._settings.file import HEADER, digest
from ....module_utils._settings.irq.irqbalance import PINNED, UNIT
from ....module_utils._settings.model import Setting
from ..._options import refuse
from ..model import Inputs, Planned
from ..resolve.engine import can_install, engine_command
from ..settings import listening_unit, own_unit, sysfs, unit

_POLICY = f"{ENGINE_FOLDER}/irqbalance-policy"
_POLICY_SCRIPT = f'#!/bin/sh\n{HEADER}if grep -qsx -- "$2" {PINNED}; then echo ban=true; fi\n'


def _irqbalance(inputs: Inputs, banned: frozenset[int], selectors: list[dict[str, Any]]) -> Iterator[Setting]:
    if inputs.options["rt_irq_balance"] == "off":
        yield unit(UNIT, "off", variable="rt_irq_balance", why="leave interrupts where they are put")
        return
    # SELinux lets irqbalance run no script of ours. Its arguments can do the same, but are rewritten as numbers change.
    by_script = not inputs.machine["selinux"] and can_install(inputs, _POLICY, str(digest(_POLICY_SCRIPT)))
    exemptions = {"policy": _POLICY} if by_script else {"ban_pinned": True, "on_event": True}
    why = "keep irqbalance from moving pinned interrupts"
    if selectors and by_script:
        yield Setting(
            kind="file", target=_POLICY, value=_POLICY_SCRIPT, why=why, variable="rt_irq_pins", options={"mode": 0o755}
        )
    if selectors:
        yield Setting(
            kind="irqbalance_exemptions",
            target="irqbalance exemptions",
            value="pinned interrupts",
            why=why,
            variable="rt_irq_pins",
            options={"pins": selectors},
        )
    if banned or selectors:
        yield Setting(
            kind="irqbalance",
            target="irqbalance",
            value=format_cpus(banned),
            why="keep irqbalance off the isolated CPUs",
            variable="rt_irq_balance",
            options=exemptions if selectors else {},
        )


def plan_irq(inputs: Inputs) -> Planned:
    options = inputs.options
    cpus = inputs.cpus
    spared = options["rt_irq_banned_cpus"]
    banned = cpus.isolated.union(cpus.read("rt_irq_banned_cpus", spared) if spared not in (None, "", []) else ())
    allowed = cpus.usable - banned
    if not allowed:
        raise refuse(
            "rt_irq_banned_cpus", spared, f"no CPU is left for interrupts. Leave out one of {inputs.housekeeping}."
        )
    selectors = [pin.selector for pin in inputs.irq_pins]
    # irqbalance comes first, or it would undo what follows.
    yield from _irqbalance(inputs, banned, selectors)
    if banned:
        why = "start new interrupts on the housekeeping CPUs"
        yield sysfs("/proc/irq/default_smp_affinity", to_mask(allowed), variable="rt_isolated_cpus", why=why, mask=True)
        why = "keep devices from interrupting the isolated CPUs"
        yield Setting(
            kind="irq",
            target="interrupts",
            value=format_cpus(allowed),
            why=why,
            variable="rt_isolated_cpus",
            options={"cpu_bound": True, "but": selectors},
        )
    for pin in inputs.irq_pins:
        choice = {"cpu_bound": True, "only": pin.selector}
        yield Setting(
            kind="irq",
            target=f"interrupts of {pin.title}",
            value=pin.cpus,
            why="serve pinned interrupts on their CPUs",
            variable=pin.variable,
            options=choice,
        )
        if pin.priority:
            yield Setting(
                kind="irq_thread",
                target=f"IRQ threads of {pin.title}",
                value=f"fifo {pin.priority}",
                why="give their threads a priority",
                variable=pin.variable,
                options=choice,
            )
    if inputs.systemd and any(selector.get("of_guest") for selector in selectors):
        yield from own_unit(
            "quietcore-guest-irqs.service",
            listening_unit("Notice the interrupts that guests ask for", engine_command(inputs, "watch-guest-irqs")),
            state="on",
            variable="rt_irq_pins",
            why="pin a guest's interrupts whenever its driver asks for them",
        )

"""Device interrupts."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from ....module_utils._machine.cpus import format_cpus, to_mask
from ....module_utils._machine.folders import ENGINE_FOLDER
from ....module_utils._settings.file import digest
from ....module_utils._settings.irq.irqbalance import PINNED, UNIT
from ....module_utils._settings.model import Setting
from ..._options import refuse
from ..model import Concern, Inputs, IrqPin, Planned
from ..resolve.engine import can_install, engine_command
from ..settings import listening_unit, own_unit, script, setting, sysfs, unit

_POLICY = f"{ENGINE_FOLDER}/irqbalance-policy"
_BAN_IF_PINNED = f'if grep -qsx -- "$2" {PINNED}; then echo ban=true; fi\n'


def _irqbalance(inputs: Inputs, banned: frozenset[int], selectors: list[dict[str, Any]]) -> Iterator[Setting]:
    """Yield the settings that stop irqbalance, or keep it off the banned CPUs and the pinned interrupts."""
    if inputs.options["rt_irq_balance"] == "off":
        yield unit(UNIT, "off", variable="rt_irq_balance", why="leave interrupts where they are put")
        return
    why = "keep irqbalance from moving pinned interrupts"
    policy = script(_POLICY, _BAN_IF_PINNED, variable="rt_irq_pins", why=why)
    # SELinux lets irqbalance run no script of ours. Its arguments can do the same, but are rewritten as numbers change.
    by_script = not inputs.machine["selinux"] and can_install(inputs, _POLICY, str(digest(policy.value)))
    exemptions = {"policy": _POLICY} if by_script else {"ban_pinned": True, "on_event": True}
    if selectors and by_script:
        yield policy
    if selectors:
        target = "irqbalance exemptions"
        yield setting(
            "irqbalance_exemptions", target, "pinned interrupts", variable="rt_irq_pins", why=why, pins=selectors
        )
    if banned or selectors:
        yield setting(
            "irqbalance",
            "irqbalance",
            format_cpus(banned),
            variable="rt_irq_balance",
            why="keep irqbalance off the isolated CPUs",
            **(exemptions if selectors else {}),
        )


def _unpinned_interrupts(allowed: frozenset[int], pinned: list[dict[str, Any]]) -> Iterator[Setting]:
    """Yield the settings that keep new interrupts, and all that are not pinned, on the allowed CPUs."""
    variable = "rt_isolated_cpus"
    yield sysfs(
        "/proc/irq/default_smp_affinity",
        to_mask(allowed),
        variable=variable,
        why="start new interrupts on the housekeeping CPUs",
        mask=True,
    )
    why = "keep devices from interrupting the isolated CPUs"
    yield setting("irq", "interrupts", format_cpus(allowed), variable=variable, why=why, cpu_bound=True, but=pinned)


def _pinned_interrupts(pin: IrqPin) -> Iterator[Setting]:
    """Yield the settings that move a pin's interrupts to its CPUs, and give their threads its priority."""
    of_pin = partial(setting, variable=pin.variable, cpu_bound=True, only=pin.selector)
    yield of_pin("irq", f"interrupts of {pin.title}", pin.cpus, why="serve pinned interrupts on their CPUs")
    if pin.priority:
        target = f"IRQ threads of {pin.title}"
        yield of_pin("irq_thread", target, f"fifo {pin.priority}", why="give their threads a priority")


def plan_irq(inputs: Inputs) -> Planned:
    cpus = inputs.cpus
    spared = inputs.options["rt_irq_banned_cpus"]
    banned = cpus.isolated.union(cpus.read("rt_irq_banned_cpus", spared) if spared not in (None, "", []) else ())
    allowed = cpus.usable - banned
    if not allowed:
        problem = f"no CPU is left for interrupts. Leave out one of {inputs.housekeeping}."
        raise refuse("rt_irq_banned_cpus", spared, problem)
    selectors = [pin.selector for pin in inputs.irq_pins]
    # irqbalance comes first, or it would undo what follows.
    yield from _irqbalance(inputs, banned, selectors)
    if banned:
        yield from _unpinned_interrupts(allowed, selectors)
    for pin in inputs.irq_pins:
        yield from _pinned_interrupts(pin)
    if inputs.systemd and any(selector.get("of_guest") for selector in selectors):
        text = listening_unit("Notice the interrupts that guests ask for", engine_command(inputs, "watch-guest-irqs"))
        why = "pin a guest's interrupts whenever its driver asks for them"
        yield from own_unit("quietcore-guest-irqs.service", text, state="on", variable="rt_irq_pins", why=why)


CONCERN = Concern(plan_irq, roles=("rt_irq",))

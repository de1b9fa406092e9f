"""The runs that systemd starts: at boot, after a device event, and before a service whose packets are marked."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import Any

from ..._errors import RtError
from ..._machine.cpus import format_cpus
from ..._machine.host import Host
from ..._machine.kernel import is_crash_kernel
from ..._machine.locking import lock
from ..._machine.topology import online_cpus
from ..._settings.kinds import PERSISTENT_KINDS
from ..._settings.model import DRIFT, Context, Mode
from ..._settings.values import Values
from ..core import converge
from ..core.concerns import CONCERNS
from ..core.documents import FALLEN_BACK, TRIAL, UNDO, save_refusals, save_set_at_boot
from ..core.held_secrets import hold_secrets
from ..core.items import planned_kinds, work_for
from ..core.plans import Plan, Plans, load_plan, load_plans


def reapply_after_event(host: Host) -> bool:
    """Apply the stored settings that a device event can reset, and return whether all succeeded."""
    from .sockets import drain_events

    drain_events()
    return reapply(host, "event")


def reapply(host: Host, mode: Mode = "boot", only: str = "", allow_disruption: bool = False) -> bool:
    """Apply the stored run-time settings, or `only` one concern's, going on past failures. Return False on any."""
    # Debian saves a dump from the real root, in so little memory that our huge pages would take all of it.
    if is_crash_kernel(host):
        return True
    context = Context(host, mode, allow_disruption=allow_disruption)
    faults: list[str] = []
    in_place: dict[str, tuple[Any, list[str]]] = {}
    with lock(host):
        if mode == "boot" and host.exists(UNDO):
            from . import undo

            undo.undo(host)
        in_force = None
        try:
            in_force = _plans_of_a_trial(context, faults) if host.exists(TRIAL) else None
        except RtError as error:
            faults.append(str(error))
        for concern in [only] if only else [name for name, traits in CONCERNS.items() if not traits.is_persistent]:
            try:
                plan = load_plan(host, concern) if in_force is None else in_force.get(concern)
                faults += _reapply_concern(context, concern, plan, in_place=in_place) if plan else []
            except RtError as error:
                faults.append(str(error))
        if mode == "boot" and in_place:
            save_set_at_boot(host, in_place)
        # A damaged plan is among the faults already, or is one that a boot does not need.
        with suppress(RtError):
            if mode == "boot":
                hold_secrets(host, [*load_plans(host).values(), *(in_force or {}).values()])
        converge.tidy(host)
    for fault in faults:
        print(fault, file=sys.stderr)
    return not faults


def _plans_of_a_trial(context: Context, faults: list[str]) -> Plans | None:
    """Return the plans that a trial boot puts in force, or None. At boot, restore them and add to `faults`."""
    from ..trial.events import Event, handle
    from ..trial.fallback import old_early_plans
    from ..trial.state import read_record

    if context.mode != "boot":
        # After a failed trial, the old plans hold until the next tune.
        return old_early_plans(context.host, read_record(context.host)) if context.host.exists(FALLEN_BACK) else None
    step = handle(context, Event.BOOTED)
    faults += step.unrestored
    return step.in_force


def _reapply_concern(
    context: Context, concern: str, plan: Plan, *, in_place: dict[str, tuple[Any, list[str]]]
) -> list[str]:
    """Apply one concern's run-time settings, return the faults, and add the knobs that hold to `in_place`."""
    faults = []
    for item in work_for(context, {concern: plan}, without=PERSISTENT_KINDS).items:
        setting = item.setting
        on_event = item.kind.on_event or setting.options.get("on_event")
        if not item.wanted or not (item.kind.at_boot if context.mode == "boot" else on_event):
            continue
        online = context.once("online", lambda: format_cpus(online_cpus(context.host)))
        if online != plan["topology"] and {"cpus", "mask", "cpu_bound"} & set(setting.options):
            print(f"skipped {setting.target}: the online CPUs are now {online}. Run tune again.")
            continue
        try:
            if (found := item.compare()).state == DRIFT:
                item.check()
                if converge.converge(context, item, found)["changed"]:
                    print(f"set {setting.target} to {setting.value}")
            if isinstance(item.kind, Values):
                in_place[setting.id] = (setting.value, item.kind.keys_in_place())
        except (RtError, OSError) as error:
            faults.append(f"{setting.target}: {error}")
    save_refusals(context.host, context.refusals)
    return faults


def renew_marks(host: Host) -> None:
    """Load the packet marks again."""
    # For a service that is starting. This takes no lock, since a tune that holds it may be waiting for that start.
    from ..._settings.network.marks import Marks

    for kind in planned_kinds(Context(host, "event"), {"network": load_plan(host, "network")}):
        if kind.record.keys and isinstance(kind, Marks):
            kind.load()

"""The runs that systemd starts: at boot, after a device event, and before a service whose packets are marked."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from ..._errors import RtError
from ..._machine.cpus import format_cpus
from ..._machine.host import Host
from ..._machine.kernel import is_crash_kernel
from ..._machine.locking import lock
from ..._machine.topology import online_cpus
from ..._settings.kinds import OUTLAST_A_BOOT
from ..._settings.model import DRIFT, Context, Mode
from ..._settings.values import Values
from ..core import converge, state
from ..core.items import work_for
from ..core.state import Plan

# All that these set is on disk.
_PERSISTENT_CONCERNS = ("metrics", "tuned", "runtime", *state.BOOTING, "clock", "domain")


def reapply(host: Host, mode: Mode, only: str = "", allow_disruption: bool = False) -> bool:
    """Apply the stored run-time settings, or `only` one concern's.

    One that fails does not stop the others; False says that any did.
    """
    # Debian saves a dump from the real root, in so little memory that our huge pages would take all of it.
    if is_crash_kernel(host):
        return True
    context = Context(host, mode, allow_disruption=allow_disruption)
    faults: list[str] = []
    in_place: dict[str, tuple[Any, list[str]]] = {}
    with lock(host):
        if mode == "boot" and host.exists(state.UNDO):
            from . import undo

            undo.undo(host)
        in_force = None
        try:
            in_force = _plans_of_a_trial(context, faults) if host.exists(state.TRIAL) else None
        except RtError as error:
            faults.append(str(error))
        for concern in [only] if only else (name for name in state.CONCERNS if name not in _PERSISTENT_CONCERNS):
            try:
                plan = state.load_plan(host, concern) if in_force is None else in_force.get(concern)
                faults += _reapply_concern(context, concern, plan, in_place=in_place) if plan else []
            except RtError as error:
                faults.append(str(error))
        if mode == "boot" and in_place:
            state.save_set_at_boot(host, in_place)
        converge.tidy(host)
    for fault in faults:
        print(fault, file=sys.stderr)
    return not faults


def _plans_of_a_trial(context: Context, faults: list[str]) -> Mapping[str, Plan | None] | None:
    """Return the plans that hold in place of the stored ones, if any do. A boot restores them, and adds to `faults`."""
    from ..trial.events import Event, handle
    from ..trial.restoring import plans_after_an_event

    if context.mode != "boot":
        return plans_after_an_event(context)
    step = handle(context, Event.BOOTED)
    faults += step.unrestored
    return step.in_force


def _reapply_concern(
    context: Context, concern: str, plan: Plan, *, in_place: dict[str, tuple[Any, list[str]]]
) -> list[str]:
    """Gives the faults, and adds the knobs that now hold their value to `in_place`."""
    faults = []
    for item in work_for(context, {concern: plan}, without=OUTLAST_A_BOOT).items:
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
                item.kind.check()
                if converge.converge(context, item, found)["changed"]:
                    print(f"set {setting.target} to {setting.value}")
            if isinstance(item.kind, Values):
                in_place[setting.id] = (setting.value, item.kind.keys_in_place())
        except (RtError, OSError) as error:
            faults.append(f"{setting.target}: {error}")
    state.save_refusals(context.host, context.refusals)
    return faults


def renew_marks(host: Host) -> None:
    """Load the packet marks again.

    For a service that is starting. This takes no lock, since a tune that holds it may be waiting for that start.
    """
    from ..._settings.network.marks import Marks

    for item in work_for(Context(host, "event"), {"network": state.load_plan(host, "network")}).items:
        if item.wanted and item.kind.record.keys and isinstance(item.kind, Marks):
            item.kind.load()

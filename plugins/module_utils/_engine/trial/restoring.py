"""The actions that give a boot the tuning which belongs to its arguments: the old one, or after that the new again."""

from __future__ import annotations

from ..._machine.kernel import boot_id
from ..._settings.model import Context
from ..core import state
from . import fallback
from .state import Record, add_to_record, read_record
from .step import Step


def _has_old_files(record: Record) -> bool:
    """Whether an earlier boot has put the old tuning on the disk. 2.0.0 noted only the guests' part of that."""
    return bool(record.get("fell_back") or record.get("late_ones_restored"))


def bring_back_old(step: Step) -> None:
    """Early in a boot without the change, restore the old tuning."""
    host = step.host
    record = read_record(host)
    if "plans" not in record:
        return
    host.replace(state.FALLEN_BACK, "")
    if not record.get("fell_back"):
        add_to_record(host, fell_back=True)
    step.in_force = fallback.old_early_plans(host, record)
    step.unrestored = fallback.restore_at_boot(step.context, step.in_force, fallback.stored_plans(host))


def bring_back_new(step: Step) -> None:
    """Early in a boot with the change, undo what a boot without it has restored."""
    if _has_old_files(record := read_record(step.host)):
        step.in_force = fallback.new_early_plans(step.host, record)
        step.unrestored = fallback.restore_at_boot(step.context, step.in_force, record["plans"])


def _restore_late(step: Step, plans: fallback.Plans) -> bool:
    """Restore what needs TuneD or libvirt, once in a boot. Returns whether all of it was done just now."""
    host = step.host
    record = read_record(host)
    if record.get("late_ones_tried_in") == boot_id(host):
        return False
    add_to_record(host, late_ones_tried_in=boot_id(host))
    known = [record["plans"].get("domain"), state.load_plan(host, "domain")]
    uris = [one["options"]["uri"] for plan in known if plan for one in plan["settings"] if "uri" in one["options"]]
    # Guests have only just started, so moving their threads disturbs nothing yet.
    context = Context(host, "event", allow_disruption=True, hold_guests=True, uri=next(iter(uris), Context.uri))
    faults = fallback.restore(context, {name: plan for name, plan in plans.items() if name in fallback.LATE})
    for fault in faults:
        print(fault)
    return not faults


def fall_back_late(step: Step) -> None:
    """Finish `bring_back_old`, unless a tune has ended the fallback since."""
    record = read_record(step.host)
    if step.host.exists(state.FALLEN_BACK):
        why = record.get("fault") or "see the boot before"
        print(f"a trial boot was abandoned, and the old tuning is back: {why}")
        if _restore_late(step, record["plans"]):
            add_to_record(step.host, late_ones_restored=True)


def bring_back_late(step: Step) -> None:
    """Finish `bring_back_new`."""
    if _has_old_files(read_record(step.host)) and _restore_late(step, fallback.stored_plans(step.host)):
        add_to_record(step.host, fell_back=False, late_ones_restored=False)


def end_fallback(step: Step) -> None:
    """Note that a tune applies the new plans again, and keep the old ones that a later trial will need."""
    host = step.host
    fallback.note_replaced(host, step.plans)
    if host.exists(state.FALLEN_BACK):
        host.remove(state.FALLEN_BACK)
    if _has_old_files(read_record(host)):
        add_to_record(host, fell_back=False, late_ones_restored=False)


def plans_after_an_event(context: Context) -> fallback.Plans | None:
    """Return the old plans while they hold in this boot, which is until the next tune."""
    host = context.host
    return fallback.old_early_plans(host, read_record(host)) if host.exists(state.FALLEN_BACK) else None

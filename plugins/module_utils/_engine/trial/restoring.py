"""The actions that give a boot the tuning which belongs to its kernel arguments, old or new."""

from __future__ import annotations

from ..._machine.kernel import boot_id
from ..._settings.model import Context
from ..core.concerns import CONCERNS
from ..core.markers import FALLEN_BACK
from ..core.state import Plans, load_plan, settings_of
from . import fallback
from .state import TrialRecord, add_to_record, read_record
from .step import Step


def _has_old_files(record: TrialRecord) -> bool:
    """Return whether an earlier boot has put the tuning from before the trial back on the disk.

    2.0.0 noted only the guests' part of that.
    """
    return bool(record.get("fell_back") or record.get("late_ones_restored"))


def bring_back_old(step: Step) -> None:
    """Restore the old tuning, early in a boot that has returned from a failed trial."""
    host = step.host
    record = read_record(host)
    if "plans" not in record:
        return
    host.replace(FALLEN_BACK, "")
    if not record.get("fell_back"):
        add_to_record(host, fell_back=True)
    step.in_force = fallback.old_early_plans(host, record)
    step.unrestored = fallback.restore_at_boot(step.context, step.in_force, fallback.stored_plans(host))


def bring_back_new(step: Step) -> None:
    """Apply the new tuning again, early in a trial boot, if an earlier boot has restored the old tuning."""
    if _has_old_files(record := read_record(step.host)):
        step.in_force = fallback.new_early_plans(step.host, record)
        step.unrestored = fallback.restore_at_boot(step.context, step.in_force, record["plans"])


def _restore_late(step: Step, plans: Plans) -> bool:
    """Restore the plans that need TuneD or libvirt, once in a boot, and return whether this call restored all."""
    host = step.host
    record = read_record(host)
    if record.get("late_ones_tried_in") == boot_id(host):
        return False
    add_to_record(host, late_ones_tried_in=boot_id(host))
    known = [record["plans"].get("domain"), load_plan(host, "domain")]
    uris = [one.options["uri"] for plan in known for one in settings_of(plan) if "uri" in one.options]
    # Guests have only just started, so moving their threads disturbs nothing yet.
    context = Context(host, "event", allow_disruption=True, hold_guests=True, uri=next(iter(uris), Context.uri))
    faults = fallback.restore(context, {name: plan for name, plan in plans.items() if CONCERNS[name].needs_daemon})
    for fault in faults:
        print(fault)
    return not faults


def fall_back_late(step: Step) -> None:
    """After a failed trial, restore the old plans that need TuneD or libvirt, unless a tune has run since."""
    record = read_record(step.host)
    if step.host.exists(FALLEN_BACK):
        why = record.get("fault") or "see the boot before"
        print(f"a trial boot was abandoned, and the old tuning is back: {why}")
        if _restore_late(step, record["plans"]):
            add_to_record(step.host, late_ones_restored=True)


def bring_back_late(step: Step) -> None:
    """In a trial boot, apply the new plans that need TuneD or libvirt, if an earlier boot restored the old."""
    if _has_old_files(read_record(step.host)) and _restore_late(step, fallback.stored_plans(step.host)):
        add_to_record(step.host, fell_back=False, late_ones_restored=False)


def end_fallback(step: Step) -> None:
    """Note that a tune applies the new plans again, and keep the old ones that a later trial will need."""
    host = step.host
    fallback.note_replaced(host, step.plans)
    if host.exists(FALLEN_BACK):
        host.remove(FALLEN_BACK)
    if _has_old_files(read_record(host)):
        add_to_record(host, fell_back=False, late_ones_restored=False)


def plans_after_an_event(context: Context) -> Plans | None:
    """Return the plans from before a failed trial, which hold in this boot until the next tune, or else None."""
    host = context.host
    return fallback.old_early_plans(host, read_record(host)) if host.exists(FALLEN_BACK) else None

"""A boot that returns from a trial has the old kernel arguments, so it gets the old tuning with them.

The stored plans stay the new ones, which the next trial needs. The trial's record holds the old.
"""

from __future__ import annotations

import json
from contextlib import suppress

from ..._errors import RtError
from ..._machine.cpus import kernel_cpus
from ..._machine.folders import RUN
from ..._machine.host import Host
from ..._machine.kernel import boot_id, isolated_by_kernel
from ..._machine.threads import all_threads, allowed_cpus
from ..._machine.topology import CPU, online_cpus
from ..._settings.model import DRIFT, Context
from ..core import converge
from ..core.concerns import CONCERNS
from ..core.documents import FALLEN_BACK, reading, save_refusals
from ..core.items import Item, work_for
from ..core.plans import Plan, Plans, load_plan, settings_of
from .state import EventStep, TrialRecord, add_to_record, read_record

_REPLACED = f"{RUN}/replaced-plans.json"


def _replaced(host: Host) -> dict[str, Plan | None]:
    """Return the plans that this boot has replaced with plans for other isolated CPUs."""
    with reading(_REPLACED, "Delete it."):
        return dict(json.loads(host.read(_REPLACED) or "{}"))


def _fits_this_boot(host: Host, plan: Plan | None) -> bool:
    """Return whether a plan names the CPUs that the running kernel isolates, or does not depend on them."""
    isolated = plan and plan["isolated"]
    return isolated is None or kernel_cpus(str(isolated)) == isolated_by_kernel(host)


def stored_plans(host: Host) -> dict[str, Plan | None]:
    """Return the stored plans of the concerns that a boot can restore after a failed trial."""
    return {name: load_plan(host, name) for name, traits in CONCERNS.items() if traits.is_restored}


def replaced_plans(host: Host, boot: Plan | None) -> dict[str, Plan | None]:
    """Return the plans that suit this boot and were replaced during it, if the next boot isolates other CPUs."""
    isolated = [one.options["argument"] for one in settings_of(boot) if one.target == f"{CPU}/isolated"]
    if not isolated or kernel_cpus(isolated[0]) == isolated_by_kernel(host):
        return {}
    return {name: plan for name, plan in _replaced(host).items() if _fits_this_boot(host, plan)}


def _early_plans(plans: Plans, others: Plans, guests_follow_others: bool) -> Plans:
    """Return the plans that can be applied early in a boot, since they need neither TuneD nor libvirt."""
    # Guests start before their definitions can be changed, so in that boot they keep the pages, the VFs and the
    # AppArmor rule of `others`.
    early = {name: plan for name, plan in plans.items() if not CONCERNS[name].needs_daemon}
    if guests_follow_others and plans.get("domain") != others.get("domain"):
        early.update({name: others.get(name) for name, traits in CONCERNS.items() if traits.supplies_guests})
    return early


def old_early_plans(host: Host, record: TrialRecord) -> Plans:
    """Return the plans from before the trial that can be applied early in a boot."""
    return _early_plans(record["plans"], stored_plans(host), not record.get("late_ones_restored"))


def _is_left_alone(item: Item) -> bool:
    """Return whether a restore skips the setting: packages, stopping TuneD, and guests that never ran."""
    if item.setting.kind == "domain":
        from ..._settings.guests.domain_creation import UNSTARTED

        # No guest is created, and a guest that waits for its first start goes on waiting.
        return UNSTARTED in item.kind.record.keys or item.compare().activity == "absent"
    return item.setting.kind == "packages" or (item.concern == "tuned" and item.wanted)


def restore(context: Context, plans: Plans) -> list[str]:
    """Bring the host in line with the plans, and return a message for each failure. The caller holds the lock."""
    faults = []
    for item in work_for(context, plans).items:
        try:
            if not _is_left_alone(item) and (found := item.compare()).state == DRIFT:
                item.check()
                converge.converge(context, item, found)
        except (RtError, OSError) as error:
            faults.append(f"{item.setting.target}: {error}")
    with suppress(RtError):
        context.reload_units()
    save_refusals(context.host, context.refusals)
    converge.tidy(context.host)
    return faults


def _cpus_of_systemd_services(plan: Plan | None) -> set[int]:
    return next((kernel_cpus(one.value) for one in settings_of(plan) if one.kind == "systemd_affinity"), set())


def restore_at_boot(context: Context, plans: Plans, on_disk: Plans) -> list[str]:
    """Apply `plans` in place of `on_disk` at boot, move started services to their CPUs, and return the failures."""
    host = context.host
    started_on = allowed_cpus(host, "/proc/1")
    faults = restore(context, plans)
    wanted = _cpus_of_systemd_services(plans.get("scheduler")) or online_cpus(host) - isolated_by_kernel(host)
    if started_on != wanted and started_on == _cpus_of_systemd_services(on_disk.get("scheduler")) != set():
        # The second round finds what was started during the first.
        for _round in range(2):
            for _process, folder, thread in all_threads(host):
                if not thread.in_kernel and allowed_cpus(host, folder) == started_on:
                    with suppress(ProcessLookupError):
                        host.set_affinity(thread.id, wanted)
    return faults


def _has_old_files(record: TrialRecord) -> bool:
    """Return whether an earlier boot has put the pre-trial tuning back on disk. 2.0.0 noted only the guests' part."""
    return bool(record.get("fell_back") or record.get("late_ones_restored"))


def bring_back_old(step: EventStep) -> None:
    """Restore the old tuning, early in a boot that has returned from a failed trial."""
    host = step.host
    record = read_record(host)
    if "plans" not in record:
        return
    host.replace(FALLEN_BACK, "")
    if not record.get("fell_back"):
        add_to_record(host, fell_back=True)
    step.in_force = old_early_plans(host, record)
    step.unrestored = restore_at_boot(step.context, step.in_force, stored_plans(host))


def bring_back_new(step: EventStep) -> None:
    """Apply the new tuning again, early in a trial boot, if an earlier boot has restored the old tuning."""
    if _has_old_files(record := read_record(step.host)):
        step.in_force = _early_plans(stored_plans(step.host), record["plans"], bool(record.get("late_ones_restored")))
        step.unrestored = restore_at_boot(step.context, step.in_force, record["plans"])


def _restore_late(step: EventStep, plans: Plans) -> bool:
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
    faults = restore(context, {name: plan for name, plan in plans.items() if CONCERNS[name].needs_daemon})
    for fault in faults:
        print(fault)
    return not faults


def fall_back_late(step: EventStep) -> None:
    """After a failed trial, restore the old plans that need TuneD or libvirt, unless a tune has run since."""
    record = read_record(step.host)
    if step.host.exists(FALLEN_BACK):
        why = record.get("fault") or "see the boot before"
        print(f"a trial boot was abandoned, and the old tuning is back: {why}")
        if _restore_late(step, record["plans"]):
            add_to_record(step.host, late_ones_restored=True)


def bring_back_late(step: EventStep) -> None:
    """In a trial boot, apply the new plans that need TuneD or libvirt, if an earlier boot restored the old."""
    if _has_old_files(read_record(step.host)) and _restore_late(step, stored_plans(step.host)):
        add_to_record(step.host, fell_back=False, late_ones_restored=False)


def end_fallback(step: EventStep) -> None:
    """Note that a tune applies the new plans again, and keep the old ones that a later trial will need."""
    host = step.host
    # A role can come before rt_boot, and its plan for this boot's isolated CPUs would be gone when the trial begins.
    replaced = _replaced(host)
    unfit = [name for name, plan in step.plans.items() if name not in replaced and not _fits_this_boot(host, plan)]
    if (news := {name: load_plan(host, name) for name in unfit}) and not host.in_container:
        host.replace(_REPLACED, json.dumps({**replaced, **news}), 0o600)
    if host.exists(FALLEN_BACK):
        host.remove(FALLEN_BACK)
    if _has_old_files(read_record(host)):
        add_to_record(host, fell_back=False, late_ones_restored=False)

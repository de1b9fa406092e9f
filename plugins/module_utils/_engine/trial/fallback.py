"""A boot that returns from a trial has the old kernel arguments, so it gets the old tuning with them.

The stored plans stay the new ones, which the next trial needs. The trial's record holds the old.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ..._errors import RtError
from ..._machine.cpus import kernel_cpus
from ..._machine.folders import RUN
from ..._machine.host import Host
from ..._machine.threads import all_threads, allowed_cpus
from ..._machine.topology import CPU, online_cpus
from ..._settings.model import DRIFT, Context
from ..core import converge
from ..core.boot_notes import save_refusals
from ..core.concerns import CONCERNS
from ..core.documents import reading
from ..core.items import Item, work_for
from ..core.protection import isolated_by_kernel
from ..core.state import Plan, Plans, load_plan, settings_of

_REPLACED = f"{RUN}/replaced-plans.json"


def _replaced(host: Host) -> dict[str, Plan | None]:
    """Return the plans that this boot has replaced with plans for other isolated CPUs."""
    with reading(_REPLACED, "Delete it."):
        return dict(json.loads(host.read(_REPLACED) or "{}"))


def _fits_this_boot(host: Host, plan: Plan | None) -> bool:
    """Return whether a plan names the CPUs that the running kernel isolates, or does not depend on them."""
    isolated = plan and plan["isolated"]
    return isolated is None or kernel_cpus(str(isolated)) == isolated_by_kernel(host)


def note_replaced(host: Host, plans: Plans) -> None:
    """Save each stored plan that is about to be replaced by a plan for other CPUs than this boot isolates.

    A role can come before rt_boot, and its old plan would then be gone when the trial begins.
    """
    replaced = _replaced(host)
    news = {
        name: load_plan(host, name) for name in plans if name not in replaced and not _fits_this_boot(host, plans[name])
    }
    if news and not host.in_container:
        host.replace(_REPLACED, json.dumps({**replaced, **news}), 0o600)


def stored_plans(host: Host) -> dict[str, Plan | None]:
    """Return the stored plans of the concerns that a boot can restore after a failed trial."""
    return {name: load_plan(host, name) for name, traits in CONCERNS.items() if traits.is_restored}


def replaced_plans(host: Host, boot: Plan | None) -> dict[str, Plan | None]:
    """Return the plans that suit this boot and were replaced during it, if the next boot isolates other CPUs."""
    isolated = [one.value for one in settings_of(boot) if one.target == f"{CPU}/isolated"]
    if not isolated or kernel_cpus(isolated[0]) == isolated_by_kernel(host):
        return {}
    return {name: plan for name, plan in _replaced(host).items() if _fits_this_boot(host, plan)}


def _early_plans(plans: Plans, others: Plans, guests_follow_others: bool) -> Plans:
    """Return the plans that can be applied early in a boot, since they need neither TuneD nor libvirt.

    Guests start before their definitions can be changed, so in that boot they keep the pages, the VFs and the
    AppArmor rule of `others`.
    """
    early = {name: plan for name, plan in plans.items() if not CONCERNS[name].needs_daemon}
    if guests_follow_others and plans.get("domain") != others.get("domain"):
        early.update({name: others.get(name) for name, traits in CONCERNS.items() if traits.supplies_guests})
    return early


def old_early_plans(host: Host, record: Mapping[str, Any]) -> Plans:
    """Return the plans from before the trial that can be applied early in a boot."""
    return _early_plans(record["plans"], stored_plans(host), not record.get("late_ones_restored"))


def new_early_plans(host: Host, record: Mapping[str, Any]) -> Plans:
    """Return the plans on trial that can be applied early in a boot."""
    return _early_plans(stored_plans(host), record["plans"], bool(record.get("late_ones_restored")))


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


def _service_cpus(plan: Plan | None) -> set[int]:
    """Return the CPUs to which a plan confines systemd's services, if any."""
    return next((kernel_cpus(one.value) for one in settings_of(plan) if one.kind == "systemd_affinity"), set())


def restore_at_boot(context: Context, plans: Plans, on_disk: Plans) -> list[str]:
    """Apply `plans` in place of `on_disk` at boot, move started services to their CPUs, and return the failures."""
    host = context.host
    started_on = allowed_cpus(host, "/proc/1")
    faults = restore(context, plans)
    wanted = _service_cpus(plans.get("scheduler")) or online_cpus(host) - isolated_by_kernel(host)
    if started_on != wanted and started_on == _service_cpus(on_disk.get("scheduler")) != set():
        # The second round finds what was started during the first.
        for _round in range(2):
            for _process, folder, thread in all_threads(host):
                if not thread.in_kernel and allowed_cpus(host, folder) == started_on:
                    with suppress(ProcessLookupError):
                        host.set_affinity(thread.id, wanted)
    return faults

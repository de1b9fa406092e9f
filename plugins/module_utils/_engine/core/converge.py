"""Compare plans with a machine, and apply what differs. A concern whose plan is None is reverted."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

from ..._errors import RtError
from ..._machine.folders import ORIGINALS, PLANS, RUN
from ..._machine.host import Host
from ..._machine.locking import lock
from ..._settings.model import DRIFT, KEPT, OK, PENDING, UNKNOWN, Context, Finding
from . import protection
from .documents import save_refusals
from .held_secrets import hold_secrets
from .items import Item, Work, work_for, working_on
from .ledger import Ledger, recorded_concerns
from .overlaps import refuse_overlaps
from .plans import Plans, load_plans, save_plan, settings_of
from .rows import Row


def compare(context: Context, plans: Plans) -> list[Row]:
    """Compare each planned setting with the machine, read-only. Outside an audit, raise what would stop an apply."""
    work = work_for(context, plans)
    compared = [(item, item.compare()) for item in work.items]
    if context.mode != "audit":
        _check(context, work, [item for item, finding in compared if finding.state == DRIFT])
    else:
        _note_stored(context, compared)
    return [item.row(finding) for item, finding in compared] + work.rows


def _note_stored(context: Context, compared: list[tuple[Item, Finding]]) -> None:
    """For an audit, add to each finding the value that the next boot will set, from the stored plan."""
    stored = {one.id: one.value for plan in load_plans(context.host).values() for one in settings_of(plan)}
    for item, finding in compared:
        setting = item.setting
        if item.wanted and item.kind.at_boot and finding.stored is None:
            if stored.get(setting.id) == setting.value:
                finding.stored = finding.wanted
            else:
                finding.stored = str(stored.get(setting.id, "not stored"))
                finding.wanted = finding.wanted if item.kind.setting is setting else str(setting.value)
                finding.state = DRIFT if finding.state in (OK, UNKNOWN) else finding.state


def _check(context: Context, work: Work, differing: list[Item]) -> None:
    """Raise an error, before any write, if a differing setting cannot be applied or reverted."""
    for item in differing:
        with working_on(context.host, item.setting):
            item.check()
    if any(item.wanted for item in differing):
        refuse_overlaps(work.wanted_kinds())
        context.host.require_room(PLANS, 256)
        context.host.require_room(ORIGINALS, 1024)


def apply(
    context: Context,
    plans: Plans,
    rows: list[Row],
    later: Sequence[str] = (),
    before_writing: Callable[[list[Item]], object] | None = None,
) -> None:
    """Store these plans, and apply or revert what differs.

    Appends to `rows` as it goes, so that a failure still shows what was changed before it.

    The concerns in `later` are checked and stored, but only compared. `before_writing` is given the settings that
    will change. It must not plan with this context, which holds what these plans protect.
    """
    host = context.host
    with lock(host):
        stored = load_plans(host)
        work = work_for(context, plans)
        differing = [item for item in work.items if item.compare().state == DRIFT]
        _check(context, work, differing)
        for ledger in {*work.rebuilt_ledgers, *(item.ledger for item in work.items if item.ledger.is_outdated)}:
            ledger.save()
        if before_writing:
            before_writing(differing)
        protection.remember(context, plans)
        hold_secrets(host, plans.values())
        for concern, plan in plans.items():
            if plan is None or plan != stored.get(concern):
                save_plan(host, concern, plan)
        try:
            for item in work.items:
                rows.append(item.row(item.compare()) if item.concern in later else converge(context, item))
        finally:
            save_refusals(host, context.refusals)
        rows += work.rows
        context.reload_units()
        tidy(host)
        if not any(plans.values()) and not load_plans(host) and not recorded_concerns(host):
            host.remove_tree(RUN)


def tidy(host: Host) -> None:
    """Clean our folders after a run that wrote, under the lock: merge journals, and remove drafts and empty folders."""
    for name in host.names(ORIGINALS):
        if name.endswith(".journal"):
            Ledger(host, name.removesuffix(".journal")).write_whole()
    for folder in (PLANS, ORIGINALS):
        host.discard_drafts(folder)
        host.remove_if_empty(folder)
    host.remove_emptied_folders()


def converge(context: Context, item: Item, found: Finding | None = None) -> Row:
    """Apply or revert one setting if it differs, and return its row. `found` spares a new comparison."""
    before = found or item.compare()
    if before.state != DRIFT:
        return item.row(before)
    with working_on(context.host, item.setting):
        return _apply(context, item, before) if item.wanted else _revert(context, item)


def _apply(context: Context, item: Item, before: Finding) -> Row:
    """Apply one setting, check that it took effect, and return its row."""
    item.kind.apply()
    if not item.kind.self_contained:
        context.changed()
    after = item.compare()
    if after.state == DRIFT:
        raise RtError(
            f"{item.setting.target} reads {after.running or after.stored} after being set to {after.wanted}. "
            f"{after.note or 'Something else is changing it'}. Stop that, or add it to rt_skip."
        )
    before.diff = before.diff and item.kind.applied_diff(before.diff)
    # A write that the kernel turned down changed nothing.
    is_as_before = item.kind.was_turned_down or after.running in (None, before.running)
    untouched = after.state not in (OK, PENDING) and is_as_before and not before.diff
    return item.row(after, None if untouched else before)


def _revert(context: Context, item: Item) -> Row:
    """Put one setting back as it was found, drop its record, and return its row."""
    host = context.host
    for folder in {os.path.dirname(host.resolve(path)) for path in item.kind.files()}:
        host.discard_drafts(folder)
    writes = host.writes
    finding = item.kind.revert()
    if not item.kind.self_contained:
        context.changed()
    wrote = host.writes != writes
    if not finding.needs:
        item.ledger.forget_originals(item.setting)
    if finding.state == KEPT and not finding.note:
        finding.note = "someone else has changed it since, so it stays"
    return item.row(finding, Finding(DRIFT) if wrote or finding.state == OK else None)

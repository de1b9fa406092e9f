"""A plan's settings, each joined to its record and to the code for its kind."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache

from ..._errors import UNEXPECTED, RtError
from ..._machine import relief
from ..._machine.cpus import format_cpus, kernel_cpus
from ..._machine.host import Host
from ..._machine.threads import Thread
from ..._settings.kinds import kind_for
from ..._settings.model import DRIFT, OK, PENDING, UNSUPPORTED, Context, Finding, Kind, Record, Setting
from ..._settings.values import summarise
from . import protection
from .concerns import CONCERNS, ISOLATING_CONCERNS
from .documents import load_refusals, unexpected
from .ledger import Ledger
from .overlaps import give_way, hand_over
from .plans import Plans, load_plan, settings_of
from .rows import Row, row_of


@contextmanager
def working_on(host: Host, setting: Setting) -> Iterator[None]:
    """Turn an unexpected error into an RtError that names the setting, so that a boot can go on with the others."""
    # Only a setting's own kind knows what its stored value must look like, and finds out by using it.
    try:
        yield
    except UNEXPECTED as error:
        raise RtError(f"{setting.target}: {unexpected(host, error)}") from error


@dataclass
class Item:
    """One setting on one machine, with its record and its kind. Unless `wanted`, it is no longer planned."""

    concern: str
    # As it was planned. `kind.setting` is the same, narrowed to spare the protected CPUs.
    setting: Setting
    ledger: Ledger
    kind: Kind
    wanted: bool
    pollers: Callable[[], list[Thread]]

    def compare(self) -> Finding:
        with working_on(self.kind.host, self.setting):
            if not self.wanted:
                if (cpus := self.kind.context.still_protected) and protection.is_protective(self.setting):
                    return Finding(OK, "as it was found", note=f"it stays while CPU {format_cpus(cpus)} is protected")
                finding = Finding(DRIFT, "as it was found", note="no longer planned, so tune puts it back")
            elif self.kind.kernel_wide and self.kind.host.in_container:
                return Finding(UNSUPPORTED, str(self.setting.value), note="kernel-wide, so skipped in a container")
            else:
                finding = self.kind.compare()
            return self._defer_if_stuck(finding) if finding.state == DRIFT else finding

    def check(self) -> None:
        """Raise an error if the setting cannot be applied or, if it is no longer planned, reverted."""
        (self.kind.check if self.wanted else self.kind.check_revert)()

    def _defer_if_stuck(self, finding: Finding) -> Finding:
        """Turn a drift into a pending finding if the change would hang behind a thread that never sleeps."""
        context = self.kind.context
        if context.mode != "tune" or context.allow_disruption or not self.kind.waits_for_every_cpu():
            return finding
        if not (pollers := [one for one in self.pollers() if relief.starves_the_kernel(context.host, one)]):
            return finding
        if self.wanted and self.kind.leave_wait_to_boot():
            return self.kind.compare()
        note = (
            f"changing it waits for every CPU, and would have to interrupt "
            f"{summarise(f'{one.name} on CPU {one.cpu}' for one in pollers)}, which never sleeps. "
            "Stop that, or add -e rt_allow_disruption=true"
        )
        return replace(finding, state=PENDING, needs="user", note=note, diff=None)

    def row(self, finding: Finding, before: Finding | None = None) -> Row:
        """Return the row that reports a finding. `before` is the finding from before this run changed the setting."""
        row = row_of(self.concern, self.setting, finding)
        row["reverting"] = not self.wanted
        if before:
            row.update({"changed": True, "was": before.running or before.stored, "diff": before.diff})
        return row


@dataclass
class Work:
    # First what must be undone, last change first; then what is wanted.
    items: list[Item]
    # Findings that belong to no one setting.
    rows: list[Row]
    # The ledgers with records that were rebuilt from the machine, and are not yet saved.
    rebuilt_ledgers: list[Ledger]

    def wanted_kinds(self) -> list[tuple[str, Kind]]:
        """Return the concern and the Kind object of each planned setting."""
        return [(item.concern, item.kind) for item in self.items if item.wanted]


def work_for(context: Context, plans: Plans, without: Collection[str] = ()) -> Work:
    """List the settings to revert and to apply for the plans, skipping the kinds in `without` and their modules."""
    host = context.host
    work = Work([], _protect_cpus(context, plans), [])
    unwanted: list[Item] = []
    pollers = cache(lambda: [] if host.in_container else relief.find_pollers(host))

    def make_item(concern: str, ledger: Ledger, setting: Setting, wanted: bool) -> Item:
        with working_on(context.host, setting):
            now = protection.narrowed(setting, context.still_protected) if wanted else setting
        kind = kind_for(context, now, ledger.record(setting))
        return Item(concern, setting, ledger, kind, wanted=wanted, pollers=pollers)

    for concern in (name for name in CONCERNS if name in plans):
        ledger = Ledger(host, concern)
        settings = [one for one in settings_of(plans[concern]) if one.kind not in without]
        if context.mode in ("tune", "audit") and _rebuild_records(context, concern, ledger=ledger, wanted=settings):
            work.rebuilt_ledgers.append(ledger)
        planned = {setting.id for setting in settings}
        dropped = [one for one in ledger.settings() if one.id not in planned and one.kind not in without]
        unwanted += [make_item(concern, ledger, one, False) for one in dropped]
        work.items += [make_item(concern, ledger, one, True) for one in settings]
    context.planned = [one.setting for one in work.items]
    context.refusals = load_refusals(host)
    context.changed()
    give_way(work.wanted_kinds())
    hand_over(work.wanted_kinds())
    work.items[:0] = reversed(unwanted)
    return work


def planned_kinds(context: Context, plans: Plans) -> list[Kind]:
    """Return the Kind object, which compares and applies it, for each setting of the plans."""
    return [item.kind for item in work_for(context, plans).items if item.wanted]


def _protect_cpus(context: Context, plans: Plans) -> list[Row]:
    """Set the context's protected CPUs, which have left the isolated set, and return the row that reports them."""
    context.still_protected = frozenset()
    for concern in ISOLATING_CONCERNS:
        if (plan := plans.get(concern)) and (isolated := plan["isolated"]) is not None:
            context.still_protected, finding = protection.find_protection(context, kernel_cpus(str(isolated)))
            return [row_of(concern, protection.SETTING, finding)] if finding else []
    return []


def _rebuild_records(context: Context, concern: str, ledger: Ledger, wanted: list[Setting]) -> bool:
    """Rebuild the missing records of settings that we have visibly applied, and return whether there were any."""
    stored = {one.id: one for one in settings_of(load_plan(context.host, concern))}
    any_found = False
    for setting in {**{one.id: one for one in wanted}, **stored}.values():
        if ledger.has_originals(setting):
            continue
        record = Record(ledger.record(setting).keys, save=lambda: None)
        with working_on(context.host, setting):
            record.remember(kind_for(context, setting, record).recognise(setting.id in stored))
        any_found |= bool(record.keys)
    return any_found

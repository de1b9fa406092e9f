"""A libvirt domain. The value is its tuning, as the rt_domain module takes it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, TypedDict, cast

from ..._domain import cache, create
from ..._domain.document import Document, element
from ..._domain.hypervisor import can_pin_live
from ..._domain.origin import DISKS
from ..._domain.power import Entry, Power, set_autostart
from ..._domain.recovery import Changes
from ..._domain.tuning import Tuning, differences, xml_before_and_after
from ..._errors import RtError
from ..._machine.folders import ORIGINALS
from ..file import text_diff
from ..model import DRIFT, KEPT, OK, PENDING, UNSUPPORTED, Diff, Finding, Kind, Setting, domain_name, out_of_reach
from .domain_access import connect, documents, require
from .domain_creation import UNSTARTED, check_image, create_domain
from .domain_functions import GuestFunctions
from .domain_slots import DomainSlots, SlotChanges, slot_names
from .domain_threads import stray_threads_finding

# The record's key for libvirt's autostart flag.
_AUTOSTART = "(autostart)"


class DomainOptions(TypedDict, total=False):
    # The guest's placement, as the fields of the planner's Guest, and in words.
    guest: dict[str, Any]
    layout: str
    # None leaves the flag as it is.
    autostart: bool | None
    uri: str
    # How to create the domain if it is absent. Empty where it is not to be created.
    source: dict[str, Any]
    # The last `source` that it had, where it has none now.
    former_source: dict[str, Any]
    # The user's rt_domain_tasks may be what makes room for its shares of a cache.
    cache_may_come: bool
    # If it is created, its CPU is to show the TSC_ADJUST register.
    keeps_tsc_adjust: bool
    # It has left rt_domains, and keeps its tuning.
    unlisted: bool


def new_domain_diff(setting: Setting, xml: str = "") -> Diff:
    """Return the diff that tuning would make to a domain that cannot be read. `xml` is the user's, if at hand."""
    bare = element("domain", element("vcpu", str(setting.options["guest"]["vcpus"])))
    changes = differences(Document(xml or bare), setting.value)
    before, after = xml_before_and_after(domain_name(setting.target), changes)
    return text_diff(setting.target, before if xml else "", after)


class Domain(Kind):
    """Create a libvirt domain if it is absent, tune its XML, and bring the running guest in line, given consent."""

    self_contained = True

    @property
    def options(self) -> DomainOptions:
        return cast("DomainOptions", self.setting.options)

    @property
    def name(self) -> str:
        return domain_name(self.setting.target)

    def _exists(self) -> bool:
        hypervisor = connect(self.context)
        return hypervisor is not None and hypervisor.has(self.name)

    @cached_property
    def _functions(self) -> GuestFunctions:
        return GuestFunctions(self.context, self.setting)

    @cached_property
    def _slots(self) -> DomainSlots:
        return DomainSlots(self.record, self._functions)

    @property
    def tuning(self) -> Tuning:
        """Return the domain's planned tuning, with the VFs that can be passed through now."""
        return {**self.setting.value, "nics": self._functions.usable()}

    def _may_update_live(self, behind: SlotChanges) -> bool:
        """Return whether the user's consent lets any of these changes reach the running guest."""
        pinnable = any(can_pin_live(slot) and wanted for slot, (_actual, wanted) in behind.items())
        return self.context.allow_guest_restart or (self.context.allow_disruption and pinnable)

    def _autostart_differs(self) -> bool:
        return self.options["autostart"] not in (None, require(self.context).autostart(self.name))

    def _has_missed_its_start(self) -> bool:
        """Return whether the guest failed to start with the host, as after a power cut, and may be started now."""
        hypervisor = require(self.context)
        may_start = not (self.context.hold_guests or self.host.in_container)
        return may_start and hypervisor.has_failed_to_start(self.name) and hypervisor.autostart(self.name)

    def compare(self) -> Finding:
        wanted = self.options["layout"]
        if not self._exists():
            absent = Finding(DRIFT, wanted, stored="absent", activity="absent")
            if self.options["source"]:
                return replace(absent, note="it is created", diff=new_domain_diff(self.setting))
            return replace(
                absent, state=PENDING, note="it is absent. Define it, or give it xml or an image", needs="user"
            )
        stored, live = documents(self.context, self.name)
        in_place = Finding(
            OK, wanted, "running" if live else "shut off", wanted, activity="running" if live else "stopped"
        )
        if changes := self._slots.changes(stored, self.tuning):
            diff = text_diff(self.setting.target, *xml_before_and_after(self.name, changes))
            return replace(in_place, state=DRIFT, running=None, stored=f"other {slot_names(changes)}", diff=diff)
        return self._compare_running(live, in_place)

    def _compare_running(self, live: Document | None, in_place: Finding) -> Finding:
        """Return the finding for a domain whose definition is right: `in_place`, unless it runs otherwise."""
        is_unstarted = UNSTARTED in self.record.keys
        if is_unstarted and self.host.in_container:
            return replace(in_place, state=UNSUPPORTED, running=None, note="defined, but a container starts no guest")
        if self._functions.awaited():
            return replace(in_place, state=PENDING, note=self._functions.why_awaited(), needs="user")
        if is_unstarted and self.context.hold_guests:
            return replace(in_place, state=PENDING, note="it first starts once the host is tuned", needs="reboot")
        if is_unstarted:
            return replace(in_place, state=DRIFT, running="never started")
        if self._autostart_differs():
            return replace(in_place, state=DRIFT, running=None, stored="other autostart")
        if not live and self._has_missed_its_start():
            return replace(in_place, state=DRIFT, running="failed to start")
        if live and (behind := self._slots.changes(live, self.tuning)):
            finding = replace(in_place, running=f"other {slot_names(behind)}", needs="restart")
            return replace(finding, state=DRIFT if self._may_update_live(behind) else PENDING)
        if live and (conflict := stray_threads_finding(self.context, self.options["guest"], in_place)):
            return conflict
        if self.options.get("unlisted"):
            note = "it has left rt_domains, but keeps its tuning and huge pages. "
            return replace(in_place, note=f"{note}List it with state: unmanaged to release them")
        if not live and not self.host.in_container and require(self.context).autostart(self.name):
            note = "it should start with the host, and is shut off. Start it, or give it autostart: false"
            return replace(in_place, note=note, activity="should_run")
        return in_place

    def _check_cache(self, room_may_come: bool) -> None:
        """Refuse this guest's shares of a CPU cache if they do not fit beside the other guests' shares."""
        if not self.setting.value.get("cachetune") or self.host.in_container:
            return
        hypervisor = connect(self.context)
        shares, leaving = {}, []
        for setting in (one for one in self.context.planned if one.kind == "domain"):
            name = domain_name(setting.target)
            wanted = setting.value.get("cachetune", [])
            live = documents(self.context, name)[1] if hypervisor and hypervisor.has(name) else None
            # A guest that runs with its shares keeps the ways that it has.
            if live and not differences(live, {"cachetune": wanted}):
                continue
            shares[name] = wanted
            leaving += [live.root.getAttribute("id")] if live else []
        cache.check_shares(self.host, shares, leaving, room_may_come)

    def check(self) -> None:
        """Refuse cache shares that do not fit, and an image from which an absent domain could not be created."""
        self._check_cache(self.options.get("cache_may_come", False) or self.context.makes_cache_room)
        if not self._exists():
            check_image(self.host, self.setting, self.record)

    def apply(self) -> None:
        """Create the domain if it is absent, edit its XML, start a new guest, and update a running guest."""
        hypervisor = require(self.context)
        self._check_cache(room_may_come=False)
        self.context.forget(self.setting.target)
        if not self._exists():
            create_domain(self.context, self.setting, self.record)
        self._edit(self._slots.changes(hypervisor.stored(self.name), self.tuning))
        if self._functions.awaited():
            return
        if UNSTARTED in self.record.keys:
            if self.context.hold_guests or self.host.in_container:
                return
            self._start()
            self._set_autostart(self.options["autostart"] is not False)
            self.record.forget([UNSTARTED])
        if self._autostart_differs():
            self._set_autostart(bool(self.options["autostart"]))
        if self._has_missed_its_start():
            self._start()
        self._update_live(self.tuning)
        if not self._live_changes(self.tuning):
            self.record.forget(self._slots.dropped(hypervisor.stored(self.name), self.tuning))

    def _start(self) -> None:
        require(self.context).start(self.name)
        self.context.started.append(self.name)

    def _set_autostart(self, enabled: bool) -> None:
        hypervisor = require(self.context)
        self.record.remember({_AUTOSTART: (hypervisor.autostart(self.name), enabled)})
        set_autostart(self.host, hypervisor, self.name, enabled)

    def _edit(self, changes: SlotChanges) -> None:
        if not changes:
            return
        hypervisor = require(self.context)
        self.record.remember(changes)
        hypervisor.edit(self.name, {slot: wanted for slot, (_actual, wanted) in changes.items()})
        # libvirt fills in defaults, and what it stored is what a revert must know as ours.
        stored = hypervisor.stored(self.name)
        self.record.remember({slot: (None, stored.get(slot)) for slot in changes})

    def _live_changes(self, tuning: Tuning) -> SlotChanges:
        live = require(self.context).live(self.name)
        return self._slots.changes(live, tuning) if live else {}

    def _update_live(self, tuning: Tuning) -> None:
        """Bring the running guest in line with a tuning, by new pins or a restart, as far as there is consent."""
        hypervisor = require(self.context)
        behind = {slot: wanted for slot, (_actual, wanted) in self._live_changes(tuning).items()}
        # Pins that are moved just before a restart would pass for those that the guest has been running with.
        restarts_anyway = self.context.allow_guest_restart and not all(map(can_pin_live, behind))
        if self.context.allow_disruption and not restarts_anyway:
            hypervisor.pin_live(self.name, behind)
        if self.context.allow_guest_restart and self._live_changes(tuning):
            power = Power(self.host, hypervisor, records=self, started=self.context.started)
            power.restart(self.name, self.context.shutdown_seconds)

    def entry(self, _name: str) -> Entry:
        """Return this guest's entry in the ledger, for `Power`."""
        return {**vars(self.setting), "keys": self.record.keys}

    def remember(self, _entry: Entry, changes: Changes) -> None:
        """Record the slots that `Power` puts back."""
        self.record.remember(changes)

    def check_revert(self) -> None:
        uri = self.options.get("uri", self.context.uri)
        if uri != self.context.uri:
            raise out_of_reach(f"{self.setting.target} is at {uri}", "Set rt_domain_uri to that")
        if connect(self.context) is None:
            raise out_of_reach(
                f"libvirt's socket or its Python binding is missing, and {self.setting.target} cannot be read",
                "Start libvirt and install python3-libvirt, or if libvirt is gone for good, "
                f"delete {ORIGINALS}/domain.json",
            )

    def revert(self) -> Finding:
        """Put back the domain's original XML and autostart flag. A domain that we created stays defined."""
        hypervisor = require(self.context)
        self.context.forget(self.setting.target)
        if DISKS in self.record.keys:
            self.host.discard_drafts(create.IMAGES)
        if not self._exists():
            return Finding(OK)
        stored = hypervisor.stored(self.name)
        if changes := self._slots.changes(stored, {}):
            hypervisor.edit(self.name, {slot: original for slot, (_actual, original) in changes.items()})
            self.host.writes += 1
            if lost := self._slots.changes(hypervisor.stored(self.name), {}):
                raise out_of_reach(
                    f"libvirt keeps our {slot_names(lost)} in {self.setting.target}", "Edit that by hand"
                )
        if marks := [key for key in (_AUTOSTART, DISKS) if key in self.record.keys]:
            # A guest that we created had no autostart before, which its record does not always say.
            set_autostart(self.host, hypervisor, self.name, DISKS not in marks and self.record.original(_AUTOSTART))
            self.record.forget(marks)
        if self._has_missed_its_start():
            # It is as it was found, so a start that still fails is no reason to keep the rest tuned.
            with suppress(RtError):
                hypervisor.start(self.name)
        self._update_live({})
        if self._live_changes({}):
            return Finding(PENDING, "as it was found", "tuned", needs="restart")
        if kept := slot_names(slot for slot in self._slots.not_original(stored) if slot not in changes):
            return Finding(KEPT, stored=kept, note=f"someone else has since changed {kept}, which stays")
        return Finding(OK)

"""A libvirt domain. The value is its tuning; options: its `source`, `autostart`, and whether it is `unlisted`."""

from __future__ import annotations

import json

from .._domain import create, power
from .._domain.document import Document, same
from .._domain.hypervisor import can_pin_live
from .._domain.tuning import as_diff, differences, wanted_slots
from .._errors import RtError
from .._machine.folders import ORIGINALS
from .domain_access import connect, documents, require
from .model import DRIFT, KEPT, OK, PENDING, Finding, Kind, out_of_reach
from .values import summarise

# Record keys that are no slots of the XML.
_DISKS, _UNSTARTED, _AUTOSTART = "(disks)", "(unstarted)", "(autostart)"


def _names(slots: dict[str, tuple[str, str]]) -> str:
    return summarise(dict.fromkeys(slot.rpartition("/")[2].rstrip("@") for slot in slots))


class Domain(Kind):
    self_contained = True

    @property
    def name(self) -> str:
        return self.setting.target.removeprefix("domain ")

    def _exists(self) -> bool:
        hypervisor = connect(self.context)
        return hypervisor is not None and hypervisor.has(self.name)

    def _recorded_slots(self) -> list[str]:
        return [key for key in self.record.keys if not key.startswith("(")]

    def _changes(self, document: Document, tuning: dict[str, object]) -> dict[str, tuple[str, str]]:
        """What differs from the tuning, and the slots that we once set and no longer ask for."""
        wanted, changes = wanted_slots(document, tuning), differences(document, tuning)
        for slot in (slot for slot in self._recorded_slots() if slot not in wanted):
            actual, original = document.get(slot), self.record.original(slot)
            if not same(actual, original) and any(same(actual, value) for value in self.record.written(slot)):
                changes[slot] = (actual, original)
        return changes

    def _live_work(self, behind: dict[str, tuple[str, str]]) -> bool:
        pinnable = any(can_pin_live(slot) and wanted for slot, (_actual, wanted) in behind.items())
        return bool(behind) and (self.context.allow_guest_restart or (self.context.allow_disruption and pinnable))

    def _autostart_differs(self) -> bool:
        return self.setting.options["autostart"] not in (None, require(self.context).autostart(self.name))

    def compare(self) -> Finding:
        wanted = self.setting.options["layout"]
        if not self._exists():
            if self.setting.options["source"]:
                return Finding(DRIFT, wanted, stored="absent", note="it is created")
            return Finding(
                PENDING,
                wanted,
                stored="absent",
                note="it is absent. Define it, or give it xml or an image",
                needs="user",
            )
        stored, live = documents(self.context, self.name)
        running = "running" if live else "shut off"
        if changes := self._changes(stored, self.setting.value):
            return Finding(DRIFT, wanted, None, f"other {_names(changes)}", diff=as_diff(self.name, changes))
        if _UNSTARTED in self.record.keys:
            if self.context.hold_guests:
                return Finding(
                    PENDING, wanted, running, wanted, "it first starts once the host is tuned", needs="reboot"
                )
            return Finding(DRIFT, wanted, "never started", wanted)
        if self._autostart_differs():
            return Finding(DRIFT, wanted, None, "other autostart")
        if behind := self._changes(live, self.setting.value) if live else {}:
            state = DRIFT if self._live_work(behind) else PENDING
            return Finding(state, wanted, f"other {_names(behind)}", wanted, needs="restart")
        unlisted = (
            "it has left rt_domains, but keeps its tuning and huge pages. List it with state: unmanaged to release them"
        )
        return Finding(OK, wanted, running, wanted, note=unlisted if self.setting.options.get("unlisted") else "")

    def check(self) -> None:
        source = self.setting.options["source"]
        if self._exists() or not source.get("image"):
            return
        if not self.host.exists(source["image"]):
            raise RtError(
                f"rt_domains[{self.name}].image={source['image']!r}: "
                "the hypervisor has no such file. Put it there first."
            )
        for path in create.disk_paths(self.name):
            if self.host.exists(path) and _DISKS not in self.record.keys:
                raise RtError(
                    f"rt_domains[{self.name}].image: {path} exists, and is never overwritten. "
                    "Move it, or use it through xml."
                )
        self.host.require_room(create.IMAGES, create.needed_kib(self.host, source))

    def apply(self) -> None:
        hypervisor = require(self.context)
        self.context.forget(self.setting.target)
        if not self._exists():
            self._create()
        self._edit(self._changes(hypervisor.stored(self.name), self.setting.value))
        if _UNSTARTED in self.record.keys:
            if self.context.hold_guests:
                return
            hypervisor.start(self.name)
            self.context.started.append(self.name)
            hypervisor.set_autostart(self.name, self.setting.options["autostart"] is not False)
            self.record.forget([_UNSTARTED])
        if self._autostart_differs():
            self.record.remember({_AUTOSTART: (hypervisor.autostart(self.name), self.setting.options["autostart"])})
            hypervisor.set_autostart(self.name, self.setting.options["autostart"])
        self._catch_up(self.setting.value)
        if not self._behind(self.setting.value):
            wanted = wanted_slots(hypervisor.stored(self.name), self.setting.value)
            self.record.forget([slot for slot in self._recorded_slots() if slot not in wanted])

    def _create(self) -> None:
        source, texts = self.setting.options["source"], json.loads(self.context.attachments[self.setting.target])
        self.record.forget([key for key in self.record.keys if key != _DISKS])
        self.record.remember({_UNSTARTED: (None, True)})
        if "xml" in texts:
            require(self.context).define(Document(texts["xml"]))
            return
        self.record.remember({_DISKS: (None, True)})
        disk, seed = create.disk_paths(self.name)
        if not self.host.exists(disk):
            create.make_disk(self.host, disk, source)
        if not self.host.exists(seed):
            create.make_seed(self.host, seed, self.name, texts)
        require(self.context).define(create.describe(self.host, self.context.uri, self.name, source))

    def _edit(self, changes: dict[str, tuple[str, str]]) -> None:
        if not changes:
            return
        hypervisor = require(self.context)
        self.record.remember(changes)
        hypervisor.edit(self.name, {slot: wanted for slot, (_actual, wanted) in changes.items()})
        # libvirt fills in defaults, and what it stored is what a revert must know as ours.
        stored = hypervisor.stored(self.name)
        self.record.remember({slot: (None, stored.get(slot)) for slot in changes})

    def _behind(self, tuning: dict[str, object]) -> dict[str, tuple[str, str]]:
        live = require(self.context).live(self.name)
        return self._changes(live, tuning) if live else {}

    def _catch_up(self, tuning: dict[str, object]) -> None:
        """Bring the running domain in line with its definition, as far as there is consent."""
        hypervisor = require(self.context)
        if self.context.allow_disruption:
            hypervisor.pin_live(self.name, {slot: wanted for slot, (_actual, wanted) in self._behind(tuning).items()})
        if self.context.allow_guest_restart and self._behind(tuning):
            power.stop(self.host, hypervisor, [self.name], self.context.shutdown_seconds)
            self.context.started += power.start_again(self.host, hypervisor)

    def check_revert(self) -> None:
        uri = self.setting.options.get("uri", self.context.uri)
        if uri != self.context.uri:
            raise out_of_reach(f"{self.setting.target} is at {uri}", "Set rt_domain_uri to that")
        if connect(self.context) is None:
            raise out_of_reach(
                f"libvirt's socket or its Python binding is missing, and {self.setting.target} cannot be read",
                "Start libvirt and install python3-libvirt, or if libvirt is gone for good, "
                f"delete {ORIGINALS}/domain.json",
            )

    def revert(self) -> Finding:
        hypervisor = require(self.context)
        self.context.forget(self.setting.target)
        if _DISKS in self.record.keys:
            self.host.discard_drafts(create.IMAGES)
        if not self._exists():
            return Finding(OK)
        stored = hypervisor.stored(self.name)
        if changes := self._changes(stored, {}):
            hypervisor.edit(self.name, {slot: original for slot, (_actual, original) in changes.items()})
            self.host.writes += 1
            if lost := self._changes(hypervisor.stored(self.name), {}):
                raise out_of_reach(f"libvirt keeps our {_names(lost)} in {self.setting.target}", "Edit that by hand")
        if _AUTOSTART in self.record.keys:
            hypervisor.set_autostart(self.name, self.record.original(_AUTOSTART))
        self._catch_up({})
        if self._behind({}):
            return Finding(PENDING, "as it was found", "tuned", needs="restart")
        slots = [slot for slot in self._recorded_slots() if slot not in changes]
        kept = {slot: ("", "") for slot in slots if not same(stored.get(slot), self.record.original(slot))}
        return (
            Finding(KEPT, stored=_names(kept), note=f"someone else has since changed {_names(kept)}, which stays")
            if kept
            else Finding(OK)
        )

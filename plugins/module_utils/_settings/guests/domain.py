"""A libvirt domain. The value is its tuning, as the rt_domain module takes it."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any, TypedDict, cast

from ..._domain import cache, create
from ..._domain.document import Document, element, same
from ..._domain.hypervisor import can_pin_live
from ..._domain.origin import DISKS, XML, qcow2_of, xml_digest
from ..._domain.power import Entry, Power, set_autostart
from ..._domain.recovery import Changes
from ..._domain.tuning import Tuning, differences, wanted_slots, xml_before_and_after
from ..._errors import RtError
from ..._machine.devices.pci import DEVICES
from ..._machine.devices.sriov import address_of, find_port
from ..._machine.folders import ORIGINALS
from ..._machine.kernel import live_arguments
from ..file import text_diff
from ..model import DRIFT, KEPT, OK, PENDING, UNSUPPORTED, Diff, Finding, Kind, Setting, State, out_of_reach
from ..network.functions import ports_of, shown_function
from ..values import summarise
from .domain_access import connect, documents, require

# Record keys that are no slots of the XML.
_UNSTARTED = "(unstarted)"
_AUTOSTART = "(autostart)"
SHUT_OFF = "it should start with the host, and is shut off. Start it, or give it autostart: false"


class DomainOptions(TypedDict, total=False):
    # Where the plan has placed it, as the fields of the planner's Guest, and the same in words.
    guest: dict[str, Any]
    layout: str
    # None leaves it as it is.
    autostart: bool | None
    uri: str
    # How to create it if it is absent. Empty where it is not to be created.
    source: dict[str, Any]
    # The last `source` that it had, where it has none now.
    former_source: dict[str, Any]
    # The user's rt_domain_tasks may be what makes room for its shares of a cache.
    cache_may_come: bool
    # It has left rt_domains, and keeps its tuning.
    unlisted: bool


def new_domain_diff(setting: Setting, xml: str = "") -> Diff:
    """What the tuning puts into a domain that cannot be read. `xml` is the user's own for it, if that is at hand."""
    bare = element("domain", element("vcpu", str(setting.options["guest"]["vcpus"])))
    changes = differences(Document(xml or bare), setting.value)
    before, after = xml_before_and_after(setting.target.removeprefix("domain "), changes)
    return text_diff(setting.target, before if xml else "", after)


def _names(slots: dict[str, tuple[str, str]]) -> str:
    return summarise(dict.fromkeys(slot.rpartition("/")[2].rstrip("@") for slot in slots))


class Domain(Kind):
    self_contained = True

    @property
    def options(self) -> DomainOptions:
        return cast("DomainOptions", self.setting.options)

    @property
    def name(self) -> str:
        return self.setting.target.removeprefix("domain ")

    def _exists(self) -> bool:
        hypervisor = connect(self.context)
        return hypervisor is not None and hypervisor.has(self.name)

    def _recorded_slots(self) -> list[str]:
        return [key for key in self.record.keys if not key.startswith("(")]

    def _address_of(self, function: dict[str, Any]) -> str:
        """That of a virtual function. Empty until it exists and has an IOMMU, without which no guest would start."""
        address = address_of(ports_of(self.context), function["pf"], function["number"])
        return address if address and self.host.exists(f"{DEVICES}/{address}/iommu_group") else ""

    def _functions(self) -> list[dict[str, Any]]:
        return [] if self.host.in_container else list(self.options["guest"].get("functions", ()))

    def _awaited_functions(self) -> str:
        return summarise(f"VF {one['number']} of {one['pf']}" for one in self._functions() if not self._address_of(one))

    @property
    def tuning(self) -> Tuning:
        nics = [{**one, "address": address} for one in self._functions() if (address := self._address_of(one))]
        return {**self.setting.value, "nics": nics}

    def _with_present_mac(self, document: Document, nic: dict[str, Any]) -> dict[str, Any]:
        """Give a hostdev that becomes an interface the MAC that its port has for it. libvirt would make up another."""
        if nic["mac"] or not nic["vlan"] or not document.find(f"devices/hostdev[host_device={nic['address']}]"):
            return nic
        port = find_port(ports_of(self.context), nic["pf"])
        shown = shown_function(self.context, port["interface"], nic["number"]) if port and port["interface"] else {}
        return {**nic, "mac": shown["address"]} if shown.get("address", "").strip("0:") else nic

    def _dropped_slots(self, document: Document, tuning: Tuning) -> list[str]:
        """Those that we once set, and no longer ask for. A VF that is away for now keeps its place."""
        wanted = wanted_slots(document, tuning)
        keeps_nics = bool(tuning) and bool(self._awaited_functions())
        return [
            slot
            for slot in self._recorded_slots()
            if slot not in wanted and not (keeps_nics and "host_device=" in slot)
        ]

    def _changes(self, document: Document, tuning: Tuning) -> dict[str, tuple[str, str]]:
        """What differs from the tuning, and the slots that we once set and no longer ask for."""
        nics = [self._with_present_mac(document, nic) for nic in tuning.get("nics", ())]
        changes = differences(document, {**tuning, "nics": nics})
        for slot in self._dropped_slots(document, tuning):
            actual = document.get(slot)
            original = self.record.original(slot)
            if not same(actual, original) and any(same(actual, value) for value in self.record.written(slot)):
                changes[slot] = (actual, original)
        return changes

    def _live_work(self, behind: dict[str, tuple[str, str]]) -> bool:
        pinnable = any(can_pin_live(slot) and wanted for slot, (_actual, wanted) in behind.items())
        return bool(behind) and (self.context.allow_guest_restart or (self.context.allow_disruption and pinnable))

    def _autostart_differs(self) -> bool:
        return self.options["autostart"] not in (None, require(self.context).autostart(self.name))

    def _has_missed_its_start(self) -> bool:
        """Whether the guest could not start with the host, as after a power cut in a run, and may be started now."""
        hypervisor = require(self.context)
        may_start = not (self.context.hold_guests or self.host.in_container)
        return may_start and hypervisor.has_failed_to_start(self.name) and hypervisor.autostart(self.name)

    def compare(self) -> Finding:
        wanted = self.options["layout"]
        if not self._exists():
            if self.options["source"]:
                return Finding(DRIFT, wanted, stored="absent", note="it is created", diff=new_domain_diff(self.setting))
            return Finding(
                PENDING,
                wanted,
                stored="absent",
                note="it is absent. Define it, or give it xml or an image",
                needs="user",
            )
        stored, live = documents(self.context, self.name)
        running = "running" if live else "shut off"
        if changes := self._changes(stored, self.tuning):
            return Finding(
                DRIFT,
                wanted=wanted,
                running=None,
                stored=f"other {_names(changes)}",
                diff=text_diff(self.setting.target, *xml_before_and_after(self.name, changes)),
            )
        if _UNSTARTED in self.record.keys and self.host.in_container:
            return Finding(UNSUPPORTED, wanted, stored=wanted, note="defined, but a container starts no guest")
        if self._awaited_functions():
            return Finding(
                PENDING, wanted=wanted, running=running, stored=wanted, note=self._why_waiting(), needs="user"
            )
        if _UNSTARTED in self.record.keys:
            if self.context.hold_guests:
                return Finding(
                    PENDING,
                    wanted=wanted,
                    running=running,
                    stored=wanted,
                    note="it first starts once the host is tuned",
                    needs="reboot",
                )
            return Finding(DRIFT, wanted=wanted, running="never started", stored=wanted)
        if self._autostart_differs():
            return Finding(DRIFT, wanted=wanted, running=None, stored="other autostart")
        if not live and self._has_missed_its_start():
            return Finding(DRIFT, wanted=wanted, running="failed to start", stored=wanted)
        if behind := self._changes(live, self.tuning) if live else {}:
            state: State = DRIFT if self._live_work(behind) else PENDING
            return Finding(state, wanted=wanted, running=f"other {_names(behind)}", stored=wanted, needs="restart")
        return Finding(OK, wanted=wanted, running=running, stored=wanted, note=self._remark(is_running=bool(live)))

    def _remark(self, is_running: bool) -> str:
        if self.options.get("unlisted"):
            return (
                "it has left rt_domains, but keeps its tuning and huge pages. "
                "List it with state: unmanaged to release them"
            )
        is_missed = not is_running and not self.host.in_container and require(self.context).autostart(self.name)
        return SHUT_OFF if is_missed else ""

    def _why_waiting(self) -> str:
        """Say what keeps the guest's VFs from it. The firmware is blamed only once nothing else is missing."""
        awaited = self._awaited_functions()
        if not all(address_of(ports_of(self.context), one["pf"], one["number"]) for one in self._functions()):
            return f"it waits for {awaited}, which its port does not have yet"
        if not any("iommu" in argument for argument in live_arguments(self.host)):
            return f"it waits for the host's IOMMU, for {awaited}. The host has yet to boot with the IOMMU's arguments"
        return f"it waits for {awaited}, and for the host's IOMMU, which the firmware must have switched on"

    def check(self) -> None:
        self._check_cache(self.options.get("cache_may_come", False))
        source = self.options["source"]
        if self._exists() or not source.get("image"):
            return
        if not self.host.exists(source["image"]):
            if self.host.in_container:
                return
            raise RtError(
                f"rt_domains[{self.name}].image={source['image']!r}: "
                "the hypervisor has no such file. Put it there first."
            )
        for path in create.disk_paths(self.name):
            if self.host.exists(path) and DISKS not in self.record.keys:
                raise RtError(
                    f"rt_domains[{self.name}].image: {path} exists, and is never overwritten. "
                    "Move it, or use it through xml."
                )
        if not self.host.exists(create.disk_paths(self.name)[0]):
            # qemu-img may be yet to be installed. `make_disk` then checks an image of another format.
            has_tool = self.host.which("qemu-img")
            size = create.size_kib(self.host, source["image"]) if has_tool else qcow2_of(self.host, source["image"])[0]
            create.check_disk_size(self.name, source, image_kib=size)
        self.host.require_room(create.IMAGES, create.needed_kib(self.host, source))

    def apply(self) -> None:
        hypervisor = require(self.context)
        self._check_cache(room_may_come=False)
        self.context.forget(self.setting.target)
        if not self._exists():
            self._create()
        self._edit(self._changes(hypervisor.stored(self.name), self.tuning))
        if self._awaited_functions():
            return
        if _UNSTARTED in self.record.keys:
            if self.context.hold_guests or self.host.in_container:
                return
            hypervisor.start(self.name)
            self.context.started.append(self.name)
            self._set_autostart(self.options["autostart"] is not False)
            self.record.forget([_UNSTARTED])
        if self._autostart_differs():
            self._set_autostart(bool(self.options["autostart"]))
        if self._has_missed_its_start():
            hypervisor.start(self.name)
            self.context.started.append(self.name)
        self._catch_up(self.tuning)
        if not self._behind(self.tuning):
            self.record.forget(self._dropped_slots(hypervisor.stored(self.name), self.tuning))

    def _set_autostart(self, enabled: bool) -> None:
        hypervisor = require(self.context)
        self.record.remember({_AUTOSTART: (hypervisor.autostart(self.name), enabled)})
        set_autostart(self.host, hypervisor, self.name, enabled)

    def _check_cache(self, room_may_come: bool) -> None:
        """Refuse shares of a cache that libvirt would refuse, beside those of all the other planned guests."""
        if self.host.in_container or not self.setting.value.get("cachetune"):
            return
        hypervisor = connect(self.context)
        shares, leaving = {}, []
        for setting in (one for one in self.context.planned if one.kind == "domain"):
            name = setting.target.removeprefix("domain ")
            wanted = setting.value.get("cachetune", [])
            live = documents(self.context, name)[1] if hypervisor and hypervisor.has(name) else None
            # A guest that runs with its shares keeps the ways that it has.
            if live and not differences(live, {"cachetune": wanted}):
                continue
            shares[name] = wanted
            leaving += [live.root.getAttribute("id")] if live else []
        cache.check_shares(self.host, shares, leaving, room_may_come)

    def _create(self) -> None:
        source = self.options["source"]
        texts = json.loads(self.context.attachments[self.setting.target])
        self.record.forget([key for key in self.record.keys if key != DISKS])
        self.record.remember({_UNSTARTED: (None, True)})
        if "xml" in texts:
            self.record.remember({XML: (None, xml_digest(texts["xml"]))})
            require(self.context).define(Document(texts["xml"]))
            return
        self.record.remember({DISKS: (None, True)})
        disk, seed = create.disk_paths(self.name)
        if not self.host.exists(disk):
            create.make_disk(self.host, disk, name=self.name, source=source)
        if not self.host.exists(seed):
            create.make_seed(self.host, seed, name=self.name, texts=texts)
        require(self.context).define(create.describe(self.host, self.context.uri, name=self.name, source=source))

    def _edit(self, changes: dict[str, tuple[str, str]]) -> None:
        if not changes:
            return
        hypervisor = require(self.context)
        self.record.remember(changes)
        hypervisor.edit(self.name, {slot: wanted for slot, (_actual, wanted) in changes.items()})
        # libvirt fills in defaults, and what it stored is what a revert must know as ours.
        stored = hypervisor.stored(self.name)
        self.record.remember({slot: (None, stored.get(slot)) for slot in changes})

    def _behind(self, tuning: Tuning) -> dict[str, tuple[str, str]]:
        live = require(self.context).live(self.name)
        return self._changes(live, tuning) if live else {}

    def _catch_up(self, tuning: Tuning) -> None:
        """Bring the running domain in line with its definition, as far as there is consent."""
        hypervisor = require(self.context)
        behind = {slot: wanted for slot, (_actual, wanted) in self._behind(tuning).items()}
        # Pins that are moved just before a restart would pass for those that the guest has been running with.
        restarts_anyway = self.context.allow_guest_restart and not all(map(can_pin_live, behind))
        if self.context.allow_disruption and not restarts_anyway:
            hypervisor.pin_live(self.name, behind)
        if self.context.allow_guest_restart and self._behind(tuning):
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
        hypervisor = require(self.context)
        self.context.forget(self.setting.target)
        if DISKS in self.record.keys:
            self.host.discard_drafts(create.IMAGES)
        if not self._exists():
            return Finding(OK)
        stored = hypervisor.stored(self.name)
        if changes := self._changes(stored, {}):
            hypervisor.edit(self.name, {slot: original for slot, (_actual, original) in changes.items()})
            self.host.writes += 1
            if lost := self._changes(hypervisor.stored(self.name), {}):
                raise out_of_reach(f"libvirt keeps our {_names(lost)} in {self.setting.target}", "Edit that by hand")
        if marks := [key for key in (_AUTOSTART, DISKS) if key in self.record.keys]:
            # A guest that we created had no autostart before, which its record does not always say.
            set_autostart(self.host, hypervisor, self.name, DISKS not in marks and self.record.original(_AUTOSTART))
            self.record.forget(marks)
        if self._has_missed_its_start():
            # It is as it was found, so a start that still fails is no reason to keep the rest tuned.
            with suppress(RtError):
                hypervisor.start(self.name)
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

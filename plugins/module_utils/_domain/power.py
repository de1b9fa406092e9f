"""Shutting guests down, and starting the same guests again. A file on the host lists them in between."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol, TypedDict

from .._errors import WRONG_SHAPE, RtError
from .._machine.host import Host
from .document import Document
from .hypervisor import Hypervisor
from .presence import STOPPED_GUESTS
from .recovery import Changes, Past, start_or_fall_back

# A guest's entry in the ledger: the fields of its setting, and its record under "keys". Empty if it has none.
Entry = Mapping[str, Any]


class Records(Protocol):
    """The ledger's entries for guests."""

    def entry(self, name: str) -> Entry:
        """Return the ledger's entry for a guest. Empty if it has none."""

    def remember(self, entry: Entry, changes: Changes) -> None:
        """Record changes to a guest's XML in its ledger entry, so that a revert can undo them."""


class _GuestBeforeStop(TypedDict):
    # The guest's XML while it ran, without passwords.
    xml: str
    # A revert can drop this from the ledger while the guest is down.
    entry: Entry


class _StoppedGuests(TypedDict):
    start: list[str]
    autostart: list[str]
    before: dict[str, _GuestBeforeStop]


def _read_stopped_guests(host: Host) -> _StoppedGuests:
    try:
        stopped = json.loads(host.read(STOPPED_GUESTS) or '{"format_version": 1, "start": [], "autostart": []}')
        if stopped["format_version"] > 1:
            raise RtError(f"{STOPPED_GUESTS} was written by a newer quietcore.linux. Upgrade the collection.")
        # Adding a list refuses two strings, which would add up too.
        if not all(isinstance(name, str) for name in stopped["start"] + stopped["autostart"] + []):
            raise TypeError("a name is not text")
        before = {
            name: _GuestBeforeStop(xml=str(one["xml"]), entry=dict(one["entry"]))
            for name, one in stopped.get("before", {}).items()
        }
        return {"start": stopped["start"], "autostart": stopped["autostart"], "before": before}
    except WRONG_SHAPE as error:
        raise RtError(
            f"{STOPPED_GUESTS} is damaged. It lists guests that we shut down: start them, and delete it."
        ) from error


def _write_stopped_guests(
    host: Host, start: Collection[str], autostart: Collection[str], before: Mapping[str, _GuestBeforeStop]
) -> None:
    """Store which guests are owed a start or their autostart. The file is deleted when there are none."""
    if start or autostart:
        kept = {name: one for name, one in before.items() if name in start}
        document = {"format_version": 1, "start": sorted(start), "autostart": sorted(autostart), "before": kept}
        host.replace(STOPPED_GUESTS, json.dumps(document), 0o600)
    elif host.exists(STOPPED_GUESTS):
        host.remove(STOPPED_GUESTS)
        # After a revert, this was the last of our files.
        host.remove_if_empty(os.path.dirname(STOPPED_GUESTS))


def _earlier_definitions(before: _GuestBeforeStop, entry: Entry) -> Past:
    """Return a guest's earlier XML values, from its ledger entry at shutdown and its entry now."""
    values: dict[str, list[str]] = {}
    originals: dict[str, str] = {}
    for keys in (before["entry"].get("keys", {}), entry.get("keys", {})):
        # The keys in brackets are no slots of the XML.
        for slot in (key for key in keys if not key.startswith("(")):
            originals.setdefault(slot, keys[slot]["original"])
            values.setdefault(slot, []).extend(keys[slot]["written"])
    return Past(Document(before["xml"]), values, originals)


class Power:
    """Stops and starts the guests of one hypervisor. Use it under the lock."""

    def __init__(self, host: Host, hypervisor: Hypervisor, records: Records, started: list[str]) -> None:
        """Set up for one hypervisor. Each guest that is started is added to `started`, even by a call that fails."""
        self._host = host
        self._hypervisor = hypervisor
        self._records = records
        self._started = started

    def stop(self, names: Sequence[str], seconds: int, held: Sequence[str] = ()) -> None:
        """Shut guests down, and list them for starting again. The guests in `held` lose autostart until then.

        If a guest does not shut down, the others are started again.
        """
        hypervisor = self._hypervisor
        if transient := [name for name in names if not hypervisor.is_persistent(name)]:
            raise RtError(
                f"domain {', '.join(transient)} is transient, so it could not be started again. "
                "Define it, or stop it yourself."
            )
        stopped = _read_stopped_guests(self._host)
        for name in names:
            if live := hypervisor.live(name):
                stopped["before"][name] = _GuestBeforeStop(xml=str(live), entry=self._records.entry(name))
        _write_stopped_guests(
            self._host, {*stopped["start"], *names}, {*stopped["autostart"], *held}, stopped["before"]
        )
        for name in held:
            hypervisor.set_autostart(name, False)
        try:
            if stubborn := hypervisor.shut_down(names, seconds):
                raise RtError(
                    f"domain {', '.join(stubborn)} did not shut down in {seconds} s, and is never forced. "
                    "A guest must answer the ACPI power button, or run qemu-guest-agent. Shut it down yourself, "
                    "or raise rt_domain_shutdown_timeout. If it does go down, the next run starts it."
                )
        except RtError as error:
            # A guest that still runs stays noted: it may only be slow, and power off once this run has gone.
            down = [name for name in names if not hypervisor.is_running(name)]
            raise RtError(f"{error} {self._start_stopped(down, release={*names, *held})}".strip()) from error

    def restart(self, name: str, seconds: int) -> None:
        """Shut one guest down and start it. Raises if it does not then run with its new definition."""
        self.stop([name], seconds)
        if faults := self._start_stopped([name], release=[name]):
            raise RtError(faults)

    def start_again(self, prepare: Callable[[str], None]) -> None:
        """Start every guest that we have shut down. `prepare` is called for each before the first one starts."""
        stopped = _read_stopped_guests(self._host)
        if faults := self._start_stopped(stopped["start"], release=stopped["autostart"], prepare=prepare):
            raise RtError(faults)

    def _start_stopped(
        self, names: Collection[str], release: Collection[str], prepare: Callable[[str], None] = lambda _name: None
    ) -> str:
        """Start the stopped guests among `names`, give autostart back to `release`, and return any error text."""
        hypervisor = self._hypervisor
        stopped = _read_stopped_guests(self._host)
        due = [name for name in stopped["start"] if name in names and hypervisor.has(name)]
        for name in set(stopped["autostart"]).intersection(release, hypervisor.names()):
            hypervisor.set_autostart(name, True)
        for name in due:
            prepare(name)
        reasons, fallbacks = [], []
        for name in due:
            try:
                fallbacks.append(self._start_one(name, stopped["before"].get(name)))
            except RtError as error:
                reasons.append(str(error))
        down = [name for name in due if not hypervisor.is_running(name)]
        self._started += [name for name in due if name not in down]
        owed = [name for name in stopped["start"] if name not in names or name in down]
        _write_stopped_guests(self._host, owed, set(stopped["autostart"]).difference(release), stopped["before"])
        lost = [f"domain {', '.join(down)} ran before, and stays down."] if down else []
        return " ".join(filter(None, [*lost, *reasons, *fallbacks]))

    def _start_one(self, name: str, before: _GuestBeforeStop | None) -> str:
        """Start a guest, with an earlier definition if need be. Returns a message if it fell back."""
        if before is None:
            return start_or_fall_back(self._hypervisor, name, None)
        entry = self._records.entry(name) or before["entry"]
        return start_or_fall_back(
            self._hypervisor,
            name,
            _earlier_definitions(before, entry),
            lambda changes: self._records.remember(entry, changes),
        )


def set_autostart(host: Host, hypervisor: Hypervisor, name: str, enabled: bool) -> None:
    """Set a guest's autostart for good, also where it is only held back for a reboot and would be switched on again."""
    stopped = _read_stopped_guests(host)
    if name in stopped["autostart"] and not enabled:
        _write_stopped_guests(host, stopped["start"], set(stopped["autostart"]) - {name}, stopped["before"])
    hypervisor.set_autostart(name, enabled)


def left_down(host: Host, hypervisor: Hypervisor | None) -> list[str]:
    """Return the guests that we shut down and that are still down, or whose autostart we still hold off."""
    stopped = _read_stopped_guests(host)
    if hypervisor is None:
        return sorted({*stopped["start"], *stopped["autostart"]})
    down = [name for name in stopped["start"] if hypervisor.has(name) and not hypervisor.is_running(name)]
    return down + [name for name in stopped["autostart"] if hypervisor.has(name) and not hypervisor.autostart(name)]

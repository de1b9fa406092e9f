"""The ledger: the values that one concern's settings had before tuning, in the order of their first change.

Each entry holds its setting, for revert, and is flushed before the write that it guards. Writing the whole file each
time would cost the square of its length, so a run appends to a journal beside it, and merges that in at its end.
"""

from __future__ import annotations

import json
from typing import Any

from ..._machine.devices.port_names import port_in
from ..._machine.folders import ORIGINALS
from ..._machine.host import Host
from ..._settings.model import Record, Setting
from .concerns import CONCERNS
from .documents import check_setting, load_document, reading, save_document

_REMEDY = (
    "It holds the values from before tuning: restore it from a backup, or delete it to give them up. "
    "revert then still removes our own files and boot arguments."
)


class Ledger:
    def __init__(self, host: Host, concern: str) -> None:
        self._host = host
        self._concern = concern
        self.path = f"{ORIGINALS}/{concern}.json"
        self._journal = f"{ORIGINALS}/{concern}.journal"
        self._settings: dict[str, Setting] = {}
        self._keys: dict[str, dict[str, dict[str, Any]]] = {}
        self._may_append = False
        # A setting now has more names for its network port than the file has, and revert goes by the file.
        self.is_outdated = False
        if document := load_document(host, self.path, remedy=_REMEDY, types={"settings": list}):
            for entry in document["settings"] + self._journal_entries():
                keys = entry.pop("keys", {})
                setting = Setting(**entry)
                self._settings[setting.id] = setting
                self._keys[setting.id] = keys

    def _journal_entries(self) -> list[dict[str, Any]]:
        """Return the ledger entries that a run has appended to the journal."""
        # A last line without its end was cut short, so the write that it guards never took place.
        lines = (self._host.read(self._journal) or "").split("\n")[:-1]
        with reading(self._journal, _REMEDY):
            entries = [json.loads(line) for line in lines]
            for entry in entries:
                check_setting(self._journal, entry)
        return entries

    def settings(self) -> list[Setting]:
        """Return the settings that have recorded originals."""
        return [setting for name, setting in self._settings.items() if self._keys[name]]

    def has_originals(self, setting: Setting) -> bool:
        return bool(self._keys.get(setting.id))

    def record(self, setting: Setting) -> Record:
        """Return the setting's record of original values, which saves its changes to this ledger."""
        if self.has_originals(setting) and port_in(self._settings[setting.id].options) != port_in(setting.options):
            self.is_outdated = True
        self._settings[setting.id] = setting
        return Record(self._keys.setdefault(setting.id, {}), lambda: self._save_entry(setting))

    def forget_originals(self, setting: Setting) -> None:
        self._keys[setting.id].clear()
        self._save_entry(setting)

    def _stored_entry(self, setting: Setting) -> dict[str, Any]:
        return {**vars(setting), "keys": self._keys[setting.id]}

    def _save_entry(self, setting: Setting) -> None:
        """Save one setting's record: in the journal, or else by writing the whole ledger."""
        if self._may_append:
            self._host.append(self._journal, json.dumps(self._stored_entry(setting)) + "\n")
        else:
            self.save()

    def save(self) -> None:
        """Write the originals to disk."""
        # The journal of a run that was killed goes first: read after our newer file, it would take entries back.
        if not self._may_append and self._host.exists(self._journal):
            Ledger(self._host, self._concern).write_whole()
        self.write_whole()

    def write_whole(self) -> None:
        """Replace the ledger's file with all its entries, or delete it if there are none, and delete the journal."""
        entries = [self._stored_entry(setting) for setting in self.settings()]
        if entries:
            save_document(self._host, self.path, document={"settings": entries}, mode=0o600)
        else:
            self._host.remove(self.path)
        if self._host.exists(self._journal):
            self._host.remove(self._journal)
        self._host.remove_if_empty(ORIGINALS)
        self._may_append = bool(entries)


def recorded_concerns(host: Host) -> list[str]:
    """Return the concerns that have a file of original values on the host."""
    names = host.names(ORIGINALS)
    return [concern for concern in CONCERNS if f"{concern}.json" in names]

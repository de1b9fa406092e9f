"""A file that is wholly ours."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from typing import Any

from .._errors import RtError
from .._machine import systemd
from .._machine.engine_folder import is_read_only
from .._machine.folders import ENGINE_FOLDER, ORIGINALS, PLANS
from .._machine.users import has_group
from .model import DRIFT, KEPT, OK, PENDING, UNSUPPORTED, Diff, Finding, Kind, State, out_of_reach

HEADER = "# Managed by quietcore.linux. Edits are overwritten: change the inventory instead.\n"


def digest(content: str | bytes | None) -> str | None:
    """Return the SHA-256 of a file's content in hexadecimal, or None for an absent file."""
    return None if content is None else hashlib.sha256(os.fsencode(content)).hexdigest()


def text_diff(path: str, before: str | None, after: str | None) -> Diff:
    """Return a file's text before and after a change, as Ansible's --diff takes it."""
    printable = [os.fsencode(text or "").decode(errors="replace") for text in (before, after)]
    return {"before_header": path, "after_header": path, "before": printable[0], "after": printable[1]}


def is_ours(text: str | None) -> bool:
    """Return whether a file's text has our header: in its first line, or in a script's second."""
    return text is not None and HEADER in text.splitlines(keepends=True)[:2]


class FileOwner(Kind):
    """Write a whole file so that it can be taken back, with the folders that were made for it."""

    @property
    def path(self) -> str:
        return self.setting.target

    def _is_our_work(self, text: str | None) -> bool:
        return is_ours(text)

    def recognise(self, was_planned: bool) -> Mapping[str, tuple[Any, Any]]:
        """Rebuild the lost record of a file that has our header, so that a revert removes the file."""
        if not self._is_our_work(text := self.host.read(self.path)):
            return {}
        folder = os.path.dirname(self.path)
        made_for_it = folder.endswith(("/quietcore", ".service.d", "/system.conf.d", "/swap.d"))
        return {self.path: ({"text": None, "folders": [folder] if made_for_it else []}, digest(text))}

    def check(self) -> None:
        self.host.require_writable(self.path, 512)

    def put(self, content: str | bytes, mode: int = 0o644) -> None:
        """Record the file's original text, and replace the file with this content."""
        found = {"text": self.host.read(self.path), "folders": self.host.missing_folders(os.path.dirname(self.path))}
        self.record.remember({self.path: (found, digest(content))})
        self.host.replace(self.path, content, mode)

    def put_if_different(self, text: str) -> None:
        if self.host.read(self.path) != text:
            self.put(text)

    def files(self) -> list[str]:
        return [self.path]

    def check_revert(self) -> None:
        """Refuse to revert while the file's folder is missing, as on a file system that is not mounted."""
        if self.path not in self.record.keys:
            return
        made = self.record.original(self.path)["folders"]
        if gone := [one for one in self.host.missing_folders(os.path.dirname(self.path)) if one not in made]:
            raise out_of_reach(f"the folder of {self.path} is missing", f"Mount or create {gone[0]}")

    def take_back(self) -> bool:
        """Put back the original file, or remove ours. Return False, and leave the file, if it was edited or masked."""
        path = self.path
        if path not in self.record.keys:
            return True
        original = self.record.original(path)
        actual = digest(self.host.read_bytes(path))
        is_masked = self.host.resolve(path) == "/dev/null"
        if is_masked or actual not in (None, digest(original["text"]), *self.record.written(path)):
            return False
        if original["text"] is None:
            self.host.remove(path)
            for folder in original["folders"]:
                self.host.remove_if_empty(folder)
        elif actual != digest(original["text"]):
            self.host.replace(path, original["text"])
        return True


class File(FileOwner):
    """Write a file. Options: `mode`; a unit to `restart` if it runs; `groups`, without which the file does nothing."""

    def compare(self) -> Finding:
        actual = self.host.read(self.path)
        if actual == self.setting.value:
            return self._missing_group_finding() or Finding(OK, "our content", stored="our content")
        diff = text_diff(self.path, actual, self.setting.value)
        return Finding(DRIFT, "our content", stored="absent" if actual is None else "other content", diff=diff)

    def _missing_group_finding(self) -> Finding | None:
        if not (missing := [name for name in self.setting.options.get("groups", ()) if not has_group(self.host, name)]):
            return None
        note = f"there is no group {', '.join(missing)}, so nobody gets its limits. Create it, or check the name"
        if self.host.in_container:
            return Finding(UNSUPPORTED, "our content", stored="our content", note=note)
        return Finding(PENDING, "our content", stored="our content", note=note, needs="user")

    def apply(self) -> None:
        self.put(self.setting.value, self.setting.options.get("mode", 0o644))
        self._reload_and_restart_unit()

    def revert(self) -> Finding:
        is_in_image = os.path.dirname(self.path) == ENGINE_FOLDER and is_read_only(self.host, ENGINE_FOLDER)
        if is_in_image and self.host.exists(self.path):
            return Finding(KEPT, note="nothing uses it any more, but it is read-only. Take it out of the host's image")
        if not self.take_back():
            return Finding(KEPT, stored="edited by someone else")
        self._reload_and_restart_unit()
        return Finding(OK)

    def _reload_and_restart_unit(self) -> None:
        if self.path.startswith("/etc/systemd/"):
            self.context.units_changed = True
        if (unit := self.setting.options.get("restart")) and systemd.is_running(self.host):
            self.context.reload_units()
            self.host.run("systemctl", "try-restart", "--", unit, check=False)


class Program(File):
    """Install the engine's own archive on the host. The value is only the archive's digest."""

    def _is_our_work(self, text: str | None) -> bool:
        return text is not None and "quietcore/_engine/program.py" in text

    def _permission_fault(self) -> str:
        """Say which of the engine and its stored plans another user could change, or return "". Root runs both."""
        path = next(filter(None, map(self.host.open_to_others, (self.path, PLANS, ORIGINALS))), None)
        return f"another user can change {path}, and so what root runs at boot" if path else ""

    def compare(self) -> Finding:
        actual = digest(self.host.read_bytes(self.path)) or "absent"
        danger = self._permission_fault()
        state: State = OK if actual == self.setting.value and not danger else DRIFT
        return Finding(state, self.setting.value[:12], stored=actual[:12], note=danger)

    def check(self) -> None:
        """Refuse to install the engine where another user could change it."""
        if danger := self._permission_fault():
            raise RtError(f"{danger}. Give it to root, and run chmod go-w on it.")
        super().check()

    def apply(self) -> None:
        self.put(self.context.program)

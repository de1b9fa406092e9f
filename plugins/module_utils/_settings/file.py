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
    return None if content is None else hashlib.sha256(os.fsencode(content)).hexdigest()


def text_diff(path: str, before: str | None, after: str | None) -> Diff:
    printable = [os.fsencode(text or "").decode(errors="replace") for text in (before, after)]
    return {"before_header": path, "after_header": path, "before": printable[0], "after": printable[1]}


def is_ours(text: str | None) -> bool:
    """Whether we wrote this text. The header stands first, or in a script below the interpreter's line."""
    return text is not None and HEADER in text.splitlines(keepends=True)[:2]


class FileOwner(Kind):
    """Writes a whole file so that it can be taken back, with the folders made for it."""

    @property
    def path(self) -> str:
        return self.setting.target

    def _is_our_work(self, text: str | None) -> bool:
        return is_ours(text)

    def recognise(self, was_planned: bool) -> Mapping[str, tuple[Any, Any]]:
        if not self._is_our_work(text := self.host.read(self.path)):
            return {}
        folder = os.path.dirname(self.path)
        made_for_it = folder.endswith(("/quietcore", ".service.d", "/system.conf.d", "/swap.d"))
        return {self.path: ({"text": None, "folders": [folder] if made_for_it else []}, digest(text))}

    def check(self) -> None:
        self.host.require_writable(self.path, 512)

    def put(self, content: str | bytes, mode: int = 0o644) -> None:
        found = {"text": self.host.read(self.path), "folders": self.host.missing_folders(os.path.dirname(self.path))}
        self.record.remember({self.path: (found, digest(content))})
        self.host.replace(self.path, content, mode)

    def files(self) -> list[str]:
        return [self.path]

    def check_revert(self) -> None:
        if self.path not in self.record.keys:
            return
        made = self.record.original(self.path)["folders"]
        # A folder that was there before us, and is not now, is on a file system that is not mounted.
        if gone := [one for one in self.host.missing_folders(os.path.dirname(self.path)) if one not in made]:
            raise out_of_reach(f"the folder of {self.path} is missing", f"Mount or create {gone[0]}")

    def take_back(self) -> bool:
        """Put back the file that was found, or remove ours.

        False where someone else has edited or masked the file, which then stays.
        """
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
    """A file with our content.

    Options: `mode`; `restart`, a unit to restart if it is running; `groups`, without which it does nothing.
    """

    def compare(self) -> Finding:
        actual = self.host.read(self.setting.target)
        if actual == self.setting.value:
            return self._missing_groups() or Finding(OK, "our content", stored="our content")
        diff = text_diff(self.setting.target, actual, self.setting.value)
        return Finding(DRIFT, "our content", stored="absent" if actual is None else "other content", diff=diff)

    def _missing_groups(self) -> Finding | None:
        if not (missing := [name for name in self.setting.options.get("groups", ()) if not has_group(self.host, name)]):
            return None
        note = f"there is no group {', '.join(missing)}, so nobody gets its limits. Create it, or check the name"
        if self.host.in_container:
            return Finding(UNSUPPORTED, "our content", stored="our content", note=note)
        return Finding(PENDING, "our content", stored="our content", note=note, needs="user")

    def apply(self) -> None:
        self.put(self.setting.value, self.setting.options.get("mode", 0o644))
        self._notify()

    def revert(self) -> Finding:
        is_in_image = os.path.dirname(self.path) == ENGINE_FOLDER and is_read_only(self.host, ENGINE_FOLDER)
        if is_in_image and self.host.exists(self.path):
            return Finding(KEPT, note="nothing uses it any more, but it is read-only. Take it out of the host's image")
        if not self.take_back():
            return Finding(KEPT, stored="edited by someone else")
        self._notify()
        return Finding(OK)

    def _notify(self) -> None:
        if self.setting.target.startswith("/etc/systemd/"):
            self.context.units_changed = True
        if (unit := self.setting.options.get("restart")) and systemd.is_running(self.host):
            self.context.reload_units()
            self.host.run("systemctl", "try-restart", "--", unit, check=False)


class Program(File):
    """The engine itself. The value is only its digest."""

    def _is_our_work(self, text: str | None) -> bool:
        return text is not None and "quietcore/_engine/program.py" in text

    def _danger(self) -> str:
        """Say so if another user could change what root runs.

        Root runs the program at every boot, and does what the stored plans say.
        """
        path = next(filter(None, map(self.host.open_to_others, (self.setting.target, PLANS, ORIGINALS))), None)
        return f"another user can change {path}, and so what root runs at boot" if path else ""

    def compare(self) -> Finding:
        actual = digest(self.host.read_bytes(self.setting.target)) or "absent"
        danger = self._danger()
        state: State = OK if actual == self.setting.value and not danger else DRIFT
        return Finding(state, self.setting.value[:12], stored=actual[:12], note=danger)

    def check(self) -> None:
        if danger := self._danger():
            raise RtError(f"{danger}. Give it to root, and run chmod go-w on it.")
        super().check()

    def apply(self) -> None:
        self.put(self.context.program)

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from .blocks import OWN_BLOCK
from .file import text_diff
from .model import DRIFT, OK, Finding, Kind

_KEY = "our lines"


class AddedLines(Kind):
    """Add the value as a marked block at the end of the target file, and leave the rest of the file as it is."""

    def _text(self) -> str | None:
        return self.host.read(self.setting.target)

    def compare(self) -> Finding:
        text = self._text()
        found = OWN_BLOCK.lines_in(text or "")
        if found == self.setting.value:
            return Finding(OK, "our lines", stored="our lines")
        diff = text_diff(self.setting.target, text, OWN_BLOCK.added_to(text or "", self.setting.value))
        return Finding(DRIFT, "our lines", stored="none of ours" if found is None else "other lines", diff=diff)

    def check(self) -> None:
        self.host.require_writable(self.setting.target)

    def files(self) -> list[str]:
        return [self.setting.target]

    def recognise(self, was_planned: bool) -> Mapping[str, tuple[Any, Any]]:
        found = OWN_BLOCK.lines_in(self._text() or "")
        return {} if found is None else {_KEY: ({"existed": True, "folders": []}, found)}

    def apply(self) -> None:
        path, text = self.setting.target, self._text()
        found = {"existed": text is not None, "folders": self.host.missing_folders(os.path.dirname(path))}
        self.record.remember({_KEY: (found, self.setting.value)})
        self.host.replace(path, OWN_BLOCK.added_to(text or "", self.setting.value))

    def revert(self) -> Finding:
        path, text = self.setting.target, self._text()
        original = self.record.original(_KEY)
        rest = OWN_BLOCK.taken_from(text or "")
        if not rest and not original["existed"]:
            self.host.remove(path)
            for folder in original["folders"]:
                self.host.remove_if_empty(folder)
        elif text is not None and rest != text:
            self.host.replace(path, rest)
        return Finding(OK)

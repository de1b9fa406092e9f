"""The places where loaders keep a value: a file of ours, a part of a line, or a variable."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field

from ..._machine.host import Host
from ..blocks import OWN_BLOCK, Block

TRIAL_BLOCK = Block("# Begin of quietcore.linux's trial boot", "# End of quietcore.linux's trial boot")


@dataclass(frozen=True)
class Place:
    """An editable value in a loader's configuration. This base class is a whole file, and None means absent."""

    host: Host
    path: str
    # The value is a command line, which we share with others word by word.
    shared: bool = False

    @property
    def name(self) -> str:
        """The place's name in messages. Hosts also store its original under this name, so it must not change."""
        return self.path

    def read(self) -> str | None:
        return self.host.read(self.path)

    def write(self, value: str | None) -> None:
        """Replace the file's content, or delete the file for None."""
        if value is None:
            self.host.remove(self.path)
        else:
            self.host.replace(self.path, value)

    def check(self) -> None:
        self.host.require_writable(self.path)


@dataclass(frozen=True)
class FilePart(Place):
    """An editable part of a file: the group `value` in one match of a pattern. Every other byte stays."""

    label: str = ""
    pattern: str = ""
    # Which match it is. That changes when lines are added above, so it is no part of the name.
    index: int = field(default=-1, compare=False)
    # The line to put first in a file that has no match. Such a pattern covers its whole line.
    line: str = ""

    @property
    def name(self) -> str:
        return f"{self.path} ({self.label})"

    def _match(self, text: str) -> re.Match[str] | None:
        matches = list(re.finditer(self.pattern, text, re.MULTILINE | re.IGNORECASE))
        return matches[self.index] if matches else None

    def read(self) -> str | None:
        match = self._match(super().read() or "")
        return match["value"] if match else None

    def write(self, value: str | None) -> None:
        """Replace this part of the file, or add its line if it is absent. None deletes the whole match."""
        text = super().read() or ""
        if match := self._match(text):
            start, end = match.span(0 if value is None else "value")
            text = text[:start] + (value or "") + text[end:]
        elif value is not None:
            text = self.line.format(value) + ("\r\n" if "\r\n" in text else "\n") + text
        super().write(text or None)


def grub_environment(text: str) -> dict[str, str]:
    return {name: re.sub(r"\\(.)", r"\1", value) for name, value in re.findall(r"^(\w+)=(.*)", text, re.MULTILINE)}


@dataclass(frozen=True)
class GrubVariable(Place):
    """A variable in grubenv. GRUB writes that file in place while it boots, so only its own tool may edit it."""

    variable: str = ""
    tool: str = ""

    @property
    def name(self) -> str:
        return f"{self.path} ({self.variable})"

    def read(self) -> str | None:
        return grub_environment(super().read() or "").get(self.variable)

    def write(self, value: str | None) -> None:
        words = ("unset", self.variable) if value is None else ("set", f"{self.variable}={value}")
        self.host.run(self.tool, self.host.path(self.path), *words)
        self.host.flush(self.path)
        self.host.writes += 1

    def check(self) -> None:
        self.host.locate(self.tool)
        super().check()


@dataclass(frozen=True)
class Lines(Place):
    """Our block of lines at the end of someone else's file. Only a trial boot's block comes after it."""

    @property
    def name(self) -> str:
        return f"{self.path} (our lines)"

    def read(self) -> str | None:
        return OWN_BLOCK.lines_in(super().read() or "")

    def write(self, value: str | None) -> None:
        """Replace our block in the file, or remove it for None. A trial boot's block stays last."""
        text = super().read() or ""
        trial = TRIAL_BLOCK.lines_in(text)
        text = OWN_BLOCK.taken_from(TRIAL_BLOCK.taken_from(text))
        text = OWN_BLOCK.added_to(text, value) if value else text
        super().write((TRIAL_BLOCK.added_to(text, trial) if trial else text) or None)


def template(host: Host) -> Place:
    """Return the place /etc/kernel/cmdline, from which new kernels' entries get their arguments."""
    return Place(host, "/etc/kernel/cmdline", shared=True)


def set_block(host: Host, path: str, text: str | None) -> None:
    """Write `text` as the trial boot's block at the end of someone else's file, or remove the block for None."""
    before = host.read(path) or ""
    after = TRIAL_BLOCK.added_to(before, text) if text else TRIAL_BLOCK.taken_from(before)
    host.discard_drafts(os.path.dirname(host.resolve(path)))
    if after != before:
        Place(host, path).write(after or None)

"""What Debian's and Red Hat's GRUB share: the environment block, and a trial boot by way of custom.cfg."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import ClassVar

from ..._errors import RtError
from .base import Entry, Loader, Trial, release_in, sealed
from .grub_mark import Mark
from .grub_menu import INITRD, LINUX
from .grub_words import read_variables
from .lines import extend
from .places import GrubVariable, set_block

_TRIAL_INITRD = "quietcore-trial.img"
# These commands would save the chosen entry, or Ubuntu's own second attempt, in grubenv.
_REMEMBERING = ("savedefault", "recordfail", "initrdfail")


def _format_menuentry(title: str, name: str, commands: str) -> str:
    return f"menuentry 'quietcore: {title}' --unrestricted --id quietcore-{name} {{\n{commands}}}\n"


def _menuentry_body(commands: Sequence[str]) -> str:
    """Return GRUB commands as the indented body of a menuentry, without those that save state for later boots."""
    # With this set, a Ubuntu cloud image takes its initrd at once, rather than after a first panic.
    first = ["set initrdfail=1"] if "initrdfail" in commands else []
    return "".join(f"  {line}\n" for line in (*first, *commands) if line and line not in _REMEMBERING)


def _trial_body(commands: Sequence[str], trial: Trial, known: str) -> str:
    """Return the trial's menuentry body. If loading fails it runs `known`, or GRUB would wait at its menu for ever."""
    lines = ["set quietcore_failed="]
    for command in commands:
        if LINUX.match(command):
            lines.append(extend(command, trial.arguments))
        elif (initrd := INITRD.match(command)) and trial.initrd:
            lines.append(f"{initrd[0]} ${{prefix}}/{_TRIAL_INITRD}{command[initrd.end() :]}")
        else:
            lines.append(command)
        if LINUX.match(command) or INITRD.match(command):
            lines.append("if [ $? != 0 ]; then set quietcore_failed=1; fi")
    return f'{_menuentry_body(lines)}  if [ "${{quietcore_failed}}" ]; then\n{known}  fi\n'


class GrubFamily(Loader):
    editor: ClassVar[str]

    @property
    def folder(self) -> str:
        raise NotImplementedError

    def commands(self, release: str | None) -> list[str]:
        """Return the GRUB commands of a kernel's menu entry, or with None of the default entry."""
        raise NotImplementedError

    @property
    def config(self) -> str:
        return self.host.read(f"{self.folder}/grub.cfg") or ""

    @property
    def variables(self) -> dict[str, str]:
        return read_variables(self.config, self.host.read(f"{self.folder}/grubenv") or "")

    @property
    def _mark(self) -> Mark:
        return Mark(self.host, f"{self.folder}/grubenv", self.editor)

    def variable(self, name: str, shared: bool = False) -> GrubVariable:
        """Return the editable place of one variable in grubenv."""
        return GrubVariable(self.host, f"{self.folder}/grubenv", shared=shared, variable=name, tool=self.editor)

    def started_running_kernel(self) -> bool:
        return self.named_its_image()

    def check(self) -> None:
        if self.host.exists(f"{self.folder}/grub.cfg.sig"):
            raise sealed(f"{self.folder}/grub.cfg is signed")
        self.host.require_room(self.folder, 1024)

    def trial_obstacle(self) -> str:
        return self._mark.obstacle() or ("" if "custom.cfg" in self.config else "grub.cfg does not read custom.cfg")

    def entry_like(self, release: str, arguments: Sequence[str]) -> str | None:
        words = shlex.join(argument for argument in arguments if not argument.startswith("BOOT_IMAGE="))
        commands = [f"{linux[0]} {words}" if (linux := LINUX.match(line)) else line for line in self.commands(release)]
        return _menuentry_body(commands) or None

    def read_entry(self, text: str) -> Entry:
        words = next((shlex.split(line) for line in text.splitlines() if LINUX.match(line.strip())), ["", ""])
        return Entry(release_in(words[1]), words[2:])

    def takes_another_initrd(self) -> bool:
        return any(map(INITRD.match, self.commands(None)))

    def stage(self, known: str, trial: Trial | None) -> None:
        text = _format_menuentry("last known to boot", "known", known)
        self._mark.clear()
        self.host.remove(f"{self.folder}/{_TRIAL_INITRD}")
        if trial:
            if not (commands := self.commands(None)):
                raise RtError("GRUB has no default Linux entry to try. Fix its configuration.")
            text += _format_menuentry("trial boot", "trial", _trial_body(commands, trial, known))
            if trial.initrd:
                self.host.replace(f"{self.folder}/{_TRIAL_INITRD}", trial.initrd)
        set_block(self.host, f"{self.folder}/custom.cfg", text + self._mark.script())
        if trial:
            self._mark.set()

    def can_unstage(self) -> bool:
        return self.is_installed() and self.host.exists(f"{self.folder}/grubenv")

    def unstage(self) -> None:
        set_block(self.host, f"{self.folder}/custom.cfg", None)
        self._mark.clear()
        self.host.remove(f"{self.folder}/{_TRIAL_INITRD}")

"""An extlinux.conf that is written by hand or by a vendor, as U-Boot reads it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..._errors import RtError
from ..._machine.kernel import join_arguments, split_arguments
from . import u_boot_count
from .base import Edits, Entry, Trial, Untuned, release_in
from .lines import edit, extend
from .places import FilePart, Place
from .table import EXTLINUX_MENUS
from .u_boot import UBoot

_APPEND = r"^[ \t]*append[ \t]+(?P<value>[^\r\n]*)"
_FILE_KEYS = (
    *("linux", "kernel", "initrd"),
    *("fdt", "fdtdir", "fdtoverlays", "devicetree", "devicetreedir", "devicetree-overlay"),
)
# U-Boot's standard boot scripts take the menu's path from this variable.
_MENU_VARIABLE = "boot_syslinux_conf"


@dataclass
class Label:
    name: str
    kernel: str = ""
    append: Place | None = None
    # The label's lines that name a file to load.
    files: str = ""


class Menu(NamedTuple):
    labels: list[Label]
    # The labels with the default's name. A valid menu has at most one.
    defaults: list[Label]


def _single_label_menu(label: Label, title: str, line: str) -> str:
    """Return the text of an extlinux menu whose only entry boots the label's files with the arguments `line`."""
    return f"default quietcore\nlabel quietcore\n  menu label quietcore: {title}\n{label.files}  append {line}\n"


class Extlinux(UBoot):
    name = "extlinux"

    @property
    def path(self) -> str:
        return next(filter(self.host.exists, EXTLINUX_MENUS), "")

    def is_generated(self) -> bool:
        """Whether Debian's u-boot-update writes this extlinux.conf."""
        return bool(self.host.which("u-boot-update")) and "u-boot-update" in (self.host.read(EXTLINUX_MENUS[0]) or "")

    def is_installed(self) -> bool:
        return bool(self.path) and not self.is_generated()

    def menu(self) -> Menu:
        labels = list[Label]()
        default = ""
        appends = 0
        text = (self.host.read(self.path) or "") if self.path else ""
        lines = re.findall(r"^[ \t]*([\w-]+)[ \t]+([^\r\n]*)", text, re.MULTILINE)
        for key, value in ((key.lower(), value.strip()) for key, value in lines):
            if key == "label":
                labels.append(Label(value))
            elif key in ("default", "ontimeout"):
                default = value
            elif labels and key == "menu" and value.lower() == "default":
                default = labels[-1].name
            elif labels and key in ("linux", "kernel"):
                labels[-1].kernel = value
            elif labels and key == "append":
                name = f"label {labels[-1].name}"
                labels[-1].append = FilePart(
                    self.host, self.path, shared=True, label=name, pattern=_APPEND, index=appends
                )
            if labels and key in _FILE_KEYS:
                labels[-1].files += f"  {key} {value}\n"
            appends += key == "append"
        named = [label for label in labels if label.name == default]
        return Menu(labels, named or [label for label in labels if label.name == labels[0].name])

    def default_line(self) -> str:
        return next(((label.append and label.append.read()) or "" for label in self.menu().defaults), "")

    def default_entry(self) -> Entry | None:
        words = [word for word in split_arguments(self.default_line()) if not word.startswith("$")]
        return next((Entry(release_in(label.kernel), words) for label in self.menu().defaults), None)

    def argument_places(self) -> list[Place]:
        return [label.append for label in self.menu().labels if label.append]

    def argument_edits(self, add: Sequence[str], remove: Sequence[str], untuned: Untuned) -> Edits:
        """Return the edit of the default label's arguments. The other labels stay as they are, as a way back in."""
        defaults = self.menu().defaults
        place = defaults[0].append if defaults else None
        return {place: edit(untuned(place) or "", add, remove)} if place else {}

    def check(self) -> None:
        labels, defaults = self.menu()
        if defaults and sum(label.name == defaults[0].name for label in labels) > 1:
            raise RtError(f"{self.path} has the label {defaults[0].name!r} more than once. Give each its own name.")

    def check_arguments(self, add: Sequence[str], remove: Sequence[str], edits: Edits) -> None:
        super().check_arguments(add, remove, edits)
        self.check_length(extend(self.longest_line(add, remove, edits), self.longest_trial()))

    def longest_line(self, add: Sequence[str], remove: Sequence[str], edits: Edits) -> str:
        """Return the longest kernel command line that the menu will have after these edits."""
        return max(edits.values(), key=len)

    def trial_obstacle(self) -> str:
        if obstacle := super().trial_obstacle():
            return obstacle
        is_read = (u_boot_count.value_before(self.host, _MENU_VARIABLE) or "").endswith("extlinux/extlinux.conf")
        return "" if is_read else f"U-Boot's environment does not name extlinux.conf in {_MENU_VARIABLE}"

    def entry_like(self, release: str, arguments: Sequence[str]) -> str | None:
        labels, defaults = self.menu()
        own = [one for one in defaults + labels if release_in(one.kernel) == release]
        found = own or [one for one in defaults if not release_in(one.kernel)]
        return _single_label_menu(found[0], "last known to boot", join_arguments(arguments)) if found else None

    def _own_menu_paths(self, name: str) -> tuple[str, str]:
        """Return the path of our "known" or "trial" menu twice: as Linux sees it, and as U-Boot does."""
        theirs = (self.path, u_boot_count.value_before(self.host, _MENU_VARIABLE) or "")
        here, there = (f"{os.path.dirname(path)}/quietcore-{name}.conf" for path in theirs)
        return here, there

    def stage(self, known: str, trial: Trial | None) -> None:
        here, there = self._own_menu_paths("known")
        self.host.replace(here, known)
        u_boot_count.hold(self.host, _MENU_VARIABLE, there)
        if trial:
            here, there = self._own_menu_paths("trial")
            line = extend(self.default_line(), trial.arguments)
            self.host.replace(here, _single_label_menu(self.menu().defaults[0], "trial boot", line))
            u_boot_count.allow_one_boot(self.host, _MENU_VARIABLE, there)

    def unstage(self) -> None:
        u_boot_count.release(self.host, _MENU_VARIABLE, u_boot_count.value_before(self.host, _MENU_VARIABLE))
        for name in ("trial", "known"):
            self.host.remove(self._own_menu_paths(name)[0])

"""GRUB as Debian and Ubuntu set it up: drop-ins in /etc/default/grub.d, and update-grub."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from . import shell
from .base import Edits, Entry, Untuned
from .grub_family import GrubFamily
from .grub_menu import MenuItem, default_item, parse_menu, walk
from .places import Place

_CONFIG = "/boot/grub/grub.cfg"
# "zz" sorts after the drop-ins of cloud images and vendors, which assign these variables outright.
_DROP_IN = "/etc/default/grub.d/zz-quietcore-{}.cfg"


class Grub(GrubFamily):
    name = "grub"
    editor = "grub-editenv"
    folder = "/boot/grub"
    probes_disks = True

    def is_installed(self) -> bool:
        return self.host.exists(_CONFIG) and self.host.which("update-grub") is not None

    def _default_menu_item(self) -> MenuItem | None:
        return default_item(self.config, self.variables)

    def _menu_item_of(self, release: str) -> tuple[str, MenuItem | None]:
        """Return the GRUB_DEFAULT path and the menu item of a kernel release. ("", None) where it has none."""
        for path, item in walk(parse_menu(self.config, {})):
            if item.entry and item.entry.release == release and f"{release}-advanced" in item.id:
                return path, item
        return "", None

    def default_entry(self) -> Entry | None:
        item = self._default_menu_item()
        return item.entry if item else None

    def commands(self, release: str | None) -> list[str]:
        item = self._default_menu_item() if release is None else self._menu_item_of(release)[1]
        return item.commands if item else []

    def argument_places(self) -> list[Place]:
        return [Place(self.host, _DROP_IN.format("arguments"))]

    def argument_edits(self, add: Sequence[str], remove: Sequence[str], untuned: Untuned) -> Edits:
        """Return the drop-in that adds and removes arguments. Recovery entries get none of ours, as a way back in."""
        text = shell.script(
            *shell.removal(remove, "GRUB_CMDLINE_LINUX", "GRUB_CMDLINE_LINUX_DEFAULT"),
            shell.addition(add, "GRUB_CMDLINE_LINUX_DEFAULT"),
        )
        return dict.fromkeys(self.argument_places(), text)

    def kernel_places(self) -> list[Place]:
        return [Place(self.host, _DROP_IN.format("kernel"))]

    def kernel_edits(self, release: str) -> Edits:
        """Return the drop-in that makes a kernel the default, by its id: positions move with each new kernel."""
        path = self._menu_item_of(release)[0]
        return dict.fromkeys(self.kernel_places(), shell.script(f"GRUB_DEFAULT={shlex.quote(path)}")) if path else {}

    def generate(self) -> None:
        self.host.run("update-grub")
        # update-grub renames its output into place without flushing it.
        self.host.flush(_CONFIG)

    def rivals(self, path: str) -> list[str]:
        return shell.later_drop_ins(self.host, "/etc/default/grub.d/*.cfg", path)

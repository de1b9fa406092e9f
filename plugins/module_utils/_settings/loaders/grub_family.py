"""What Debian's and Red Hat's GRUB share: the environment block, and a trial boot by way of custom.cfg."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import ClassVar

from ..._errors import RtError
from .base import Loader, sealed
from .grub_menu import LINUX
from .lines import extend
from .places import GrubVariable, set_block

# The trial is booted only once GRUB has cleared its mark, so it cannot come twice. A grub-reboot of the user's wins.
_CHOICE = """\
if [ "${boot_once}" != true ]; then
  set fallback=0
  set default=quietcore-known
  if [ "${quietcore_trial}" ]; then
    set quietcore_trial=
    if save_env quietcore_trial; then set default=quietcore-trial; fi
  fi
fi
"""
# These would write the choice, or Ubuntu's own second attempt, into the environment.
_REMEMBERING = ("savedefault", "recordfail", "initrdfail")


def _menu_entry(title: str, name: str, commands: str) -> str:
    return f"menuentry 'quietcore: {title}' --unrestricted --id quietcore-{name} {{\n{commands}}}\n"


def _body(commands: Sequence[str]) -> str:
    # With this set, a Ubuntu cloud image takes its initrd at once, rather than after a first panic.
    first = ["set initrdfail=1"] if "initrdfail" in commands else []
    return "".join(f"  {line}\n" for line in (*first, *commands) if line and line not in _REMEMBERING)


class GrubFamily(Loader):
    lists_kernels = True
    editor: ClassVar[str]

    @property
    def folder(self) -> str:
        raise NotImplementedError

    def commands(self, release: str | None) -> list[str]:
        """Those of that kernel's entry, or of the default one."""
        raise NotImplementedError

    @property
    def config(self) -> str:
        return self.host.read(f"{self.folder}/grub.cfg") or ""

    def variable(self, name: str, shared: bool = False) -> GrubVariable:
        return GrubVariable(
            host=self.host, path=f"{self.folder}/grubenv", shared=shared, variable=name, tool=self.editor
        )

    def booted(self) -> bool:
        return self.named_its_image()

    def check(self) -> None:
        if self.host.exists(f"{self.folder}/grub.cfg.sig"):
            raise sealed(f"{self.folder}/grub.cfg is signed")
        self.host.require_room(self.folder, 1024)

    def trial_obstacle(self) -> str:
        environment = f"{self.folder}/grubenv"
        if not (self.host.exists(environment) and self.host.which(self.editor)):
            return f"{environment} or {self.editor} is missing"
        if "custom.cfg" not in self.config:
            return "grub.cfg does not read custom.cfg"
        path = self.host.resolve(environment)
        mounts = [words for line in self.host.lines("/proc/mounts") if len(words := line.split()) > 2]
        above = [words for words in mounts if path.startswith(words[1].rstrip("/") + "/")]
        device, _point, kind = max(reversed(above), key=lambda words: len(words[1]), default=["", "", ""])[:3]
        if kind in ("btrfs", "zfs") or device.startswith(("/dev/mapper/", "/dev/dm-", "/dev/md")):
            return f"GRUB cannot clear a one-time entry on LVM, RAID, LUKS, Btrfs or ZFS, and /boot is on {device}"
        return ""

    def entry_like(self, release: str, arguments: Sequence[str]) -> str | None:
        words = shlex.join(argument for argument in arguments if not argument.startswith("BOOT_IMAGE="))
        commands = [f"{linux[0]} {words}" if (linux := LINUX.match(line)) else line for line in self.commands(release)]
        return _body(commands) or None

    def stage(self, known: str, extra: str | None) -> None:
        mark = self.variable("quietcore_trial")
        text = _menu_entry("last known to boot", "known", known)
        if extra is not None:
            commands = [extend(line, extra) if LINUX.match(line) else line for line in self.commands(None)]
            if not commands:
                raise RtError("GRUB has no default Linux entry to try. Fix its configuration.")
            text += _menu_entry("trial boot", "trial", _body(commands))
        elif mark.read():
            mark.write(None)
        set_block(self.host, f"{self.folder}/custom.cfg", text + _CHOICE)
        if extra is not None:
            mark.write("1")

    def can_unstage(self) -> bool:
        return self.present() and self.host.exists(f"{self.folder}/grubenv")

    def unstage(self) -> None:
        set_block(self.host, f"{self.folder}/custom.cfg", None)
        if (mark := self.variable("quietcore_trial")).read() is not None:
            mark.write(None)

"""The mark that makes GRUB boot the trial entry once: a variable that GRUB clears before it boots the entry.

GRUB can write only to a plain file on a plain disk. Where grubenv is not such a file, the mark is on the ESP.
"""

from __future__ import annotations

import os

from ..._machine.host import Host
from ..._machine.kernel import boot_id
from ..._machine.mounts import Mount, mount_of, mounted
from .places import GrubVariable

_NAME = "quietcore_trial"
_ESP_POINTS = ("/boot/efi", "/efi")
_FOLDER = "/EFI/quietcore"
_EMPTY = "# GRUB Environment Block\n".ljust(1024, "#")
# The trial is booted only once GRUB has cleared its mark, so it cannot come twice. A grub-reboot of the user's wins.
_CHOICE = """\
if [ "${{boot_once}}" != true ]; then
  set fallback=0
  set default=quietcore-known
{load}  if [ "${{quietcore_trial}}" ]; then
    set quietcore_trial=
    if save_env {file}quietcore_trial; then set default=quietcore-trial; fi
  fi
fi
"""
_LOAD = """\
  insmod part_gpt
  insmod part_msdos
  insmod fat
  if search --no-floppy --file --set=quietcore_esp {path}; then load_env {file}quietcore_trial; fi
"""


def _grub_can_write_to(mount: Mount) -> bool:
    return mount.kind not in ("btrfs", "zfs") and not mount.device.startswith(("/dev/mapper/", "/dev/dm-", "/dev/md"))


class Mark:
    def __init__(self, host: Host, environment: str, editor: str) -> None:
        self._host = host
        self._environment = environment
        self._editor = editor

    def _esp(self) -> str:
        """Return the ESP's mount point if GRUB can write there but not to grubenv, and otherwise ""."""
        if _grub_can_write_to(mount_of(self._host, self._environment)):
            return ""
        mounts = (mount for point, mount in mounted(self._host).items() if point in _ESP_POINTS)
        return next((mount.point for mount in mounts if mount.kind == "vfat" and _grub_can_write_to(mount)), "")

    def _mark_files_on_esp(self) -> list[str]:
        return [path for point in _ESP_POINTS for path in self._host.glob(f"{point}{_FOLDER}/*.env")]

    def _path(self) -> str:
        """Return the environment file for the mark. GRUB finds the ESP by this file, so its name must be unique."""
        if not (esp := self._esp()):
            return self._environment
        return next(iter(self._mark_files_on_esp()), f"{esp}{_FOLDER}/{boot_id(self._host)}.env")

    def _variable(self, path: str) -> GrubVariable:
        return GrubVariable(host=self._host, path=path, variable=_NAME, tool=self._editor)

    def obstacle(self) -> str:
        """Return why GRUB could not clear a one-time boot mark on this machine, or "" if it can."""
        if not (self._host.exists(self._environment) and self._host.which(self._editor)):
            return f"{self._environment} or {self._editor} is missing"
        if _grub_can_write_to(mount := mount_of(self._host, self._environment)) or self._esp():
            return ""
        return (
            f"GRUB cannot clear a one-time entry on LVM, RAID, LUKS, Btrfs or ZFS. /boot is on {mount.device}, "
            "and no plain EFI partition is mounted"
        )

    def script(self) -> str:
        """Return the GRUB script that boots the trial entry if the mark is set, and otherwise the known-good entry."""
        if not (esp := self._esp()):
            return _CHOICE.format(load="", file="")
        path = self._path().removeprefix(esp)
        file = f"--file (${{quietcore_esp}}){path} "
        return _CHOICE.format(load=_LOAD.format(path=path, file=file), file=file)

    def set(self) -> None:
        if not self._host.exists(path := self._path()):
            self._host.replace(path, _EMPTY)
        self._variable(path).write("1")

    def clear(self) -> None:
        if (variable := self._variable(self._environment)).read() is not None:
            variable.write(None)
        for path in self._mark_files_on_esp():
            self._host.remove(path)
            self._host.remove_if_empty(os.path.dirname(path))

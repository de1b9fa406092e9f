"""A Raspberry Pi's firmware: cmdline.txt, which must stay one line; the kernel in config.txt; and tryboot."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from ..._machine import systemd
from ..._machine.kernel import argument_key, installed_releases, join_arguments, split_arguments
from ..file import HEADER, is_ours
from .base import Edits, Entry, Loader, Trial, sealed
from .lines import extend
from .pi_config import config_value, model_filters
from .places import TRIAL_BLOCK, FilePart, Lines, Place, set_block
from .table import PI_FOLDERS, PI_MARKS
from .u_boot import is_pi_firmware

_KNOWN = "quietcore-known.txt"
_TRIAL = "quietcore-trial.txt"
# systemd hands what is in this file to the firmware, when it reboots.
_REBOOT_ARGUMENT = "/run/systemd/reboot-param"
_TRYBOOT = "0 tryboot"
# The command `reboot` deletes that file, so this writes it again on the way down.
_UNIT = "quietcore-tryboot.service"
_UNIT_TEXT = f"""{HEADER}[Unit]
Description=Make the next reboot a tryboot

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStop=sh -c 'echo {_TRYBOOT} > {_REBOOT_ARGUMENT}'
"""
_COMPARED_BYTES = 256 * 1024


class RaspberryPi(Loader):
    name = "raspberry-pi"

    @property
    def _folder(self) -> str:
        """The firmware's folder. /boot/firmware wins, since the files in /boot are then only pointers to it."""
        return next((one for one in PI_FOLDERS for mark in PI_MARKS if self.host.exists(f"{one}/{mark}")), "")

    def _config_txt_value(self, name: str, default: str = "") -> str:
        return config_value(self.host, self._folder, name, default)

    def _path(self, name: str) -> str:
        """Return the path of a file that config.txt names. A relative name gets os_prefix."""
        return f"{self._folder}/{'' if name.startswith('/') else self._config_txt_value('os_prefix')}{name.lstrip('/')}"

    def is_installed(self) -> bool:
        return bool(self._folder)

    def started_running_kernel(self) -> bool:
        return is_pi_firmware(self)

    def argument_places(self) -> list[Place]:
        path = self._path(self._config_txt_value("cmdline", "cmdline.txt"))
        place = FilePart(host=self.host, path=path, shared=True, label="first line", pattern=r"\A(?P<value>[^\r\n]+)")
        return [place] if self._folder and place.read() else []

    def _images(self) -> dict[str, str]:
        """Map each kernel release to its kernel*.img. Raspberry Pi OS copies each flavour's newest from /boot."""
        paths = self.host.glob(self._path("kernel*.img"))
        names = {self.host.read_bytes(path, _COMPARED_BYTES): os.path.basename(path) for path in paths}
        releases = installed_releases(self.host) if names else []
        starts = {release: self.host.read_bytes(f"/boot/vmlinuz-{release}", _COMPARED_BYTES) for release in releases}
        return {release: names[start] for release, start in starts.items() if start in names}

    def _default_image(self) -> str:
        filters = model_filters(self.host)
        if "pi5" in filters and self.host.exists(self._path("kernel_2712.img")):
            usual = "kernel_2712.img"
        elif self._config_txt_value("arm_64bit", "1" if {"pi4", "pi5"}.intersection(filters) else "0") != "0":
            usual = "kernel8.img"
        elif "pi4" in filters:
            usual = "kernel7l.img"
        else:
            usual = "kernel7.img" if {"pi2", "pi3", "pi02"}.intersection(filters) else "kernel.img"
        return self._config_txt_value("kernel", usual)

    def default_entry(self) -> Entry | None:
        release = next((one for one, image in self._images().items() if image == self._default_image()), "")
        return next((Entry(release, split_arguments(place.read() or "")) for place in self.argument_places()), None)

    def chooses_kernel(self) -> bool:
        """Whether we can select the kernel, which needs an installed kernel's image in the firmware's folder."""
        return bool(self._images())

    def _initramfs_name_for(self, image: str) -> str:
        return image.replace("kernel", "initramfs", 1).removesuffix(".img")

    def has_initrd(self, release: str) -> bool:
        if not (image := self._images().get(release)):
            return super().has_initrd(release)
        return bool(self.host.read_bytes(self._path(self._initramfs_name_for(image)), 1))

    def kernel_places(self) -> list[Place]:
        return [Lines(self.host, f"{self._folder}/config.txt")]

    def _kernel_lines(self, release: str) -> str:
        """Return the config.txt lines that boot a release, or "". A named initramfs does not follow by itself."""
        if not (image := self._images().get(release)):
            return ""
        is_named = self._config_txt_value("initramfs") and self.has_initrd(release)
        return f"kernel={image}\n" + (f"initramfs {self._initramfs_name_for(image)} followkernel\n" if is_named else "")

    def kernel_edits(self, release: str) -> Edits:
        return dict.fromkeys(self.kernel_places(), f"[all]\n{lines}") if (lines := self._kernel_lines(release)) else {}

    def check(self) -> None:
        if self.host.exists(f"{self._folder}/boot.sig") or self._config_txt_value("boot_ramdisk", "0") == "1":
            raise sealed(f"this board boots from the image {self._folder}/boot.img")

    def trial_obstacle(self) -> str:
        if re.search(r"^tryboot_a_b=1", self.host.read(f"{self._folder}/autoboot.txt") or "", re.MULTILINE):
            return "autoboot.txt uses tryboot for updates of its own"
        if (text := self.host.read(f"{self._folder}/tryboot.txt")) is not None and not is_ours(text):
            return "tryboot.txt is somebody else's"
        return "" if systemd.is_running(self.host) else "only systemd can be told to reboot with tryboot"

    def entry_like(self, release: str, arguments: Sequence[str]) -> str | None:
        """Return a cmdline.txt line, without the firmware's own arguments, and then a kernel's lines for config.txt."""
        if (entry := self.default_entry()) is None or (self.chooses_kernel() and release not in self._images()):
            return None
        keys = list(map(argument_key, arguments))
        first = next((keys.index(key) for key in map(argument_key, entry.arguments[:1]) if key in keys), 0)
        return f"{join_arguments(arguments[first:])}\n{self._kernel_lines(release)}"

    def read_entry(self, text: str) -> Entry:
        """Parse the arguments from `entry_like`'s text. The release is empty: new kernels reuse the old file."""
        return Entry("", split_arguments(text.partition("\n")[0]))

    def stage(self, known: str, trial: Trial | None) -> None:
        line, _end, kernel = known.partition("\n")
        config = f"{self._folder}/config.txt"
        self._cancel_tryboot()
        self.host.replace(f"{self._folder}/{_KNOWN}", f"{line}\n")
        set_block(self.host, config, f"[all]\ncmdline=/{_KNOWN}\n{kernel}")
        if trial:
            own = next(place.read() or "" for place in self.argument_places())
            self.host.replace(f"{self._folder}/{_TRIAL}", f"{extend(own, trial.arguments)}\n")
            text = TRIAL_BLOCK.taken_from(self.host.read(config) or "")
            self.host.replace(f"{self._folder}/tryboot.txt", f"{HEADER}{text}\n[all]\ncmdline=/{_TRIAL}\n")
            self.host.replace(f"/run/systemd/system/{_UNIT}", _UNIT_TEXT)
            self.host.run("systemctl", "start", "--", _UNIT)
            self.host.replace(_REBOOT_ARGUMENT, f"{_TRYBOOT}\n")

    def _cancel_tryboot(self) -> None:
        if self.host.exists(f"/run/systemd/system/{_UNIT}"):
            self.host.run("systemctl", "stop", "--", _UNIT)
            self.host.remove(f"/run/systemd/system/{_UNIT}")
        if self.host.value(_REBOOT_ARGUMENT) == _TRYBOOT:
            self.host.remove(_REBOOT_ARGUMENT)
        if is_ours(self.host.read(f"{self._folder}/tryboot.txt")):
            self.host.remove(f"{self._folder}/tryboot.txt")
        self.host.remove(f"{self._folder}/{_TRIAL}")

    def can_unstage(self) -> bool:
        return self.host.exists(f"{self._folder}/config.txt")

    def unstage(self) -> None:
        self._cancel_tryboot()
        set_block(self.host, f"{self._folder}/config.txt", None)
        self.host.remove(f"{self._folder}/{_KNOWN}")

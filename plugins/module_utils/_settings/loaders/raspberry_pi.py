"""The cmdline.txt that a Raspberry Pi's firmware reads. It must stay one line."""

from __future__ import annotations

import re

from ..._errors import RtError
from ..._machine.kernel import split_arguments
from .base import Entry, Loader, sealed
from .places import Part, Place
from .u_boot import is_pi_firmware


class RaspberryPi(Loader):
    name = "raspberry-pi"

    @property
    def _folder(self) -> str:
        """Where both exist, the files in /boot are only notices that point to the others."""
        folders = ("/boot/firmware", "/boot")
        marks = ("cmdline.txt", "config.txt")
        return next((one for one in folders for mark in marks if self.host.exists(f"{one}/{mark}")), "")

    def _setting(self, name: str, default: str) -> str:
        config = self.host.read(f"{self._folder}/config.txt") or ""
        config = re.sub(r"^\[tryboot\].*?(?=^\[all\]|\Z)", "", config, flags=re.MULTILINE | re.DOTALL)
        values = sorted(set(re.findall(rf"^[ \t]*{name}\s*=[ \t]*(\S*)", config, re.MULTILINE)))
        if len(values) > 1:
            raise RtError(
                f"{self._folder}/config.txt gives {name} as {' and as '.join(values)}, so we cannot tell which file "
                "this board reads. Keep one, or set rt_boot_loader: manual."
            )
        return str(values[0]) if values else default

    def present(self) -> bool:
        return bool(self._folder)

    def booted(self) -> bool:
        return is_pi_firmware(self)

    def argument_places(self) -> list[Place]:
        name = self._setting("cmdline", "cmdline.txt")
        path = f"{self._folder}/{'' if name.startswith('/') else self._setting('os_prefix', '')}{name.lstrip('/')}"
        place = Part(host=self.host, path=path, shared=True, label="first line", pattern=r"\A(?P<value>[^\r\n]+)")
        return [place] if self._folder and place.read() else []

    def default_entry(self) -> Entry | None:
        return next((Entry("", split_arguments(place.read() or "")) for place in self.argument_places()), None)

    def check(self) -> None:
        if self.host.exists(f"{self._folder}/boot.sig") or self._setting("boot_ramdisk", "0") == "1":
            raise sealed(f"this board boots from the image {self._folder}/boot.img")

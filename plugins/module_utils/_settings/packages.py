"""Packages that must be installed. A revert leaves them, since others may have come to rely on them."""

from __future__ import annotations

from .._machine.packages import Apt
from .model import DRIFT, OK, UNSUPPORTED, Finding, Kind


class Packages(Kind):
    """Packages that must be installed.

    Options: `commands`, which will do however they were installed; `mib`, the room that installing takes.
    """

    def compare(self) -> Finding:
        wanted = ", ".join(self.setting.value)
        if (commands := self.setting.options.get("commands")) and all(map(self.host.which, commands)):
            return Finding(OK, wanted, stored=wanted)
        if not self.host.which("dpkg-query"):
            return Finding(UNSUPPORTED, wanted, note="only Debian's packages are known; install their like yourself")
        if absent := Apt(self.host).missing(self.setting.value):
            return Finding(DRIFT, wanted, stored=f"without {', '.join(absent)}")
        return Finding(OK, wanted, stored=wanted)

    def check(self) -> None:
        self.host.require_room("/usr", self.setting.options.get("mib", 400) * 1024)

    def waits_for_every_cpu(self) -> bool:
        """Their scripts can rebuild the initrd and the boot menu."""
        return True

    def apply(self) -> None:
        apt = Apt(self.host)
        apt.install(apt.missing(self.setting.value))

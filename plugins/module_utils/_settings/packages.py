from __future__ import annotations

from .._machine.packages import Apt, Dnf
from .model import DRIFT, OK, UNSUPPORTED, Finding, Kind


class Packages(Kind):
    """Install packages that are missing. A revert leaves them, since others may have come to rely on them.

    Options: `commands`, which make the packages needless, however they were installed; `mib`, the room that installing
    takes; `by_dnf`, where the names are not Debian's.
    """

    # Packages' scripts can rebuild the initrd and the boot menu.
    always_waits_for_every_cpu = True

    @property
    def _manager(self) -> Apt | Dnf:
        return (Dnf if self.setting.options.get("by_dnf") else Apt)(self.host)

    def compare(self) -> Finding:
        wanted = ", ".join(self.setting.value)
        if (commands := self.setting.options.get("commands")) and all(map(self.host.which, commands)):
            return Finding(OK, wanted, stored=wanted)
        if not self.host.which(self._manager.query_command):
            return Finding(UNSUPPORTED, wanted, note="their names here are not known; install their like yourself")
        if absent := self._manager.missing(self.setting.value):
            return Finding(DRIFT, wanted, stored=f"without {', '.join(absent)}")
        return Finding(OK, wanted, stored=wanted)

    def check(self) -> None:
        """Refuse to install the packages where /usr lacks room."""
        self.host.require_room("/usr", self.setting.options.get("mib", 400) * 1024)

    def apply(self) -> None:
        self._manager.install(self._manager.missing(self.setting.value))

"""One pool of huge pages. The target is its nr_hugepages file."""

from __future__ import annotations

from ..model import BLOCKED, PENDING, Finding
from .sysfs import Sysfs

_SHORT_AT_BOOT = "even at boot"


class HugePages(Sysfs):
    def read(self, key: str) -> str | None:
        # Pages that a guest still holds after the pool has shrunk are freed when it stops.
        total = self.host.value(key)
        return total and str(int(total) - int(self.host.value(key.replace("nr_hugepages", "surplus_hugepages")) or 0))

    def matches(self, key: str, actual: str, wanted: str) -> bool:
        # A pool that someone else had made larger is theirs to shrink.
        found = self.record.original(key) if key in self.record.keys else actual
        return int(actual) == max(int(wanted), int(found))

    def write(self, key: str, value: str) -> None:
        self.host.set_value(key, str(max(int(value), int(self.record.original(key)))))
        # The kernel gives what it can find, and a revert must know that number as ours too.
        self.record.remember({key: (None, self.read(key))})

    def _attempt(self, key: str, value: str, read_back: dict[str, str]) -> str | None:
        reason = super()._attempt(key, value, read_back)
        return _SHORT_AT_BOOT if reason and self.context.mode == "boot" else reason

    def compare(self) -> Finding:
        finding = super().compare()
        if finding.state != BLOCKED:
            return finding
        finding.note = f"only {finding.running} of {finding.wanted} pages were free in one piece"
        if _SHORT_AT_BOOT in self._surveyed.refused.values():
            finding.note += (
                ", even at boot, so a reboot does not help. Ask for fewer, or have the kernel set them aside first, "
                "with hugepagesz= and hugepages= in rt_boot_extra_args"
            )
        else:
            finding.note += "; they are taken early at boot"
            finding.state = PENDING
            finding.needs = "reboot"
            finding.conflict = False
        return finding

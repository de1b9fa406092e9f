from __future__ import annotations

from ..model import BLOCKED, PENDING, Finding
from .sysfs import Sysfs

_SHORT_AT_BOOT = "even at boot"


class HugePages(Sysfs):
    """Grow one pool of huge pages to at least the value. The target is the pool's nr_hugepages file."""

    def read(self, key: str) -> str | None:
        """Return the number of pages in the pool, without its surplus pages."""
        # Pages that a guest still holds after the pool has shrunk are freed when it stops.
        total = self.host.value(key)
        return total and str(int(total) - int(self.host.value(key.replace("nr_hugepages", "surplus_hugepages")) or 0))

    def matches(self, key: str, actual: str, wanted: str) -> bool:
        """Return whether the pool has the wanted size, or the larger size that it had before we changed it."""
        # A pool that someone else had made larger is theirs to shrink.
        found = self.record.original(key) if key in self.record.keys else actual
        return int(actual) == max(int(wanted), int(found))

    def write(self, key: str, value: str) -> None:
        """Resize the pool, never below its original size, and record how many pages the kernel gave."""
        self.host.set_value(key, str(max(int(value), int(self.record.original(key)))))
        # The kernel gives what it can find, and a revert must know that number as ours too.
        self.record.remember({key: (None, self.read(key))})

    def _write_and_verify(self, key: str, value: str, read_back: dict[str, str]) -> str | None:
        """Resize the pool, and return why it is short, if it is. A shortage at boot gets a reason of its own."""
        reason = super()._write_and_verify(key, value, read_back)
        return _SHORT_AT_BOOT if reason and self.context.mode == "boot" else reason

    def compare(self) -> Finding:
        """Compare the pool's size, and say whether a reboot would help a pool that is short."""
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

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ..._errors import RtError
from ..._machine.kernel import boot_id
from ..._machine.topology import meminfo
from ..file import text_diff
from ..model import DRIFT, KEPT, OK, Finding, Kind, Need, out_of_reach

_MARK = "#quietcore-swap-off# "
_COMMENTED = {"swap lines": ("active", "commented")}
_FAILED_IN = "(failed in boot)"
# Swap that comes this early is a service's doing. Any later is an administrator's, and stays until the next tune.
_BOOT_SECONDS = 600
_SWAP_LINE = re.compile(r"^(?=[ \t]*[^#\s]\S*[ \t]+\S+[ \t]+swap(?:\s|$))", re.MULTILINE)


class Fstab(Kind):
    """Comment out the swap lines of /etc/fstab, with a mark whose removal gives back the same bytes."""

    def compare(self) -> Finding:
        text = self.host.read(self.setting.target) or ""
        lines = len(_SWAP_LINE.findall(text))
        if not lines:
            return Finding(OK, "no swap", stored="no swap")
        # Other lines can hold the credentials of network mounts, so the diff leaves them out.
        before = "".join(line for line in text.splitlines(keepends=True) if _SWAP_LINE.match(line))
        diff = text_diff(self.setting.target, before, _SWAP_LINE.sub(_MARK, before))
        return Finding(DRIFT, "no swap", stored=f"{lines} swap line(s)", diff=diff)

    def check(self) -> None:
        self.host.require_writable(self.setting.target)

    def recognise(self, was_planned: bool) -> Mapping[str, tuple[Any, Any]]:
        return _COMMENTED if _MARK in (self.host.read(self.setting.target) or "") else {}

    def files(self) -> list[str]:
        return [self.setting.target]

    def check_revert(self) -> None:
        if not self.host.exists(self.setting.target):
            raise out_of_reach(f"{self.setting.target} is missing", "Restore it, or create it empty")

    def apply(self) -> None:
        self.record.remember(_COMMENTED)
        self.host.replace(self.setting.target, _SWAP_LINE.sub(_MARK, self.host.read(self.setting.target) or ""))
        self.context.units_changed = True

    def revert(self) -> Finding:
        text = self.host.read(self.setting.target) or ""
        if _MARK in text:
            self.host.replace(self.setting.target, text.replace(_MARK, ""))
            self.context.units_changed = True
        return Finding(OK)


class Swap(Kind):
    """Switch off every swap device that is in use."""

    at_boot = True
    on_event = True
    kernel_wide = True
    always_waits_for_every_cpu = True

    def _active_devices(self) -> dict[str, tuple[int, int]]:
        """Return the KiB in use and the priority of each active swap device."""
        rows = (line.split() for line in (self.host.read("/proc/swaps") or "").splitlines()[1:])
        return {
            re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), row[0]): (int(row[3]), int(row[4]))
            for row in rows
        }

    def compare(self) -> Finding:
        active = self._active_devices()
        if self.context.mode == "event" and float((self.host.value("/proc/uptime") or "0").split()[0]) > _BOOT_SECONDS:
            return Finding(OK, "off")
        return Finding(DRIFT if active else OK, "off", ", ".join(active) or "off")

    def check(self) -> None:
        """Refuse to switch swap off where its content would not fit in the available memory."""
        used = sum(kib for kib, _priority in self._active_devices().values())
        available = meminfo(self.host).get("MemAvailable", 0)
        if used > available * 0.9:
            raise RtError(
                f"rt_memory_swap=false: {used // 1024} MiB is swapped out, and only {available // 1024} MiB of memory "
                "is available to take it. Free some memory, or set rt_memory_swap: true."
            )

    def apply(self) -> None:
        active = self._active_devices()
        self.record.remember({device: (priority, "off") for device, (_used, priority) in active.items()})
        for device in active:
            self.host.run("swapoff", "--", device)

    def revert(self) -> Finding:
        failed = []
        off = set(self.record.keys) - set(self._active_devices()) - {_FAILED_IN}
        for device in sorted(off, key=self.record.original, reverse=True):
            priority = self.record.original(device)
            # Negative priorities are the kernel's own, handed out in order.
            chosen = ("--priority", str(priority)) if priority >= 0 else ()
            if self.host.run("swapon", *chosen, "--", device, check=False).returncode:
                failed.append(device)
        if not failed:
            return Finding(OK)
        # It is tried again until the next boot, which brings back whatever swap is still there.
        self.record.remember({_FAILED_IN: (boot_id(self.host), None)})
        needs: Need = "reboot" if self.record.original(_FAILED_IN) == boot_id(self.host) else ""
        return Finding(KEPT, running="off", note=f"swapon failed for {', '.join(failed)}", needs=needs)

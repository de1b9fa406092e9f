from __future__ import annotations

import os
import re
import time
from pathlib import PurePosixPath

from ..._errors import RtError
from ..blocks import OWN_BLOCK
from ..file import text_diff
from ..model import BLOCKED, DRIFT, OK, Finding, Kind

DEVICE = "/dev/ptp_kvm"
_SOURCE = "HOST"
_LINE = f"refclock PHC {DEVICE} poll 2 refid {_SOURCE} prefer trust\n"
_CLOCKSOURCES = "/sys/devices/system/clocksource/clocksource0/available_clocksource"
# chrony takes a few polls to choose a source, and then up to 12 s to slew away what it does not step.
_PATIENCE_SECONDS = 40
_SETTLED_SECONDS = 0.001
# chrony's own limit on nested includes.
_DEEPEST_INCLUDE = 10


class HostClock(Kind):
    """Make chrony follow the hypervisor's clock by ptp_kvm. Options: the `file` for our line, and chrony's `unit`."""

    kernel_wide = True

    @property
    def _path(self) -> str:
        return str(self.setting.options["file"])

    def _chrony_follows_host(self) -> bool:
        """Return whether chrony follows the host's clock. Waits for a new chrony, which has an offset yet to remove."""
        for _second in range(_PATIENCE_SECONDS):
            tracking = self.host.run("chronyc", "-c", "tracking", check=False)
            if tracking.returncode:
                return False
            _id, source, _stratum, _time, left_to_correct, *_rest = tracking.stdout.split(",")
            if source == _SOURCE and abs(float(left_to_correct)) < _SETTLED_SECONDS:
                break
            time.sleep(1)
        return source == _SOURCE

    def compare(self) -> Finding:
        """Check chrony's configuration and the PTP device. An audit also measures the clock's offset."""
        wanted = self.setting.value
        text = self.host.read(self._path)
        if unread := self._why_unread():
            return Finding(DRIFT, wanted, note=unread)
        if OWN_BLOCK.lines_in(text or "") != _LINE:
            diff = text_diff(self._path, text, OWN_BLOCK.added_to(text or "", _LINE))
            return Finding(DRIFT, wanted, stored="its own", diff=diff)
        if not self.host.exists(DEVICE):
            return Finding(DRIFT, wanted, note=f"{DEVICE} is missing")
        if self.context.mode != "audit":
            return Finding(OK, wanted, stored=wanted)
        is_followed = self._chrony_follows_host()
        offset_us = round(self.host.clock_offset_ns(DEVICE) / 1000, 1)
        offset = f"{offset_us:+.1f} us"
        if is_followed:
            return Finding(OK, wanted, offset, note=f"{offset} from its hypervisor's", clock_offset_us=offset_us)
        note = f"chrony does not follow {DEVICE}, and the clock is {offset} from it. See `chronyc sources`"
        return Finding(BLOCKED, wanted, offset, note=note, conflict=True, clock_offset_us=offset_us)

    def check(self) -> None:
        """Refuse a machine without kvmclock, or whose chrony would not read our file."""
        if "kvm-clock" not in (self.host.value(_CLOCKSOURCES) or ""):
            raise RtError(
                "rt_guest_clock='host': it needs kvmclock, which this machine lacks. "
                "If it is a KVM guest, give its domain kvmclock: true, and restart it."
            )
        self._require_read()
        self.host.require_writable(self._path)

    def _why_unread(self) -> str:
        """Say why chrony would not read our file. Empty where it does, or is not installed yet."""
        folder = os.path.dirname(self._path)
        main = f"{os.path.dirname(folder)}/chrony.conf"
        if not folder.endswith(".d") or not self.host.exists(main) or self._leads_to_ours(main, depth=0):
            return ""
        return f"{main} does not read {self._path}. Add the line `confdir {folder}` to it, or to its template"

    def _leads_to_ours(self, path: str, depth: int) -> bool:
        """Return whether one of chrony's files is ours, or brings it in by a confdir or an include."""
        if path == self._path or depth > _DEEPEST_INCLUDE:
            return path == self._path
        for directive, words in re.findall(r"(?im)^[ \t]*(confdir|include)[ \t]+(.*)", self.host.read(path) or ""):
            for word in words.split():
                pattern = os.path.normpath(f"{word}/*.conf" if directive.lower() == "confdir" else word)
                others = self.host.glob(pattern) if pattern.startswith("/") else []
                is_named = PurePosixPath(self._path).match(pattern)
                if is_named or any(self._leads_to_ours(one, depth + 1) for one in others):
                    return True
        return False

    def _require_read(self) -> None:
        if unread := self._why_unread():
            raise RtError(f"rt_guest_clock='host': {unread}.")

    def files(self) -> list[str]:
        return [self._path]

    def apply(self) -> None:
        """Load ptp_kvm, add its clock to chrony's configuration, and restart chrony."""
        self._require_read()
        # chrony would not start at all with a clock that it cannot open.
        self.host.run("modprobe", "ptp_kvm", check=False)
        self.host.run("udevadm", "settle", f"--exit-if-exists={DEVICE}", check=False)
        if not self.host.exists(DEVICE):
            raise RtError(
                f"rt_guest_clock='host': the module ptp_kvm gives no {DEVICE}. "
                "The hypervisor's clocksource must be the TSC, and this kernel must have that module."
            )
        text = self.host.read(self._path)
        self.record.remember({"our line": (None, _LINE)})
        self.host.replace(self._path, OWN_BLOCK.added_to(text or "", _LINE))
        self.context.reload_units()
        self.host.run("systemctl", "restart", "--", self.setting.options["unit"])

    def revert(self) -> Finding:
        if rest := OWN_BLOCK.taken_from(self.host.read(self._path) or ""):
            self.host.replace(self._path, rest)
        else:
            self.host.remove(self._path)
        self.host.run("systemctl", "try-restart", "--", self.setting.options["unit"], check=False)
        return Finding(OK)

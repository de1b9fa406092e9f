from __future__ import annotations

import errno
import re

from ..._machine.cpus import from_mask, kernel_cpus
from ..._machine.folders import RUN
from ..model import BLOCKED, DRIFT, OK, PENDING, UNSUPPORTED, Finding
from ..values import Values, reason_for

# In a capture: the knobs that an exported script was denied.
_DENIED = f"{RUN}/denied-knobs"
_FOR_EVERY_CPU = re.compile(
    r"^kernel\.\w*watchdog|^vm\.(stat_refresh|compact_memory|drop_caches|nr_hugepages)|/(nr_hugepages|smt/control|online)$"
)


class Sysfs(Values):
    """Set a knob under /sys or /proc. The target may hold wildcards, or `{cpu}` for each of the option `cpus`.

    Options: `mask` compares hexadecimal CPU masks. `also` lists other readings that are as good as the value. With
    `on_event` the knob can come late, with its driver. With `unless_hidden` it does not apply under lockdown. `or_else`
    is another driver's knob for the same thing. `if_denied` says why the kernel can refuse every write.
    `only_if` has a word for each of some files, and the knob counts as absent unless each file holds its word.
    """

    def wanted(self) -> dict[str, str]:
        # The second name tells the housekeeping CPUs' setting from the isolated CPUs' setting of the same knob.
        target = self.setting.target.replace("{housekeeping}", "{cpu}")
        options = self.setting.options
        if "cpus" in options:
            paths = [target.replace("{cpu}", str(cpu)) for cpu in sorted(kernel_cpus(options["cpus"]))]
        else:
            paths = self.host.glob(target) if "*" in target else [target]
        return dict.fromkeys(paths, self.setting.value)

    def knob_files(self) -> dict[str, str]:
        return {path: path for path in self.wanted()}

    def read(self, key: str) -> str | None:
        """Return a knob's exact text, which may have to be written back. Of `always [madvise] never`, the choice."""
        try:
            text = self.host.read(key)
        except PermissionError:
            if self.setting.options.get("unless_hidden") and key not in self.record.keys:
                return None
            raise
        if text is None:
            return None
        conditions = self.setting.options.get("only_if", {}).items()
        applies = all(word in (self.host.read(path) or "").split() for path, word in conditions)
        # Our own value is always read, so that it can be put back.
        if not applies and text.strip() != self.setting.value:
            return None
        choice = key.startswith("/sys/") and re.search(r"(?:^|\s)\[([\w+-]+)\](?:\s|$)", text)
        return choice[1] if choice else text.rstrip("\n\0")

    def matches(self, key: str, actual: str, wanted: str) -> bool:
        """Return whether a knob's value is as good as the wanted value, ignoring spacing, and taking Y for 1."""
        if self.setting.options.get("mask"):
            return from_mask(actual) == from_mask(wanted)
        switch = {"Y": "1", "N": "0"}
        actual = " ".join(actual.split())
        wanted = " ".join(wanted.split())
        also = self.setting.options.get("also", ()) if wanted == self.setting.value else ()
        return switch.get(actual, actual) == switch.get(wanted, wanted) or actual in also

    def refusal(self, key: str, wanted: str) -> str | None:
        """Return why a knob must not be written again, which in a capture includes a denied write by our script."""
        is_denied = not self.host.is_live and key in (self.host.read(_DENIED) or "").splitlines()
        return reason_for(errno.EPERM) if is_denied else super().refusal(key, wanted)

    def compare(self) -> Finding:
        finding = super().compare()
        options = self.setting.options
        if finding.state == UNSUPPORTED and "or_else" in options and self.host.exists(options["or_else"]):
            return Finding(OK, finding.wanted, "unused")
        is_denied = finding.state == BLOCKED and set(self._surveyed.refused.values()) == {reason_for(errno.EPERM)}
        if is_denied and "if_denied" in options:
            return Finding(UNSUPPORTED, finding.wanted, finding.running, note=options["if_denied"])
        return finding

    def waits_for_every_cpu(self) -> bool:
        """Return whether writing this knob blocks until a kernel thread has run on each CPU."""
        return bool(_FOR_EVERY_CPU.search(self.setting.target))


class ModuleOption(Sysfs):
    """Check a module's parameter, and ask for a reboot where it differs: modprobe.d counts only when it loads."""

    at_boot = False

    def compare(self) -> Finding:
        finding = super().compare()
        if finding.state == DRIFT:
            finding.state = PENDING
            finding.needs = "reboot"
        return finding

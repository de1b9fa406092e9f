from __future__ import annotations

import os
from fnmatch import fnmatchcase
from typing import NamedTuple

from ..._machine.host import Host
from ..._machine.kernel import read_kernel
from ..._machine.other_writers import OtherWriter, sysctl_lines, sysctl_path
from ..model import DRIFT, OK, PENDING, Finding
from .sysfs import Sysfs


class StoredSysctls(NamedTuple):
    """The lines of the sysctl.d files, in the order in which they are applied."""

    by_path: dict[str, list[OtherWriter]]
    # The lines whose name is a pattern.
    patterns: list[OtherWriter]


def stored_sysctls(host: Host) -> StoredSysctls:
    stored = StoredSysctls({}, [])
    for line in sysctl_lines(host):
        stored.by_path.setdefault(line["what"], []).append(line)
        if set(line["what"]) & set("*?["):
            stored.patterns.append(line)
    return stored


def moved_to_debugfs(path: str) -> str:
    """Return where a sysctl's file is from Linux 5.13 on, which moved most of the scheduler's knobs."""
    return path.replace("/proc/sys/kernel/sched_", "/sys/kernel/debug/sched/")


class Sysctl(Sysfs):
    """Set one sysctl, and check that no later sysctl.d file overrides it at boot.

    Options: `first_number`, for a row of numbers of which we set only the first; `realtime_only`, for a sysctl that is
    not set while an ordinary kernel runs.
    """

    self_contained = True

    def _our_part(self, value: str) -> str:
        """Return the part of a sysctl's value that we set: all of it, or only its first number."""
        return " ".join(value.split()[:1]) if self.setting.options.get("first_number") else value

    def read(self, key: str) -> str | None:
        value = super().read(key)
        return value and self._our_part(value)

    def wanted(self) -> dict[str, str]:
        path = sysctl_path(self.setting.target)
        return {path if self.host.exists(path) else moved_to_debugfs(path): self.setting.value}

    def _waits_for_the_rt_kernel(self) -> bool:
        return bool(self.setting.options.get("realtime_only")) and not read_kernel(self.host)["realtime"]

    def apply(self) -> None:
        if self._waits_for_the_rt_kernel():
            # A record shows `compare` that the sysctl only waits for that kernel's boot.
            self.record.remember({key: (found, self.setting.value) for key, found in self._surveyed.wrong.items()})
        else:
            super().apply()

    def compare(self) -> Finding:
        finding = super().compare()
        if finding.state == DRIFT and self.record.keys and self._waits_for_the_rt_kernel():
            # The kernel's own finding says what this waits for.
            finding.state = PENDING
        if self.setting.options.get("realtime_only"):
            # The boot-time run sets it after sysctl.d has been read.
            return finding
        path = sysctl_path(self.setting.target)
        stored = self.context.once("sysctl.d", lambda: stored_sysctls(self.host))
        # A line that names the key beats a pattern, wherever it stands.
        setters = stored.by_path.get(path) or [one for one in stored.patterns if fnmatchcase(path, one["what"])]
        if setters:
            last = setters[-1]
            finding.stored = self._our_part(last["value"])
            ours = any("quietcore" in os.path.basename(one["path"]) for one in setters[:-1])
            if ours and finding.stored != self.setting.value and (finding.state == OK or finding.running):
                finding.conflict = True
                finding.note = (
                    f"{last['path']}:{last['line']} overrides it with {finding.stored}. "
                    "Remove that line, or add this key to rt_skip"
                )
        return finding

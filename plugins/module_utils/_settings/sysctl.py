"""A sysctl: its running value, and the one that the sysctl.d files will give it at boot."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase
from typing import NamedTuple

from .._machine.host import Host
from .model import OK, Finding
from .sysfs import Sysfs

_FOLDERS = ("/lib/sysctl.d", "/usr/lib/sysctl.d", "/usr/local/lib/sysctl.d", "/run/sysctl.d", "/etc/sysctl.d")


def sysctl_path(name: str) -> str:
    """Where the first separator is a dot, dots and slashes trade places, as in `net.ipv4.conf.eth0/7.forwarding`."""
    if "/" not in name.partition(".")[0]:
        name = name.translate(str.maketrans("./", "/."))
    return f"/proc/sys/{name.lstrip('/')}"


class StoredSysctls(NamedTuple):
    """Each (value, file), in the order in which they are applied."""

    by_path: dict[str, list[tuple[str, str]]]
    # Those whose name is a pattern, with it.
    by_pattern: list[tuple[str, tuple[str, str]]]


def stored_sysctls(host: Host) -> StoredSysctls:
    by_name = {os.path.basename(path): path for folder in _FOLDERS for path in host.glob(f"{folder}/*.conf")}
    stored = StoredSysctls({}, [])
    for path in [*(by_name[name] for name in sorted(by_name)), "/etc/sysctl.conf"]:
        for line in (host.read(path) or "").splitlines():
            name, equals, value = line.strip().removeprefix("-").partition("=")
            if equals and not name.startswith(("#", ";")):
                knob, setter = sysctl_path(name.strip()), (" ".join(value.split()), path)
                stored.by_path.setdefault(knob, []).append(setter)
                if set(knob) & set("*?["):
                    stored.by_pattern.append((knob, setter))
    return stored


class Sysctl(Sysfs):
    """Options: `first_number`, for a row of numbers of which we set only the first."""

    self_contained = True

    def _own(self, value: str) -> str:
        return " ".join(value.split()[:1]) if self.setting.options.get("first_number") else value

    def read(self, key: str) -> str | None:
        value = super().read(key)
        return value and self._own(value)

    def wanted(self) -> dict[str, str]:
        path = sysctl_path(self.setting.target)
        # Most of the scheduler's knobs moved to debugfs in Linux 5.13.
        if not self.host.exists(path):
            path = path.replace("/proc/sys/kernel/sched_", "/sys/kernel/debug/sched/")
        return {path: self.setting.value}

    def compare(self) -> Finding:
        finding, path = super().compare(), sysctl_path(self.setting.target)
        stored = self.context.once("sysctl.d", lambda: stored_sysctls(self.host))
        # A line that names the key beats a pattern, wherever it stands.
        setters = stored.by_path.get(path) or [one for pattern, one in stored.by_pattern if fnmatchcase(path, pattern)]
        if setters:
            finding.stored, source = self._own(setters[-1][0]), setters[-1][1]
            ours = any("quietcore" in os.path.basename(file) for _value, file in setters[:-1])
            if ours and finding.stored != self.setting.value and (finding.state == OK or finding.running):
                finding.conflict = True
                finding.note = (
                    f"{source} overrides it with {finding.stored}. Remove that line, or add this key to rt_skip"
                )
        return finding

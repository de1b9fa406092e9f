"""Kernel samepage merging."""

from __future__ import annotations

import os

from ..._errors import RtError
from ..._machine.topology import meminfo
from ..values import Values

_KSM = "/sys/kernel/mm/ksm"
_UNMERGE = "2"


class Ksm(Values):
    """Kernel samepage merging.

    Stopping it leaves pages merged, and each faults on its next write; so it is off only once none is.
    """

    def wanted(self) -> dict[str, str]:
        return {f"{_KSM}/run": _UNMERGE}

    def knob_files(self) -> dict[str, str]:
        return {path: path for path in self.wanted()}

    def read(self, key: str) -> str | None:
        return self.host.value(key)

    def write(self, key: str, value: str) -> None:
        self.host.set_value(key, value)

    def matches(self, key: str, actual: str, wanted: str) -> bool:
        return actual == wanted or (wanted == _UNMERGE and actual == "0" and not self._count("pages_shared"))

    def describe(self, values: dict[str, str]) -> str:
        return (
            "off" if all(self.matches(key, value, _UNMERGE) for key, value in values.items()) else "merging or merged"
        )

    def waits_for_every_cpu(self) -> bool:
        return True

    def _count(self, name: str) -> int:
        return int(self.host.value(f"{_KSM}/{name}") or 0)

    def check(self) -> None:
        needed = self._count("pages_sharing") * os.sysconf("SC_PAGE_SIZE") // 1024
        available = meminfo(self.host).get("MemAvailable", 0)
        if needed > available:
            raise RtError(
                f"rt_memory_ksm=false: unmerging needs {needed // 1024} MiB, and {available // 1024} MiB is available. "
                "Free some memory, or set rt_memory_ksm: true."
            )

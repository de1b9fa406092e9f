from __future__ import annotations

import os

from ..._errors import RtError
from ..._machine.topology import meminfo
from ..values import Values

_KSM = "/sys/kernel/mm/ksm"
_UNMERGE = "2"


class Ksm(Values):
    """Switch off kernel samepage merging (KSM), and unmerge its pages, since each would fault on its next write."""

    always_waits_for_every_cpu = True

    def wanted(self) -> dict[str, str]:
        return {f"{_KSM}/run": _UNMERGE}

    def knob_files(self) -> dict[str, str]:
        return {path: path for path in self.wanted()}

    def matches(self, key: str, actual: str, wanted: str) -> bool:
        """Return whether KSM has the wanted mode. Stopped, with no page merged, is as good as unmerged."""
        return actual == wanted or (wanted == _UNMERGE and actual == "0" and not self._counter("pages_shared"))

    def describe(self, values: dict[str, str]) -> str:
        is_off = all(self.matches(key, value, _UNMERGE) for key, value in values.items())
        return "off" if is_off else "merging or merged"

    def _counter(self, name: str) -> int:
        return int(self.host.value(f"{_KSM}/{name}") or 0)

    def check(self) -> None:
        """Refuse to unmerge pages that would not fit in the available memory."""
        needed = self._counter("pages_sharing") * os.sysconf("SC_PAGE_SIZE") // 1024
        available = meminfo(self.host).get("MemAvailable", 0)
        if needed > available:
            raise RtError(
                f"rt_memory_ksm=false: unmerging needs {needed // 1024} MiB, and {available // 1024} MiB is available. "
                "Free some memory, or set rt_memory_ksm: true."
            )

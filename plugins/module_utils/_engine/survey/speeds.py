"""Reads the speeds that the CPUs can be held at. The kernel answers these files without interrupting a CPU."""

from __future__ import annotations

from collections.abc import Iterator

from ..._machine.facts import SpeedPolicy
from ..._machine.host import Host
from ..._machine.topology import CPU

_FILES = ("related_cpus", "cpuinfo_min_freq", "cpuinfo_max_freq", "scaling_available_frequencies")


def read_speed_policies(host: Host, online: list[int]) -> Iterator[SpeedPolicy]:
    """Yield each frequency policy of the online CPUs."""
    seen: set[int] = set()
    for cpu in (one for one in online if one not in seen):
        texts = (host.value(f"{CPU}/cpu{cpu}/cpufreq/{name}") or "" for name in _FILES)
        related, low, high, steps = ([int(word) for word in text.split() if word.isdigit()] for text in texts)
        seen.update(related)
        if low and high:
            yield SpeedPolicy(cpus=related or [cpu], least_khz=low[0], most_khz=high[0], steps_khz=sorted(steps))

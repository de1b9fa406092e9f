"""What else happened on the measured CPUs during a run. It reads counters, and starts nothing on those CPUs."""

from __future__ import annotations

import os
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

from .._machine.devices.interrupts import fired, read_interrupts
from .._machine.host import Host
from .._machine.threads import all_threads, unit_of
from .tools.result import ToolRun
from .tools.table import TOOLS

_SMI_COUNT_MSR = 0x34
_THREADS_OF_TOOLS = tuple(name for tool in TOOLS.values() for name in tool.kernel_threads)
_MOST_THREADS = 200
# The unit of /proc/stat, on every architecture that we run on.
_TICK_US = 10_000
# A thread's CPU, name, policy and priority.
_ThreadKey = tuple[int, str, str, int]


class _Usage(NamedTuple):
    time_ns: int = 0
    turns: int = 0
    turn_ns: int = 0


def smi_count(host: Host, cpu: int) -> int | None:
    """Return the SMIs since boot, or None without Intel's counter and the msr module. An SMI stops every CPU."""
    with suppress(OSError), open(host.path(f"/dev/cpu/{cpu}/msr"), "rb", buffering=0) as msr:
        return int.from_bytes(os.pread(msr.fileno(), 8, _SMI_COUNT_MSR)[:4], "little")
    return None


class InterferenceSampler:
    def __init__(self, host: Host, run: ToolRun) -> None:
        self._host = host
        self._run = run
        self._interrupts = read_interrupts(host, run["cpus"])
        self._smis = smi_count(host, run["housekeeping"][0])
        self._usage = {thread.id: self._read_usage(folder, _Usage()) for _process, folder, thread in all_threads(host)}
        self._ran = Counter[_ThreadKey]()
        # The longest turn in nanoseconds, and the unit of the thread that had it.
        self._longest: dict[_ThreadKey, tuple[int, str]] = {}
        self._steal = self._steal_ticks()
        self._most_steal = Counter[int]()

    def _read_usage(self, folder: str, before: _Usage) -> _Usage:
        """Read a thread's CPU time and turns, and work out the mean length of its turns since `before`."""
        time_ns, _waited, turns = map(int, (self._host.value(f"{folder}/schedstat") or "0 0 0").split())
        if time_ns <= before.time_ns:
            return _Usage(max(time_ns, before.time_ns), turns, 0)
        ran = time_ns - before.time_ns
        # Time without a new turn belongs to the turn that was under way at the last sample.
        return _Usage(time_ns, turns, ran // (turns - before.turns) if turns > before.turns else before.turn_ns + ran)

    def _steal_ticks(self) -> Counter[int]:
        """Return for each measured CPU the clock ticks that a hypervisor has taken from it since boot."""
        rows = {row[0]: row for row in (line.split() for line in self._host.lines("/proc/stat") if line[:3] == "cpu")}
        return Counter({cpu: int(rows[f"cpu{cpu}"][8]) for cpu in self._run["cpus"] if f"cpu{cpu}" in rows})

    def sample(self, tool_process: int) -> None:
        """Note which threads ran on the measured CPUs since the last call. A thread that came and went is missed."""
        usage = {}
        for process, folder, thread in all_threads(self._host):
            before = usage[thread.id] = self._usage.get(thread.id, _Usage())
            if (
                thread.cpu in self._run["cpus"]
                and process not in (tool_process, os.getpid())
                and not thread.name.startswith(_THREADS_OF_TOOLS)
            ):
                now = usage[thread.id] = self._read_usage(folder, before)
                key = thread.cpu, thread.name, thread.policy, thread.priority
                self._ran[key] += now.time_ns - before.time_ns
                if now.turn_ns > self._longest.get(key, (0, ""))[0]:
                    self._longest[key] = now.turn_ns, unit_of(self._host, folder)
        self._usage = usage
        self._ran = Counter(dict((+self._ran).most_common(_MOST_THREADS * len(self._run["cpus"]))))
        self._longest = {key: self._longest.get(key, (0, "")) for key in self._ran}
        steal = self._steal_ticks()
        self._most_steal |= steal - self._steal
        self._steal = steal

    def results(self) -> dict[str, Any]:
        """Return the interrupts, threads, SMIs and steal time of the measured CPUs since the sampler was made."""
        interrupts = fired(self._interrupts, read_interrupts(self._host, self._run["cpus"]))
        threads = [
            dict(zip(("cpu", "name", "policy", "priority"), key))
            | {"us": nanoseconds // 1000, "turn_us": self._longest[key][0] // 1000, "unit": self._longest[key][1]}
            for key, nanoseconds in self._ran.most_common()
        ]
        smis = smi_count(self._host, self._run["housekeeping"][0])
        return {
            "interrupts": interrupts,
            "threads": threads,
            # The most in one sample. Its first tick may have been all but full before the sample began.
            "steal": [{"cpu": cpu, "us": (ticks - 1) * _TICK_US} for cpu, ticks in self._most_steal.items()],
            "smis": None if smis is None or self._smis is None else smis - self._smis,
        }

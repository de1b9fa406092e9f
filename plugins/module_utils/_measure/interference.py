"""What else happened on the measured CPUs during a run. It reads counters, and starts nothing on those CPUs."""

from __future__ import annotations

import os
from collections import Counter
from contextlib import suppress
from typing import Any

from .._machine.devices.interrupts import fired, read_interrupts
from .._machine.host import Host
from .._machine.threads import all_threads
from .tools.result import ToolRun
from .tools.table import TOOLS

_SMI_COUNT_MSR = 0x34
_THREADS_OF_TOOLS = tuple(name for tool in TOOLS.values() for name in tool.kernel_threads)
_MOST_THREADS = 200


class InterferenceSampler:
    def __init__(self, host: Host, run: ToolRun) -> None:
        self._host = host
        self._run = run
        self._interrupts = read_interrupts(host, run["cpus"])
        self._smis = self._smi_count()
        self._times = {thread.id: self._cpu_time_ns(folder) for _process, folder, thread in all_threads(host)}
        self._ran = Counter[tuple[int, str, str, int]]()

    def _cpu_time_ns(self, folder: str) -> int:
        return int((self._host.value(f"{folder}/schedstat") or "0").split()[0])

    def _smi_count(self) -> int | None:
        """Return the SMIs since boot, or None without Intel's counter and the msr module. An SMI stops every CPU."""
        path = self._host.path(f"/dev/cpu/{self._run['housekeeping'][0]}/msr")
        with suppress(OSError), open(path, "rb", buffering=0) as msr:
            return int.from_bytes(os.pread(msr.fileno(), 8, _SMI_COUNT_MSR)[:4], "little")
        return None

    def sample(self, tool_process: int) -> None:
        """Note which threads ran on the measured CPUs since the last call. A thread that came and went is missed."""
        times = {}
        for process, folder, thread in all_threads(self._host):
            before = self._times.get(thread.id, 0)
            times[thread.id] = before
            if (
                thread.cpu in self._run["cpus"]
                and process not in (tool_process, os.getpid())
                and not thread.name.startswith(_THREADS_OF_TOOLS)
            ):
                times[thread.id] = max(self._cpu_time_ns(folder), before)
                self._ran[thread.cpu, thread.name, thread.policy, thread.priority] += times[thread.id] - before
        self._times = times
        self._ran = Counter(dict((+self._ran).most_common(_MOST_THREADS * len(self._run["cpus"]))))

    def results(self) -> dict[str, Any]:
        """Return the interrupts, threads and SMIs that the measured CPUs have seen since the sampler was made."""
        interrupts = fired(self._interrupts, read_interrupts(self._host, self._run["cpus"]))
        threads = [
            {"cpu": cpu, "name": name, "policy": policy, "priority": priority, "us": nanoseconds // 1000}
            for (cpu, name, policy, priority), nanoseconds in self._ran.most_common()
        ]
        smis = self._smi_count()
        return {
            "interrupts": interrupts,
            "threads": threads,
            "smis": None if smis is None or self._smis is None else smis - self._smis,
        }

"""cpufreq, the energy bias and Intel's uncore on a fake machine, behaving as the source of Linux 6.12 does."""

import errno
import os
import re

from ansible_collections.quietcore.linux.plugins.module_utils._machine.host import Host

from .machine import CPU

UNCORE = f"{CPU}/intel_uncore_frequency"
FLOOR = f"{CPU}/intel_pstate/min_perf_pct"
LEAST, MOST = 800_000, 3_500_000
_BIASES = {"performance": 0, "balance-performance": 4, "normal": 6, "balance-power": 8, "power": 15}


def bias(cpu):
    return f"{CPU}/cpu{cpu}/power/energy_perf_bias"


def _fail(code):
    raise OSError(code, os.strerror(code))


class SpeedKernel:
    """Two packages of four CPUs, each with one bias. `interrupted` has the CPUs on which a register was read."""

    def __init__(self, machine, monkeypatch, policies=None, steps=(), domains=False):
        self.machine, self.steps, self.domains = machine, steps, domains
        self.policies = policies or [[cpu] for cpu in range(8)]
        self.interrupted = set()
        self.is_locked = False
        # The top speed while turbo is off.
        self.ceiling = MOST
        self.boot()
        read, write = Host.read_bytes, Host.set_value
        monkeypatch.setattr(
            Host, "read_bytes", lambda host, path, *more: (self._read(path), read(host, path, *more))[1]
        )
        monkeypatch.setattr(
            Host, "set_value", lambda host, path, value: self._write(path, value) or write(host, path, value)
        )

    def boot(self):
        machine = self.machine
        machine[FLOOR], machine[f"{CPU}/intel_pstate/max_perf_pct"] = 22, 100
        self.requests = [{"min": 0, "max": 2**31 - 1} for _policy in self.policies]
        self.reads_until_update = 0
        for cpu in range(8):
            machine[bias(cpu)], machine[f"{CPU}/cpu{cpu}/topology/physical_package_id"] = 6, cpu // 4
        for cpus in self.policies:
            files = {"related_cpus": " ".join(map(str, cpus)), "cpuinfo_min_freq": LEAST, "cpuinfo_max_freq": MOST}
            files |= {"scaling_available_frequencies": " ".join(map(str, self.steps))} if self.steps else {}
            self._show(cpus, files)
        self.update_policies()
        tops = {"package_00_die_00": 2_400_000, "package_01_die_00": 2_400_000}
        for folder, top in (tops | ({"uncore00": 2_400_000, "uncore01": 2_000_000} if self.domains else {})).items():
            for prefix in ("", "initial_"):
                machine[f"{UNCORE}/{folder}/{prefix}min_freq_khz"] = LEAST
                machine[f"{UNCORE}/{folder}/{prefix}max_freq_khz"] = top

    def _show(self, cpus, files):
        for cpu in cpus:
            for name, value in files.items():
                self.machine[f"{CPU}/cpu{cpu}/cpufreq/{name}"] = value

    def update_policies(self):
        """The kernel's worker. A passive intel_pstate makes its floor one more request."""
        floor = MOST * int(self.machine[FLOOR]) // 100
        for cpus, request in zip(self.policies, self.requests):
            high = max(min(request["max"], self.ceiling), LEAST)
            self._show(
                cpus, {"scaling_max_freq": high, "scaling_min_freq": min(max(request["min"], floor, LEAST), high)}
            )

    def limits(self, cpu):
        self.update_policies()
        return tuple(int(self.machine[f"{CPU}/cpu{cpu}/cpufreq/scaling_{end}_freq"]) // 1000 for end in ("min", "max"))

    def _read(self, path):
        if found := re.search(r"cpu(\d+)/power/energy_perf_bias", path):
            self.interrupted.add(int(found[1]))
        elif (found := re.search(r"package_(\d+)_die_00/m", path)) and not self.domains:
            self.interrupted.add(4 * int(found[1]))
        elif "/scaling_m" in path and self.reads_until_update:
            self.reads_until_update -= 1
            if not self.reads_until_update:
                self.update_policies()

    def _write(self, path, value):
        """Tell whether the write has been dealt with."""
        self._read(path)
        if found := re.search(r"cpu(\d+)/power/energy_perf_bias", path):
            if value not in (*_BIASES, *map(str, range(16))):
                _fail(errno.EINVAL)
            for cpu in range(8):
                if cpu // 4 == int(found[1]) // 4:
                    self.machine[bias(cpu)] = _BIASES.get(value, value)
        elif found := re.search(r"cpu(\d+)/cpufreq/scaling_(min|max)_freq", path):
            index = next(index for index, cpus in enumerate(self.policies) if int(found[1]) in cpus)
            self.requests[index][found[2]] = int(value)
            self.reads_until_update = 5
        elif found := re.search(r"(min|max)_perf_pct", path):
            other = int(self.machine[f"{CPU}/intel_pstate/{'max' if found[1] == 'min' else 'min'}_perf_pct"])
            self.machine[path[1:]] = (min if found[1] == "min" else max)(int(value), other)
            self.update_policies()
        elif UNCORE in path and (self.is_locked or not 0 < int(value) // 100_000 < 128):
            _fail(errno.EPERM if self.is_locked else errno.EINVAL)
        return bool(found)

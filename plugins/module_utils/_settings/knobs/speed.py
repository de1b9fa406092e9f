"""The speed of the CPUs and of Intel's uncore, and the CPUs' energy bias."""

from __future__ import annotations

import os
import re
import time
from functools import cached_property

from ..._machine.cpus import kernel_cpus
from ..._machine.folders import RUN
from ..._machine.topology import CPU
from ..model import OK, UNKNOWN, Finding
from ..values import summarise
from .sysfs import Sysfs

UNCORE = f"{CPU}/intel_uncore_frequency"
# The last reading of each register in this boot, as lines of a path and a value. An exported script writes it too.
_READINGS = f"{RUN}/read-registers"
_NOT_READ = "not read in this boot"


class Register(Sysfs):
    """Set knobs that the kernel reads by interrupting a CPU. An isolated CPU is interrupted only to make a change.

    Otherwise its knob's reading from this boot's last change stands in. With no such reading, the knob is a drift.
    With one, an audit calls it unknown, which is no fault.
    """

    _is_changing = False

    def interrupts_isolated(self, key: str) -> bool:
        """Return whether reading a knob may interrupt one of the CPUs that must stay quiet."""
        raise NotImplementedError

    @cached_property
    def _readings(self) -> dict[str, str]:
        return self._stored_readings()

    def _stored_readings(self) -> dict[str, str]:
        return dict(line.partition(" ")[::2] for line in (self.host.read(_READINGS) or "").splitlines())

    def _is_spared(self, key: str) -> bool:
        # A capture would read the same file of every CPU, so it reads none.
        return not self._is_changing and (not self.host.is_live or self.interrupts_isolated(key))

    def read(self, key: str) -> str | None:
        if self._is_spared(key):
            return self._readings.get(key, _NOT_READ) if self.host.exists(key) else None
        value = super().read(key)
        if value is not None:
            self._readings[key] = value
        return value

    def _store_readings(self) -> None:
        """Add the readings of this setting's knobs to those that are kept until the next boot."""
        mine = {key: value for key, value in self._readings.items() if key in self.wanted()}
        lines = (f"{key} {value}\n" for key, value in {**self._stored_readings(), **mine}.items())
        self.host.replace(_READINGS, "".join(lines))

    def compare(self) -> Finding:
        finding = super().compare()
        spared = [re.findall(r"cpu\d+|\w+(?=/m)", key)[0] for key in self._surveyed.found if self._is_spared(key)]
        if finding.state == OK and spared and self.context.mode == "audit":
            finding.state = UNKNOWN
            finding.note = f"{summarise(spared)}: right when it was set, and not read again, which interrupts a CPU"
        return finding

    def apply(self) -> None:
        self._is_changing = True
        self.survey()
        super().apply()
        self._store_readings()

    def revert(self) -> Finding:
        self._is_changing = True
        finding = super().revert()
        self._store_readings()
        return finding


class EnergyBias(Register):
    """Set the energy bias of each CPU in `cpus`. The option `quiet` lists the isolated CPUs."""

    @cached_property
    def _quiet_folders(self) -> set[str]:
        return {f"cpu{cpu}" for cpu in kernel_cpus(self.setting.options["quiet"]) | self.context.still_protected}

    def interrupts_isolated(self, key: str) -> bool:
        return key.split("/")[5] in self._quiet_folders


class Uncore(Register):
    """Set one limit of each uncore to the top speed that its driver found. `quiet` lists the isolated CPUs."""

    on_event = True

    def wanted(self) -> dict[str, str]:
        return self._limits

    @cached_property
    def _limits(self) -> dict[str, str]:
        # Where there are domains, a package's folder only sums them up, and would give them all one speed.
        folders = self.host.glob(f"{UNCORE}/uncore*") or self.host.glob(f"{UNCORE}/package_*")
        name = os.path.basename(self.setting.target)
        return {f"{one}/{name}": top for one in folders if (top := self.host.value(f"{one}/initial_max_freq_khz"))}

    def interrupts_isolated(self, key: str) -> bool:
        """Return False for a domain, which is mapped memory, and for the die that is read on CPU 0."""
        if "/package_" not in key or not (self.setting.options["quiet"] or self.context.still_protected):
            return False
        package, die = (
            self.host.value(f"{CPU}/cpu0/topology/{name}_id") or "0" for name in ("physical_package", "die")
        )
        return f"/package_{package:0>2}_die_{die:0>2}/" not in key


class Frequency(Sysfs):
    """Hold the policy of each CPU in `cpus` at one speed in kHz. A key's value is its lower and its upper limit.

    The two are one key, since the kernel shows the lower limit clamped to the upper, and not as it was written.
    """

    on_event = True
    lack = "no frequency driver of Linux controls these CPUs. Have the firmware leave their speed to the system"
    # How many more milliseconds to wait for the kernel in all, so that a speed which it clamps cannot stall a boot.
    _patience = 2000

    def _limit_files(self, key: str) -> list[str]:
        return [key.replace("scaling_*", f"scaling_{end}") for end in ("min", "max")]

    def wanted(self) -> dict[str, str]:
        return {key: f"{khz} {khz}" for key, khz in super().wanted().items()}

    def knob_files(self) -> dict[str, str]:
        return {}

    def read(self, key: str) -> str | None:
        low, high = map(self.host.value, self._limit_files(key))
        return f"{low} {high}" if low and high else None

    def matches(self, key: str, actual: str, wanted: str) -> bool:
        """Return whether the limits in effect are within the wanted ones. Turbo and min_perf_pct narrow them too."""
        (low, high), (least, most) = map(int, actual.split()), map(int, wanted.split())
        return least <= low and high <= most

    def describe(self, values: dict[str, str]) -> str:
        return summarise(dict.fromkeys(" to ".join(dict.fromkeys(one.split())) for one in values.values()))

    def write(self, key: str, value: str) -> None:
        """Write both limits, and wait for them to show, since a worker of the kernel applies them later."""
        for path, khz in zip(self._limit_files(key), value.split()):
            self.host.set_value(path, khz)
        while self._patience and not self.matches(key, self.read(key) or value, value):
            self._patience -= 1
            time.sleep(0.001)

"""How deeply a CPU may sleep. The table of idle states is read on the host, since it comes and goes with its driver."""

from __future__ import annotations

import os
from functools import cached_property

from ..._machine.kernel import live_arguments
from ..._machine.kernel_modules import is_loaded, modules_folder
from ..._machine.topology import CPU, is_virtual
from ..model import DRIFT, OK, UNSUPPORTED, Finding
from .sysfs import Sysfs

FIRST_STATE = "first idle state"
# To the kernel, 0 means "no limit", and "n/a" means that no latency is tolerated: the CPU stays in state 0.
NO_LATENCY = "n/a"
# For an idle state that gives no latency. C1 usually costs from 1 to 3 us.
_USUAL_LATENCY_US = 3
# A KVM guest's idle driver. Where it is a module, as on Ubuntu, it has no alias, and so nothing else loads it.
_HALTPOLL = "cpuidle_haltpoll"


class IdleLatency(Sysfs):
    """Limit idle CPUs' wake-up latency to the value. FIRST_STATE is the least limit that lets a CPU sleep, not poll."""

    on_event = True

    def _idle_driver(self) -> str | None:
        return self.host.value(f"{CPU}/cpuidle/current_driver")

    def wanted(self) -> dict[str, str]:
        return self._limits

    @cached_property
    def _limits(self) -> dict[str, str]:
        """Return the latency limit for each CPU's knob, with FIRST_STATE worked out from the CPU's idle states."""
        wanted = super().wanted()
        if self.setting.value != FIRST_STATE:
            return wanted
        # A guest leaves for its hypervisor in every state but the polling one.
        if self._idle_driver() == "haltpoll":
            return dict.fromkeys(wanted, NO_LATENCY)
        return {path: self._first_sleep_latency(os.path.dirname(os.path.dirname(path))) for path in wanted}

    def _first_sleep_latency(self, cpu_folder: str) -> str:
        """Return the latency limit that lets a CPU enter its shallowest sleep state, and none deeper."""
        # On ARM, state 0 is already a sleep.
        if self.host.value(f"{cpu_folder}/cpuidle/state0/name") != "POLL":
            return NO_LATENCY
        latency = self.host.value(f"{cpu_folder}/cpuidle/state1/latency") or ""
        return str(max(int(latency), 1) if latency.isdigit() else _USUAL_LATENCY_US)

    def read(self, key: str) -> str | None:
        """Return a CPU's latency limit from its knob. The record's key for the haltpoll module gives None."""
        return None if key == _HALTPOLL else super().read(key)

    def _lacks_haltpoll(self) -> bool:
        """Return whether this guest has no idle driver, and could load the haltpoll module."""
        if self._idle_driver() != "none" or not self.host.is_live:
            return False
        if self.context.refusal(self.setting, _HALTPOLL, "loaded"):
            return False
        folder = modules_folder(self.host, self.host.value("/proc/sys/kernel/osrelease") or "")
        has_module = bool(self.host.glob(f"{folder}/kernel/drivers/cpuidle/cpuidle-haltpoll.ko*"))
        return has_module and is_virtual(self.host)

    def _load_haltpoll(self) -> None:
        """Load the haltpoll module, and record that. Without the hint of dedicated CPUs it refuses, for this boot."""
        is_first = _HALTPOLL not in self.record.keys
        self.record.remember({_HALTPOLL: ("", "loaded")})
        self.host.run("modprobe", _HALTPOLL, check=False)
        if self._idle_driver() == "none":
            self.context.note_refusal(self.setting, _HALTPOLL, "loaded", "it has no dedicated CPUs")
            if is_first:
                self.record.forget([_HALTPOLL])

    def apply(self) -> None:
        """Load a guest's idle driver if it is missing, then set the CPUs' latency limits."""
        if self._lacks_haltpoll():
            self._load_haltpoll()
            # The limits follow from the driver.
            vars(self).pop("_limits", None)
            self.survey()
        super().apply()

    def revert(self) -> Finding:
        if _HALTPOLL in self.record.keys:
            if is_loaded(self.host, _HALTPOLL):
                self.host.run("modprobe", "--remove", _HALTPOLL, check=False)
            self.record.forget([_HALTPOLL])
        return super().revert()

    def compare(self) -> Finding:
        if self._lacks_haltpoll():
            return Finding(DRIFT, str(self.setting.value), "no idle driver", note=f"{_HALTPOLL} is not loaded")
        finding = super().compare()
        if finding.state == OK and self._idle_driver() == "none":
            # With no driver a CPU never sleeps deeply, which meets any limit but that of no sleep at all.
            is_met = self.setting.value != NO_LATENCY or "idle=poll" in live_arguments(self.host)
            if is_met and self.setting.options.get("asked"):
                return finding
            return Finding(UNSUPPORTED, finding.wanted, note="not applicable: this kernel has no idle driver")
        return finding

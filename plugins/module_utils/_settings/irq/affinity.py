from __future__ import annotations

import errno
import os
import time
from functools import cache

from ..._machine.cpus import format_cpus, kernel_cpus
from ..._machine.devices.interrupts import USUALLY_FIXED, VECTORS_PER_CPU, read_interrupts
from ..._machine.folders import RUN
from ..._machine.topology import is_x86
from ..model import BLOCKED, DRIFT, OK, PENDING, Finding
from ..values import reason_for, summarise
from .irq_choice import PerInterrupt

_SAMPLE_SECONDS = 0.5
# In a capture: the interrupts that an exported script could not move.
_FIXED = f"{RUN}/fixed-irqs"
_MANAGED = "the kernel manages it"
# What a write to an interrupt that cannot move gives. EINVAL comes from a chip that only passes interrupts on, as Intel
# VMD and many boards' PCIe hosts do. Any other refusal, as for want of vectors, is a conflict.
_SIGNS_OF_MANAGED = (_MANAGED, *map(reason_for, (errno.EIO, errno.EPERM, errno.EINVAL, errno.EOPNOTSUPP)))
_NO_VECTOR = reason_for(errno.ENOSPC)
_MORE_VECTORS = "those CPUs have no interrupt vector left. Give them more CPUs, or the NICs fewer channels"


@cache
def _is_within(cpus: str, allowed: str) -> bool:
    """Return whether one CPU list lies within another. Cached, since thousands of interrupts share a few lists."""
    return kernel_cpus(cpus) <= kernel_cpus(allowed)


class Irq(PerInterrupt):
    """Move device interrupts onto the CPUs in the value. Options: `only` or `but`, which choose the interrupts."""

    _has_tried = False

    def apply(self) -> None:
        self._has_tried = True
        super().apply()

    def _file(self, key: str, name: str = "smp_affinity_list") -> str:
        return f"/proc/irq/{self.numbers()[key]}/{name}"

    def read(self, key: str) -> str | None:
        number = self.numbers().get(key)
        return number and self.host.value(f"/proc/irq/{number}/smp_affinity_list")

    def write(self, key: str, value: str) -> None:
        self.host.set_value(self._file(key), value)

    def _write_and_verify(self, key: str, value: str, read_back: dict[str, str]) -> str | None:
        """Set an interrupt's CPUs, and return why that failed, or None."""
        # The kernel takes a mask whole, or fails the write. So a boot, which has thousands to set, reads none back.
        if self.context.mode != "boot":
            return super()._write_and_verify(key, value, read_back)
        try:
            self.write(key, value)
        except OSError as error:
            return reason_for(error.errno)
        read_back[key] = value
        return None

    def matches(self, key: str, actual: str, wanted: str) -> bool:
        # Any part of the allowed set will do, which leaves irqbalance and drivers free to spread the load.
        return _is_within(actual, wanted)

    def refusal(self, key: str, wanted: str) -> str | None:
        """Return why an interrupt cannot be moved, as when the kernel manages it, or None if a move is worth a try."""
        # In a boot, the write itself tells sooner.
        if self.context.mode != "boot" and not os.stat(self.host.path(self._file(key))).st_mode & 0o200:
            return _MANAGED
        if not self.host.is_live and self.numbers()[key] in (self.host.read(_FIXED) or "").split():
            return _MANAGED
        untried = self.context.mode == "audit" and self.setting.id not in self.context.refusals
        if untried and USUALLY_FIXED.fullmatch(key):
            return _MANAGED
        reason = super().refusal(key, wanted)
        # Vectors come free, so each run that may write tries once more.
        return None if reason == _NO_VECTOR and not self._has_tried and self.context.mode != "audit" else reason

    def describe(self, values: dict[str, str]) -> str:
        return summarise(self._label(key, cpus) for key, cpus in values.items())

    def _label(self, key: str, cpus: str) -> str:
        """Return text such as "IRQ 24 (eth0) on CPU 1"."""
        number = self.numbers()[key]
        return f"IRQ {number}{'' if key == f'irq {number}' else f' ({key})'} on CPU {cpus}"

    def compare(self) -> Finding:
        found, wrong, refused = self.survey()
        wanted = f"CPU {self.setting.value}"
        if wrong:
            return Finding(DRIFT, wanted, self.describe(wrong))
        if self._dropped_keys():
            return Finding(DRIFT, wanted, note="some of its interrupts now belong to another setting")
        if (pin := self.setting.options.get("only")) and not self.select(pin):
            if pin.get("of_guest"):
                return Finding(OK, wanted, "absent", note="they are pinned once the guest's driver asks for them")
            note = "no such interrupt exists now; it is pinned when it appears. Check the name, the driver and the link"
            return Finding(PENDING, wanted, "absent", note=note, needs="user")
        return self._compare_effective(found, refused)

    def _compare_effective(self, found: dict[str, str], refused: dict[str, str]) -> Finding:
        """Return the finding once no mask is left to write: which interrupts cannot move, or have not moved yet."""
        wanted = f"CPU {self.setting.value}"
        movable = [key for key in found if key not in refused]
        is_short = self._is_short_of_vectors(len(movable))
        waiting = self._not_yet_moved(movable) if is_short or self.context.mode == "audit" else {}
        # With no vector on the allowed CPUs, the kernel takes any CPU, and the mask does not show it.
        if is_short:
            refused = {**refused, **dict.fromkeys(waiting, _NO_VECTOR)}
            found = {**found, **waiting}
            waiting = {}
        if firing := self._still_firing(waiting):
            return Finding(DRIFT, wanted, self.describe(firing), note="set correctly, yet still firing there")
        notes = [f"moves at its next interrupt: {self.describe(waiting)}"] if waiting else []
        if refused:
            notes.insert(0, "cannot move: " + ", ".join(self._label(key, found[key]) for key in refused))
        reasons = sorted(set(refused.values()).difference(_SIGNS_OF_MANAGED))
        notes += [_MORE_VECTORS if reason == _NO_VECTOR else reason for reason in reasons]
        running = f"{len(found) - len(refused)} of {len(found)} IRQs in place"
        conflict = bool(reasons or (refused and "only" in self.setting.options))
        return Finding(BLOCKED if refused else OK, wanted, running, note="; ".join(notes), conflict=conflict)

    def _is_short_of_vectors(self, count: int) -> bool:
        """Return whether `count` interrupts need more x86 vectors than the wanted CPUs have."""
        is_over = count > VECTORS_PER_CPU * len(kernel_cpus(self.setting.value))
        # Runs that systemd starts report to nobody, so they need no look.
        return is_over and self.context.mode not in ("boot", "event") and is_x86(self.host)

    def _not_yet_moved(self, keys: list[str]) -> dict[str, str]:
        """Return the effective CPUs of each of these interrupts that is still delivered outside its wanted CPUs."""
        wanted = self.wanted()
        effective = {key: self.host.value(self._file(key, "effective_affinity_list")) or "" for key in keys}
        return {key: cpus for key, cpus in effective.items() if not _is_within(cpus, wanted[key])}

    def _still_firing(self, waiting: dict[str, str]) -> dict[str, str]:
        """Watch interrupts that have not moved for half a second, and return the old CPUs on which each still fires."""
        if not waiting:
            return {}
        sampled = {cpu for cpus in waiting.values() for cpu in kernel_cpus(cpus)}
        before = read_interrupts(self.host, sampled)
        time.sleep(_SAMPLE_SECONDS)
        after = read_interrupts(self.host, sampled)
        firing = {}
        for key, cpus in self._not_yet_moved(list(waiting)).items():
            old = before.get(self.numbers()[key])
            new = after.get(self.numbers()[key])
            if not old or not new:
                continue
            if hit := [cpu for cpu in kernel_cpus(cpus) if new.counts.get(cpu) != old.counts.get(cpu)]:
                firing[key] = format_cpus(hit)
        return firing

from __future__ import annotations

import re

from ..._machine.threads import kernel_threads, read_thread
from ..model import OK, UNSUPPORTED, Finding
from ..values import summarise
from .irq_choice import PerInterrupt


class IrqThread(PerInterrupt):
    """Set the scheduling policy and priority of the threads that handle some interrupts."""

    def _find_threads(self) -> dict[str, list[int]]:
        """Return the ids of each interrupt's threads, by its number. A secondary one, irq/N-s-…, keeps its priority."""
        threads: dict[str, list[int]] = {}
        for thread in kernel_threads(self.host):
            if match := re.match(r"irq/(\d+)-(?!s-)", thread.name):
                threads.setdefault(match[1], []).append(thread.id)
        return threads

    def _threads(self, key: str) -> list[int]:
        """Return the ids of an interrupt's threads, one for each handler. It stays masked until all have run."""
        return self.context.once("irq threads", self._find_threads).get(self.numbers().get(key, ""), [])

    def read(self, key: str) -> str | None:
        """Return the policy and priority of an interrupt's threads. Where they differ, return a wrong thread's."""
        threads = (read_thread(self.host, f"/proc/{number}") for number in self._threads(key))
        values = (f"{thread.policy} {thread.priority}" for thread in threads if thread)
        return min(values, key=lambda value: value == self.setting.value, default=None)

    def _has_handler(self, key: str) -> bool:
        """Return whether a driver uses an interrupt. A freed interrupt, as of a link that is down, stays listed."""
        interrupt = self.interrupts().get(self.numbers()[key])
        return bool(interrupt and interrupt.name)

    def compare(self) -> Finding:
        finding = super().compare()
        if finding.state not in (OK, UNSUPPORTED):
            return finding
        handled = [key for key in self.chosen() if self._has_handler(key)]
        if threadless := [key for key in handled if key not in self._surveyed.found]:
            note = (
                f"no thread handles {summarise(threadless)}, so nothing has this priority. "
                "Most interrupts get one on an RT kernel, or with threadirqs in rt_boot_extra_args"
            )
            return Finding(UNSUPPORTED, finding.wanted, note=note)
        # With no interrupt, the pin's own finding says what this waits for.
        return finding if handled else Finding(OK, finding.wanted, "absent")

    def write(self, key: str, value: str) -> None:
        policy, priority = value.split()
        for thread in self._threads(key):
            self.host.set_scheduler(thread, policy, int(priority))

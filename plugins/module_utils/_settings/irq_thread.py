"""The priority of the threads that handle some interrupts."""

from __future__ import annotations

import re

from .._machine.threads import Thread, kernel_threads, read_thread
from .irq_choice import PerInterrupt
from .model import OK, UNSUPPORTED, Finding
from .values import summarise


class IrqThread(PerInterrupt):
    def _threads(self) -> dict[str, Thread]:
        """By IRQ number. A secondary thread, irq/N-s-…, keeps its own priority."""
        found = ((re.match(r"irq/(\d+)-(?!s-)", thread.name), thread) for thread in kernel_threads(self.host))
        return self.context.once("irq threads", lambda: {match[1]: thread for match, thread in found if match})

    def read(self, key: str) -> str | None:
        known = self._threads().get(self.numbers().get(key, ""))
        thread = known and read_thread(self.host, f"/proc/{known.id}")
        return f"{thread.policy} {thread.priority}" if thread else None

    def _has_handler(self, key: str) -> bool:
        """Whether a driver uses this interrupt. One that it has freed, as for a link that went down, stays listed."""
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
        self.host.set_scheduler(self._threads()[self.numbers()[key]].id, policy, int(priority))

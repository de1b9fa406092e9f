"""What disturbed a CPU during a run, the likeliest cause first, each with the way out."""

from __future__ import annotations

import re
from typing import Any, TypedDict

TICKS = re.compile(r"Local timer|arch_timer|riscv-timer|twd")
_MOST_CAUSES = 8
# By the label in /proc/interrupts.
_INTERRUPT_REMEDIES = {"NMI": "rt_scheduler_watchdog", "PMI": "rt_scheduler_watchdog", "MCP": "rt_boot_mce"}


class Cause(TypedDict):
    cpu: int
    kind: str
    what: str
    remedy: str


def _thread_remedy(name: str) -> str:
    """Return the variable or the advice that keeps the thread called `name` from disturbing a CPU."""
    if name.startswith("irq/"):
        return "rt_irq_pins"
    if name.startswith("kworker"):
        return "rt_scheduler_workqueues"
    if re.match(r"(ksoftirqd|ktimers|rcuc|irq_work|migration)/", name):
        return "rt_scheduler_thread_priorities"
    return "move it, or change rt_isolated_cpus"


def causes_on(cpu: int, interference: dict[str, Any], priority: int, own_wakeups: int, spike_us: float) -> list[Cause]:
    """Return the threads and interrupts that may have caused a latency spike on a CPU, the likeliest first.

    Only threads have a time, so kinds are ranked by how long they can hold the CPU, then each by its amount.
    """
    # Rank, amount, kind, description and remedy.
    found: list[tuple[int, int, str, str, str]] = []
    for thread in (thread for thread in interference["threads"] if thread["cpu"] == cpu and thread["us"]):
        outranks = thread["policy"] == "deadline" or thread["priority"] >= priority
        # A brief turn, as that of the migration thread at a tool's start, explains less than an interrupt does.
        rank = 0 if outranks and thread["us"] >= spike_us / 2 else 3
        what = f"thread {thread['name']} ({thread['policy']} {thread['priority']}) ran for {thread['us'] / 1000:.1f} ms"
        found.append((rank, thread["us"], "thread", what, _thread_remedy(thread["name"])))
    if smis := interference["smis"]:
        found.append((1, smis, "smi", f"{smis} SMIs stopped every CPU", "the firmware's settings"))
    for interrupt in (one for one in interference["interrupts"] if one["cpu"] == cpu):
        name, label, count = interrupt["name"], interrupt["label"], interrupt["count"]
        if TICKS.search(name):
            if (ticks := count - own_wakeups) > 0:
                found.append((5, ticks, "tick", f"{ticks} timer ticks besides the tool's own", "rt_boot_nohz_full"))
        elif label.isdigit():
            found.append((2, count, "irq", f"IRQ {label} ({name}) fired {count} times", "rt_irq_pins"))
        else:
            remedy = _INTERRUPT_REMEDIES.get(label, "rt_verify_trace shows the sender")
            found.append((4, count, "ipi", f"{count} {name} ({label})", remedy))
    found.sort(key=lambda cause: (cause[0], -cause[1]))
    return [Cause(cpu=cpu, kind=kind, what=what, remedy=remedy) for *_order, kind, what, remedy in found[:_MOST_CAUSES]]

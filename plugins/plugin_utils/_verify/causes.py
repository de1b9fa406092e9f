"""What disturbed a CPU during a run, the likeliest cause first, each with the way out."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, TypedDict

TICKS = re.compile(r"Local timer|arch_timer|riscv-timer|twd")
_MOST = 8


class Cause(TypedDict):
    cpu: int
    kind: str
    what: str
    remedy: str


def _thread_remedy(name: str) -> str:
    if name.startswith("irq/"):
        return "rt_irq_pins"
    if name.startswith("kworker"):
        return "rt_scheduler_workqueues"
    if re.match(r"(ksoftirqd|ktimers|rcuc|irq_work|migration)/", name):
        return "rt_scheduler_thread_priorities"
    return "move it, or change rt_isolated_cpus"


def _ranked(
    cpu: int, interference: Mapping[str, Any], priority: int, own_wakeups: int, spike_us: float
) -> Iterator[tuple[int, int, str, str, str]]:
    """Each possible cause on a CPU, with its rank.

    Only threads have a time, so kinds are ranked by how long they can hold the CPU, then each by its amount.
    """
    for thread in (thread for thread in interference["threads"] if thread["cpu"] == cpu and thread["us"]):
        outranks = thread["policy"] == "deadline" or thread["priority"] >= priority
        what = f"thread {thread['name']} ({thread['policy']} {thread['priority']}) ran for {thread['us'] / 1000:.1f} ms"
        # A brief turn, as that of the migration thread at a tool's start, explains less than an interrupt does.
        yield (
            0 if outranks and thread["us"] >= spike_us / 2 else 3,
            thread["us"],
            "thread",
            what,
            _thread_remedy(thread["name"]),
        )
    if interference["smis"]:
        yield (
            1,
            interference["smis"],
            "smi",
            f"{interference['smis']} SMIs stopped every CPU",
            "the firmware's settings",
        )
    for one in (one for one in interference["interrupts"] if one["cpu"] == cpu):
        if TICKS.search(one["name"]):
            if (ticks := one["count"] - own_wakeups) > 0:
                yield 5, ticks, "tick", f"{ticks} timer ticks besides the tool's own", "rt_boot_nohz_full"
        elif one["label"].isdigit():
            yield (
                2,
                one["count"],
                "irq",
                f"IRQ {one['label']} ({one['name']}) fired {one['count']} times",
                "rt_irq_pins",
            )
        else:
            remedy = (
                "rt_scheduler_watchdog"
                if one["label"] in ("NMI", "PMI")
                else "rt_boot_mce"
                if one["label"] == "MCP"
                else "rt_verify_trace shows the sender"
            )
            yield 4, one["count"], "ipi", f"{one['count']} {one['name']} ({one['label']})", remedy


def causes_on(
    cpu: int, interference: Mapping[str, Any], priority: int, own_wakeups: int, spike_us: float
) -> list[Cause]:
    ranked = sorted(
        _ranked(cpu, interference, priority=priority, own_wakeups=own_wakeups, spike_us=spike_us),
        key=lambda cause: (cause[0], -cause[1]),
    )
    return [
        Cause(cpu=cpu, kind=kind, what=what, remedy=remedy) for _rank, _amount, kind, what, remedy in ranked[:_MOST]
    ]

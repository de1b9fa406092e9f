"""Summarises what interrupted each isolated CPU during a passive watch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypedDict

from ...module_utils._settings.values import summarise
from .._verify.causes import TICKS

# A kernel thread's name → what hangs while that thread is starved.
_HANGS = {
    "kworker": "whatever waits for every CPU, such as update-grub, compacting memory or a first cpuset",
    "cpuhp": "CPU hot-plugging, and what registers for it, such as swapon or a driver that loads",
    "ksoftirqd": "network packets and timers that are handled on that CPU",
    "ktimers": "every timer that is armed on that CPU",
    "ktimersoftd": "every timer that is armed on that CPU",
    "rcuc": "RCU grace periods, and with them module unloading and network changes",
    "irq_work": "deferred kernel work, such as waking a trace's reader",
    "irq": "that interrupt's device",
}


class Noise(TypedDict):
    cpu: int
    interruptions: int
    # Each has a "kind" (tick, ipi, irq or switch), a "name" and a "count".
    sources: list[dict[str, Any]]
    # The kernel's threads that ran there.
    kernel_threads: list[str]
    starved: list[dict[str, str]]


def noise_on(cpu: int, seen: Mapping[str, Any]) -> Noise:
    """Summarise what interrupted a CPU, from the interrupts and threads that a watch has seen."""
    interrupts, threads, starved = (
        [one for one in seen[part] if one["cpu"] == cpu] for part in ("interrupts", "threads", "starved")
    )
    users = [thread for thread in threads if not thread["in_kernel"]]
    counts = []
    for one in interrupts:
        if TICKS.search(one["name"]):
            # A periodic workload is woken by this same interrupt.
            counts.append(("tick", "timer", one["count"] - sum(user["voluntary"] for user in users)))
        elif one["label"].isdigit():
            counts.append(("irq", f"IRQ {one['label']} ({one['name']})", one["count"]))
        else:
            counts.append(("ipi", f"{one['name']} ({one['label']})", one["count"]))
    counts += [("switch", f"{user['name']} pre-empted", user["involuntary"]) for user in users]
    sources = [{"kind": kind, "name": name, "count": count} for kind, name, count in counts if count > 0]
    return Noise(
        cpu=cpu,
        interruptions=sum(one["count"] for one in sources),
        sources=sorted(sources, key=lambda one: -one["count"]),
        kernel_threads=[one["name"] for one in threads if one["in_kernel"]],
        starved=[
            {"name": one["name"], "by": one["by"], "hangs": _HANGS.get(one["name"].split("/")[0], "what waits for it")}
            for one in starved
        ],
    )


def noise_line(noise: Noise) -> str:
    """Format a CPU's interruptions and their sources as a line for the console."""
    sources = summarise(f"{one['count']} {one['name']}" for one in noise["sources"])
    ran = f"; {summarise(noise['kernel_threads'])} ran there" if noise["kernel_threads"] else ""
    return f"CPU {noise['cpu']}: {noise['interruptions']} interruption(s): {sources}{ran}"


def starvation_lines(noise: Noise) -> list[str]:
    """Return a warning for each kernel thread that is starved on a CPU."""
    return [
        f"{one['by']} starves {one['name']}. That hangs {one['hangs']}, until {one['by']} sleeps"
        for one in noise["starved"]
    ]

"""Summarises what interrupted each isolated CPU during a passive watch."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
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


class Source(TypedDict):
    # "tick", "ipi", "irq" or "switch".
    kind: str
    name: str
    count: int


class Noise(TypedDict):
    cpu: int
    interruptions: int
    sources: list[Source]
    # The kernel's threads that ran there.
    kernel_threads: list[str]
    starved: list[dict[str, str]]


def _sources(interrupts: list[dict[str, Any]], user_threads: list[dict[str, Any]]) -> Iterator[Source]:
    """Yield each source of interruptions on a CPU with its count: ticks, IRQs, IPIs, and pre-empted user threads."""
    for one in interrupts:
        if TICKS.search(one["name"]):
            # A periodic workload is woken by this same interrupt.
            yield Source(
                kind="tick", name="timer", count=one["count"] - sum(user["voluntary"] for user in user_threads)
            )
        elif one["label"].isdigit():
            yield Source(kind="irq", name=f"IRQ {one['label']} ({one['name']})", count=one["count"])
        else:
            yield Source(kind="ipi", name=f"{one['name']} ({one['label']})", count=one["count"])
    for user in user_threads:
        yield Source(kind="switch", name=f"{user['name']} pre-empted", count=user["involuntary"])


def noise_on(cpu: int, seen: Mapping[str, Any]) -> Noise:
    """Summarise what interrupted a CPU, from the interrupts and threads that a watch has seen."""
    interrupts, threads, starved = (
        [one for one in seen[part] if one["cpu"] == cpu] for part in ("interrupts", "threads", "starved")
    )
    user_threads = [thread for thread in threads if not thread["in_kernel"]]
    sources = [source for source in _sources(interrupts, user_threads) if source["count"] > 0]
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

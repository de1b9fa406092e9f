"""The parts of a latency spike in plain words, and the variable or action that removes each."""

from __future__ import annotations

import re

from ...module_utils._machine.devices.interrupts import USUALLY_FIXED
from ...module_utils._measure.trace.model import Part

_FIRMWARE = "check the firmware's settings, which assess reviews"
_RT_KERNEL = "boot a PREEMPT_RT kernel (rt_kernel_install)"
_PIN = "move the interrupt to another CPU (rt_irq_pins)"
_TIMERS = "keep the programs that set timers off this CPU"
_WORDS = {
    "thread": "thread {name}",
    "irq": "the interrupt {name}",
    "softirq": "the softirq {name}",
    "ipi": "the IPI {name}",
    "tick": "the timer's interrupt",
    "kernel": "a kernel section in {name} that could not be pre-empted",
    "smi": "an SMI",
    "stall": "a stall in which the CPU ran nothing",
    "own": "the wake-up itself",
    "unknown": "something unknown",
}
# The first pattern that matches the start of "<kind> <name>" decides.
_REMEDIES = {
    "thread irq/": _PIN,
    "thread kworker/u": "run unbound workqueues on the housekeeping CPUs (rt_scheduler_workqueues)",
    "thread kworker/": "keep the programs and devices that queue this work off this CPU",
    "thread migration/": "while real-time work runs, move no threads between CPUs, and take no CPU offline",
    "thread (ksoftirqd|ktimers|ktimersoftd|rcuc|rcub|irq_work)/": "lower its priority (rt_scheduler_thread_priorities)",
    "thread": "stop it, move it to another CPU, or lower its priority (for a service, rt_workload_services)",
    "(irq|ipi) .*NMI": "stop perf, and the lockup detectors (rt_scheduler_watchdog: false)",
    f"irq (?:{USUALLY_FIXED.pattern})$": "this interrupt cannot be moved, so keep its device's users off this CPU",
    "irq (thermal|threshold|deferred_error|error|spurious)_apic$": "check the cooling, and the kernel's log for errors",
    "irq": _PIN,
    "softirq (NET_|BLOCK|IRQ_POLL|TASKLET|HI$)": "move its device's interrupts (rt_irq_pins) and users to another CPU",
    "softirq (RCU|SCHED)": "isolate this CPU at boot (rt_isolated_cpus, with rt_isolation: boot)",
    "softirq": _TIMERS,
    "ipi": "stop the program that sends it, or have it do that work before real-time work starts",
    "tick": "keep other threads and their timers off this CPU, and stop its tick (rt_boot_nohz_full)",
    "kernel a timer$": _TIMERS,
    "kernel": "keep that thread off this CPU",
    "throttling rt": "have this CPU's real-time threads sleep more, or set rt_scheduler_throttling: false",
    "throttling": "keep normal tasks from starving on this CPU, or set rt_scheduler_fair_server: false",
    "stall .": "keep the CPU out of that idle state (rt_power_idle_latency_us)",
    "stall|smi": _FIRMWARE,
}


def printable(text: str) -> str:
    """Return a text from a host with a question mark for each control character."""
    return "".join(one if one.isprintable() else "?" for one in text)


def describe(part: Part) -> str:
    """Say what held the CPU during a part of a spike, such as "thread hog (fifo 99, hog.service)"."""
    kind, name = part["kind"], part["name"]
    if kind == "throttling":
        return "RT throttling" if name == "rt" else "the fair server"
    details = [
        "policy" in part and f"{part['policy']} {part.get('priority') or ''}".strip(),
        "irq" in part and f"IRQ {part['irq']}",
        part.get("sender") and f"sent by {part['sender']}",
        part.get("unit"),
        part.get("function") and f"in {part['function']}",
        kind == "stall" and name and f"idle state {name}",
        "timer_cpu" in part and f"on CPU {part['timer_cpu']}, which had the timer",
    ]
    listed = ", ".join(detail for detail in details if detail)
    return printable(_WORDS[kind].format(name=name) + (f" ({listed})" if listed else ""))


def remedy_for(part: Part, *, is_virtual: bool = False, lacks_rt: bool = False) -> str:
    """Return the variable or action that removes a part of a spike. `lacks_rt` says that the kernel is ordinary."""
    if is_virtual and part["kind"] == "stall":
        return "look at the hypervisor, and give this vCPU a CPU of its own there (rt_domains)"
    if "timer_cpu" in part and part["kind"] not in ("stall", "smi"):
        return "keep each timer on its thread's CPU (rt_scheduler_timer_migration: false)"
    if lacks_rt and part["kind"] in ("kernel", "softirq"):
        return _RT_KERNEL
    return next(remedy for start, remedy in _REMEDIES.items() if re.match(start, f"{part['kind']} {part['name']}"))

"""The threads that the kernel runs for guests: vhost's workers, and the one that injects the PIT's interrupts.

The PIT's thread ignores emulatorpin. It is a child of kthreadd, so only the boot arguments keep it off a CPU.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..._machine.cpus import format_cpus, kernel_cpus
from ..._machine.host import Host
from ..._machine.threads import Thread, all_threads, allowed_cpus
from ..._machine.topology import CPU
from ..model import BLOCKED, Context, Finding
from ..values import summarise


def _reachable_cpus(host: Host) -> dict[Thread, set[int]]:
    """Return each thread of vhost or of a PIT, whichever guest it serves, with the CPUs that it can get to."""
    isolated = kernel_cpus(host.value(f"{CPU}/isolated"))
    reachable = {}
    for _process, folder, thread in all_threads(host):
        if re.fullmatch(r"(vhost-|kvm-pit/)\d+", thread.name):
            allowed = allowed_cpus(host, folder)
            # The scheduler moves a thread onto an isolated CPU only if it may run nowhere else.
            reachable[thread] = allowed if thread.cpu in isolated else allowed - isolated or allowed
    return reachable


def stray_threads_finding(context: Context, guest: Mapping[str, Any], in_place: Finding) -> Finding | None:
    """In an audit, return a conflict if a thread of vhost or of a PIT can run beside a guest's real-time vCPU."""
    if context.mode != "audit":
        return None
    reachable = context.once("threads for guests", lambda: _reachable_cpus(context.host))
    realtime = {guest["cpus"][vcpu] for vcpu in guest["realtime_vcpus"]}
    shared = {thread: format_cpus(cpus & realtime) for thread, cpus in reachable.items()}
    found = summarise(f"{thread.name} (thread {thread.id}) on CPU {cpus}" for thread, cpus in shared.items() if cpus)
    remedy = f"Move each with taskset -pc {format_cpus(guest['emulator_cpus'])} THREAD"
    note = f"a real-time vCPU can starve, or be delayed by, {found}. {remedy}"
    return replace(in_place, state=BLOCKED, running="shared CPUs", note=note, conflict=True) if found else None

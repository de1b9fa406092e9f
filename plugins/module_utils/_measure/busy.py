"""Finding workloads on the CPUs to measure. A tool takes a CPU from its workload, so that needs consent."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .._errors import RtError
from .._machine.cpus import format_cpus
from .._machine.host import Host
from .._machine.threads import Thread, all_threads, allowed_cpus
from .._machine.topology import online_cpus
from .._settings.values import summarise
from .tools.table import TOOLS


def _workloads(host: Host, cpus: set[int], housekeeping: set[int]) -> Iterator[tuple[Thread, set[int]]]:
    """Yield each user thread that is confined to isolated CPUs, or real-time and pinned, with its CPUs in `cpus`."""
    for _process, folder, thread in all_threads(host):
        allowed = set() if thread.in_kernel or thread.state == "Z" else allowed_cpus(host, folder)
        if allowed & cpus and (not allowed & housekeeping or (thread.priority and not allowed >= housekeeping)):
            yield thread, allowed & cpus


def priority_below_workloads(host: Host, job: dict[str, Any]) -> int | None:
    """Return the top priority below the workloads on a job's CPUs, or None on free CPUs. Raises without consent."""
    runs = job["runs"]
    cpus = {*job.get("claims", ()), *(cpu for run in runs for cpu in run["cpus"])}
    housekeeping = set(runs[0]["housekeeping"]) if runs else online_cpus(host) - cpus
    found = list(_workloads(host, cpus, housekeeping)) if cpus else []
    if not found:
        return None
    who = summarise(f"{thread.name} (thread {thread.id}) on CPU {format_cpus(cpus)}" for thread, cpus in found)
    if not runs:
        raise RtError(f"rt_verify_round_trip.peer_cpu: it is in use: {who}. Choose another.")
    if not job["allow_busy"]:
        raise RtError(
            f"not measured, because the CPUs are in use: {who}. Stop that in rt_verify_before_tasks, choose other "
            "rt_verify_cpus, or measure below its priority with -e rt_verify_allow_busy=true."
        )
    if greedy := [run["tool"] for run in runs if not TOOLS[run["tool"]].periodic]:
        polite = " or ".join(sorted(name for name, tool in TOOLS.items() if tool.periodic and not tool.is_round_trip))
        raise RtError(f"rt_verify_tools: {greedy[0]} cannot give way to {who}. Use {polite} beside a workload.")
    return max(min(thread.priority for thread, _cpus in found) - 1, 0)

"""Finding workloads on the CPUs to measure. A tool takes a CPU from its workload, so that needs consent."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

from .._errors import RtError
from .._machine.cpus import format_cpus
from .._machine.host import Host
from .._machine.threads import Thread, all_threads, allowed_cpus, unit_of
from .._machine.topology import online_cpus
from .._settings.values import summarise
from .tools.table import TOOLS

_MOST_SECONDS_OF_A_BURST = 10


def _workloads(host: Host, job: dict[str, Any]) -> Iterator[tuple[Thread, str]]:
    """Yield and describe the user threads on a job's CPUs: those confined to isolated ones, or pinned real-time."""
    runs = job["runs"]
    if not (cpus := {*job.get("claims", ()), *(cpu for run in runs for cpu in run["cpus"])}):
        return
    housekeeping = set(runs[0]["housekeeping"]) if runs else online_cpus(host) - cpus
    for _process, folder, thread in all_threads(host):
        allowed = set() if thread.in_kernel or thread.state == "Z" else allowed_cpus(host, folder)
        if allowed & cpus and (not allowed & housekeeping or (thread.priority and not allowed >= housekeeping)):
            known_as = ", ".join(filter(None, (f"thread {thread.id}", unit_of(host, folder))))
            yield thread, f"{thread.name} ({known_as}) on CPU {format_cpus(allowed & cpus)}"


def wait_out_a_burst(host: Host, job: dict[str, Any]) -> None:
    """Wait some seconds for a job's CPUs to be free. The thread that caused a spike can be there again right now."""
    for _second in range(_MOST_SECONDS_OF_A_BURST):
        if job["allow_busy"] or not any(_workloads(host, job)):
            return
        time.sleep(1)


def priority_below_workloads(host: Host, job: dict[str, Any]) -> int | None:
    """Return the top priority below the workloads on a job's CPUs, or None on free CPUs. Raises without consent."""
    runs = job["runs"]
    if not (found := list(_workloads(host, job))):
        return None
    who = summarise(description for _thread, description in found)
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
    return max(min(thread.priority for thread, _description in found) - 1, 0)

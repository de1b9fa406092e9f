"""The detached job that watches, on a hypervisor, how long a measured guest's vCPUs wait for their CPUs."""

from __future__ import annotations

import re
import time
from typing import Any, NamedTuple, cast

from .._errors import RtError
from .._machine.host import Host
from .._machine.threads import allowed_cpus, read_thread
from . import tracing
from .folder import Folder
from .interference import InterferenceSampler
from .process import unisolated_cpus
from .tools.result import ToolRun
from .trace.following import waits_of

_PAUSE_SECONDS = 0.02
_MOST_WAITS = 10


class VcpuThread(NamedTuple):
    id: int
    name: str
    folder: str
    cpus: set[int]


def find_threads(host: Host, domain: str, vcpus: list[int]) -> dict[int, VcpuThread]:
    """Return the thread of each of these vCPUs of a running domain. Raises if one has none."""
    if not (process := host.value(f"/run/libvirt/qemu/{domain}.pid") or "").isdecimal():
        raise RtError(f"no domain {domain} is running there")
    found = {}
    for name in host.names(f"/proc/{process}/task"):
        folder = f"/proc/{process}/task/{name}"
        if (thread := read_thread(host, folder)) and (number := re.fullmatch(r"CPU (\d+)/\w+", thread.name)):
            found[int(number[1])] = VcpuThread(thread.id, thread.name, folder, allowed_cpus(host, folder))
    if missing := set(vcpus) - found.keys():
        raise RtError(f"the domain {domain} has no thread for vCPU {min(missing)}")
    return {vcpu: found[vcpu] for vcpu in vcpus}


def watch(folder: Folder, job: dict[str, Any], done: list[Any]) -> None:
    """Count, or else trace, the waits of the job's vCPUs until it is stopped or its time is up. Adds them to `done`."""
    wanted = job["watch"]
    threads = find_threads(folder.host, wanted["domain"], wanted["vcpus"])
    cpus = sorted({cpu for thread in threads.values() for cpu in thread.cpus})
    housekeeping = sorted(unisolated_cpus(folder.host) - set(cpus) or unisolated_cpus(folder.host))
    folder.host.place_this_process(housekeeping)
    end = time.monotonic() + job["load_seconds"]
    if wanted["over_us"] is None:
        _count(folder, threads, cast("ToolRun", {"cpus": cpus, "housekeeping": housekeeping}), end=end, done=done)
        return
    try:
        for spike in waits_of(folder, cpus, {thread.id for thread in threads.values()}, wanted["over_us"]):
            if spike:
                users = [vcpu for vcpu, thread in threads.items() if spike["cpu"] in thread.cpus]
                done.append({**spike, "vcpu": users[0] if len(users) == 1 else None})
                done[:] = sorted(done, key=lambda wait: -wait["us"])[:_MOST_WAITS]
            elif not folder.load("progress"):
                folder.save("progress", {"watching": True})
            if time.monotonic() > end:
                return
    finally:
        tracing.tidy(folder)


def _waited(host: Host, thread: VcpuThread) -> tuple[int, int]:
    """Return the nanoseconds that a thread has waited for a CPU, and how often it has got one."""
    _ran, nanoseconds, turns = map(int, (host.value(f"{thread.folder}/schedstat") or "0 0 0").split())
    return nanoseconds, turns


def _count(folder: Folder, threads: dict[int, VcpuThread], place: ToolRun, *, end: float, done: list[Any]) -> None:
    """Read the scheduler's counters until `end`, which interrupts no vCPU, and add each vCPU's figures to `done`."""
    sampler = InterferenceSampler(folder.host, place)
    last = {vcpu: _waited(folder.host, thread) for vcpu, thread in threads.items()}
    longest = dict.fromkeys(threads, 0)
    folder.save("progress", {"watching": True})
    next_scan = 0.0
    try:
        while (now := time.monotonic()) < end:
            for vcpu, thread in threads.items():
                (before, earlier_turns), last[vcpu] = last[vcpu], _waited(folder.host, thread)
                # The kernel gives only sums. Many short waits must not pass for a long one, so this takes their mean.
                longest[vcpu] = max(longest[vcpu], (last[vcpu][0] - before) // max(last[vcpu][1] - earlier_turns, 1))
            if now > next_scan:
                sampler.sample(0)
                # Each measured guest has a watch, so one takes about a twentieth of a housekeeping CPU.
                next_scan = now + max(0.5, 20 * (time.monotonic() - now))
            time.sleep(_PAUSE_SECONDS)
    finally:
        sampler.sample(0)
        ran = sampler.results()["threads"]
        for vcpu, thread in threads.items():
            others = [one for one in ran if one["cpu"] in thread.cpus and one["name"] != thread.name]
            figures = {"cpus": sorted(thread.cpus), "longest_wait_us": longest[vcpu] // 1000, "threads": others}
            done.append({"vcpu": vcpu, **figures})

"""Threads, as /proc shows them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .containers.pods import pod_in
from .cpus import kernel_cpus
from .host import Host

_KERNEL_THREAD = 0x00200000
_POLICIES = {0: "other", 1: "fifo", 2: "rr", 3: "batch", 5: "idle", 6: "deadline"}


class Thread(NamedTuple):
    id: int
    name: str
    state: str
    in_kernel: bool
    cpu: int
    policy: str
    priority: int


def read_thread(host: Host, folder: str) -> Thread | None:
    stat = host.read(f"{folder}/stat")
    return parse_thread(stat) if stat else None


def parse_thread(stat: str) -> Thread:
    # The name can hold spaces and parentheses, so the numbered fields are counted from its end.
    head, _parenthesis, tail = stat.rpartition(") ")
    number, _parenthesis, name = head.partition(" (")
    field = ["", "", "", *tail.split()]
    in_kernel = bool(int(field[9]) & _KERNEL_THREAD)
    # A worker's name ends with that of the work that it last did.
    name = re.sub(r"^(kworker/\w+:\w+)[-+].*", r"\1", name)
    return Thread(
        id=int(number),
        name=name,
        state=field[3],
        in_kernel=in_kernel,
        cpu=int(field[39]),
        policy=_POLICIES.get(int(field[41]), "other"),
        priority=int(field[40]),
    )


def kernel_threads(host: Host) -> Iterator[Thread]:
    for name in filter(str.isdigit, host.names("/proc")):
        thread = read_thread(host, f"/proc/{name}")
        if thread and thread.in_kernel:
            yield thread


def all_threads(host: Host) -> Iterator[tuple[int, str, Thread]]:
    """Yield the process id, the /proc folder and the details of every thread of the machine."""
    for process in filter(str.isdigit, host.names("/proc")):
        for name in host.names(f"/proc/{process}/task"):
            folder = f"/proc/{process}/task/{name}"
            if thread := read_thread(host, folder):
                yield int(process), folder, thread


def allowed_cpus(host: Host, folder: str) -> set[int]:
    listed = re.search(r"^Cpus_allowed_list:(.*)", host.read(f"{folder}/status") or "", re.MULTILINE)
    return kernel_cpus(listed[1]) if listed else set()


def unit_of(host: Host, folder: str) -> str:
    """Return the systemd unit of the thread with this /proc folder, or else its cgroup, or "" in the root cgroup."""
    listed = re.search(r"^\d+:(?:name=systemd)?:/(.+)", host.read(f"{folder}/cgroup") or "", re.MULTILINE)
    return unit_in(host, listed[1].removesuffix(" (deleted)")) if listed else ""


def unit_in(host: Host, cgroup: str) -> str:
    """Return the pod or the innermost systemd unit in a cgroup's path, or else that path without its first slash."""
    if pod := pod_in(host, cgroup):
        return f"pod {pod}"
    path = cgroup.lstrip("/")
    return next((name for name in reversed(path.split("/")) if name.endswith((".service", ".scope"))), path)


def parent_of(host: Host, process: str) -> str:
    listed = re.search(r"^PPid:\s*(\d+)", host.read(f"/proc/{process}/status") or "", re.MULTILINE)
    return listed[1] if listed else "0"


class Switches(NamedTuple):
    voluntary: int
    involuntary: int


def switches(host: Host, folder: str) -> Switches:
    counts = re.findall(r"voluntary_ctxt_switches:\s*(\d+)", host.read(f"{folder}/status") or "")
    return Switches(*map(int, counts or (0, 0)))


def starved(before: Mapping[Thread, Switches], after: Mapping[Thread, Switches]) -> dict[Thread, Thread]:
    """Map each kernel thread that was ready but never ran between two readings to the RT thread on its CPU."""
    ready = [thread for thread in after if thread.state == "R"]
    by_priority = sorted(ready, key=lambda one: one.priority)
    holders = {one.cpu: one for one in by_priority if not one.in_kernel and one.priority}
    return {
        thread: holder
        for thread in ready
        if thread.in_kernel and before.get(thread) == after[thread] and (holder := holders.get(thread.cpu))
        if holder.priority >= thread.priority
    }

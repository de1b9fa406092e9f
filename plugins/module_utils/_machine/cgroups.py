"""The cgroup v2 tree."""

from __future__ import annotations

from collections.abc import Iterator

from .cpus import kernel_cpus
from .host import Host

ROOT = "/sys/fs/cgroup"
SLICE = "quietcore.slice"
PARTITION = f"{ROOT}/{SLICE}/cpuset.cpus.partition"
# Empty unless services are confined by a cpuset, as on a node with an old kernel.
SERVICE_CPUS = f"{ROOT}/system.slice/cpuset.cpus"


def has_cpusets(host: Host) -> bool:
    return "cpuset" in (host.value(f"{ROOT}/cgroup.controllers") or "").split()


def partition_cpus(host: Host) -> set[int]:
    """Return the CPUs of our slice's isolated cpuset partition. Empty where it is not isolated."""
    listed = host.value(f"{ROOT}/{SLICE}/cpuset.cpus.effective")
    return kernel_cpus(listed) if host.value(PARTITION) == "isolated" else set()


def thread_ids(host: Host, group: str) -> Iterator[str]:
    """Yield the thread ids of a cgroup and of all below it. A hybrid layout has a separate tree for services."""
    folder = next(filter(host.exists, (f"{ROOT}/unified{group}", f"{ROOT}/systemd{group}")), ROOT + group)
    yield from (host.read(f"{folder}/cgroup.threads") or host.read(f"{folder}/tasks") or "").split()
    for name in host.names(folder):
        if host.exists(f"{folder}/{name}/cgroup.procs"):
            yield from thread_ids(host, f"{group}/{name}")

"""CPUs, cores, NUMA nodes and memory."""

from __future__ import annotations

import re
from typing import TypedDict

from .._errors import RtError
from .cpus import from_mask, kernel_cpus
from .folders import CAPTURED
from .host import Host

CPU = "/sys/devices/system/cpu"
NODE = "/sys/devices/system/node"
_ARCHITECTURES = {
    "x86_64": r"^cpu family\s*:",
    "aarch64": r"^CPU architecture\s*: (8|AArch64)",
    "armv7l": r"^CPU architecture\s*: [5-7]",
    "ppc64": r"^cpu\s*: POWER",
    "s390x": r"IBM/S390",
    "riscv64": r"^isa\s*: rv64",
}
X86 = ("x86_64", "i686", "i586")
# The flaws of a CPU for which an argument such as mitigations=auto,nosmt switches SMT off.
SMT_FLAWS = ("l1tf", "mds", "tsx_async_abort", "mmio_stale_data", "retbleed")
_INTERESTING_FLAGS = {
    "constant_tsc", "nonstop_tsc", "tsc_deadline_timer", "vmx", "svm", "hypervisor", "pdpe1gb", "hwp", "gfni", "cat_l3",
}  # fmt: skip


class Topology(TypedDict):
    online_cpus: list[int]
    present_cpus: list[int]
    cores: list[list[int]]
    numa_nodes: dict[str, list[int]]
    little_cpus: list[int]
    architecture: str
    cpu_vendor: str
    cpu_model: str
    # The files show the SMT siblings, and on x86 the NUMA nodes. Only a copy of a machine can lack them.
    shows_layout: bool
    cpu_flags: list[str]
    memory_kib: int | None
    node_memory_kib: dict[str, int]
    # The sizes that the running kernel has pools for, and its default, which is the one with a hugetlbfs mount.
    huge_pages_kib: list[int]
    default_huge_page_kib: int | None
    # The SMT_FLAWS that the kernel does not rule out.
    smt_flaws: list[str]


def online_cpus(host: Host) -> set[int]:
    online = kernel_cpus(host.value(f"{CPU}/online"))
    if not online:
        raise RtError(f"{host.path(CPU)}/online is missing or empty, so the CPUs are unknown.")
    return online


def read_topology(host: Host) -> Topology:
    online = online_cpus(host)
    # The first entry is enough, and on older x86 kernels each further one interrupts its CPU.
    cpuinfo = host.read("/proc/cpuinfo", 4096) or ""
    memory = meminfo(host)
    node_totals = {node: meminfo(host, f"{NODE}/node{node}").get("MemTotal") for node in _numa_node_numbers(host)}
    return {
        "online_cpus": sorted(online),
        "present_cpus": sorted(kernel_cpus(host.value(f"{CPU}/present")) | online),
        "cores": _cpus_grouped_by_core(host, online),
        "numa_nodes": _cpus_by_numa_node(host, online),
        "little_cpus": _little_cpus(host, online),
        "architecture": host.architecture() or _architecture_in(cpuinfo),
        "cpu_vendor": _cpuinfo_field(cpuinfo, "vendor_id"),
        "cpu_model": next(filter(None, (_cpuinfo_field(cpuinfo, key) for key in ("model name", "cpu", "uarch"))), ""),
        "shows_layout": host.exists(f"{CPU}/cpu{min(online)}/topology/thread_siblings_list")
        and (host.exists(NODE) or host.exists(CAPTURED) or _architecture_in(cpuinfo) not in X86),
        "cpu_flags": sorted(_INTERESTING_FLAGS.intersection(_cpuinfo_field(cpuinfo, "flags").split())),
        "memory_kib": memory.get("MemTotal"),
        "node_memory_kib": {node: total for node, total in node_totals.items() if total},
        "huge_pages_kib": _huge_page_sizes_kib(host),
        "default_huge_page_kib": memory.get("Hugepagesize"),
        "smt_flaws": [flaw for flaw in SMT_FLAWS if _may_cost_smt(host, flaw)],
    }


def is_x86(host: Host) -> bool:
    return (host.architecture() or _architecture_in(host.read("/proc/cpuinfo", 4096) or "")) in X86


def cpu_flags(host: Host) -> list[str]:
    return _cpuinfo_field(host.read("/proc/cpuinfo", 4096) or "", "flags").split()


def is_virtual(host: Host) -> bool:
    """Tell whether an x86 CPU says that it runs under a hypervisor."""
    return "hypervisor" in cpu_flags(host)


def l3_caches(host: Host, cores: list[list[int]]) -> list[list[int]]:
    """Return the CPUs of each L3 cache. Empty where the machine shows none for its first core."""
    caches: list[list[int]] = []
    cached: set[int] = set()
    for core in cores:
        for index in (f"{CPU}/cpu{core[0]}/cache/index{number}" for number in (3, 2, 4)):
            if core[0] not in cached and host.value(f"{index}/level") == "3":
                caches.append(sorted(kernel_cpus(host.value(f"{index}/shared_cpu_list")).union(core)))
                cached.update(caches[-1])
        if not caches:
            break
    return caches


def _huge_page_sizes_kib(host: Host) -> list[int]:
    folders = ["/sys/kernel/mm", *(f"{NODE}/node{node}" for node in _numa_node_numbers(host))]
    names = next(filter(None, (host.names(f"{folder}/hugepages") for folder in folders)), [])
    return sorted(int(size) for name in names for size in re.findall(r"^hugepages-(\d+)kB$", name))


def _may_cost_smt(host: Host, flaw: str) -> bool:
    """Whether the kernel may switch SMT off to mitigate this CPU vulnerability."""
    state = host.value(f"{CPU}/vulnerabilities/{flaw}")
    if state is None:
        # A kernel that lists flaws, but not this one, has no mitigation for it.
        return not host.exists(f"{CPU}/vulnerabilities")
    # Only CPUs that cannot protect their siblings in another way lose SMT over Retbleed.
    return "SMT vulnerable" in state if flaw == "retbleed" else state != "Not affected"


def cache_ids(host: Host, level: int) -> dict[str, int]:
    """Map each CPU to the id of its cache at this level, as resctrl and libvirt number caches."""
    ids: dict[str, int] = {}
    for cpu in sorted(online_cpus(host)):
        if str(cpu) in ids:
            continue
        for index in host.glob(f"{CPU}/cpu{cpu}/cache/index*"):
            if host.value(f"{index}/level") == str(level) and (number := host.value(f"{index}/id")):
                sharing = kernel_cpus(host.value(f"{index}/shared_cpu_list")) | {cpu}
                ids.update(dict.fromkeys(map(str, sharing), int(number)))
    return ids


def meminfo(host: Host, folder: str = "/proc") -> dict[str, int]:
    """Parse the meminfo file of /proc or of a NUMA node's folder. Sizes are in KiB."""
    return {name: int(size) for name, size in re.findall(r"(\w+):\s+(\d+)", host.read(f"{folder}/meminfo") or "")}


def _cpuinfo_field(cpuinfo: str, name: str) -> str:
    match = re.search(rf"^{name}\s*: (.*)", cpuinfo, re.MULTILINE)
    return match[1].strip() if match else ""


def _architecture_in(cpuinfo: str) -> str:
    return next((name for name, mark in _ARCHITECTURES.items() if re.search(mark, cpuinfo, re.MULTILINE)), "unknown")


def _cpus_grouped_by_core(host: Host, online: set[int]) -> list[list[int]]:
    cores = []
    unplaced = set(online)
    for cpu in sorted(online):
        if cpu in unplaced:
            siblings = kernel_cpus(host.value(f"{CPU}/cpu{cpu}/topology/thread_siblings_list")) & unplaced | {cpu}
            cores.append(sorted(siblings))
            unplaced -= siblings
    return cores


def _numa_node_numbers(host: Host) -> list[str]:
    return sorted((name[4:] for name in host.names(NODE) if re.fullmatch(r"node\d+", name)), key=int)


def _cpus_by_numa_node(host: Host, online: set[int]) -> dict[str, list[int]]:
    nodes = {}
    unplaced = set(online)
    for node in _numa_node_numbers(host):
        listed = host.value(f"{NODE}/node{node}/cpulist")
        cpus = from_mask(host.value(f"{NODE}/node{node}/cpumap") or "0") if listed is None else kernel_cpus(listed)
        # Faulty firmware puts a CPU on several nodes; the first one keeps it.
        if cpus & unplaced:
            nodes[node] = sorted(cpus & unplaced)
            unplaced -= cpus
    return nodes


def _little_cpus(host: Host, online: set[int]) -> list[int]:
    """Return the efficiency CPUs of a hybrid or big.LITTLE machine. Empty where all CPUs are alike."""
    if atoms := kernel_cpus(host.value("/sys/devices/cpu_atom/cpus")) & online:
        return sorted(atoms)
    if not host.exists(f"{CPU}/cpu{min(online)}/cpu_capacity"):
        return []
    capacity = {cpu: int(host.value(f"{CPU}/cpu{cpu}/cpu_capacity") or 0) for cpu in sorted(online)}
    smallest = min(capacity.values())
    largest = max(capacity.values())
    return [cpu for cpu, size in capacity.items() if size == smallest < largest]

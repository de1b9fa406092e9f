"""What only the report's map of CPUs needs: sockets, L3 caches, and where the devices' interrupts go."""

from __future__ import annotations

from collections.abc import Iterable

from ..._machine.devices.interrupts import Interrupt, handlers_in
from ..._machine.facts import CpuMap, Machine
from ..._machine.host import Host
from ..._machine.topology import CPU


def read_cpu_map(host: Host, machine: Machine, interrupts: Iterable[Interrupt]) -> CpuMap:
    """Return the socket and the L3 cache of each core, and the CPUs of each interrupt. Omit what is not shown."""
    found = CpuMap(sockets={}, caches=machine["l3_caches"], irqs={})
    for core in machine["cores"]:
        folder = f"{CPU}/cpu{core[0]}"
        # Where the firmware does not tell, the kernel gives -1.
        if (socket := host.value(f"{folder}/topology/physical_package_id") or "").isdigit():
            found["sockets"].setdefault(socket, []).extend(core)
    for one in (one for one in interrupts if one.is_device and one.name):
        folder = f"/proc/irq/{one.label}"
        if cpus := host.value(f"{folder}/effective_affinity_list") or host.value(f"{folder}/smp_affinity_list"):
            found["irqs"].setdefault(cpus, []).append(", ".join(handlers_in(one.name)))
    return found

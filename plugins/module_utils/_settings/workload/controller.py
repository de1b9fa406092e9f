"""The cpuset controller, switched on before anything is pinned.

Before Linux 6.2, a thread loses its affinity whenever its cgroup gains or loses a cpuset, and one unit with
AllowedCPUs=, a guest or a container does that to all the others.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..._machine import cgroups
from ..._machine.cgroups import ROOT
from ..._machine.host import Host
from ..._machine.threads import all_threads, allowed_cpus
from ..model import DRIFT, OK, UNSUPPORTED, Finding, Kind

# This slice has no unit file: systemd would act on a file as soon as it read it, under threads that are running.
_SLICE = "system-quietcore.slice"


@contextmanager
def keeping_affinities(host: Host) -> Iterator[None]:
    """Wrap the enabling of cpusets: afterwards give each thread its CPUs back, and make new cpusets safe to leave."""
    masks = {
        folder: (one.id, allowed_cpus(host, folder)) for _id, folder, one in all_threads(host) if not one.in_kernel
    }
    try:
        yield
    finally:
        for folder, (thread, cpus) in masks.items():
            if not allowed_cpus(host, folder) <= cpus:
                with suppress(OSError):
                    host.set_affinity(thread, cpus)
    # A cpuset learns its memory nodes when a process first enters it. Until then, each that leaves it for a login or a
    # new service has its pages "migrated", which waits for every CPU's kworker.
    lists = host.glob(f"{ROOT}/init.scope/cgroup.procs") + host.glob(f"{ROOT}/system.slice/*/cgroup.procs")
    if used := [host.path(path) for path in lists if host.value(path)]:
        host.run("sh", "-c", 'for list; do echo $$ > "$list"; done', "sh", *used, check=False)


class CpusetController(Kind):
    """Switch the cpuset controller on until the next reboot. Unrecorded: switching off would lose threads' pins."""

    at_boot = True
    kernel_wide = True

    def compare(self) -> Finding:
        if not cgroups.has_cpusets(self.host):
            return Finding(UNSUPPORTED, "on", note="not applicable on this machine")
        if self.host.exists(f"{ROOT}/system.slice/{_SLICE}/cpuset.cpus"):
            return Finding(OK, "on", "on")
        if self.context.may_disrupt():
            return Finding(DRIFT, "on", "not held")
        note = "held from the next boot, or now with rt_allow_disruption. Until then, a new cpuset can unpin threads"
        return Finding(OK, "on", "not held", note=note)

    def apply(self) -> None:
        with keeping_affinities(self.host):
            self.host.run(
                "systemctl", "set-property", "--runtime", _SLICE, f"AllowedCPUs={self.setting.options['cpus']}"
            )
            self.host.run("systemctl", "start", _SLICE)

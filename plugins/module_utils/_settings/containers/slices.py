"""Keeps services and logins off the pods' CPUs on a kernel that forgets a thread's affinity.

Before Linux 6.2, the kubelet's cpusets give every service all CPUs again, and a node's load balancer would use them.
"""

from __future__ import annotations

from ..._machine import cgroups
from ..model import DRIFT, OK, PENDING, UNSUPPORTED, Finding, Kind


class SystemSlices(Kind):
    """Give systemd, its services and all logins a cpuset. Unrecorded, since the next boot forgets it."""

    at_boot = True
    kernel_wide = True
    always_waits_for_every_cpu = True

    def compare(self) -> Finding:
        wanted = self.setting.value
        if not cgroups.has_cpusets(self.host):
            return Finding(UNSUPPORTED, wanted, note="this needs cgroup v2")
        if (running := self.host.value(cgroups.SERVICE_CPUS) or "every CPU") == wanted:
            return Finding(OK, wanted, running)
        if self.context.may_disrupt():
            return Finding(DRIFT, wanted, running)
        return Finding(PENDING, wanted, running, note="it would move running threads", needs="reboot")

    def apply(self) -> None:
        for unit in ("init.scope", "user.slice", "system.slice"):
            self.host.run("systemctl", "set-property", "--runtime", unit, f"AllowedCPUs={self.setting.value}")

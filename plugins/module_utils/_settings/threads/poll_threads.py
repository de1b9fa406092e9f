from __future__ import annotations

from ..._machine.cpus import format_cpus, kernel_cpus
from ..._machine.threads import allowed_cpus, read_thread
from ..model import BLOCKED, OK, Finding, Kind


class PollThreads(Kind):
    """Check that Open vSwitch polls only on the value's CPUs. Audit only: `tune` runs before the switch is set up."""

    kernel_wide = True

    def _polling_cpus(self) -> set[int]:
        process = self.host.value("/run/openvswitch/ovs-vswitchd.pid") or ""
        folders = self.host.glob(f"/proc/{process}/task/*") if process.isdigit() else []
        polling = (one for one in folders if (thread := read_thread(self.host, one)) and thread.name.startswith("pmd"))
        return {cpu for folder in polling for cpu in allowed_cpus(self.host, folder)}

    def compare(self) -> Finding:
        wanted = f"CPU {self.setting.value}"
        reserved = kernel_cpus(self.setting.value)
        if self.context.mode != "audit" or not (cpus := self._polling_cpus()):
            return Finding(OK, wanted)
        running = f"CPU {format_cpus(cpus)}"
        if stray := cpus - reserved:
            note = (
                f"they poll on CPU {format_cpus(stray)}, which is not reserved. "
                f"Set pmd-cpu-mask to {sum(1 << cpu for cpu in reserved):#x}"
            )
            return Finding(BLOCKED, wanted, running, note=note, conflict=True)
        unused = format_cpus(reserved - cpus)
        return Finding(OK, wanted, running, note=f"none polls on the reserved CPU {unused}" if unused else "")

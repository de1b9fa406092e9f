from __future__ import annotations

from ..._machine.cpus import kernel_cpus
from ..._machine.threads import Thread, kernel_threads, read_thread
from ..values import Values

# The number in this thread's name is an RCU node's, and not a CPU's.
_BOOSTER = "rcub"


class KernelThread(Values):
    """Set the policy and priority of a family of per-CPU kernel threads, such as ksoftirqd, on the option `cpus`."""

    self_contained = True
    lack = "this kernel has no such thread on the isolated CPUs. Check the name"

    def threads(self) -> dict[str, Thread]:
        return self.context.once("threads", lambda: {thread.name: thread for thread in kernel_threads(self.host)})

    def wanted(self) -> dict[str, str]:
        if self.setting.target == _BOOSTER:
            return {name: self.setting.value for name in self.threads() if name.startswith(f"{_BOOSTER}/")}
        cpus = sorted(kernel_cpus(self.setting.options["cpus"]))
        return {f"{self.setting.target}/{cpu}": self.setting.value for cpu in cpus}

    def is_for_protected_cpu(self, key: str) -> bool:
        return self.setting.target != _BOOSTER and super().is_for_protected_cpu(key)

    def read(self, key: str) -> str | None:
        """Return a kernel thread's policy and priority, such as "fifo 2", or None if there is no such thread."""
        thread = self.threads().get(key)
        return f"{thread.policy} {thread.priority}" if thread else None

    def write(self, key: str, value: str) -> None:
        policy, priority = value.split()
        thread_id = self.threads()[key].id
        try:
            self.host.set_scheduler(thread_id, policy, int(priority))
        finally:
            # Only this thread has changed, so the shared reading of the others still holds.
            del self.threads()[key]
            if thread := read_thread(self.host, f"/proc/{thread_id}"):
                self.threads()[key] = thread

from __future__ import annotations

import re
from collections.abc import Iterator

from ..._machine.containers.kubelet import read_kubelet
from ..._machine.containers.pods import is_placed_pod
from ..._machine.cpus import format_cpus, kernel_cpus
from ..._machine.threads import all_threads, allowed_cpus
from ..._machine.topology import online_cpus
from ..model import OK, Finding, Kind
from ..values import summarise

_MOST_LISTED = 20


class UnlistedThreads(Kind):
    """List, in an audit, unexpected threads on `cpus`. Other options: all `isolated` CPUs, the expected `units`."""

    kernel_wide = True

    def _unlisted(self) -> Iterator[str]:
        """Describe each unexpected thread on an isolated CPU, and each real-time thread left on housekeeping CPUs."""
        options = self.setting.options
        looked_at = kernel_cpus(options["cpus"])
        isolated = kernel_cpus(options["isolated"])
        housekeeping = online_cpus(self.host) - isolated
        kubelet = read_kubelet(self.host, asks_version=False)
        for _process, folder, thread in all_threads(self.host):
            if thread.in_kernel or thread.state == "Z" or re.fullmatch(r"CPU \d+/KVM", thread.name):
                continue
            allowed = allowed_cpus(self.host, folder)
            if is_placed_pod(self.host, kubelet, folder, allowed):
                continue
            if thread.priority and allowed and allowed < housekeeping:
                yield f"real-time {thread.name} (thread {thread.id}) is left on housekeeping CPU {format_cpus(allowed)}"
            cpus = allowed & looked_at & (allowed if allowed <= isolated else {thread.cpu})
            groups = re.split(r"[/\n]", self.host.read(f"{folder}/cgroup") or "") if cpus else []
            if cpus and not any(name in options["units"] or name.startswith("quietcore-measure") for name in groups):
                yield f"{thread.name} (thread {thread.id}) on CPU {format_cpus(cpus)}"

    def compare(self) -> Finding:
        found = summarise(self._unlisted(), _MOST_LISTED) if self.context.mode == "audit" else ""
        return Finding(OK, "listed", found or "none", note=found)

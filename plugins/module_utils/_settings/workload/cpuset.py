from __future__ import annotations

from ..._errors import RtError
from ..._machine import cgroups
from ..._machine.cgroups import PARTITION, SLICE
from ..._machine.cpus import format_cpus
from ..file import HEADER, FileOwner, text_diff
from ..model import BLOCKED, DRIFT, KEPT, OK, PENDING, UNSUPPORTED, Finding
from .controller import keeping_affinities


class Cpuset(FileOwner):
    """Make a slice's CPUs an isolated cpuset partition: no other cgroup can use them, and no load is moved there."""

    at_boot = True
    always_waits_for_every_cpu = True
    path = f"/etc/systemd/system/{SLICE}"

    @property
    def text(self) -> str:
        return f"{HEADER}[Unit]\nDescription=Real-time work\n\n[Slice]\nAllowedCPUs={self.setting.value}\n"

    def _is_in_use(self) -> bool:
        return "populated 1" in (self.host.read(f"{cgroups.ROOT}/{SLICE}/cgroup.events") or "")

    def compare(self) -> Finding:
        wanted = self.setting.value
        actual = self.host.read(self.path)
        running = format_cpus(cgroups.partition_cpus(self.host)) or "no partition"
        if actual != self.text:
            if actual is not None and self._is_in_use() and not self.context.may_disrupt():
                note = f"that would move what runs in {SLICE}. Stop it, or run tune with -e rt_allow_disruption=true"
                return Finding(PENDING, wanted, running, note=note, needs="user")
            return Finding(DRIFT, wanted, running, diff=text_diff(self.path, actual, self.text))
        if self.host.in_container:
            return Finding(UNSUPPORTED, wanted, note="kernel-wide, so skipped in a container")
        if "invalid" in (state := self.host.value(PARTITION) or ""):
            note = f"the kernel says: {state}. No other top-level cgroup may list these CPUs in its AllowedCPUs="
            return Finding(BLOCKED, wanted, running, stored=wanted, note=note, conflict=True)
        return Finding(OK if running == wanted else DRIFT, wanted, running, stored=wanted)

    def check(self) -> None:
        if not self.host.in_container and not cgroups.has_cpusets(self.host):
            raise RtError("rt_isolation='cpuset': this host has no cgroup v2 cpusets. Use boot or affinity.")
        super().check()

    def apply(self) -> None:
        self.put_if_different(self.text)
        self.context.units_changed |= self.context.mode != "boot"
        self.context.reload_units()
        if self.host.in_container:
            return
        try:
            with keeping_affinities(self.host):
                self.host.run("systemctl", "start", "--", SLICE)
                self.host.set_value(PARTITION, "isolated")
        except OSError as error:
            raise RtError(
                f"rt_isolation='cpuset': the kernel refuses an isolated partition ({error.strerror}). "
                "That needs Linux 6.1; use boot or affinity."
            ) from error

    def revert(self) -> Finding:
        if not self.host.in_container and self.host.exists(PARTITION):
            self.host.set_value(PARTITION, "member")
            # Stopping a slice stops all that runs in it.
            if not self._is_in_use():
                self.host.run("systemctl", "stop", "--", SLICE)
        self.context.units_changed = True
        return Finding(OK) if self.take_back() else Finding(KEPT, stored="edited by someone else")

"""The CPUs on which systemd starts services. A file of ours sets them, and this looks at what comes of it."""

from __future__ import annotations

from ..._machine import systemd
from ..._machine.cpus import format_cpus, kernel_cpus
from ..._machine.kernel import boot_id
from ..._machine.threads import allowed_cpus
from ..file import HEADER
from ..model import DRIFT, OK, PENDING, Finding, Kind

# It sorts after our lasting file, and goes with the next boot.
_FOR_THIS_BOOT = "/run/systemd/system.conf.d/quietcore_this_boot.conf"
_CONFINED = "confined"
_RELEASED = "released in boot"


class SystemdAffinity(Kind):
    """The CPUs on which systemd starts services. The value lists the CPUs. Option: the kind of `isolation`."""

    def _narrowing(self) -> str | None:
        """Keeps new services off the CPUs that are still protected."""
        wanted = kernel_cpus(self.setting.value)
        cpus = wanted - self.context.still_protected or wanted
        return None if cpus == wanted else f"{HEADER}[Manager]\nCPUAffinity=\nCPUAffinity={format_cpus(cpus)}\n"

    def compare(self) -> Finding:
        wanted = self.setting.value
        if self.host.read(_FOR_THIS_BOOT) != self._narrowing():
            return Finding(DRIFT, wanted, note="the CPUs that are still protected have changed")
        if list(self.record.keys) != [_CONFINED]:
            return Finding(DRIFT, wanted, stored="every CPU")
        # Assignments add up, and an empty one starts afresh.
        cpus: set[int] = set()
        sources: list[str] = []
        for value, path in systemd.manager_affinity(self.host):
            cpus, sources = (cpus | kernel_cpus(value), [*sources, path]) if value else (set(), [path])
        rivals = [path for path in sources if "quietcore" not in path.rpartition("/")[2]]
        if rivals and not (cpus and cpus <= kernel_cpus(wanted)):
            note = f"{rivals[-1]} starts services on CPU {format_cpus(cpus) or 'any'}. Remove its CPUAffinity= line"
            return Finding(OK, wanted, stored=format_cpus(cpus) or "every CPU", note=note, conflict=True)
        return Finding(OK, wanted, stored=wanted)

    def apply(self) -> None:
        self.record.remember({_CONFINED: (False, True)})
        self.record.forget([key for key in self.record.keys if key != _CONFINED])
        self._narrow(self._narrowing())

    def _narrow(self, text: str | None) -> None:
        if text is None:
            self.host.remove(_FOR_THIS_BOOT)
            self.host.remove_if_empty(_FOR_THIS_BOOT.rpartition("/")[0])
        else:
            self.host.replace(_FOR_THIS_BOOT, text)
        self.context.units_changed = True

    def _is_confined(self) -> bool:
        """Where systemd's own CPUs cannot be read, the boot arguments' finding says if a reboot is due, if any."""
        cpus = allowed_cpus(self.host, "/proc/1")
        return cpus <= kernel_cpus(self.setting.value) if cpus else self.setting.options["isolation"] != "boot"

    def revert(self) -> Finding:
        """systemd does not widen its own affinity when the setting goes, and services inherit that."""
        self._narrow(None)
        self.record.remember({_RELEASED: (boot_id(self.host), None)})
        if self.host.in_container or self.record.original(_RELEASED) != boot_id(self.host) or not self._is_confined():
            return Finding(OK)
        return Finding(PENDING, "every CPU", self.setting.value, note="services stay confined", needs="reboot")

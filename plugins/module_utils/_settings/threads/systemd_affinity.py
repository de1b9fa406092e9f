from __future__ import annotations

from ..._machine import systemd
from ..._machine.cpus import format_cpus, kernel_cpus
from ..._machine.kernel import boot_id
from ..._machine.threads import allowed_cpus
from ..file import HEADER
from ..model import DRIFT, OK, PENDING, Finding, Kind

# This drop-in sorts after our lasting one, and the next boot removes it.
_FOR_THIS_BOOT = "/run/systemd/system.conf.d/quietcore_this_boot.conf"
_CONFINED = "confined"
_RELEASED = "released in boot"


class SystemdAffinity(Kind):
    """Check that systemd starts services on the value's CPUs, and keep new services off CPUs that are still protected.

    Another setting writes the lasting drop-in. Option: the kind of `isolation`.
    """

    def _temporary_drop_in(self) -> str | None:
        """Return the systemd drop-in that keeps new services off still protected CPUs, or None if none is needed."""
        wanted = kernel_cpus(self.setting.value)
        cpus = wanted - self.context.still_protected or wanted
        return None if cpus == wanted else f"{HEADER}[Manager]\nCPUAffinity=\nCPUAffinity={format_cpus(cpus)}\n"

    def compare(self) -> Finding:
        wanted = self.setting.value
        if self.host.read(_FOR_THIS_BOOT) != self._temporary_drop_in():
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
        """Record that services are confined, and write or remove this boot's drop-in."""
        self.record.remember({_CONFINED: (False, True)})
        self.record.forget([key for key in self.record.keys if key != _CONFINED])
        self._write_temporary_drop_in(self._temporary_drop_in())

    def _write_temporary_drop_in(self, text: str | None) -> None:
        """Write this boot's drop-in for systemd's CPUAffinity, or remove it if `text` is None."""
        if text is None:
            self.host.remove(_FOR_THIS_BOOT)
            self.host.remove_if_empty(_FOR_THIS_BOOT.rpartition("/")[0])
        else:
            self.host.replace(_FOR_THIS_BOOT, text)
        self.context.units_changed = True

    def _is_confined(self) -> bool:
        """Return whether systemd runs only on the setting's CPUs. If unreadable, isolating boot arguments report it."""
        cpus = allowed_cpus(self.host, "/proc/1")
        return cpus <= kernel_cpus(self.setting.value) if cpus else self.setting.options["isolation"] != "boot"

    def revert(self) -> Finding:
        """Remove this boot's drop-in, and ask for a reboot while systemd keeps, and hands on, its narrow affinity."""
        self._write_temporary_drop_in(None)
        self.record.remember({_RELEASED: (boot_id(self.host), None)})
        if self.host.in_container or self.record.original(_RELEASED) != boot_id(self.host) or not self._is_confined():
            return Finding(OK)
        return Finding(PENDING, "every CPU", self.setting.value, note="services stay confined", needs="reboot")

from __future__ import annotations

import errno

from ..._machine.cpus import format_cpus, from_mask, kernel_cpus, to_mask
from ..._machine.devices.network import NET
from ..model import OK, UNSUPPORTED, Finding
from ..values import Values
from .link import OnLink


class Steering(OnLink, Values):
    """Set the CPUs in each queue's RPS or XPS `file`: either to the option `cpus`, or only drop those to `avoid`."""

    def wanted(self) -> dict[str, str]:
        options = self.setting.options
        folder = f"{NET}/{self.interface}/queues/"
        keys = [path.removeprefix(folder) for path in self.host.glob(f"{folder}*/{options['file']}")]
        if "cpus" in options:
            return dict.fromkeys(keys, options["cpus"] or "none")
        return {key: format_cpus(kernel_cpus(self.read(key)) - kernel_cpus(options["avoid"])) or "none" for key in keys}

    def knob_files(self) -> dict[str, str]:
        return {key: f"{NET}/{self.interface}/queues/{key}" for key in self.wanted()}

    def read(self, key: str) -> str | None:
        try:
            mask = self.host.value(f"{NET}/{self.interface}/queues/{key}")
        except OSError as error:
            # A queue that is in no traffic class sends nothing, and has no XPS.
            if error.errno == errno.EINVAL:
                return None
            raise
        return None if mask is None else format_cpus(from_mask(mask)) or "none"

    def write(self, key: str, value: str) -> None:
        self.host.set_value(f"{NET}/{self.interface}/queues/{key}", to_mask(kernel_cpus(value)))

    def compare(self) -> Finding:
        finding = super().compare() if self.interface else self.absent_finding(self.setting.value)
        # An interface with one queue has no XPS, and so none to keep off anything.
        nothing_to_avoid = finding.state == UNSUPPORTED and "avoid" in self.setting.options
        return Finding(OK, finding.wanted, "unused") if nothing_to_avoid else finding

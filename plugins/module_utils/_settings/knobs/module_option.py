"""A parameter that its module reads only when it loads, from a file in modprobe.d."""

from __future__ import annotations

from ..model import DRIFT, PENDING, Finding
from .sysfs import Sysfs


class ModuleOption(Sysfs):
    """Check a loaded kernel module's parameter, and ask for a reboot where it differs. Writes nothing."""

    at_boot = False

    def compare(self) -> Finding:
        finding = super().compare()
        if finding.state == DRIFT:
            finding.state = PENDING
            finding.needs = "reboot"
        return finding

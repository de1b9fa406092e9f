"""A parameter that its module reads only when it loads, from a file in modprobe.d. This is only ever read."""

from __future__ import annotations

from ..model import DRIFT, PENDING, Finding
from .sysfs import Sysfs


class ModuleOption(Sysfs):
    at_boot = False

    def compare(self) -> Finding:
        finding = super().compare()
        if finding.state == DRIFT:
            finding.state = PENDING
            finding.needs = "reboot"
        return finding

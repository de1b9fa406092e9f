from __future__ import annotations

from ..._machine.devices.network import find_interface
from ..model import PENDING, Finding, Kind


class OnLink(Kind):
    """The base of settings of the interface that `link` names (port_names.py). Names change, so each run looks."""

    at_boot = True
    on_event = True
    kernel_wide = True

    @property
    def interface(self) -> str:
        """Return the present name of the setting's network interface, or "" while there is none."""
        link = self.setting.options["link"]
        return self.context.once(f"link {link}", lambda: find_interface(self.host, link) or "")

    def absent_finding(self, wanted: str) -> Finding:
        return Finding(PENDING, wanted, "absent", note="it is set when the interface appears", needs="user")

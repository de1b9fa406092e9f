"""What the settings of one interface share."""

from __future__ import annotations

from ..._machine.devices.network import find_interface
from ..model import PENDING, Finding, Kind


class OnLink(Kind):
    """A setting of one interface.

    The option `link` names it as port_names.py says. It is looked up at each run, since names can change.
    """

    at_boot = True
    on_event = True
    kernel_wide = True

    @property
    def interface(self) -> str:
        """Empty while there is none."""
        link = self.setting.options["link"]
        return self.context.once(f"link {link}", lambda: find_interface(self.host, link) or "")

    def absent(self, wanted: str) -> Finding:
        return Finding(PENDING, wanted, "absent", note="it is set when the interface appears", needs="user")

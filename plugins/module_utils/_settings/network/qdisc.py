from __future__ import annotations

import re

from ..._errors import RtError
from ..._machine.devices.network import transmit_queues
from ..model import DRIFT, KEPT, OK, PENDING, Finding
from .link import OnLink

# Our handles count up from here, which tells our tree from anybody else's.
FIRST_HANDLE = 0x7C00
_ROOT = f"{FIRST_HANDLE:x}:"
# A reference count, and the empty schedule that taprio shows until its first one starts.
_TRANSIENT_WORDS = re.compile(r"refcnt \d+|base-time 0 cycle-time 0 cycle-time-extension 0")


class Qdisc(OnLink):
    """Build an interface's tree of qdiscs with tc. The value has tc's words for each qdisc, parents first.

    The kernel rounds rates and tc prints each kind in its own way, so the tree is compared with how it read back when
    it was built, and not with those words. Options: `summary`, the `queues` needed, `disruptive`.
    """

    def tree(self) -> list[str]:
        """Return tc's line for each qdisc of the interface, without the kernel's defaults (0:) and ingress (ffff:)."""

        def read() -> list[str]:
            shown = self.host.run("tc", "qdisc", "show", "dev", self.interface).stdout
            entries = [
                " ".join(_TRANSIENT_WORDS.sub("", entry).split()) for entry in re.split(r"(?m)^qdisc ", shown)[1:]
            ]
            return sorted(entry for entry in entries if entry.split()[1] not in ("0:", "ffff:"))

        return self.context.once(self.setting.id, read) if self.host.which("tc") else []

    def _root(self) -> str:
        """Return the kind and handle of the interface's root qdisc, or "" for the kernel's default."""
        return next((" ".join(entry.split()[:2]) for entry in self.tree() if entry.split()[2] == "root"), "")

    def _is_ours(self) -> bool:
        return self._root().endswith(f" {_ROOT}")

    def compare(self) -> Finding:
        options = self.setting.options
        wanted = self.setting.options["summary"]
        if not self.interface:
            return self.absent_finding(wanted)
        built = self.record.written("tree")[-1] if self.record.keys else {}
        if built == {"from": self.setting.value, "as": self.tree()}:
            return Finding(OK, wanted, wanted)
        running = ", ".join(entry.split()[0] for entry in self.tree()) or "the kernel's default"
        if transmit_queues(self.host, self.interface) < options["queues"]:
            return Finding(PENDING, wanted, running, note="it waits for the interface's channels", needs="reboot")
        if options["disruptive"] and not self.context.may_disrupt(built.get("from") == self.setting.value):
            note = "offloading can reset the link, so it is set at the next boot, or now with rt_allow_disruption"
            return Finding(PENDING, wanted, running, note=note, needs="reboot")
        return Finding(DRIFT, wanted, running + (", with other parameters" if self._is_ours() else ""))

    def check(self) -> None:
        """Refuse to replace someone else's qdisc, which we could not put back."""
        if self._root() and not self._is_ours() and not self.record.keys:
            raise RtError(
                f"rt_network_interfaces: {self.interface} has a qdisc that someone else set up ({self._root()}), which "
                "we could not put back. Stop what sets it, and remove it with `tc qdisc del dev "
                f"{self.interface} root`."
            )

    def apply(self) -> None:
        self.record.remember({"tree": (None, {})})
        # mqprio cannot be changed in place.
        self._delete_tree()
        for words in self.setting.value:
            self.host.run("tc", "qdisc", "add", "dev", self.interface, *words)
        self.context.changed()
        if len(self.tree()) == len(self.setting.value):
            self.record.remember({"tree": (None, {"from": self.setting.value, "as": self.tree()})})

    def check_revert(self) -> None:
        if self.interface:
            self.host.locate("tc")

    def revert(self) -> Finding:
        if not self.interface:
            return Finding(OK)
        if self._root() and not self._is_ours():
            return Finding(KEPT, running=self._root())
        self._delete_tree()
        return Finding(OK)

    def _delete_tree(self) -> None:
        if self._root():
            self.host.run("tc", "qdisc", "del", "dev", self.interface, "root")

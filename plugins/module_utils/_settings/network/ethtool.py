"""One of an interface's channel counts, coalescing values or offloads, or its energy saving."""

from __future__ import annotations

import errno
import re

from ..._machine.network import NET
from ..model import DRIFT, Finding
from ..values import Values
from .link import OnLink

# ethtool takes the short names, and shows the long ones.
OFFLOADS = {
    "rx": "rx-checksumming",
    "tx": "tx-checksumming",
    "sg": "scatter-gather",
    "tso": "tcp-segmentation-offload",
    "gso": "generic-segmentation-offload",
    "gro": "generic-receive-offload",
    "lro": "large-receive-offload",
    "rxvlan": "rx-vlan-offload",
    "txvlan": "tx-vlan-offload",
    "ntuple": "ntuple-filters",
    "rxhash": "receive-hashing",
}
_SWITCHES = {
    "channels": ("--show-channels", "--set-channels"),
    "coalesce": ("--show-coalesce", "--coalesce"),
    "offloads": ("--show-features", "--features"),
    "eee": ("--show-eee", "--set-eee"),
}


def _tidy(group: str, shown: str) -> str:
    """Brings all four listings to lines of `name: value`, by the names that set them."""
    shown = shown.lower().rpartition("current hardware settings:")[2]
    shown = re.sub(r"adaptive rx: (\S+) +tx: (\S+)", r"adaptive-rx: \1\nadaptive-tx: \2", shown)
    shown = shown.replace("eee status: enabled", "eee: on").replace("eee status: disabled", "eee: off")
    for short, long in OFFLOADS.items() if group == "offloads" else ():
        shown = shown.replace(f"\n{long}:", f"\n{short}:")
    return shown


class ByEthtool(OnLink, Values):
    def ethtool(self, switch: str) -> str:
        def read() -> str:
            return self.host.run("ethtool", switch, self.interface, check=False).stdout

        return (
            self.context.once(f"{switch} {self.interface}", read)
            if self.interface and self.host.which("ethtool")
            else ""
        )

    def change(self, switch: str, *words: str) -> None:
        done = self.host.run("ethtool", switch, self.interface, *words, check=False)
        self.context.changed()
        if done.returncode:
            raise OSError(errno.EOPNOTSUPP if "not supported" in done.stderr else errno.EINVAL, done.stderr)

    def compare(self) -> Finding:
        if not self.interface:
            return self.absent(str(self.setting.value))
        if not self.host.which("ethtool"):
            return Finding(DRIFT, str(self.setting.value), note="ethtool is not installed")
        return super().compare()

    def check_revert(self) -> None:
        if self.interface:
            self.host.locate("ethtool")

    def waits_for_every_cpu(self) -> bool:
        """A link that is reset flushes each CPU's backlog."""
        return bool(self.setting.options.get("disruptive"))

    def must_wait(self) -> bool:
        is_up = int(self.host.value(f"{NET}/{self.interface}/flags") or "0", 16) & 1
        return bool(is_up) and super().must_wait()


class Ethtool(ByEthtool):
    """One of a NIC's settings that ethtool changes. Options: the `group` and the `key` in it."""

    def wanted(self) -> dict[str, str]:
        return {self.setting.options["key"]: self.setting.value}

    def read(self, key: str) -> str | None:
        group = self.setting.options["group"]
        found = re.search(rf"(?m)^[ \t]*{re.escape(key)}:\s+(\S+)", _tidy(group, self.ethtool(_SWITCHES[group][0])))
        return found[1] if found and found[1] != "n/a" else None

    def write(self, key: str, value: str) -> None:
        self.change(_SWITCHES[self.setting.options["group"]][1], key, value)


class ReceiveFilter(ByEthtool):
    """A NIC's filter that steers ports to one queue.

    The value is the queue for IPv4 packets to the option `ports`, which are such as "udp 319".
    """

    def wanted(self) -> dict[str, str]:
        return dict.fromkeys(self.setting.options["ports"], self.setting.value)

    def _filter(self, key: str) -> re.Match[str] | None:
        protocol, port = key.split()
        pattern = rf"(\d+)\s+Rule Type: {protocol.upper()} over IPv4.*Dest port: {port} .*Direct to queue (\d+)"
        rules = self.ethtool("--show-ntuple").split("Filter: ")
        return next(filter(None, (re.match(pattern, rule, re.DOTALL) for rule in rules)), None)

    def read(self, key: str) -> str | None:
        if "ntuple-filters: on" not in self.ethtool("--show-features"):
            return None
        found = self._filter(key)
        return found[2] if found else "any"

    def write(self, key: str, value: str) -> None:
        protocol, port = key.split()
        if found := self._filter(key):
            self.change("--config-ntuple", "delete", found[1])
        if value != "any":
            self.change("--config-ntuple", "flow-type", f"{protocol}4", "dst-port", port, "action", value)

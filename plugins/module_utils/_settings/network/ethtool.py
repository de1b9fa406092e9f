from __future__ import annotations

import errno
import re

from ..._machine.cpus import format_cpus
from ..._machine.devices.network import is_up
from ..model import BLOCKED, DRIFT, OK, PENDING, UNSUPPORTED, Finding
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
# ethtool also takes the kernel's names for some offloads, and never shows them.
_KERNEL_NAMES = {
    "rx-checksum": "rx",
    "tx-generic-segmentation": "gso",
    "rx-gro": "gro",
    "rx-lro": "lro",
    "rx-vlan-hw-parse": "rxvlan",
    "tx-vlan-hw-insert": "txvlan",
    "rx-ntuple-filter": "ntuple",
    "rx-hashing": "rxhash",
}
_SWITCHES = {
    "channels": ("--show-channels", "--set-channels"),
    "coalesce": ("--show-coalesce", "--coalesce"),
    "offloads": ("--show-features", "--features"),
    "eee": ("--show-eee", "--set-eee"),
}


def _normalise_listing(group: str, shown: str) -> str:
    """Rewrite ethtool's output as lines of `name: value`, with the names that ethtool takes to set them."""
    shown = shown.lower().rpartition("current hardware settings:")[2]
    shown = re.sub(r"adaptive rx: (\S+) +tx: (\S+)", r"adaptive-rx: \1\nadaptive-tx: \2", shown)
    shown = re.sub(r"x-frame-(low|high):", r"x-frames-\1:", shown)
    shown = shown.replace("eee status: enabled", "eee: on").replace("eee status: disabled", "eee: off")
    if group == "offloads":
        for short, long in OFFLOADS.items():
            shown = shown.replace(f"\n{long}:", f"\n{short}:")
    return shown


class ByEthtool(OnLink, Values):
    """The base of settings that ethtool reads and changes."""

    def ethtool(self, switch: str) -> str:
        """Return what ethtool prints for the interface with this switch, or "" if either is missing."""
        if not (interface := self.interface) or not self.host.which("ethtool"):
            return ""
        return self.context.once(
            f"{switch} {interface}", lambda: self.host.run("ethtool", switch, interface, check=False).stdout
        )

    def change(self, switch: str, *words: str) -> None:
        """Run ethtool to change the interface, and raise OSError if it fails."""
        done = self.host.run("ethtool", switch, self.interface, *words, check=False)
        self.context.changed()
        if done.returncode:
            raise OSError(errno.EOPNOTSUPP if "not supported" in done.stderr else errno.EINVAL, done.stderr)

    def compare(self) -> Finding:
        if not self.interface:
            return self.absent_finding(str(self.setting.value))
        if not self.host.which("ethtool"):
            return Finding(DRIFT, str(self.setting.value), note="ethtool is not installed")
        return super().compare()

    def check_revert(self) -> None:
        if self.interface:
            self.host.locate("ethtool")

    def waits_for_every_cpu(self) -> bool:
        """Return whether the change resets the link, which blocks until each CPU has flushed its backlog."""
        return bool(self.setting.options.get("disruptive"))

    def must_wait(self) -> bool:
        """Return whether the change would reset a link that is up, and so waits for consent or the next boot."""
        return is_up(self.host, self.interface) and super().must_wait()


class Ethtool(ByEthtool):
    """Set a NIC's channel count, coalescing value, offload or energy saving. Options: `group`, and its `key`."""

    lack = "this interface's driver does not offer it. Check the name against what ethtool lists"

    def wanted(self) -> dict[str, str]:
        return {self.setting.options["key"]: self.setting.value}

    def read(self, key: str) -> str | None:
        group = self.setting.options["group"]
        name = _KERNEL_NAMES.get(key, key)
        found = re.search(
            rf"(?m)^[ \t]*{re.escape(name)}:\s+(\S+)", _normalise_listing(group, self.ethtool(_SWITCHES[group][0]))
        )
        return found[1] if found and found[1] != "n/a" else None

    def compare(self) -> Finding:
        finding = super().compare()
        is_absent = finding.state == UNSUPPORTED and not self._surveyed.found
        if is_absent and self.setting.options["group"] == "eee" and self.setting.value == "off":
            return Finding(OK, "off", "off", note="this NIC has no energy saving to switch off")
        return finding

    def write(self, key: str, value: str) -> None:
        self.change(_SWITCHES[self.setting.options["group"]][1], key, value)


class ReceiveFilter(ByEthtool):
    """Add NIC filters that steer IPv4 packets for the `ports`, such as "udp 319", to the value's receive queue."""

    def wanted(self) -> dict[str, str]:
        return dict.fromkeys(self.setting.options["ports"], self.setting.value)

    def _find_filter(self, key: str) -> re.Match[str] | None:
        """Find the NIC's filter for a port such as "udp 319". The match's groups are its number and its queue."""
        protocol, port = key.split()
        pattern = rf"(\d+)\s+Rule Type: {protocol.upper()} over IPv4.*Dest port: {port} .*Direct to queue (\d+)"
        rules = self.ethtool("--show-ntuple").split("Filter: ")
        return next(filter(None, (re.match(pattern, rule, re.DOTALL) for rule in rules)), None)

    def read(self, key: str) -> str | None:
        """Return the queue to which the NIC steers a port, "any" with no filter, or None while it cannot filter."""
        if "ntuple-filters: on" not in self.ethtool("--show-features"):
            return None
        found = self._find_filter(key)
        return found[2] if found else "any"

    def compare(self) -> Finding:
        finding = super().compare()
        if finding.state != UNSUPPORTED:
            return finding
        if re.search(r"(?m)ntuple-filters: off$", self.ethtool("--show-features")):
            # The finding of that offload says what this waits for.
            return Finding(PENDING, finding.wanted, "any")
        note = "this NIC cannot filter by port. Remove receive_filter"
        return Finding(BLOCKED, finding.wanted, "any", note=note, conflict=True)

    def write(self, key: str, value: str) -> None:
        """Replace the NIC's filter for a port by a filter to this queue. The value "any" only removes it."""
        protocol, port = key.split()
        if found := self._find_filter(key):
            self.change("--config-ntuple", "delete", found[1])
        if value != "any":
            self.change("--config-ntuple", "flow-type", f"{protocol}4", "dst-port", port, "action", value)


class ReceiveSpread(ByEthtool):
    """Keep some receive queues out of the table by which a NIC spreads flows (RSS). Option: the queues to `avoid`."""

    def read(self, key: str) -> str | None:
        """Return how many entries of the RSS table each queue has, as numbers with spaces between them."""
        shown = self.ethtool("--show-rxfh-indir").partition("RSS hash key")[0]
        queues = re.search(r"with (\d+) RX ring", shown)
        entries = " ".join(re.findall(r"(?m)^ *\d+:(.*)", shown)).split()
        if not queues or not entries:
            return None
        return " ".join(str(entries.count(str(queue))) for queue in range(int(queues[1])))

    def wanted(self) -> dict[str, str]:
        """Return each queue's wanted share of the RSS table, which is 0 for the queues to avoid."""
        shares = (self.read("shares") or "").split()
        avoid = self.setting.options["avoid"]
        kept = ["0" if queue in avoid else share for queue, share in enumerate(shares)]
        if set(kept) == {"0"}:
            kept = ["0" if queue in avoid else "1" for queue in range(len(shares))]
        return {"shares": " ".join(kept)}

    def matches(self, key: str, actual: str, wanted: str) -> bool:
        """Return whether two RSS tables leave out the same queues."""
        return [share == "0" for share in actual.split()] == [share == "0" for share in wanted.split()]

    def describe(self, values: dict[str, str]) -> str:
        used = (queue for shares in values.values() for queue, share in enumerate(shares.split()) if share != "0")
        return f"queue {format_cpus(used)}"

    def write(self, key: str, value: str) -> None:
        shares = list(map(int, value.split()))
        # Only its own default table lets a driver change the number of channels later.
        is_even = min(shares) > 0 and max(shares) - min(shares) <= 1
        self.change("--set-rxfh-indir", *(["default"] if is_even else ["weight", *value.split()]))

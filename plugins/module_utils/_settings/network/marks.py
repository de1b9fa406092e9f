"""Our own nftables table, which gives packets their priority."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from ..._machine import cgroups, systemd
from ..._machine.network import find_interface
from ..file import digest
from ..model import DRIFT, OK, Finding, Kind

TABLE = "inet quietcore"
# Adding it first makes the deletion work where there is none. nft runs a whole script as one transaction.
_WIPE = f"add table {TABLE}\ndelete table {TABLE}\n"


class Marks(Kind):
    """The nftables rules that give packets their priority.

    The value lists rules, each with a `link`, a `priority`, and an nft `match` or a `service`.
    """

    at_boot = True
    on_event = True
    kernel_wide = True

    def _rules(self) -> Iterator[tuple[str, str, str]]:
        """The hook, the rule and a tag. The last rule that matches wins, so the first class goes last."""
        for rule in reversed(self.setting.value):
            hook = "postrouting"
            match = rule.get("match")
            identity = 0
            if "service" in rule:
                group = systemd.properties(self.host, rule["service"], "ControlGroup")["ControlGroup"]
                if not group or not self.host.exists(cgroups.ROOT + group):
                    continue
                hook = "output"
                match = f'socket cgroupv2 level {group.count("/")} "{group[1:]}"'
                # The kernel keeps the cgroup's number and not its name, and each start of a service makes a new one.
                identity = os.stat(self.host.path(cgroups.ROOT + group)).st_ino
            if name := find_interface(self.host, rule["link"]):
                text = f'oifname "{name}" {match} counter meta priority set 0:{rule["priority"]:x}'
                yield hook, text, str(digest(f"{text} {identity}"))[:16]

    def _live(self) -> list[str] | None:
        """Each rule's tag. None without a table."""
        listed = self.host.which("nft") and self.host.run("nft", "list", "table", *TABLE.split(), check=False).stdout
        if not listed:
            return None
        rules = [line for line in listed.splitlines() if line.startswith("\t\t") and " hook " not in line]
        return sorted(re.sub(r'.* comment "(\w+)"$', r"\1", rule) for rule in rules)

    def compare(self) -> Finding:
        tags = sorted(tag for _hook, _text, tag in self._rules())
        live = self._live()
        wanted = f"{len(tags)} rule(s) in the table {TABLE}"
        if live == tags:
            return Finding(OK, wanted, wanted)
        return Finding(DRIFT, wanted, "no table" if live is None else f"{len(live)} other rule(s)")

    def apply(self) -> None:
        self.record.remember({TABLE: (None, "ours")})
        self.load()

    def load(self) -> None:
        chains = [
            f"add chain {TABLE} {hook} {{ type filter hook {hook} priority mangle; }}"
            for hook in ("output", "postrouting")
        ]
        rules = [f'add rule {TABLE} {hook} {text} comment "{tag}"' for hook, text, tag in self._rules()]
        self.host.run("nft", _WIPE + "\n".join([f"add table {TABLE}", *chains, *rules]))

    def check_revert(self) -> None:
        self.host.locate("nft")

    def revert(self) -> Finding:
        if self._live() is not None:
            self.host.run("nft", _WIPE)
        return Finding(OK)

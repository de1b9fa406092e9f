from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..._machine import cgroups, systemd
from ..._machine.devices.network import NET, find_interface, with_those_on_top
from ..file import digest
from ..model import DRIFT, OK, Finding, Kind

TABLE = "inet quietcore"
# For what a bridge forwards, such as guests' packets, which never pass the inet table.
_BRIDGE_TABLE = "bridge quietcore"
_CHAINS = {TABLE: ("output", "postrouting"), _BRIDGE_TABLE: ("postrouting",)}
# The priority of chains that change packets.
_MANGLE = -150


class Rule(NamedTuple):
    table: str
    hook: str
    text: str
    # A digest in the rule's comment, by which we compare rules, since nft prints a rule in other words than it takes.
    tag: str


class Marks(Kind):
    """Load nftables rules that set packets' priority. Each has `link`, `priority`, and nft `match` or `service`."""

    at_boot = True
    on_event = True
    kernel_wide = True

    def _rules_of(self, rule: dict[str, Any]) -> Iterator[Rule]:
        """Yield the nftables rules for one planned rule: one for its link, and for each interface on top of it."""
        hook = "postrouting"
        match = rule.get("match")
        identity = 0
        if "service" in rule:
            group = systemd.properties(self.host, rule["service"], "ControlGroup")["ControlGroup"]
            if not group or not self.host.exists(cgroups.ROOT + group):
                return
            hook = "output"
            match = f'socket cgroupv2 level {group.count("/")} "{group[1:]}"'
            # The kernel keeps the cgroup's number and not its name, and each start of a service makes a new one.
            identity = os.stat(self.host.path(cgroups.ROOT + group)).st_ino
        if not (link := find_interface(self.host, rule["link"])):
            return
        # A packet keeps its priority on its way down from a VLAN, a bond or a bridge.
        for name in with_those_on_top(self.host, link):
            text = f'oifname "{name}" {match} counter meta priority set 0:{rule["priority"]:x}'
            tag = str(digest(f"{text} {identity}"))[:16]
            yield Rule(TABLE, hook, text, tag)
            if "match" in rule and self.host.exists(f"{NET}/{name}/brport"):
                yield Rule(_BRIDGE_TABLE, hook, text, tag)

    def _rules(self) -> list[Rule]:
        """Return all wanted nftables rules. The last rule that matches wins, so the first class goes last."""
        return [one for rule in reversed(self.setting.value) for one in self._rules_of(rule)]

    def _live_tags(self) -> dict[str, list[str]]:
        """Return the tags of the rules that are loaded now, for each of our tables that exists."""
        if not self.host.which("nft"):
            return {}
        live = {}
        for table in _CHAINS:
            if listed := self.host.run("nft", "list", "table", *table.split(), check=False).stdout:
                rules = [line for line in listed.splitlines() if line.startswith("\t\t") and " hook " not in line]
                live[table] = sorted(re.sub(r'.* comment "(\w+)"$', r"\1", rule) for rule in rules)
        return live

    @staticmethod
    def _wanted_tags(rules: list[Rule]) -> dict[str, list[str]]:
        tables = dict.fromkeys([TABLE, *(rule.table for rule in rules)])
        return {table: sorted(rule.tag for rule in rules if rule.table == table) for table in tables}

    def compare(self) -> Finding:
        rules = self._rules()
        live = self._live_tags()
        wanted = f"{len(rules)} rule(s) in the table quietcore"
        if live == self._wanted_tags(rules):
            return Finding(OK, wanted, wanted)
        return Finding(DRIFT, wanted, f"{sum(map(len, live.values()))} other rule(s)" if live else "no table")

    def apply(self) -> None:
        self.record.remember({TABLE: (None, "ours")})
        self.load()

    def _replace_tables(self, tables: list[str], commands: list[str]) -> None:
        """Delete our nftables tables, then make `tables` anew and run `commands`, all in one transaction."""
        # Adding a table first lets its deletion always work.
        wipes = [
            f"{verb} table {one}" for one in dict.fromkeys([*self._live_tags(), *tables]) for verb in ("add", "delete")
        ]
        if wipes:
            self.host.run("nft", "\n".join([*wipes, *(f"add table {table}" for table in tables), *commands]))

    def load(self) -> None:
        rules = self._rules()
        tables = list(self._wanted_tags(rules))
        chains = [
            f"add chain {table} {hook} {{ type filter hook {hook} priority {_MANGLE}; }}"
            for table in tables
            for hook in _CHAINS[table]
        ]
        additions = [f'add rule {one.table} {one.hook} {one.text} comment "{one.tag}"' for one in rules]
        self._replace_tables(tables, chains + additions)

    def check_revert(self) -> None:
        self.host.locate("nft")

    def revert(self) -> Finding:
        self._replace_tables([], [])
        return Finding(OK)

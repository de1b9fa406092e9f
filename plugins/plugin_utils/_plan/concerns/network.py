"""Each interface's channels, offloads, queues and steering, and the marks that sort packets into classes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ....module_utils._machine.cpus import format_cpus, kernel_cpus
from ....module_utils._machine.devices.port_names import label_of
from ....module_utils._settings.model import Setting
from ....module_utils._settings.network.ethtool import OFFLOADS
from ..._options import refuse
from ..distributions import NETWORK_TOOLS
from ..input.cpu_lists import is_word
from ..model import AT_BOOT, Caution, Concern, Inputs, Link, Planned
from ..resolve.engine import engine_command
from ..resolve.network.links import VARIABLE, has_own_receive_queue
from ..resolve.network.ports import former_name_cautions, identify_interface
from ..settings import file, setting
from .qdiscs import plan_qdiscs

_COMMANDS = {
    "qdisc": "tc",
    "marks": "nft",
    "ethtool": "ethtool",
    "receive_filter": "ethtool",
    "receive_spread": "ethtool",
}
_KEYS = {
    "channels": "rx|tx|other|combined",
    "coalesce": r"adaptive-[rt]x|[rt]x-(usecs|frames)(-irq|-low|-high)?|sample-interval|pkt-rate-(low|high)",
    "offloads": r"[a-z][\w-]*",
    "eee": "eee",
}
_SWITCH = {"on": "on", "true": "on", "yes": "on", "1": "on", "off": "off", "false": "off", "no": "off", "0": "off"}
_SHORT = {long: short for short, long in OFFLOADS.items()}
_MOST_FILTERS = 16
_AS_GIVEN = "set the interface up as the inventory says"


def _ethtool(link: Link, group: str, name: object, given: object, why: str = _AS_GIVEN) -> Setting:
    """Check one of an interface's ethtool options from the inventory, and return it as a setting."""
    key = str(name).strip().lower()
    value = str(given).strip().lower()
    key = _SHORT.get(key, key) if group == "offloads" else key.replace("_", "-")
    if not re.fullmatch(_KEYS[group], key, re.ASCII):
        raise refuse(f"{link.where}.{group}", name, "ethtool has no such setting there. See ethtool(8).")
    is_switch = group in ("offloads", "eee") or key.startswith("adaptive")
    if not (value in _SWITCH if is_switch else re.fullmatch(r"\d{1,9}", value, re.ASCII)):
        raise refuse(f"{link.where}.{group}.{name}", given, "give on or off." if is_switch else "give a whole number.")
    # Many drivers reset the link for all of these but coalescing.
    options = {"group": group, "key": key, "disruptive": group != "coalesce"}
    target = "eee" if group == "eee" else f"{group} {key}"
    wanted = _SWITCH[value] if is_switch else str(int(value))
    return setting("ethtool", target, wanted, variable=VARIABLE, why=why, **options)


def _ethtool_settings(link: Link) -> Iterator[Setting]:
    """Yield an interface's channels, coalescing, offloads and EEE, and its classes' receive filters."""
    for group in ("channels", "coalesce", "offloads"):
        # A driver refuses a fixed delay for as long as it adapts it.
        for name, value in sorted(link.entry[group].items(), key=lambda pair: "adaptive" not in str(pair[0]).lower()):
            yield _ethtool(link, group, name=name, given=value)
    if link.entry["eee"] is not None:
        yield _ethtool(link, "eee", name="eee", given=link.entry["eee"])
    for one in (one for one in link.classes if one.entry["receive_filter"]):
        ports = [f"{protocol} {port}" for protocol, first, last in one.ports for port in range(first, last + 1)]
        if one.queue is None or not 0 < len(ports) <= _MOST_FILTERS:
            raise refuse(f"{one.where}.receive_filter", True, f"it needs a queue, and from 1 to {_MOST_FILTERS} ports.")
        why = "receive the class's packets on its queue"
        yield _ethtool(link, "offloads", name="ntuple", given=True, why=why)
        target = f"filter {one.entry['name']}"
        yield setting("receive_filter", target, str(one.queue), variable=VARIABLE, why=why, ports=ports)


def _other_flows(inputs: Inputs, link: Link) -> Planned:
    """Keep all other traffic off the queues whose interrupts go to isolated CPUs."""
    for one in link.classes:
        if not (cpus := format_cpus(kernel_cpus(one.cpus) & inputs.cpus.isolated)):
            continue
        if one.queue is None:
            yield Caution(f"{one.where} has no queue of its own, so all traffic of {link.name} interrupts CPU {cpus}")
        elif not one.entry["receive_filter"]:
            yield Caution(
                f"{one.where} only sends by its queue. What it receives is served on the housekeeping CPUs, "
                "unless you add receive_filter"
            )
        if one.queue == 0:
            yield Caution(f"{one.where} has queue 0, where most NICs put ARP and the like. That interrupts CPU {cpus}")
    if avoid := [one.queue for one in link.classes if one.queue is not None and has_own_receive_queue(inputs, one)]:
        # The name has the queues, so that a class which moves gives its old one back.
        yield setting(
            "receive_spread",
            f"RSS without queue {format_cpus(avoid)}",
            f"not queue {format_cpus(avoid)}",
            variable=VARIABLE,
            why="keep other flows off the queues of the classes",
            avoid=avoid,
        )


def _chosen_steering(inputs: Inputs, link: Link, name: str) -> Setting:
    """Return the setting that gives an interface the rps_cpus or xps_cpus that the inventory names."""
    given = link.entry[name]
    cpus = "" if is_word(given, "none") else format_cpus(inputs.cpus.read(f"{link.where}.{name}", given))
    stripped = kernel_cpus(cpus) & inputs.cpus.isolated
    if name == "rps_cpus" and stripped and inputs.options["rt_isolation"] in AT_BOOT:
        problem = f"the kernel steers no packet to CPU {format_cpus(stripped)}, which isolcpus has."
        raise refuse(f"{link.where}.{name}", given, f"{problem} Choose from {inputs.housekeeping}.")
    options = {"file": name, "cpu_bound": True, "cpus": cpus}
    return setting("steering", name, cpus or "none", variable=VARIABLE, why=_AS_GIVEN, **options)


def _steering(inputs: Inputs, link: Link) -> Iterator[Setting]:
    """Yield an interface's RPS and XPS settings: the inventory's CPUs, or else any but the isolated CPUs."""
    why = "keep other packets' work off the isolated CPUs"
    for name in ("rps_cpus", "xps_cpus"):
        if link.entry[name] is not None:
            yield _chosen_steering(inputs, link, name)
        elif inputs.isolated:
            options = {"file": name, "cpu_bound": True, "avoid": inputs.isolated}
            yield setting("steering", name, f"not on {inputs.isolated}", variable=VARIABLE, why=why, **options)


def _plan_link(inputs: Inputs, link: Link) -> Planned:
    """Yield one interface's settings, each with its port at the start of its name and in the option `link`."""
    port, nic = identify_interface(inputs, link.where, link.name, "network")
    yield from former_name_cautions(VARIABLE, link.name, nic)
    # Changing the channels, and then the qdisc, each reset the steering.
    for one in (*_ethtool_settings(link), *plan_qdiscs(link), *_other_flows(inputs, link), *_steering(inputs, link)):
        if isinstance(one, Setting):
            yield replace(one, target=f"{label_of(port)} {one.target}", options={**one.options, "link": port})
        else:
            yield one


def _marking_rules(inputs: Inputs, link: Link) -> Iterator[dict[str, Any]]:
    """Yield the nftables rules that give each traffic class's packets their priority, by port, DSCP or service."""
    port = identify_interface(inputs, link.where, link.name, "network").port
    for one in link.classes:
        rule = {"link": port, "priority": one.priority}
        # Either end's port counts, so that replies are in the class too.
        matches = [
            f"{protocol} {end} {first}{f'-{last}' if last > first else ''}"
            for protocol, first, last in one.ports
            for end in ("sport", "dport")
        ]
        matches += [f"{family} dscp {value}" for value in one.dscp for family in ("ip", "ip6")]
        yield from ({**rule, "match": match} for match in matches)
        yield from ({**rule, "service": service} for service in one.services)


def _marks(inputs: Inputs) -> Iterator[Setting]:
    """Yield the settings that mark packets with their class's priority, and a drop-in for each marked service."""
    why = "sort the packets of programs that set no priority"
    if rules := [rule for link in inputs.links for rule in _marking_rules(inputs, link)]:
        yield setting("marks", "packet marks", rules, variable=VARIABLE, why=why, summary=f"{len(rules)} rule(s)")
    for service in dict.fromkeys(rule["service"] for rule in rules if "service" in rule):
        text = f"[Service]\nExecStartPre=-+{engine_command(inputs, 'mark')}\n"
        yield file(f"/etc/systemd/system/{service}.d/quietcore-marks.conf", text, variable=VARIABLE, why=why)


def plan_network(inputs: Inputs) -> Planned:
    planned = [one for link in inputs.links for one in _plan_link(inputs, link)]
    planned += _marks(inputs)
    kinds = {one.kind for one in planned if isinstance(one, Setting)}
    if commands := sorted({command for kind, command in _COMMANDS.items() if kind in kinds}):
        packages = [NETWORK_TOOLS[command] for command in commands]
        why = "set up the interfaces"
        yield setting("packages", "network tools", packages, variable=VARIABLE, why=why, commands=commands, mib=20)
    yield from planned


CONCERN = Concern(plan_network, roles=("rt_network",))

"""Interfaces and their traffic classes, as the inventory describes them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from .....module_utils._errors import RtError
from .....module_utils._machine.cpus import format_cpus, kernel_cpus
from .....module_utils._machine.devices.network import NAME, Interface
from .....module_utils._machine.devices.port_names import ADDRESS, MAC
from ...._options import Options, refuse, within
from ...input.names import unit_name
from ...model import BaseInputs, Link, PlannedService, TrafficClass
from ..services import IRQ_PRIORITY
from .ports import as_spelling, identify_interface

VARIABLE = "rt_network_interfaces"
MULTI_QUEUE = ("mqprio", "taprio")
# What the kernel gives to ARP, neighbour discovery and any program that sets IP_TOS, as SSH does.
_TAKEN_PRIORITIES = {0, 1, 2, 4, 6, 7}
_PRIORITIES = (6, 5, 3, *range(8, 16))
_DSCP = {
    "ef": 46,
    **{f"cs{n}": 8 * n for n in range(8)},
    **{f"af{n}{d}": 8 * n + 2 * d for n in (1, 2, 3, 4) for d in (1, 2, 3)},
}
_SSH_DSCP = {0, 2, 4, _DSCP["cs1"], _DSCP["af21"], _DSCP["ef"]}
_IRQ_PRIORITY = 85


def _parse_ports(variable: str, values: list[str]) -> list[tuple[str, int, int]]:
    """Parse ports such as 502 or udp/7400-7500 into tuples of protocol, first port and last port."""
    ports = []
    for value in values:
        text = value.lower()
        protocols = re.findall("udp|tcp", text)
        span = re.fullmatch(r"(\d{1,5})(?:[-:](\d{1,5}))?", re.sub(r"udp|tcp|[/ ]", "", text).strip(":"))
        if not span or not 0 < int(span[1]) <= int(span[2] or span[1]) < 65536:
            raise refuse(variable, value, "this is not a port. Write one such as 502, udp/319 or udp/7400-7500.")
        ports += [(protocol, int(span[1]), int(span[2] or span[1])) for protocol in protocols or ("udp", "tcp")]
    return ports


def _parse_dscp(variable: str, value: str) -> int:
    text = value.strip().lower()
    if text not in _DSCP and not (text.isdecimal() and int(text) < 64):
        raise refuse(variable, value, "give a number from 0 to 63, or a name such as ef, cs6 or af41.")
    return _DSCP[text] if text in _DSCP else int(text)


def _interrupt(
    inputs: BaseInputs, where: str, entry: Options, *, services: Mapping[str, PlannedService]
) -> tuple[str, int]:
    """Return the CPUs and the thread priority for a traffic class's interrupt.

    The thread that brings a packet must outrank the one that waits for it, and the other queues' threads.
    """
    cpus = frozenset[int]()
    priority = _IRQ_PRIORITY
    if entry["workload"]:
        service = services.get(unit_name(f"{where}.workload", entry["workload"]))
        if service is None:
            problem = "it is not in rt_workload_services. Add it, or give cpus."
            raise refuse(f"{where}.workload", entry["workload"], problem)
        cpus = service.cpus
        priority = max(priority, service.priority + 1)
    if entry["cpus"] is not None:
        cpus = frozenset(inputs.cpus.read(f"{where}.cpus", entry["cpus"]))
    if entry["irq_priority"] is not None:
        priority = within(f"{where}.irq_priority", entry["irq_priority"], low=IRQ_PRIORITY + 1, high=98)
    return format_cpus(cpus), min(priority, 98)


def _check_etf(one: TrafficClass) -> None:
    """Refuse etf for a traffic class that would carry SSH or ARP, whose packets etf drops."""
    caught = [f"priority {one.priority}"] if one.priority in _TAKEN_PRIORITIES else []
    caught += ["port 22" for protocol, first, last in one.ports if protocol == "tcp" and first <= 22 <= last]
    caught += [f"DSCP {value}" for value in one.dscp if value in _SSH_DSCP]
    caught += [name for name in one.services if name.startswith(("ssh.", "sshd."))]
    if caught:
        raise RtError(
            f"{one.where}.etf: etf drops every packet without a send time, and by {caught[0]} this class would carry "
            "SSH or ARP. Give it priority 3, 5 or 8 to 15, and only the ports of programs that set SO_TXTIME."
        )


def _read_classes(
    inputs: BaseInputs, link: str, entries: list[Options], *, services: Mapping[str, PlannedService]
) -> list[TrafficClass]:
    """Check an interface's traffic classes, and return them, each with a packet priority of its own."""
    given = [entry["priority"] for entry in entries if entry["priority"] is not None]
    free = [priority for priority in _PRIORITIES if priority not in given]
    classes = []
    if len(entries) > len(_PRIORITIES) or len(set(given)) < len(given):
        raise RtError(f"{link}.classes: give at most {len(_PRIORITIES)}, and each a priority of its own.")
    for entry in entries:
        where = f"{link}.classes[{entry['name']}]"
        priority = entry["priority"]
        if priority is None:
            priority = next((one for one in free if not (entry["etf"] and one in _TAKEN_PRIORITIES)), 6)
            free.remove(priority)
        cpus, irq_priority = _interrupt(inputs, where, entry, services=services)
        one = TrafficClass(
            where=where,
            entry=entry,
            priority=within(f"{where}.priority", priority, low=1, high=15),
            ports=_parse_ports(f"{where}.ports", entry["ports"]),
            dscp=[_parse_dscp(f"{where}.dscp", value) for value in entry["dscp"]],
            services=[unit_name(f"{where}.services", name) for name in entry["services"]],
            cpus=cpus,
            irq_priority=irq_priority,
        )
        if entry["etf"]:
            _check_etf(one)
        classes.append(one)
    return classes


def _choose_qdisc(entry: Options, classes: list[TrafficClass], queues: int) -> str:
    """Return the root qdisc that an interface's entry names or needs, or an empty string to leave it alone."""
    if entry["qdisc"] or entry["taprio"]:
        return str(entry["qdisc"] or "taprio")
    if any(one.entry["queue"] or one.entry["cbs"] or one.entry["etf"] for one in classes):
        return "mqprio"
    wants_a_queue = any(one.cpus or one.entry["queue"] is not None for one in classes)
    if wants_a_queue and queues > 1 and entry["rate"] is None:
        return "mqprio"
    return "prio" if classes else "tbf" if entry["rate"] is not None else ""


def has_own_receive_queue(inputs: BaseInputs, one: TrafficClass) -> bool:
    """Return whether other traffic must stay off a class's receive queue: it has a filter or isolated CPUs."""
    return bool(one.entry["receive_filter"] or kernel_cpus(one.cpus) & inputs.cpus.isolated)


def _with_queues(inputs: BaseInputs, link: Link) -> Link:
    """Return an interface with a queue given to each traffic class. The rest of the traffic needs one more.

    By default it is the lowest free one, since only those have shapers in many NICs. But frames with no hash arrive on
    queue 0, so a class that is to receive nothing else takes the highest.
    """
    if link.queues == 1:
        problem = "it needs several transmit queues, and this interface has one. Use prio."
        raise refuse(f"{link.where}.qdisc", link.qdisc, problem)
    if len(link.classes) >= link.queues:
        raise RtError(
            f"{link.where}.classes: {len(link.classes)} classes and the rest of the traffic are more than its "
            f"{link.queues} queues. Use fewer classes, more channels, or prio."
        )
    given = [
        within(f"{one.where}.queue", one.entry["queue"], low=0, high=link.queues - 1)
        for one in link.classes
        if one.entry["queue"] is not None
    ]
    if len(set(given)) < len(given):
        raise RtError(f"{link.where}.classes: two have the same queue. Give each its own.")
    free = [queue for queue in range(link.queues) if queue not in given]

    def queue_of(one: TrafficClass) -> int:
        is_shaped = one.entry["cbs"] or one.entry["etf"] or link.qdisc == "taprio"
        if one.entry["queue"] is not None:
            return int(one.entry["queue"])
        return free.pop(-1 if has_own_receive_queue(inputs, one) and not is_shaped else 0)

    return replace(link, classes=[replace(one, queue=queue_of(one)) for one in link.classes])


def _read_link(
    inputs: BaseInputs, name: str, entry: Options, *, found: Interface | None, services: Mapping[str, PlannedService]
) -> Link:
    """Check one entry of rt_network_interfaces, and return it with its qdisc, queues and classes decided."""
    where = f"{VARIABLE}[{name}]"
    channels = {str(key).lower(): str(count) for key, count in entry["channels"].items()}
    classes = _read_classes(inputs, where, entry["classes"], services=services)
    asked = sum(int(channels[key]) for key in ("combined", "tx") if channels.get(key, "").strip().isdecimal())
    # An interface that cannot be seen is taken to have the queues that its classes need.
    needed = max([len(classes), *(one.entry["queue"] or 0 for one in classes)]) + 1
    queues = asked or (found["queues"] if found else needed)
    qdisc = _choose_qdisc(entry, classes, queues)
    link = Link(name, entry, qdisc=qdisc, queues=queues, mtu=found["mtu"] if found else 1500, classes=classes)
    if link.qdisc in MULTI_QUEUE:
        return _with_queues(inputs, link)
    if sum(bool(one.cpus) for one in classes) > 1:
        raise RtError(
            f"{where}.classes: without queues of their own they share interrupts. Give only one of them CPUs."
        )
    return link


def read_links(inputs: BaseInputs, services: Mapping[str, PlannedService]) -> list[Link]:
    """Check rt_network_interfaces against the machine's interfaces, and return a Link for each entry."""
    links: dict[str, Link] = {}
    interfaces = inputs.interfaces
    for entry in inputs.options[VARIABLE]:
        name = as_spelling(entry["name"])
        if not any(form.fullmatch(name) for form in (NAME, MAC, ADDRESS)) or name.isdecimal():
            problem = "give an interface such as eth1, or its PCI address or MAC address in quotes."
            raise refuse(f"{VARIABLE}[].name", name, problem)
        nic = identify_interface(inputs, f"{VARIABLE}[].name", name, "network").nic
        if not nic and not (inputs.offline or inputs.auditing or inputs.machine["container"]):
            problem = f"there is no such interface. Choose from {', '.join(interfaces)}."
            raise refuse(f"{VARIABLE}[].name", name, problem)
        if (key := nic.name if nic else name) in links:
            raise RtError(f"{VARIABLE}: {key} is named twice. Keep one entry.")
        links[key] = _read_link(inputs, name, entry, found=interfaces.get(key), services=services)
    return list(links.values())

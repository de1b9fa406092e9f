"""Lays out the page's map of a machine's CPUs: sockets hold L3 caches, which hold cores."""

from __future__ import annotations

from collections import Counter, defaultdict

from ...module_utils._machine.cpus import format_cpus
from ...module_utils._settings.values import summarise
from .latency import Document

# The marks are letters, so that the map does not depend on colour.
_ROLES = {"housekeeping": "hk", "isolated": "iso", "reserved": "res"}
_USERS = {
    "guest": ("G", "vCPUs of the guest"),
    "emulator": ("E", "QEMU's other threads for the guest"),
    "service": ("S", "the service"),
    "pod": ("K", "the pod"),
    "irq pin": ("P", "the pinned interrupts of"),
}


def _users_of(machine: Document) -> list[Document]:
    """Return the guests and other users of a machine's CPUs. Reports of 1.0.0 and 2.0.0 name guests in `uses`."""
    if "users" in machine:
        return [user for user in machine["users"] if user["kind"] in _USERS]
    guests = defaultdict(list)
    for cpu, use in machine["uses"].items():
        if use not in _ROLES and cpu.isdecimal():
            guests[use.rsplit(" vCPU ", 1)[0]].append(int(cpu))
    return [{"kind": "guest", "name": name, "cpus": cpus} for name, cpus in guests.items()]


def _boxes(machine: Document) -> dict[str, dict[str, list[list[int]]]]:
    """Return the cores under the captions of their socket, and of their L3 cache and NUMA node."""
    socket = {cpu: f"Socket {name}" for name, cpus in machine.get("sockets", {}).items() for cpu in cpus}
    cache = {cpu: f"L3 cache {index}" for index, cpus in enumerate(machine.get("caches", ())) for cpu in cpus}
    node = {cpu: f"NUMA node {name}" for name, cpus in machine["numa_nodes"].items() for cpu in cpus}
    boxes: dict[str, dict[str, list[list[int]]]] = {}
    for core in filter(None, machine["cores"]):
        inner = ", ".join(names[core[0]] for names in (cache, node) if core[0] in names)
        boxes.setdefault(socket.get(core[0], ""), {}).setdefault(inner, []).append(core)
    return boxes


def map_view(machine: Document, measured: list[int]) -> Document:
    """Return the template's data for a map: its boxes, each CPU's role, marks and interrupts, and the legend."""
    isolated = set(machine.get("isolated_cpus", ()))
    roles = {}
    for cpu in (cpu for core in machine["cores"] for cpu in core):
        use = machine["uses"].get(str(cpu))
        # An old report does not say whether a guest's CPU is isolated.
        beneath = "isolated" if cpu in isolated else "housekeeping" if "isolated_cpus" in machine else ""
        roles[cpu] = use if use in _ROLES else beneath
    legend = [(mark, role, role, [cpu for cpu in roles if roles[cpu] == role]) for role, mark in _ROLES.items()]
    numbers = Counter[str]()
    for user in _users_of(machine):
        letter, words = _USERS[user["kind"]]
        numbers[letter] += 1
        legend.append((f"{letter}{numbers[letter]}", "", f"{words} {user['name']}", user["cpus"]))
    legend.append(("M", "", "measured", measured))
    marks = defaultdict(list)
    for mark, _role, _words, cpus in legend:
        for cpu in cpus:
            marks[cpu].append(mark)
    irqs = Counter[int]()
    intruders = []
    for group in machine.get("irqs", ()):
        irqs.update(dict.fromkeys(group["cpus"], len(group["names"])))
        if hit := isolated.intersection(group["cpus"]):
            intruders.append((min(hit), format_cpus(hit), summarise(group["names"], 12)))
    return {
        "boxes": _boxes(machine),
        "cells": {cpu: (role, " ".join(marks[cpu]), irqs[cpu]) for cpu, role in roles.items()},
        "legend": [(mark, role, words, format_cpus(cpus)) for mark, role, words, cpus in legend if cpus],
        "has_irqs": bool(irqs),
        "intruders": sorted(intruders),
    }

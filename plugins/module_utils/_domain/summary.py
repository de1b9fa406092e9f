"""What planning needs to know about a domain."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TypedDict

from .._errors import RtError
from .cells import Cell, read_cells
from .document import Document, cpuset, host_device, to_bytes

MOST_VCPUS = 4096


class PassedDevice(TypedDict):
    """One of the host's PCI devices that a domain is given. Only an interface has a MAC or a VLAN."""

    address: str
    mac: str | None
    vlan: int | None


class Summary(TypedDict):
    type: str
    architecture: str
    # The domain names a model of CPU, or takes the host's.
    has_cpu_model: bool
    vcpus: int
    # The numbers of sockets, cores and so on in its <topology>, and the vCPUs that its NUMA cells name.
    topology: dict[str, int]
    cell_vcpus: list[int]
    # Someone else passes -overcommit to its QEMU.
    has_overcommit: bool
    memory_kib: int
    # 0 where it has no huge pages.
    page_kib: int
    uses_memfd: bool
    memory_nodes: list[int]
    cells: list[Cell]
    # Every CPU that one of its threads is pinned to, the CPUs of FIFO or RR vCPUs, and the CPUs of all vCPUs.
    cpus: list[int]
    realtime_cpus: list[int]
    vcpu_cpus: list[int]
    # The addresses of the host's PCI devices that it is given.
    devices: list[str]
    # The same devices, in the domain's own order.
    nics: list[PassedDevice]
    # The host's interfaces beneath its macvtaps, and the networks of libvirt's that it is on.
    interfaces: list[str]
    networks: list[str]


def thread_count(document: Document, tag: str) -> int:
    """Return the number in a domain's <vcpu> or <iothreads> element. Refuses a number over the limit."""
    if (count := int(document.text(tag) or 0)) > MOST_VCPUS:
        raise RtError(f"the XML's <{tag}> is {count}, beyond the limit of {MOST_VCPUS}.")
    return count


def vcpu_count(document: Document) -> int:
    return thread_count(document, "vcpu") or 1


def vcpu_cpus(document: Document, vcpu: int) -> list[int]:
    """Return the host's CPUs that a vCPU is pinned to."""
    return cpuset(document.attribute(f"cputune/vcpupin[vcpu={vcpu}]", "cpuset") or document.attribute("vcpu", "cpuset"))


def realtime_vcpus(document: Document) -> list[int]:
    """Return the vCPUs that a domain schedules as FIFO or RR."""
    scheduled = document.find("cputune/vcpusched[scheduler=fifo]") + document.find("cputune/vcpusched[scheduler=rr]")
    return cpuset(",".join(node.getAttribute("vcpus") for node in scheduled))


def is_x86_domain(document: Document) -> bool:
    return document.attribute("os/type", "arch") in ("", "x86_64", "i686")


def has_cpu_model(document: Document) -> bool:
    return document.attribute("cpu", "mode").startswith("host") or bool(document.find("cpu/model"))


def summarise_domain(document: Document) -> Summary:
    """Return what planning needs from a domain's XML: its CPUs, memory and devices."""
    try:
        return _summarise(document)
    except ValueError as error:
        problem = "the XML's <vcpu>, <topology>, <memory>, <page> or <address> is not a whole number with a known unit."
        raise RtError(problem) from error


def _summarise(document: Document) -> Summary:
    """Build a domain's summary from its XML. A malformed number raises ValueError."""
    count = vcpu_count(document)
    page = document.attributes("memoryBacking/hugepages/page")
    default_page_kib = 2048 * len(document.find("memoryBacking/hugepages"))
    helper_pins = document.find("cputune/emulatorpin") + document.find("cputune/iothreadpin")
    helpers = [node.getAttribute("cpuset") for node in helper_pins]
    pins = {node.getAttribute("vcpu"): node.getAttribute("cpuset") for node in document.find("cputune/vcpupin")}
    unpinned = document.attribute("vcpu", "cpuset")

    def pinned_cpus_of(vcpus: Iterable[int]) -> set[int]:
        return {cpu for listed in {pins.get(str(vcpu)) or unpinned for vcpu in vcpus} for cpu in cpuset(listed)}

    running_vcpus = pinned_cpus_of(range(count))
    devices = list(_passed_devices(document))
    return {
        "type": document.root.getAttribute("type"),
        "architecture": document.attribute("os/type", "arch"),
        "has_cpu_model": has_cpu_model(document),
        "vcpus": count,
        "topology": {level: int(number) for level, number in document.attributes("cpu/topology").items()},
        "cell_vcpus": cpuset(",".join(node.getAttribute("cpus") for node in document.find("cpu/numa/cell"))),
        "has_overcommit": bool(document.find("qemu:commandline/qemu:arg[option=-overcommit]")),
        "memory_kib": to_bytes(document.text("memory") or "0", document.attribute("memory", "unit")) // 1024,
        "uses_memfd": document.attribute("memoryBacking/source", "type") == "memfd",
        "page_kib": to_bytes(page["size"], page.get("unit", "")) // 1024 if page else default_page_kib,
        "memory_nodes": cpuset(document.attribute("numatune/memory", "nodeset")),
        "cells": read_cells(document),
        "cpus": sorted(running_vcpus.union(cpuset(",".join(helpers)))),
        "realtime_cpus": sorted(pinned_cpus_of(realtime_vcpus(document))),
        "vcpu_cpus": sorted(running_vcpus),
        "devices": sorted(one["address"] for one in devices),
        "nics": devices,
        "interfaces": [node.getAttribute("dev") for node in document.find("devices/interface[type=direct]/source")],
        "networks": [node.getAttribute("network") for node in document.find("devices/interface[type=network]/source")],
    }


def _passed_devices(document: Document) -> Iterator[PassedDevice]:
    for node in document.find("devices/interface") + document.find("devices/hostdev"):
        if address := host_device(node):
            macs = (one.getAttribute("address").lower() for one in node.getElementsByTagName("mac"))
            vlans = (int(one.getAttribute("id")) for one in node.getElementsByTagName("tag"))
            yield PassedDevice(address=address, mac=next(macs, None), vlan=next(vlans, None))

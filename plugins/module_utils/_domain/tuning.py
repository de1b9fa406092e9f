"""What a domain's XML should hold, given the rt_domain module's options. An option that is None changes nothing."""

from __future__ import annotations

import html
import reprlib
from collections.abc import Iterator, Mapping
from typing import Any

from .._errors import RtError
from .._machine.cpus import format_cpus, parse_cpus
from .create import mac_and_vlan, pci_source
from .document import Document, children, cpuset, element, same
from .summary import has_cpu_model, is_x86_domain, realtime_vcpus, thread_count, vcpu_count, vcpu_cpus

Tuning = Mapping[str, Any]
Slots = Iterator[tuple[str, str]]


def wanted_slots(document: Document, tuning: Tuning) -> dict[str, str]:
    """Return the XML that the tuning options ask for, by its slot (path) in the domain."""
    given = {name: value for name, value in tuning.items() if value is not None}
    parts = (_pin_slots, _scheduler_slots, _cache_slots, _clock_slots, _hardware_slots, _memory_slots, _vf_slots)
    return dict(slot for part in parts for slot in part(document, given))


def differences(document: Document, tuning: Tuning) -> dict[str, tuple[str, str]]:
    """Return the slots of a domain's XML that differ from the tuning, each with its present and its wanted value."""
    pairs = {slot: (document.get(slot), value) for slot, value in wanted_slots(document, tuning).items()}
    return {slot: pair for slot, pair in pairs.items() if not same(*pair)}


def xml_before_and_after(name: str, changes: Mapping[str, tuple[str, str]]) -> tuple[str, str]:
    """Return a domain's XML before and after changes, for a diff. Other elements can hold secrets, and are omitted."""
    before, after = (Document(element("domain", element("name", html.escape(name)))) for _side in range(2))
    for slot, (old, new) in changes.items():
        before.put(slot, old)
        after.put(slot, new)
    return before.root.toprettyxml(indent="  "), after.root.toprettyxml(indent="  ")


def cpus_in(option: str, value: object, last: int | None = None, may_be_empty: bool = False) -> list[int]:
    """Parse an option's CPU list, and name the option in any error. `last` is the CPU that N stands for."""
    try:
        cpus = [] if may_be_empty and str(value).strip().lower() == "none" else parse_cpus(value, last)
    except RtError as error:
        raise RtError(f"{option}={reprlib.repr(value)}: {error}") from error
    if not cpus and not may_be_empty:
        raise RtError(f"{option}={value!r}: it names no CPU. Give a list such as 2-3.")
    return cpus


def _parse_vcpus(document: Document, option: str, value: object) -> list[int]:
    """Parse an option's list of vCPUs, and refuse a vCPU that the domain lacks."""
    count = vcpu_count(document)
    vcpus = sorted(set(cpus_in(option, value, count - 1, may_be_empty=True)))
    if vcpus and vcpus[-1] >= count:
        raise RtError(
            f"{option}: there is no vCPU {vcpus[-1]}. The domain has {count}: choose from {format_cpus(range(count))}."
        )
    return vcpus


def check_starvation(document: Document) -> None:
    """Refuse pins that put another thread on a real-time vCPU's CPU: a spinning vCPU would hang the guest."""
    realtime = realtime_vcpus(document)
    owners = dict[int, int]()
    for vcpu in realtime:
        for cpu in vcpu_cpus(document, vcpu):
            if owners.setdefault(cpu, vcpu) != vcpu:
                raise RtError(
                    f"vcpu_pins: real-time vCPUs {owners[cpu]} and {vcpu} share CPU {cpu}. Give each its own."
                )
    emulator = document.attribute("cputune/emulatorpin", "cpuset") or document.attribute("vcpu", "cpuset")
    iothreads = ",".join(node.getAttribute("cpuset") for node in document.find("cputune/iothreadpin"))
    helpers = {"emulator_cpus": cpuset(emulator), "iothread_cpus": cpuset(iothreads)}
    for option, cpus in helpers.items():
        if shared := owners.keys() & cpus:
            cpu = min(shared)
            raise RtError(
                f"{option}: CPU {cpu} also runs real-time vCPU {owners[cpu]}, "
                "which would starve QEMU. Choose other CPUs."
            )
    if owners and not helpers["emulator_cpus"]:
        raise RtError(
            "emulator_cpus: QEMU's own threads are not pinned, so a real-time vCPU could starve them. Give it."
        )


def _pin_slots(document: Document, tuning: Tuning) -> Slots:
    """Yield the XML slots that pin vCPUs, the emulator and I/O threads to CPUs."""
    for key, cpus in tuning.get("vcpu_pins", {}).items():
        for vcpu in _parse_vcpus(document, "vcpu_pins", key):
            listed = format_cpus(cpus_in(f"vcpu_pins[{key}]", cpus))
            yield f"cputune/vcpupin[vcpu={vcpu}]", element("vcpupin", vcpu=vcpu, cpuset=listed)
    # Also where it is static already: a slot that is no longer asked for loses its original.
    if tuning.get("vcpu_pins") and document.attribute("vcpu", "placement"):
        yield "vcpu@", element("vcpu", **{**document.attributes("vcpu"), "placement": "static"})
    if "emulator_cpus" in tuning:
        listed = format_cpus(cpus_in("emulator_cpus", tuning["emulator_cpus"]))
        yield "cputune/emulatorpin", element("emulatorpin", cpuset=listed)
    if "iothread_cpus" in tuning:
        listed = format_cpus(cpus_in("iothread_cpus", tuning["iothread_cpus"]))
        named = [int(node.getAttribute("id")) for node in document.find("iothreadids/iothread")]
        count = thread_count(document, "iothreads")
        # libvirt gives the threads that have no id the lowest free ones.
        free = [number for number in range(1, count + len(named) + 1) if number not in named]
        for thread in named + free[: max(count - len(named), 0)]:
            yield f"cputune/iothreadpin[iothread={thread}]", element("iothreadpin", iothread=thread, cpuset=listed)


def _scheduler_slots(document: Document, tuning: Tuning) -> Slots:
    """Yield the XML slot that gives the real-time vCPUs their FIFO priority."""
    if "realtime_vcpus" in tuning:
        priority = tuning.get("priority", 1)
        if not 1 <= priority <= 99:
            raise RtError(f"priority={priority}: choose from 1 to 99.")
        policies = {
            vcpu: element("vcpusched", vcpus=vcpu, scheduler=node.getAttribute("scheduler"))
            for node in document.find("cputune/vcpusched")
            if node.getAttribute("scheduler") not in ("fifo", "rr")
            for vcpu in cpuset(node.getAttribute("vcpus"))
        }
        for vcpu in _parse_vcpus(document, "realtime_vcpus", tuning["realtime_vcpus"]):
            policies[vcpu] = element("vcpusched", vcpus=vcpu, scheduler="fifo", priority=priority)
        yield "cputune/vcpusched", "".join(policies[vcpu] for vcpu in sorted(policies))


def _cache_slots(document: Document, tuning: Tuning) -> Slots:
    """Yield the XML slot that gives vCPUs their shares of the CPU's cache."""
    if "cachetune" in tuning:
        shares: dict[str, str] = {}
        for share in tuning["cachetune"]:
            vcpus = format_cpus(_parse_vcpus(document, "cachetune", share["vcpus"]))
            cache = element(
                "cache", id=share["cache_id"], level=share["level"], type="both", size=share["size_kib"], unit="KiB"
            )
            shares[vcpus] = shares.get(vcpus, "") + cache
        xml = "".join(element("cachetune", caches, vcpus=vcpus) for vcpus, caches in shares.items())
        yield "cputune/cachetune", xml


def _clock_slots(document: Document, tuning: Tuning) -> Slots:
    """Yield the XML slots for an x86 guest's kvmclock and TSC."""
    if not is_x86_domain(document):
        return
    slot = "clock/timer[name=kvmclock]"
    if tuning.get("kvmclock") is False or ("kvmclock" in tuning and document.find(slot)):
        present = "yes" if tuning["kvmclock"] else "no"
        yield slot, element("timer", **{**document.attributes(slot), "name": "kvmclock", "present": present})
    if "native_tsc" in tuning:
        slot = "clock/timer[name=tsc]"
        native = tuning["native_tsc"]
        timer = element("timer", **{**document.attributes(slot), "name": "tsc", "present": "yes", "mode": "native"})
        yield slot, timer if native else ""
        # A feature needs a CPU model to belong to.
        if tuning.get("host_passthrough") or has_cpu_model(document):
            yield "cpu/feature[name=invtsc]", element("feature", policy="require", name="invtsc") if native else ""


def _hardware_slots(document: Document, tuning: Tuning) -> Slots:
    """Yield the XML slots for the CPU model, the dedicated-CPU hint, cpu_pm, the PMU and the balloon."""
    if tuning.get("host_passthrough"):
        passes = document.attribute("cpu", "mode") == "host-passthrough"
        yield "cpu@", document.get("cpu@") if passes else element("cpu", mode="host-passthrough")
        yield from (("cpu/model", ""), ("cpu/vendor", ""))
    if "dedicated_cpus" in tuning and is_x86_domain(document):
        yield "features/kvm/hint-dedicated", element("hint-dedicated", state="on") if tuning["dedicated_cpus"] else ""
    if tuning.get("cpu_pm"):
        # libvirt has no element for it. QEMU takes two dashes as one, and they tell our option from a user's.
        # Before QEMU 9.1 it also resets the mem-lock of libvirt's own -overcommit, unless it repeats that.
        words = (element("qemu:arg", value=word) for word in ("--overcommit", "mem-lock=on,cpu-pm=on"))
        yield "qemu:commandline/qemu:arg[option=--overcommit]", "".join(words)
    if "pmu" in tuning and not document.attribute("os/type", "arch").startswith("ppc"):
        yield "features/pmu", element("pmu", state="on" if tuning["pmu"] else "off")
    # libvirt adds a balloon to a domain that does not say "none".
    if tuning.get("balloon") is False:
        yield "devices/memballoon", element("memballoon", model="none")
    elif tuning.get("balloon") and document.attribute("devices/memballoon", "model") == "none":
        yield "devices/memballoon", element("memballoon", model="virtio")


def needs_memfd(page_kib: int, *, has_2m_mount: bool) -> bool:
    """Tell whether a guest needs a memfd for huge pages of this size: only the default size has a hugetlbfs mount."""
    return bool(page_kib) and not (page_kib == 2048 and has_2m_mount)


def _memory_slots(document: Document, tuning: Tuning) -> Slots:
    """Yield the XML slots for memory: locking, sharing, huge pages, the hard limit and NUMA nodes."""
    for option, tag, when in (("locked", "locked", True), ("merge_pages", "nosharepages", False)):
        if option in tuning:
            yield f"memoryBacking/{tag}", element(tag) if tuning[option] is when else ""
    if "page_kib" in tuning:
        size = tuning["page_kib"]
        yield "memoryBacking/hugepages", element("hugepages", element("page", size=size, unit="KiB")) if size else ""
        lacks_mount = needs_memfd(size, has_2m_mount=not tuning.get("lacks_2m_mount"))
        if lacks_mount and document.attribute("memoryBacking/source", "type") in ("", "memfd"):
            yield "memoryBacking/source", element("source", type="memfd")
        if size and document.find("devices/interface[type=vhostuser]"):
            yield "memoryBacking/access", element("access", mode="shared")
    if "shared_memory" in tuning:
        yield "memoryBacking/access", element("access", mode="shared") if tuning["shared_memory"] else ""
    if "hard_limit_kib" in tuning:
        yield "memtune/hard_limit", element("hard_limit", str(tuning["hard_limit_kib"]), unit="KiB")
    if "memory_nodes" in tuning:
        mode = "restrictive" if document.attribute("numatune/memory", "mode") == "restrictive" else "strict"
        nodes = set(cpus_in("memory_nodes", tuning["memory_nodes"]))
        yield "numatune/memory", element("memory", mode=mode, nodeset=format_cpus(nodes))
        # Each of these decides for one of the guest's own nodes, whatever the element above says.
        for cell in document.find("numatune/memnode"):
            attributes = dict(cell.attributes.items())
            attributes["nodeset"] = format_cpus(nodes.intersection(cpuset(cell.getAttribute("nodeset"))) or nodes)
            yield f"numatune/memnode[cellid={cell.getAttribute('cellid')}]", element("memnode", **attributes)


def _vf_slots(document: Document, tuning: Tuning) -> Slots:
    """Yield the XML slots for SR-IOV VFs from pools. A VF that the domain has keeps its MAC and other elements."""
    for nic in tuning.get("nics", ()):
        hostdev, interface = (f"devices/{tag}[host_device={nic['address']}]" for tag in ("hostdev", "interface"))
        source = pci_source(nic["address"], "pci")
        added = mac_and_vlan(nic)
        replaced = {"vlan", "mac"} if nic["mac"] else {"vlan"}
        if document.find(interface):
            attributes = document.attributes(interface)
            inside = _children_xml_except(document, interface, replaced)
        elif not document.find(hostdev):
            attributes = {"type": "hostdev", "managed": "yes"}
            inside = source
        elif added:
            # Only an interface can have a VLAN or a MAC.
            attributes = {"type": "hostdev", "managed": document.attribute(hostdev, "managed")}
            inside = source + _children_xml_except(document, hostdev, {"source"})
        else:
            continue
        # libvirt leaves out managed='no' on an interface.
        if attributes.get("managed") != "yes":
            attributes.pop("managed", None)
        yield hostdev, ""
        yield interface, element("interface", inside + added, **attributes)


def _children_xml_except(document: Document, slot: str, tags: set[str]) -> str:
    return "".join(one.toxml() for node in document.find(slot) for one in children(node) if one.tagName not in tags)

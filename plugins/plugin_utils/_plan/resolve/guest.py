"""One entry of rt_domains, completed from the domain that exists or from its source."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from ....module_utils._domain.create import PCI_ADDRESS
from ....module_utils._domain.summary import Summary
from ....module_utils._domain.tuning import cpus_in
from ....module_utils._errors import RtError
from ....module_utils._machine.cpus import format_cpus
from ..._options import Options, refuse, within
from ..input.cpu_lists import is_word
from ..input.names import with_pci_domain
from ..input.sizes import page_kib, size_kib
from ..model import BaseInputs, Guest, Layout

_NEVER_RESIZED = "and is never resized. Change it in libvirt, or here."
_NIC_TYPES = ("bridge", "pci", "sriov", "vhost_user")


def label(name: str, key: str) -> str:
    """Return the name that messages use for a key of a guest's entry, such as rt_domains[vm1].cpus."""
    return f"rt_domains[{name}].{key}"


def managed_entries(options: Options) -> dict[str, Options]:
    """Return the entries of rt_domains whose state is managed, by name. Refuse a name that appears twice."""
    for name, count in Counter(entry["name"] for entry in options["rt_domains"]).items():
        if count > 1:
            raise RtError(f"rt_domains: {name} is named {count} times. Keep one entry.")
    return {entry["name"]: entry for entry in options["rt_domains"] if entry["state"] == "managed"}


def unmanaged_domains(inputs: BaseInputs, ours: Collection[str]) -> dict[str, Summary]:
    """Return the host's libvirt domains whose names are not in `ours`."""
    return {name: summary for name, summary in inputs.virtualisation["domains"].items() if name not in ours}


def keeps_kvmclock(given: bool | None, profile: str) -> bool:
    """Return whether a guest keeps kvmclock: as given, or by default in every profile but aggressive."""
    return profile != "aggressive" if given is None else given


def layout_of(guest: Guest) -> str:
    """Describe a guest's vCPU pins, emulator CPUs, page size and VFs in one line."""
    pins = " ".join(f"{vcpu}>{cpu}" for vcpu, cpu in enumerate(guest.cpus))
    pages = f", pages of {guest.page_kib // 1024}M" if guest.page_kib >= 1024 else ""
    functions = "".join(f", VF {one['number']} of {one['pool']}" for one in guest.functions)
    return (
        f"vCPU>CPU {pins}, real-time vCPUs {format_cpus(guest.realtime_vcpus) or 'none'}, "
        f"emulator on {format_cpus(guest.emulator_cpus)}{pages}{functions}"
    )


def realtime_vcpus(name: str, value: object, count: int) -> list[int]:
    """Parse the realtime_vcpus of a guest that has `count` vCPUs. The default is all but vCPU 0."""
    if value is None:
        return list(range(1, count))
    vcpus = sorted(set(cpus_in(label(name, "realtime_vcpus"), value, count - 1, may_be_empty=True)))
    if vcpus and vcpus[-1] >= count:
        problem = f"there is no vCPU {vcpus[-1]}. The domain has {count}: choose from {format_cpus(range(count))}."
        raise refuse(label(name, "realtime_vcpus"), value, problem)
    return vcpus


def _vcpu_count(entry: Options, known: Summary | None, cpus: list[int]) -> int:
    """Return a guest's number of vCPUs, and refuse an entry that disagrees with it. `cpus` is empty for auto."""
    name = entry["name"]
    count = known["vcpus"] if known else entry["vcpus"] or len(cpus)
    if not count:
        problem = "the domain is absent, so its size is unknown. Give vcpus as well."
        raise refuse(label(name, "cpus"), entry["cpus"], problem)
    if entry["vcpus"] not in (None, within(label(name, "vcpus"), count, low=1, high=4096)):
        raise refuse(label(name, "vcpus"), entry["vcpus"], f"the domain has {count}, {_NEVER_RESIZED}")
    if cpus and len(cpus) != count:
        problem = f"that is {len(cpus)} CPU(s) for {count} vCPU(s). Give one for each."
        raise refuse(label(name, "cpus"), entry["cpus"], problem)
    return count


def _memory_kib(entry: Options, known: Summary | None) -> int:
    """Return a guest's memory in KiB, and refuse an entry that disagrees with the existing domain."""
    variable = label(entry["name"], "memory")
    given = size_kib(variable, entry["memory"]) if entry["memory"] is not None else 0
    memory = known["memory_kib"] if known else given
    if given not in (0, memory):
        raise refuse(variable, entry["memory"], f"the domain has {memory // 1024}M, {_NEVER_RESIZED}")
    return memory


def read_guest(entry: Options, known: Summary | None, *, before: Guest | None, layout: Layout) -> Guest:
    """Check an entry of rt_domains against its domain, and return it as a Guest.

    `known` is the domain, or else its XML. The CPUs of `auto`, and what follows from the CPUs, are filled in later.
    """
    name = entry["name"]
    auto = is_word(entry["cpus"], "auto")
    if entry["cpus"] is None:
        raise RtError(f"{label(name, 'cpus')} is missing. Give one host CPU for each vCPU, or auto.")
    cpus = [] if auto else layout.read(label(name, "cpus"), entry["cpus"])
    count = _vcpu_count(entry, known, cpus)
    memory = _memory_kib(entry, known)
    found = before.found_page_kib if before else known["page_kib"] if known else 0
    page = found or 2048 if entry["hugepages"] is None else page_kib(label(name, "hugepages"), entry["hugepages"])
    if page and memory % page:
        problem = (
            f"{memory} KiB of memory is no whole number of {page} KiB pages. Change its memory, or set hugepages: none."
        )
        raise refuse(label(name, "hugepages"), entry["hugepages"] or f"{page}K", problem)
    passthrough = bool(known and known["devices"]) or any(nic["pci"] or nic["sriov"] for nic in entry["nics"])
    return Guest(
        name=name,
        cpus=cpus,
        vcpus=count,
        auto=auto,
        realtime_vcpus=realtime_vcpus(name, entry["realtime_vcpus"], count),
        emulator_cpus=[],
        memory_nodes=[],
        memory_kib=memory,
        page_kib=page,
        found_page_kib=found,
        passthrough=passthrough,
    )


def source_of(entry: Options, guest: Guest, domain_type: str) -> dict[str, Any]:
    """Return how to create a guest: from XML, from an image, or {} for neither.

    Texts that can hold secrets are left out, and travel apart from the plan.
    """
    name = guest.name
    if entry["xml"] and entry["image"]:
        raise refuse(label(name, "image"), entry["image"], "xml is given too. Keep one of them.")
    # NICs from pools are added by the tuning, and not at creation.
    nics = [nic for nic in read_nics(entry) if not nic["pool"]]
    if not entry["image"]:
        given = {**entry, "nics": nics}
        if unused := [key for key in ("nics", "user_data", "network_config", "disk_size") if given[key]]:
            raise RtError(
                f"{label(name, unused[0])} is used only to create a guest from an image. Give image, or remove it."
            )
        return {"xml": True} if entry["xml"] else {}
    if not re.fullmatch(r"\w[\w.+-]{0,62}", name, re.ASCII):
        problem = "it also names the disk and the host. Use letters, digits, dots and dashes."
        raise refuse(label(name, "name"), name, problem)
    if not entry["image"].startswith("/"):
        raise refuse(label(name, "image"), entry["image"], "give the absolute path of a file on the hypervisor.")
    if not guest.memory_kib:
        raise RtError(f"{label(name, 'memory')} is missing. A guest from an image needs it, as in 2G.")
    return {
        **{key: entry[key] for key in ("image", "linked", "uefi")},
        "disk_kib": size_kib(label(name, "disk_size"), entry["disk_size"]) if entry["disk_size"] else 0,
        "type": domain_type,
        "vcpus": guest.vcpus,
        "memory_kib": guest.memory_kib,
        "nics": nics,
    }


def read_nics(entry: Options) -> list[dict[str, Any]]:
    """Return the checked NICs of an rt_domains entry. A pool's name moves from the key `sriov` to the key `pool`."""
    return [_read_nic(label(entry["name"], f"nics[{index}]"), nic) for index, nic in enumerate(entry["nics"])]


def addresses_in(entry: Options) -> list[str]:
    """Return the PCI addresses that the NICs of an rt_domains entry name."""
    return [with_pci_domain(address) for nic in read_nics(entry) if (address := nic["pci"] or nic["sriov"])]


def _read_nic(where: str, nic: Mapping[str, Any]) -> dict[str, Any]:
    """Check one NIC of an rt_domains entry, and return it with its addresses normalised."""
    if sum(bool(nic[kind]) for kind in _NIC_TYPES) != 1:
        raise RtError(f"{where}: give exactly one of {', '.join(_NIC_TYPES)}.")
    tidy = {**nic, "pool": "", **{key: nic[key].lower() for key in ("pci", "sriov") if nic[key]}}
    tidy["mac"] = nic["mac"] and nic["mac"].lower().replace("-", ":")
    if nic["sriov"] and not re.search("[:.]", nic["sriov"]):
        tidy.update(pool=tidy["sriov"], sriov=None)
    for flag in ("trust", "spoofchk"):
        if nic[flag] is not None and not tidy["pool"]:
            problem = "only a VF from a pool has it. Give sriov the name of one in rt_sriov."
            raise refuse(f"{where}.{flag}", nic[flag], problem)
    within(f"{where}.vlan", nic["vlan"] or 0, low=0, high=4094)
    forms = {
        "pci": (PCI_ADDRESS.pattern, "0000:3b:00.1"),
        "sriov": (PCI_ADDRESS.pattern, "0000:3b:02.0"),
        "mac": (r"[0-9a-f]{2}(:[0-9a-f]{2}){5}", "52:54:00:12:34:56"),
    }
    for key, (pattern, example) in forms.items():
        if tidy[key] and not re.fullmatch(pattern, tidy[key]):
            problem = f'this is not such an address. Write it in quotes, as in "{example}".'
            raise refuse(f"{where}.{key}", nic[key], problem)
    return tidy

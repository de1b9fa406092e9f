"""The guests' definitions."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from typing import Any

from ....module_utils._errors import RtError
from ....module_utils._machine.cpus import format_cpus
from ....module_utils._settings.guests.domain import DomainOptions
from ....module_utils._settings.model import Setting
from ..._options import Options, refuse, within
from ..input.sizes import size_kib
from ..model import Caution, Concern, Guest, Inputs, Planned
from ..resolve.guest import keeps_kvmclock, label, layout_of, managed_entries, source_of
from ..resolve.guests.cache_shares import cachetune_of
from ..resolve.guests.devices import addresses_of, summary_of
from ..resolve.guests.memory_pools import has_mount_for_2m_pages, huge_page_pools
from ..resolve.services import thread_priorities


def _has_cpus_of_its_own(inputs: Inputs, guest: Guest) -> bool:
    cpus = set(guest.cpus)
    shared = {*guest.emulator_cpus, *(cpu for other in inputs.guests if other is not guest for cpu in other.cpus)}
    return len(cpus) == guest.vcpus and cpus <= inputs.cpus.isolated - shared


def _check_tsc(inputs: Inputs, entry: Options) -> Iterator[Caution]:
    """Refuse `invariant_tsc: true` where the guest cannot have it. A container only defines guests, so it passes."""
    if not entry["invariant_tsc"] or inputs.machine["container"]:
        return
    known = summary_of(inputs, entry["name"])
    if not inputs.has_steady_tsc:
        problem = "the host's CPU does not show constant_tsc and nonstop_tsc, so it has none to pass on. Remove the key"
    elif known and known["type"] != "kvm":
        problem = f"that needs a domain of type kvm, and this one is {known['type']}. Change it, or remove the key"
    elif known and not known["has_cpu_model"] and not entry["host_passthrough"]:
        problem = "that needs a CPU model, and the domain has none. Give it one, or remove host_passthrough: false"
    else:
        return
    # A dump may lack the CPU's flags, and an audit has the rest of the host to report on.
    if not inputs.auditing and inputs.machine["cpu_flags"]:
        raise refuse(label(entry["name"], "invariant_tsc"), True, f"{problem}.")
    yield Caution(f"{label(entry['name'], 'invariant_tsc')}: {problem}")


def _cpu_pm_problems(inputs: Inputs, guest: Guest, is_locked: bool) -> Iterator[str]:
    """Yield each reason why a guest cannot have cpu_pm, with which an idle vCPU never gives its CPU back."""
    advice = "Give each vCPU an isolated CPU of its own"
    if shared := set(guest.cpus) - inputs.cpus.isolated:
        yield f"an idle vCPU would keep CPU {format_cpus(shared)}, which is not isolated. {advice}"
    if len(set(guest.cpus)) < guest.vcpus:
        yield f"two of its vCPUs share a CPU, which an idle one would keep. {advice}"
    for claim in inputs.claims:
        is_own = claim.owner == guest.name and claim.use != "emulator"
        if not is_own and (shared := set(guest.cpus) & claim.cpus):
            user = claim.variable or f"the domain {claim.owner}"
            yield f"an idle vCPU would keep CPU {format_cpus(shared)}, which {user} also has. {advice}"
    known = summary_of(inputs, guest.name)
    if not inputs.x86:
        yield "only x86 has it. Remove the key"
    if known and known["type"] != "kvm" and not inputs.machine["container"]:
        yield f"that needs a domain of type kvm, and this one is {known['type']}. Change it, or remove the key"
    if known and known["has_overcommit"]:
        yield "its <qemu:commandline> has -overcommit already, and QEMU may heed only the last. Remove one of the two"
    if not is_locked:
        yield "QEMU's option for it also locks the guest's memory. Remove locked: false"


def _check_cpu_pm(inputs: Inputs, guest: Guest, tuning: Mapping[str, Any]) -> Iterator[Caution]:
    """Refuse a guest's cpu_pm where it cannot have it. An audit only warns."""
    if "cpu_pm" not in tuning:
        return
    for problem in _cpu_pm_problems(inputs, guest, is_locked="locked" in tuning):
        if not inputs.auditing:
            raise refuse(label(guest.name, "cpu_pm"), True, f"{problem}.")
        yield Caution(f"{label(guest.name, 'cpu_pm')}: {problem}")


def _check_topology(inputs: Inputs, name: str) -> None:
    """Refuse XML for a new guest whose topology does not match its vCPUs. libvirt would, but after the reboot."""
    if name in inputs.virtualisation["domains"] or not (new := inputs.sources.get(name)):
        return
    start = f"{label(name, 'xml')}: it has {new['vcpus']} vCPU(s), but"
    if new["topology"] and math.prod(new["topology"].values()) != new["vcpus"]:
        levels = " x ".join(f"{number} {level}" for level, number in new["topology"].items())
        raise RtError(f"{start} its <topology> is {levels}. Make their product {new['vcpus']}, or change <vcpu>.")
    if absent := [vcpu for vcpu in new["cell_vcpus"] if vcpu >= new["vcpus"]]:
        raise RtError(f"{start} its NUMA cells name vCPU {format_cpus(absent)}. Change their cpus, or <vcpu>.")


def _domain_tuning(inputs: Inputs, guest: Guest, entry: Options, domain_type: str) -> dict[str, Any]:
    """Return the tuning for a guest's domain XML: pins, priority, clocks and memory. What is left alone has no key."""
    kvmclock = keeps_kvmclock(entry["kvmclock"], inputs.options["rt_profile"])
    wants_tsc = not kvmclock if entry["invariant_tsc"] is None else entry["invariant_tsc"]
    priority = within(label(guest.name, "priority"), entry["priority"], low=1, high=99)
    passthrough = entry["host_passthrough"] and domain_type == "kvm"
    tuning = {
        "vcpu_pins": {str(vcpu): cpu for vcpu, cpu in enumerate(guest.cpus)},
        "emulator_cpus": guest.emulator_cpus,
        "iothread_cpus": guest.emulator_cpus,
        "realtime_vcpus": guest.realtime_vcpus,
        "priority": priority,
        "kvmclock": entry["kvmclock"] if kvmclock else False,
        "native_tsc": (wants_tsc and inputs.has_steady_tsc and domain_type == "kvm") or None,
        "host_passthrough": passthrough or None,
        # Without it a guest loads no idle driver, and each sleep is an exit and a wake-up through the host.
        "dedicated_cpus": (entry["dedicated_cpus"] and passthrough and _has_cpus_of_its_own(inputs, guest)) or None,
        "cpu_pm": entry["cpu_pm"] or None,
        "pmu": None if entry["pmu"] else False,
        "balloon": None if entry["balloon"] else False,
        "locked": entry["locked"] or None,
        "merge_pages": False,
        "page_kib": guest.page_kib if guest.page_kib or guest.found_page_kib else None,
        "lacks_2m_mount": (guest.page_kib == 2048 and not has_mount_for_2m_pages(inputs)) or None,
        "shared_memory": any(nic["vhost_user"] for nic in entry["nics"]) or None,
        "hard_limit_kib": entry["hard_limit"] and size_kib(label(guest.name, "hard_limit"), entry["hard_limit"]),
        "memory_nodes": guest.memory_nodes or None,
        "cachetune": list(cachetune_of(inputs, guest, entry["cachetune"])) or None,
    }
    return {name: value for name, value in tuning.items() if value is not None}


def _priority_cautions(inputs: Inputs, guest: Guest, priority: int) -> Iterator[Caution]:
    """Warn if a guest's real-time priority can starve the kernel's threads."""
    starved = [f"{name} at {its}" for name, its in thread_priorities(inputs).items() if its <= priority]
    if guest.realtime_vcpus and starved:
        problem = f"can starve {', '.join(starved)}, and hang the host. Keep it below them"
        yield Caution(f"{label(guest.name, 'priority')}={priority} {problem}")


def _mac_cautions(inputs: Inputs, guest: Guest) -> Iterator[Caution]:
    """Yield a caution for each plain hostdev that a VLAN turns into an interface, which needs a MAC address."""
    domain = inputs.virtualisation["domains"].get(guest.name)
    hostdevs = {nic["address"] for nic in domain["nics"] if not nic["mac"]} if domain else set()
    for one in guest.functions:
        if one["vlan"] and not one["mac"] and hostdevs.intersection(addresses_of(inputs, [one])):
            yield Caution(
                f"{label(guest.name, 'nics')}: VF {one['number']} of {one['pool']} becomes an <interface> for its VLAN."
                " It keeps the MAC address that ip link shows for it on the port, or else gets a new one. "
                "Give mac to choose it"
            )


def _former_source(stored: Setting | None) -> DomainOptions:
    """Return the option that remembers a guest's last XML or image, so that a later edit of it is still noticed."""
    source = stored and (stored.options.get("source") or stored.options.get("former_source"))
    return {"former_source": source} if source else {}


def _check_unused_keys(inputs: Inputs, guest: Guest, entry: Options) -> Iterator[Caution]:
    """Refuse the keys of an rt_domains entry that would have no effect. For a guest that exists, only warn."""
    faults = [f"{key} is used only with image" for key in ("linked", "uefi") if entry[key] and not entry["image"]]
    for index, nic in enumerate(entry["nics"]):
        unused = ("mac", "vlan", "queues") if nic["pci"] else ("queues",) if nic["sriov"] else ()
        faults += [
            f"nics[{index}].{key} cannot be set on a device that is passed through" for key in unused if nic[key]
        ]
        if nic["vhost_user_mode"] == "client" and not nic["vhost_user"]:
            faults.append(f"nics[{index}].vhost_user_mode is used only with vhost_user")
    if entry["priority"] != 1 and not guest.realtime_vcpus:
        faults.append("priority is used only with realtime_vcpus")
    for fault in faults:
        if guest.name not in inputs.virtualisation["domains"] and not inputs.auditing:
            raise RtError(f"{label(guest.name, fault)}. Remove it.")
        yield Caution(f"{label(guest.name, fault)}, so it has no effect")


def plan_domain(inputs: Inputs) -> Planned:
    """Yield a setting for each guest's libvirt domain. A guest that has left the inventory keeps its stored one."""
    # Only for its refusal of guests whose memory does not fit.
    huge_page_pools(inputs)
    entries = managed_entries(inputs.options)
    stored = {one["target"]: Setting(**one) for one in inputs.virtualisation["planned"]}
    for guest in inputs.guests:
        target = f"domain {guest.name}"
        entry = entries.get(guest.name)
        if entry is None:
            yield from _check_cpu_pm(inputs, guest, stored[target].value)
            kept = {**stored[target].options, **_former_source(stored[target])}
            yield replace(stored[target], options={**kept, "unlisted": True, "source": {}})
            continue
        known = summary_of(inputs, guest.name)
        domain_type = known["type"] if known else "qemu" if inputs.virtualisation["emulated"] else "kvm"
        yield from _priority_cautions(inputs, guest, entry["priority"])
        yield from _check_tsc(inputs, entry)
        yield from _mac_cautions(inputs, guest)
        _check_topology(inputs, guest.name)
        options = DomainOptions(
            guest=asdict(guest),
            layout=layout_of(guest),
            autostart=entry["autostart"],
            uri=inputs.options["rt_domain_uri"],
            source=source_of(entry, guest, domain_type),
        )
        yield from _check_unused_keys(inputs, guest, entry)
        if not options["source"]:
            options.update(_former_source(stored.get(target)))
        if entry["cachetune"] and inputs.options["rt_domain_tasks"]:
            options["cache_may_come"] = True
        tuning = _domain_tuning(inputs, guest, entry=entry, domain_type=domain_type)
        yield from _check_cpu_pm(inputs, guest, tuning)
        # Without TSC_ADJUST, Linux watches even an invariant TSC from each CPU in turn, unless we tune the guest.
        if entry["image"] and "native_tsc" in tuning and (entry["host"] or guest.name) not in inputs.tuned_guests:
            options["keeps_tsc_adjust"] = True
        yield Setting(
            kind="domain",
            target=target,
            value=tuning,
            why="give each vCPU a quiet CPU",
            variable="rt_domains",
            options=options,
        )


CONCERN = Concern(plan_domain, roles=("rt_domain",), needs_engine=False, hypervisors_only=True)

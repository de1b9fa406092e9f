"""Checks that reach from a guest's isolated CPUs down to its hypervisor, using the inventory."""

from __future__ import annotations

from typing import Any, TypedDict

from ....module_utils._errors import RtError
from ....module_utils._machine.cpus import format_cpus
from ..._options import refuse
from ..input.cpu_lists import is_word, read_cpus
from ..model import Guest, Inputs
from .guest import label, realtime_vcpus


class DomainEntry(TypedDict):
    """A guest's entry in its hypervisor's rt_domains."""

    hypervisor: str
    domain: str
    realtime_vcpus: Any
    kvmclock: bool


def _require_realtime_vcpus(
    guest_host: str, isolated: frozenset[int], hypervisor: str, domain: str, realtime: list[int]
) -> None:
    """Refuse a guest's isolated CPUs unless each is a real-time vCPU on its hypervisor."""
    if stray := isolated - set(realtime):
        raise refuse(
            f"rt_isolated_cpus of {guest_host}",
            format_cpus(isolated),
            f"its CPU {format_cpus(stray)} is no real-time vCPU on {hypervisor}. "
            f"Add it to {label(domain, 'realtime_vcpus')}, or isolate only {format_cpus(realtime) or 'none'}.",
        )


def check_from_hypervisor(hypervisor: str, guest: Guest, guest_host: str, value: object) -> None:
    """Refuse a guest whose isolated CPUs are not real-time vCPUs.

    `value` is the guest's rt_isolated_cpus. Only the guest knows what `auto` isolates, so it checks that.
    """
    if value is not None and not is_word(value, "none") and not is_word(value, "auto"):
        isolated = frozenset(read_cpus(f"rt_isolated_cpus of {guest_host}", value, range(guest.vcpus), names={}))
        _require_realtime_vcpus(
            guest_host, isolated, hypervisor=hypervisor, domain=guest.name, realtime=guest.realtime_vcpus
        )


def check_from_guest(inputs: Inputs, guest_host: str, entry: DomainEntry) -> None:
    """While planning a guest, refuse isolated CPUs that its hypervisor's entry does not make real-time vCPUs."""
    realtime = realtime_vcpus(entry["domain"], entry["realtime_vcpus"], max(inputs.machine["present_cpus"]) + 1)
    _require_realtime_vcpus(
        guest_host, inputs.cpus.isolated, hypervisor=entry["hypervisor"], domain=entry["domain"], realtime=realtime
    )


def without_kvmclock(variable: str) -> RtError:
    """Return the error for a variable that needs kvmclock in a guest that has none."""
    problem = (
        "it needs kvmclock, which kvmclock: false or the aggressive profile takes from its domain. "
        "For an invariant TSC beside it, give the domain kvmclock: true and invariant_tsc: true."
    )
    return refuse(variable, "host", problem)

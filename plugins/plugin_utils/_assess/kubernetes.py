"""Checks that a node's kubelet agrees with the host's isolation."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils._machine.cpus import format_cpus, kernel_cpus
from ...module_utils._machine.topology import CPU
from .._plan.resolve.kubelet import RESERVED, effective_config
from .isolation import unless_empty
from .model import Checked, NotChecked
from .snapshot import Snapshot

_FIX = "Run tune, which gives the kubelet the host's own CPU list"


def check_kubernetes(seen: Snapshot) -> Iterator[Checked]:
    """Yield a result for a node's load balancing, its CPU policy and its reserved CPUs."""
    if not ((kubelet := seen.inputs.machine["kubelet"])["is_in_use"] and seen.isolated):
        return
    yield unless_empty(
        "pods-without-load-balancing", "high", format_cpus(kernel_cpus(seen.running["files"].get(f"{CPU}/isolated"))),
        "isolcpus takes the load balancer from CPU {}", "Pods get those CPUs, and all their threads then stay on one",
        "Run tune, which leaves out isolcpus' flag domain on a node, and reboot", "rt_isolation",
    )  # fmt: skip
    if not (policy := kubelet["policy"]):
        why = "its state was not read. Assess the node as root"
        yield NotChecked("kubelet-cpu-policy", "the kubelet and pods", why)
        return
    yield unless_empty(
        "kubelet-cpu-policy", "high", policy.replace("static", ""), "The kubelet's CPU policy is {}",
        "No pod gets CPUs to itself, and every pod can run on the isolated ones", _FIX,
    )  # fmt: skip
    reserved = kernel_cpus(str(effective_config(kubelet).get(RESERVED, "")))
    yield unless_empty(
        "kubelet-reserved-cpus", "high", format_cpus(seen.inputs.cpus.housekeeping - reserved) * (policy == "static"),
        f"The kubelet's {RESERVED} lacks housekeeping CPU {{}}", "A Guaranteed pod can get that CPU", _FIX,
    )  # fmt: skip

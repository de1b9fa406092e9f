"""The pods of a node, and the CPUs that the kubelet's CPU manager has given them."""

from __future__ import annotations

import json
import re
from typing import TypedDict

from ..cpus import kernel_cpus
from ..host import Host


class PodCpus(TypedDict):
    state_folder: str
    # That of the running CPU manager: static, none, or empty where its state cannot be read.
    policy: str
    # The CPUs that a pod has to itself, by "namespace/name". The CPUs that all others share are under "".
    pods: dict[str, list[int]]


def pod_in(host: Host, cgroup: str) -> str:
    """Return the "namespace/name", or else the UID, of the pod that a cgroup's path belongs to. May be empty."""
    if not (found := re.search(r"kubepods\b.*?[/-]pod([\da-f_-]{32,36})", cgroup)):
        return ""
    uid = found[1].replace("_", "-")
    return next(("/".join(one.split("_")[:2]) for one in host.names("/var/log/pods") if one.endswith(uid)), uid)


def read_pod_cpus(host: Host, state_folder: str) -> PodCpus:
    """Read the state of the kubelet's CPU manager."""
    try:
        state = json.loads(host.read(f"{state_folder}/cpu_manager_state") or "{}")
    except (OSError, ValueError):
        state = {}
    lists = {
        pod_in(host, f"kubepods/pod{uid}"): ",".join(one.values()) for uid, one in state.get("entries", {}).items()
    }
    pods = {name: sorted(kernel_cpus(cpus)) for name, cpus in {**lists, "": state.get("defaultCpuSet")}.items()}
    return PodCpus(state_folder=state_folder, policy=state.get("policyName", ""), pods=pods)


def is_placed_pod(host: Host, given: PodCpus, folder: str, cpus: set[int], if_unknown: bool = False) -> bool:
    """Return whether a thread is a pod's, on CPUs that the kubelet gave it. Only root can read which CPUs those are."""
    pod = (given["policy"] or if_unknown) and pod_in(host, host.read(f"{folder}/cgroup") or "")
    allowed = {*given["pods"].get(pod or "", ()), *given["pods"][""]} if given["policy"] else cpus
    # The kubelet leaves all CPUs to a pod's pause process, which never runs.
    return bool(pod) and (cpus <= allowed or host.value(f"{folder}/comm") == "pause")

"""Keeps containers from inheriting the housekeeping CPUs that systemd gives their runtime.

From Linux 6.2 an affinity outlasts the move into a container's cpuset, and runc and crun reset it only since 2025.
"""

from __future__ import annotations

import json
from collections.abc import Iterator

from ....module_utils._machine.cpus import format_cpus
from ....module_utils._settings.model import Setting
from ..model import Inputs
from ..settings import file, setting
from .next_kernel import next_kernel

_VARIABLE = "rt_scheduler_systemd_affinity"
_WHY = "let containers use every CPU that they are given"
_HOOK = r"""taskset -apc {cpus} "$(sed -n 's/.*"pid": *\([0-9]*\).*/\1/p')" >/dev/null || true"""


def container_settings(inputs: Inputs) -> Iterator[Setting]:
    """Yield the settings that confine runtimes, and on an old kernel a node's services, by cpuset and not affinity."""
    if inputs.options["rt_isolation"] == "kubernetes" and next_kernel(inputs).version < [6, 2]:
        cpus = format_cpus(inputs.cpus.housekeeping | inputs.cpus.reserved)
        why = "keep services and logins off the pods' CPUs"
        yield setting("system_slices", "cpuset of services", cpus, variable=_VARIABLE, why=why, cpu_bound=True)
    # There, only the inherited affinity keeps ordinary containers off the isolated CPUs.
    if inputs.options["rt_isolation"] == "affinity" and not inputs.is_node:
        return
    every = format_cpus(inputs.cpus.usable)
    text = f"[Service]\nCPUAffinity=\nCPUAffinity={every}\nAllowedCPUs={inputs.housekeeping}\n"
    for unit in inputs.machine["kubelet"]["runtimes"]:
        # A container has neither those CPUs nor cpusets, and the runtime would not start.
        if unit not in inputs.services and not inputs.machine["container"]:
            yield file(f"/etc/systemd/system/{unit}.d/00-quietcore-cpus.conf", text, variable=_VARIABLE, why=_WHY)
    is_read_only = inputs.boot["loader"] in ("rpm-ostree", "bootc") or inputs.machine["engine_folder"]["is_closed"]
    if "podman.service" in inputs.machine["kubelet"]["runtimes"] and not is_read_only:
        # podman has no daemon, and inherits from whichever shell or service runs it.
        command = {"path": "/bin/sh", "args": ["sh", "-c", _HOOK.format(cpus=every)]}
        hook = {"version": "1.0.0", "hook": command, "when": {"always": True}, "stages": ["createRuntime"]}
        path = "/usr/share/containers/oci/hooks.d/quietcore-cpus.json"
        yield setting("file", path, f"{json.dumps(hook, indent=2)}\n", variable=_VARIABLE, why=_WHY)

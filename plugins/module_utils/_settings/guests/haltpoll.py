"""A KVM guest's idle driver. Where it is a module, as on Ubuntu, it has no alias, and so nothing else loads it."""

from __future__ import annotations

from ..._machine.kernel_modules import is_loaded, modules_folder
from ..._machine.topology import CPU
from ..model import Kind

MODULE = "cpuidle_haltpoll"


def is_missing(kind: Kind) -> bool:
    """Return whether this guest has no idle driver, and could load the haltpoll module."""
    host = kind.host
    if host.value(f"{CPU}/cpuidle/current_driver") != "none" or not host.is_live:
        return False
    if kind.context.refusal(kind.setting, MODULE, "loaded"):
        return False
    folder = modules_folder(host, host.value("/proc/sys/kernel/osrelease") or "")
    has_module = bool(host.glob(f"{folder}/kernel/drivers/cpuidle/cpuidle-haltpoll.ko*"))
    return has_module and "hypervisor" in (host.read("/proc/cpuinfo", 8192) or "").split()


def load(kind: Kind) -> None:
    """Load the haltpoll module, and record that. Without the hint of dedicated CPUs it refuses, for this boot."""
    is_first = MODULE not in kind.record.keys
    kind.record.remember({MODULE: ("", "loaded")})
    kind.host.run("modprobe", MODULE, check=False)
    if kind.host.value(f"{CPU}/cpuidle/current_driver") == "none":
        kind.context.note_refusal(kind.setting, MODULE, "loaded", "it has no dedicated CPUs")
        if is_first:
            kind.record.forget([MODULE])


def unload(kind: Kind) -> None:
    """Unload the haltpoll module, if we loaded it."""
    if MODULE in kind.record.keys:
        if is_loaded(kind.host, MODULE):
            kind.host.run("modprobe", "--remove", MODULE, check=False)
        kind.record.forget([MODULE])

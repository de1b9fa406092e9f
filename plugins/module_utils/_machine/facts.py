"""Everything that planning needs to know about a machine."""

from __future__ import annotations

import os
import re
import sys
from typing import TypedDict

from . import systemd
from .containers.kubelet import Kubelet, read_kubelet
from .engine_folder import EngineFolder, read_engine_folder
from .folders import CAPTURED
from .host import Host
from .kernel import Kernel, read_kernel
from .mounts import late_mounts
from .threads import kernel_threads
from .topology import CPU, Topology, l3_caches, read_topology


class Hardware(TypedDict):
    """The names of the CPU, board and firmware, for reports. Each is empty where the machine does not say."""

    cpu_model: str
    board: str
    firmware: str


class CpuMap(TypedDict):
    """The CPUs of each socket and of each L3 cache, and the names of the interrupts on each list of CPUs."""

    sockets: dict[str, list[int]]
    caches: list[list[int]]
    irqs: dict[str, list[str]]


class SpeedPolicy(TypedDict):
    """CPUs that always have one speed, with its range. `steps_khz` is empty where the driver takes any speed."""

    cpus: list[int]
    least_khz: int
    most_khz: int
    steps_khz: list[int]


class Machine(Topology):
    hardware: Hardware
    # None where the step has not asked for it.
    cpu_map: CpuMap | None
    # The CPUs of each L3 cache.
    l3_caches: list[list[int]]
    # Empty unless the inventory asks for a fixed speed.
    speed_policies: list[SpeedPolicy]
    kernel: Kernel
    distribution: str
    distribution_version: str
    # The board's name, from its device tree.
    model: str
    init: str
    container: bool
    # Only /.dockerenv says that it is a container, and the kernel's own threads can be seen, as on a real machine.
    stray_container_mark: bool
    # The frequency governors that its kernel offers now.
    governors: list[str]
    # The mount points that the boot does not wait for, such as those of NFS.
    late_mounts: list[str]
    # systemd-oomd is enabled, or runs.
    oomd: bool
    # SELinux is on, or will be after the next boot.
    selinux: bool
    python: str
    engine_folder: EngineFolder
    # When the playbook capture made this copy of the machine. Empty where it is no capture.
    captured: str
    # A hardware watchdog is armed, or the daemon that feeds one runs.
    watchdog: bool
    kubelet: Kubelet


def read_machine(host: Host) -> Machine:
    system = dict(re.findall(r"""^(\w+)=["']?([\w.-]+)""", host.read("/etc/os-release") or "", re.MULTILINE))
    topology = read_topology(host)
    return {
        **topology,
        "hardware": _read_hardware(host, topology["cpu_model"]),
        "cpu_map": None,
        "l3_caches": l3_caches(host, topology["cores"]),
        "speed_policies": [],
        "kernel": read_kernel(host),
        "distribution": system.get("ID", "unknown"),
        "distribution_version": system.get("VERSION_ID", ""),
        "model": host.value("/sys/firmware/devicetree/base/model") or "",
        "init": "systemd" if systemd.is_running(host) else "unknown",
        "container": host.in_container,
        "stray_container_mark": host.in_container and not host.surely_in_container and any(kernel_threads(host)),
        "governors": (host.value(f"{CPU}/cpu0/cpufreq/scaling_available_governors") or "").split(),
        "late_mounts": late_mounts(host),
        "oomd": systemd.is_in_use(host, "systemd-oomd.service"),
        "selinux": host.exists("/sys/fs/selinux/enforce")
        or bool(re.search(r"(?im)^SELINUX=\W?(enforcing|permissive)", host.read("/etc/selinux/config") or "")),
        "python": _python(),
        "engine_folder": read_engine_folder(host),
        "captured": "" if host.is_live else host.value(CAPTURED) or "",
        "watchdog": host.exists("/run/watchdog.pid")
        or any(host.value(path) == "active" for path in host.glob("/sys/class/watchdog/*/state")),
        "kubelet": read_kubelet(host),
    }


def _read_hardware(host: Host, cpu_model: str) -> Hardware:
    def from_dmi(*names: str) -> str:
        return " ".join(filter(None, (host.value(f"/sys/class/dmi/id/{name}") for name in names)))

    tree = "/sys/firmware/devicetree/base"
    u_boot = host.value(f"{tree}/chosen/u-boot,version")
    return Hardware(
        cpu_model=cpu_model,
        board=host.value(f"{tree}/model") or from_dmi("sys_vendor", "product_name"),
        firmware=f"U-Boot {u_boot}" if u_boot else from_dmi("bios_vendor", "bios_version", "bios_date"),
    )


def _python() -> str:
    """Return the Python path for our units. /usr/bin/python3 is preferred, since it survives upgrades."""
    real = os.path.realpath(sys.executable)
    return "/usr/bin/python3" if os.path.realpath("/usr/bin/python3") == real else real

"""Reads what `assess` judges below the kernel's knobs: the firmware's effects, the kernel's build, and guests' pins.

The kernel answers each of these files from memory. It would interrupt a CPU to answer energy_perf_bias,
cpuinfo_cur_freq, a temperature or an MSR, so none of those is read. No command is run, and libvirt is not asked.
"""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import TypedDict, TypeVar

from ..._domain.document import Document
from ..._domain.hardware import hardware_advice
from ..._domain.summary import summarise_domain
from ..._errors import RtError
from ..._machine import systemd
from ..._machine.cpus import format_cpus
from ..._machine.facts import Machine
from ..._machine.host import Host
from ..._machine.kernel_modules import is_loaded, modules_folder
from ..._machine.threads import allowed_cpus, read_thread
from ..._machine.topology import CPU

DRIVERS = ("mgag200", "irdma")
FIRMWARE_TIMER = "fwupd-refresh.timer"
SPEED_DAEMONS = ("power-profiles-daemon", "tlp", "auto-cpufreq", "ondemand", "thermald")
_LIBVIRT_SOCKETS = ("libvirtd.socket", "virtqemud.socket")
_UNITS = (FIRMWARE_TIMER, *(f"{name}.service" for name in SPEED_DAEMONS), *_LIBVIRT_SOCKETS)
_KNOBS = {
    "idle_driver": f"{CPU}/cpuidle/current_driver",
    "idle_limit": f"{CPU}/cpu0/power/pm_qos_resume_latency_us",
    "governor": f"{CPU}/cpu0/cpufreq/scaling_governor",
    "speed_driver": f"{CPU}/cpu0/cpufreq/scaling_driver",
    "rt_runtime": "/proc/sys/kernel/sched_rt_runtime_us",
    "enable_apicv": "/sys/module/kvm_intel/parameters/enable_apicv",
    "avic": "/sys/module/kvm_amd/parameters/avic",
    "nx_huge_pages": "/sys/module/kvm/parameters/nx_huge_pages",
    "itlb_multihit": f"{CPU}/vulnerabilities/itlb_multihit",
}
_BUILD_OPTION = r"^CONFIG_(\w*(?:PREEMPT|LOCK|DEBUG|SAN|TRACER|RT_GROUP|MGAG200)\w*)=y"
_LARGEST_CONFIG = 4 * 2**20
_GUESTS = "/run/libvirt/qemu"
_DEFINITIONS = "/etc/libvirt/qemu"
# A capture that looked for all of the above has this file. It is empty, unless _GUESTS was closed to its user.
_CAPTURED = "/captured-below-kernel"

T = TypeVar("T")


class GuestThread(TypedDict):
    is_vcpu: bool
    is_realtime: bool
    # The CPUs that it may run on, as a list such as 2-5.
    cpus: str


class BelowKernel(TypedDict):
    """Each part is None where it could not be read, or where a copy of the machine does not show it."""

    # By their names in _KNOBS. One that the machine does not have is empty.
    knobs: dict[str, str | None]
    # The enabled idle states beyond polling and C1, each with its wake-up latency in microseconds.
    deep_idle_states: dict[str, int] | None
    # How many sockets the NUMA nodes are on.
    sockets: int | None
    # The CPUs whose core or package has been slowed down for heat since the boot.
    throttled_cpus: list[int] | None
    # "on", "off in the kernel" or "off in the firmware".
    iommu: str | None
    # Each of DRIVERS that the kernel runs, as "loaded" or "built in".
    drivers: dict[str, str] | None
    units_in_use: list[str] | None
    # The running kernel's options that are set and may cost latency, without CONFIG_.
    build_options: list[str] | None
    has_libvirt: bool
    # The threads of libvirt's running guests, by the guest's name.
    guests: dict[str, list[GuestThread]] | None
    # The edits that would improve a guest's virtual hardware, by the name of each domain that pins its vCPUs.
    hardware_advice: dict[str, list[str]] | None


def read_below_kernel(host: Host, machine: Machine) -> BelowKernel:
    """Read the firmware's effects, noisy drivers and daemons, the kernel's build options and the guests' threads."""
    # An older capture, or a copy made by hand, may lack a file that its machine has.
    is_whole = host.is_live or host.exists(_CAPTURED)

    def shown(read: Callable[[], T]) -> T | None:
        """Return what `read` finds. Return None if it fails, or if it finds nothing in a copy with gaps."""
        with suppress(OSError):
            return found if (found := read()) or is_whole else None
        return None

    def knob(path: str) -> str | None:
        # A capture has an empty file for a knob that it could not read.
        return shown(lambda: host.value(path) or None if host.exists(path) else "")

    has_units = is_whole and machine["init"] == "systemd" and not machine["container"]
    units = shown(lambda: [unit for unit in _UNITS if systemd.is_in_use(host, unit)])
    guests = shown(lambda: _guests(host))
    return BelowKernel(
        knobs={name: knob(path) for name, path in _KNOBS.items()},
        deep_idle_states=shown(lambda: _deep_idle_states(host)),
        sockets=shown(lambda: _sockets(host, machine)),
        throttled_cpus=_throttled_cpus(host, machine["online_cpus"]),
        iommu=shown(lambda: _iommu(host)),
        drivers=shown(lambda: _drivers(host)),
        units_in_use=units if has_units else None,
        build_options=_build_options(host, machine["kernel"]["release"] or ""),
        has_libvirt=bool(guests or host.exists(_GUESTS) or set(_LIBVIRT_SOCKETS).intersection(units or ())),
        guests=guests,
        hardware_advice=shown(lambda: _hardware_advice(host)) if is_whole else None,
    )


def _number(host: Host, path: str) -> int | None:
    """Return the whole number in a file, or None where the file is absent, closed or has something else."""
    with suppress(OSError, ValueError):
        return int(host.value(path) or "")
    return None


def _deep_idle_states(host: Host) -> dict[str, int]:
    states = host.glob(f"{CPU}/cpu0/cpuidle/state[2-9]")
    enabled = (state for state in states if not _number(host, f"{state}/disable"))
    return {host.value(f"{state}/name") or "": _number(host, f"{state}/latency") or 0 for state in enabled}


def _sockets(host: Host, machine: Machine) -> int | None:
    first_cpus = (cpus[0] for cpus in machine["numa_nodes"].values())
    packages = {_number(host, f"{CPU}/cpu{cpu}/topology/physical_package_id") for cpu in first_cpus}
    return None if None in packages else len(packages)


def _throttled_cpus(host: Host, online: list[int]) -> list[int] | None:
    counts = {
        (cpu, count)
        for cpu in online
        for part in ("core", "package")
        if (count := _number(host, f"{CPU}/cpu{cpu}/thermal_throttle/{part}_throttle_count")) is not None
    }
    return sorted({cpu for cpu, count in counts if count}) if counts else None


def _iommu(host: Host) -> str | None:
    tables = host.names("/sys/firmware/acpi/tables")
    if host.names("/sys/class/iommu"):
        return "on"
    if "DMAR" in tables or "IVRS" in tables:
        return "off in the kernel"
    # Every firmware has FACP, so without that the tables are hidden, as in a container.
    return "off in the firmware" if "FACP" in tables else None


def _drivers(host: Host) -> dict[str, str]:
    present = (name for name in DRIVERS if host.exists(f"/sys/module/{name}"))
    return {name: "loaded" if is_loaded(host, name) else "built in" for name in present}


def _build_options(host: Host, release: str) -> list[str] | None:
    """Return the relevant options from the first readable configuration of the running kernel, or else None."""
    for path in ("/proc/config.gz", f"/boot/config-{release}", f"{modules_folder(host, release)}/config"):
        with suppress(OSError, zlib.error):
            content = host.read_bytes(path, _LARGEST_CONFIG) or b""
            # A capture has /proc/config.gz as text.
            if content.startswith(b"\x1f\x8b"):
                content = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(content, _LARGEST_CONFIG)
            if options := re.findall(_BUILD_OPTION, os.fsdecode(content), re.MULTILINE):
                return options
    return None


def _hardware_advice(host: Host) -> dict[str, list[str]] | None:
    """Return the advice on each pinned domain's virtual hardware. None if a definition is hidden or damaged."""
    if not host.is_live and host.value(_CAPTURED):
        return None
    texts = [host.read(f"{_DEFINITIONS}/{name}") or "" for name in host.names(_DEFINITIONS) if name.endswith(".xml")]
    try:
        pinned = [one for one in map(Document, texts) if summarise_domain(one)["vcpu_cpus"]]
    except RtError:
        return None
    return {one.text("name"): hardware_advice(host, one) for one in pinned}


def _guests(host: Host) -> dict[str, list[GuestThread]] | None:
    """Return the threads of each guest that has a PID file of libvirt's. None if a guest's threads are hidden."""
    if not host.is_live and host.value(_CAPTURED):
        return None
    guests = {}
    for name in host.names(_GUESTS):
        # driver.pid is the daemon's own.
        if name.endswith(".pid") and name != "driver.pid":
            tasks = f"/proc/{_number(host, f'{_GUESTS}/{name}')}/task"
            folders = [f"{tasks}/{thread}" for thread in host.names(tasks)]
            guests[name.removesuffix(".pid")] = [
                GuestThread(
                    is_vcpu=bool(re.fullmatch(r"CPU \d+/\w+", thread.name)),
                    is_realtime=thread.priority > 0,
                    cpus=format_cpus(allowed_cpus(host, folder)),
                )
                for folder in folders
                if (thread := read_thread(host, folder))
            ]
    return guests if all(guests.values()) else None

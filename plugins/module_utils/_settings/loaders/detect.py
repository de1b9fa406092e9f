"""Detect the boot loader of a machine, and read its default entry."""

from __future__ import annotations

import re
from collections.abc import Mapping
from importlib import import_module
from typing import Any, TypedDict

from ..._errors import RtError
from ..._machine.host import Host
from ..._machine.kernel import built_realtime, installed_releases, read_kernel
from .base import Loader
from .table import LOADERS, U_BOOT_ENV

MANUAL = "manual"
UNKNOWN = "unknown"


class Boot(TypedDict):
    # One of LOADERS, a system whose own tool must make the change, or UNKNOWN.
    loader: str
    # The loaders whose files exist, and the loaders among them that could have started the running kernel.
    present: list[str]
    plausible: list[str]
    arguments: list[str]
    # The default entry's kernel, where the entry tells; whether that is real-time; and whether we can choose another.
    release: str
    realtime: bool
    chooses_kernel: bool
    # Why a change cannot be tried first. Empty where it can.
    no_trial: str
    # The running kernel's line names a file that only its own trial's initrd had, as 2.0.0 made it.
    breaks_kexec: bool
    # Why the loader cannot be read.
    error: str


def loader_class(name: str) -> type[Loader]:
    """Import a loader's class by its name. Each run compiles the engine, so other loaders stay unloaded."""
    known = LOADERS[name]
    kind: type[Loader] = getattr(import_module(f".{known.module}", __package__), known.class_name)
    return kind


def _managing_tool(host: Host) -> str:
    """Return the system whose own tool must change the boot, such as "rpm-ostree" or "suse", or ""."""
    if host.exists("/run/ostree-booted"):
        return "rpm-ostree" if host.which("rpm-ostree") else "bootc"
    if not re.search(r"^ID(_LIKE)?=.*suse", host.read("/etc/os-release") or "", re.MULTILINE):
        return ""
    settings = host.read("/etc/sysconfig/bootloader") or ""
    return "sdbootutil" if re.search(r"^LOADER_TYPE=\W?(systemd-boot|grub2-bls)", settings, re.MULTILINE) else "suse"


def no_trial(loader: Loader) -> str:
    """Return why a boot change cannot be tried for one boot first, or "" if it can."""
    if obstacle := loader.trial_obstacle():
        return obstacle
    known = loader.entry_like(read_kernel(loader.host)["release"] or "", [])
    return "" if known else "the running kernel has no entry to return to"


def read_boot(host: Host, options: Mapping[str, Any]) -> Boot:
    """Find the boot loader, and read its default entry. `options` has the user's `loader`, and loaders' options."""
    suspected = [name for name, known in LOADERS.items() if any(map(host.exists, known.signs))]
    suspected += [U_BOOT_ENV] if options.get("variable") else []
    present = {name: loader for name in suspected if (loader := loader_class(name)(host, options)).is_installed()}
    plausible = [name for name, loader in present.items() if host.in_container or loader.started_running_kernel()]
    boot = Boot(
        loader=UNKNOWN,
        present=list(present),
        plausible=plausible,
        arguments=[],
        release="",
        realtime=False,
        chooses_kernel=False,
        no_trial="",
        breaks_kexec=" rdinit=/quietcore/" in (host.value("/proc/cmdline") or ""),
        error="",
    )
    named = U_BOOT_ENV if U_BOOT_ENV in present and options.get("loader") == "auto" else options.get("loader")
    if managed := _managing_tool(host):
        boot["loader"] = managed
    elif named in present or (len(plausible) == 1 and named not in LOADERS):
        loader = present[named if named in present else plausible[0]]
        boot["loader"] = loader.name
        try:
            entry = loader.default_entry()
            boot["arguments"] = entry.arguments if entry else []
            boot["release"] = entry.release if entry and entry.release in installed_releases(host) else ""
            boot["realtime"] = built_realtime(host, boot["release"])
            boot["chooses_kernel"] = loader.chooses_kernel()
            boot["no_trial"] = no_trial(loader)
        except RtError as error:
            boot["error"] = str(error)
    return boot

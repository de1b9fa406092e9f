"""The supported boot loaders, and which of them has booted a machine."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, TypedDict

from ..._errors import RtError
from ..._machine.host import Host
from ..._machine.kernel import built_realtime, installed_releases, read_kernel
from .base import Loader
from .bls import Bls
from .extlinux import Extlinux
from .grub import Grub
from .raspberry_pi import RaspberryPi
from .systemd_boot import SystemdBoot
from .u_boot_env import UBootEnv
from .u_boot_menu import UBootMenu

LOADERS: dict[str, type[Loader]] = {
    loader.name: loader for loader in (Grub, Bls, SystemdBoot, UBootMenu, Extlinux, RaspberryPi, UBootEnv)
}
MANUAL = "manual"
UNKNOWN = "unknown"


class Boot(TypedDict):
    # One of LOADERS, a system whose own tool must make the change, or UNKNOWN.
    loader: str
    # Those whose files are there, and those among them that could have started the running kernel.
    present: list[str]
    plausible: list[str]
    arguments: list[str]
    # The default entry's kernel, where the entry tells; whether that is real-time; and whether we can choose another.
    release: str
    realtime: bool
    chooses_kernel: bool
    # Why a change cannot be tried first. Empty where it can.
    no_trial: str
    # Why the loader cannot be read.
    error: str


def _managed(host: Host) -> str:
    if host.exists("/run/ostree-booted"):
        return "rpm-ostree" if host.which("rpm-ostree") else "bootc"
    if not re.search(r"^ID(_LIKE)?=.*suse", host.read("/etc/os-release") or "", re.MULTILINE):
        return ""
    settings = host.read("/etc/sysconfig/bootloader") or ""
    return "sdbootutil" if re.search(r"^LOADER_TYPE=\W?(systemd-boot|grub2-bls)", settings, re.MULTILINE) else "suse"


def no_trial(loader: Loader) -> str:
    if obstacle := loader.trial_obstacle():
        return obstacle
    known = loader.entry_like(read_kernel(loader.host)["release"] or "", [])
    return "" if known else "the running kernel has no entry to return to"


def read_boot(host: Host, options: Mapping[str, Any]) -> Boot:
    """Find the boot loader, and read its default entry.

    `options` holds the user's choice as `loader`, and the loaders' own options.
    """
    present = {name: loader for name, kind in LOADERS.items() if (loader := kind(host, options)).present()}
    plausible = [name for name, loader in present.items() if host.in_container or loader.booted()]
    boot = Boot(
        loader=UNKNOWN,
        present=list(present),
        plausible=plausible,
        arguments=[],
        release="",
        realtime=False,
        chooses_kernel=False,
        no_trial="",
        error="",
    )
    named = UBootEnv.name if UBootEnv.name in present and options.get("loader") == "auto" else options.get("loader")
    if managed := _managed(host):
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

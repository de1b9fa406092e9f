"""Check that an installed kernel can run this machine."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from ..._machine import secure_boot
from ..._machine.devices.drivers import drivers_beneath, drivers_of_mount, vital_drivers
from ..._machine.devices.network import NET
from ..._machine.host import Host
from ..._machine.kernel_modules import built_in, former_names, is_loaded, module_files

_KVM = ("kvm_intel", "kvm_amd")


def _needed_drivers(host: Host, runs_guests: bool) -> dict[str, str]:
    """Map each driver that this machine needs to what needs it. Its dependencies vary by kernel, so are left out."""
    needed = {}
    for name in host.names(NET):
        if host.value(f"{NET}/{name}/operstate") == "up":
            needed.update(dict.fromkeys(drivers_beneath(host, f"{NET}/{name}"), f"the interface {name}"))
    if is_loaded(host, "ptp_kvm"):
        needed["ptp_kvm"] = "this guest's clock"
    loaded = [module for module in _KVM if is_loaded(host, module)]
    if runs_guests or any(host.value(f"/sys/module/{module}/refcnt") not in (None, "0") for module in loaded):
        needed.update(dict.fromkeys(("kvm", *loaded), "every guest"))
    return {**needed, **vital_drivers(host)}


def listed_modules(host: Host, release: str) -> set[str]:
    return {*module_files(host, release), *built_in(host, release)}


def _missing_drivers(host: Host, release: str, *, running: str, runs_guests: bool) -> Iterator[tuple[str, str]]:
    """Yield each needed driver that the kernel `release` lacks, with what needs the driver."""
    # A kernel that was built without modules lists none, and some built-in drivers are never listed.
    in_new = listed_modules(host, release)
    in_running = listed_modules(host, running)
    for module, user in _needed_drivers(host, runs_guests).items():
        is_module_now = module in in_running or module == "kvm" or is_loaded(host, module)
        would_be_listed = (in_new or in_running) and is_module_now
        if module in in_new:
            continue
        is_out_of_tree = module == "zfs" or "O" in (host.value(f"/sys/module/{module}/taint") or "")
        if (would_be_listed or is_out_of_tree) and module not in former_names(host, release):
            yield module, user


def needs_initrd(host: Host, release: str) -> bool:
    """Whether a driver that the root file system needs is a module in the kernel `release`."""
    return not drivers_of_mount(host, "/").isdisjoint(module_files(host, release))


def shortcoming(host: Host, release: str, *, running: str, runs_guests: bool, ignored: Collection[str]) -> str:
    """Return why a kernel cannot run this machine (no signature, or missing drivers), or "" if it can."""
    if secure_boot.is_enforced(host) and not secure_boot.is_signed(host, release):
        return f"{release} has no signature, and Secure Boot is on"
    missing = _missing_drivers(host, release, running=running, runs_guests=runs_guests)
    lacks = [f"{module}, which {user} needs" for module, user in missing if module not in ignored]
    return f"{release} lacks {'; and '.join(lacks)}" if lacks else ""

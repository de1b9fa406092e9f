"""libvirt, QEMU and the KVM modules."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ....module_utils._domain.tuning import needs_memfd
from ....module_utils._errors import RtError
from ....module_utils._machine.apparmor import LOCAL_RULES, READ_CPUS_OF_NODES, SIZE_HUGE_MEMFD
from ....module_utils._settings.model import Setting
from ..._options import refuse
from ..distributions import Libvirt, libvirt_of
from ..model import Caution, Concern, Guest, Inputs, Planned
from ..resolve.guests.devices import summary_of
from ..resolve.guests.memory_pools import has_mount_for_2m_pages
from ..settings import file, setting, unit

_OPTIONS = {"kvm.kvmclock_periodic_sync": 0}
# Pause-loop exits only help where vCPUs share a CPU.
_VENDOR_OPTIONS = {"GenuineIntel": {"kvm_intel.ple_gap": 0}, "AuthenticAMD": {"kvm_amd.pause_filter_count": 0}}


def _check_virtualisation(inputs: Inputs) -> Iterator[Caution]:
    """Refuse a hypervisor without hardware virtualisation. For a dump, only warn."""
    if inputs.virtualisation["kvm"] or {"vmx", "svm"} & set(inputs.machine["cpu_flags"]) or inputs.machine["container"]:
        return
    problem = "this machine has no hardware virtualisation: there is no /dev/kvm, and no vmx or svm flag"
    if not inputs.offline:
        raise RtError(f"rt_domains: {problem}. Enable VT-x or AMD-V in its firmware, or put it in rt_hosts.")
    if inputs.x86:
        yield Caution("the dump shows no hardware virtualisation")


def _kvm_module_options(inputs: Inputs) -> dict[str, str]:
    defaults = {**_OPTIONS, **_VENDOR_OPTIONS.get(inputs.machine["cpu_vendor"], {})} if inputs.x86 else {}
    options = {}
    for name, value in {**defaults, **inputs.options["rt_domain_kvm_options"]}.items():
        text = str(int(value) if isinstance(value, bool) else value)
        if not re.fullmatch(r"kvm\w*\.\w+", str(name), re.ASCII) or not re.fullmatch(r"[\w.-]+", text, re.ASCII):
            problem = "write module.parameter and one word, as in kvm.halt_poll_ns: 0."
            raise refuse(f"rt_domain_kvm_options.{name}", value, problem)
        if value is not None:
            options[name] = text
    return options


def _daemons(inputs: Inputs, libvirt: Libvirt) -> Iterator[Setting]:
    """Yield the settings that start libvirt's daemons, modular or not, as the host already has them.

    systemd stops the modular daemons when libvirtd starts, and the reverse.
    """
    in_use = inputs.virtualisation["daemons"]
    is_modular = "virtqemud" in in_use if in_use else bool(libvirt.helper_daemons)
    daemon, *helpers = ("virtqemud", *libvirt.helper_daemons) if is_modular else ("libvirtd",)
    # A daemon leaves when it is idle, and its socket brings it back.
    for name in (daemon, *helpers):
        yield unit(f"{name}.socket", "on", variable="rt_domains", why="run the guests")
    yield unit(f"{daemon}.service", "enabled", variable="rt_domains", why="start the guests at boot")


def _has_huge_memfd(inputs: Inputs, guest: Guest) -> bool:
    """Return whether a guest takes its huge pages through a memfd, as it does for a size with no hugetlbfs mount."""
    known = summary_of(inputs, guest.name)
    has_one_already = bool(guest.page_kib and known and known["uses_memfd"])
    return has_one_already or needs_memfd(guest.page_kib, has_2m_mount=has_mount_for_2m_pages(inputs))


def _apparmor_rules(inputs: Inputs) -> Iterator[Setting]:
    """Add the rules that the guests' tuning needs, where the distribution's profile lacks them."""
    is_needed = {
        READ_CPUS_OF_NODES: any(guest.memory_nodes for guest in inputs.guests),
        SIZE_HUGE_MEMFD: any(_has_huge_memfd(inputs, guest) for guest in inputs.guests),
    }
    if rules := [rule for rule in inputs.virtualisation["lacking_apparmor_rules"] if is_needed[rule]]:
        yield setting(
            "added_lines",
            LOCAL_RULES,
            "".join(f"{rule}\n" for rule in rules),
            variable="rt_domains",
            why="let a guest with bound memory or huge pages start under AppArmor",
        )


def _libvirt_packages(inputs: Inputs, libvirt: Libvirt) -> Setting:
    architecture = inputs.machine["architecture"]
    packages = [*libvirt.packages, libvirt.qemu.get(architecture, libvirt.qemu[""])]
    if imaged := [entry for entry in inputs.options["rt_domains"] if entry["image"]]:
        packages += libvirt.image_tools
    if any(entry["uefi"] for entry in imaged):
        packages.append(libvirt.uefi.get(architecture, libvirt.uefi[""]))
    options = {"by_dnf": True} if libvirt.by_dnf else {}
    return setting("packages", "libvirt and QEMU", packages, variable="rt_domains", why="run the guests", **options)


def plan_kvm(inputs: Inputs) -> Planned:
    libvirt = libvirt_of(inputs.machine)
    yield from _check_virtualisation(inputs)
    yield _libvirt_packages(inputs, libvirt)
    yield from _daemons(inputs, libvirt)
    yield from _apparmor_rules(inputs)
    if options := _kvm_module_options(inputs):
        why = "spare vCPUs needless exits and periodic work"
        lines = "".join(f"options {name.replace('.', ' ')}={value}\n" for name, value in options.items())
        yield file("/etc/modprobe.d/quietcore-kvm.conf", lines, variable="rt_domain_kvm_options", why=why)
        for name, value in options.items():
            path = f"/sys/module/{name.replace('.', '/parameters/')}"
            yield setting("module_option", path, value, variable="rt_domain_kvm_options", why=why)


CONCERN = Concern(plan_kvm, roles=("rt_domain",), needs_engine=False, hypervisors_only=True)

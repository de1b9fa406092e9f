"""What differs between families of distributions: one row for each."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from ...module_utils._machine.facts import Machine


class Libvirt(NamedTuple):
    """The packages and daemons that make up libvirt and QEMU on a family of distributions."""

    packages: tuple[str, ...]
    # By architecture. The empty name stands for any other.
    qemu: Mapping[str, str]
    uefi: Mapping[str, str]
    # What makes a guest from an image.
    image_tools: tuple[str, ...]
    by_dnf: bool = False
    # The modular daemons that its packages bring beside virtqemud. Empty where it has libvirtd by default.
    helper_daemons: tuple[str, ...] = ()


class Chrony(NamedTuple):
    unit: str
    # Where our line goes.
    file: str
    by_dnf: bool


class Family(NamedTuple):
    """Where a family of distributions has its RT kernel.

    In a package's or a repository's name, {release}, {flavour}, {major} and {architecture} are filled in.
    """

    # The RT kernel and its headers: the newest, and one certain release. The defaults are Debian's.
    kernel: str = "linux-image-{flavour}"
    headers: str = "linux-headers-{flavour}"
    kernel_of_release: str = "linux-image-{release}"
    headers_of_release: str = "linux-headers-{release}"
    # By architecture. Where there are any, no other architecture has an RT kernel.
    flavours: Mapping[str, str] = {}
    # What the release of the distribution's own kernels looks like on a board. Any other is a vendor's.
    own_kernels: str = ""
    # In place of `kernel`, on a Raspberry Pi.
    raspberry_pi_kernel: str = ""
    without_raspberry_pi: tuple[str, ...] = ()
    # The RT kernel's version of Linux, by the distribution's major version.
    linux: Mapping[str, str] = {}
    # Packages with further drivers, and with KVM. They are installed where they exist.
    extras: tuple[str, ...] = ()
    kvm: tuple[str, ...] = ()
    # The first version that has an RT kernel, and the first that has it without Ubuntu Pro.
    since: tuple[int, ...] = ()
    free_since: tuple[int, ...] = ()
    # The repository that has the kernel, and that which has its KVM.
    repository: str = ""
    kvm_repository: str = ""
    # The end of a release, as uname prints it, that its package's name lacks.
    release_suffix: str = ""


_DEBIAN_LIBVIRT = Libvirt(
    packages=("libvirt-daemon-system", "libvirt-clients", "python3-libvirt", "qemu-utils"),
    qemu={"x86_64": "qemu-system-x86", "aarch64": "qemu-system-arm", "ppc64le": "qemu-system-ppc", "": "qemu-system"},
    uefi={"x86_64": "ovmf", "i686": "ovmf", "i586": "ovmf", "": "qemu-efi-aarch64"},
    image_tools=("virtinst", "xorriso"),
)
_RHEL_LIBVIRT = Libvirt(
    packages=("libvirt-client", "python3-libvirt", "qemu-img"),
    qemu={"": "libvirt-daemon-kvm"},
    uefi={"x86_64": "edk2-ovmf", "": "edk2-aarch64"},
    image_tools=("virt-install", "xorriso"),
    by_dnf=True,
    helper_daemons=("virtnetworkd", "virtnodedevd", "virtstoraged"),
)
NETWORK_TOOLS = {"ip": "iproute2", "tc": "iproute2", "nft": "nftables", "ethtool": "ethtool"}
MEASURING_TOOLS = {
    "stress-ng": "stress-ng",
    "hackbench": "rt-tests",
    "iperf3": "iperf3",
    "sockperf": "sockperf",
    "trace-cmd": "trace-cmd",
    "lttng": "lttng-tools",
}

_RHEL_REBUILD = Family(
    kernel="kernel-rt",
    headers="kernel-rt-devel",
    kernel_of_release="kernel-rt-{release}",
    headers_of_release="kernel-rt-devel-{release}",
    linux={"8": "4.18", "9": "5.14", "10": "6.12"},
    extras=("kernel-rt-modules-extra-{release}",),
    # Until 9.6 and 10.0. It has a guest's ptp_kvm too.
    kvm=("kernel-rt-kvm-{release}",),
    repository="rt",
    kvm_repository="nfv",
    release_suffix="+rt",
)
_RASPBERRY_PI_OS = Family(flavours={"aarch64": "rpi-v8-rt"}, raspberry_pi_kernel="linux-image-{flavour}")
# RHEL's kernels with 64K pages, for ARM servers, have packages of their own.
_RHEL_64K: dict[str, Any] = {
    "kernel": "kernel-rt-64k",
    "headers": "kernel-rt-64k-devel",
    "kernel_of_release": "kernel-rt-64k-{release}",
    "headers_of_release": "kernel-rt-64k-devel-{release}",
    "extras": ("kernel-rt-64k-modules-extra-{release}",),
    "kvm": (),
    "release_suffix": "+rt-64k",
}
# By the ID of /etc/os-release.
_FAMILIES = {
    "debian": Family(
        flavours={"x86_64": "rt-amd64", "aarch64": "rt-arm64", "armv7l": "rt-armmp", "i686": "rt-686-pae"},
        own_kernels=r"-(arm64|armmp|armmp-lpae)$",
        linux={"11": "5.10", "12": "6.1", "13": "6.12"},
    ),
    "ubuntu": Family(
        kernel="ubuntu-realtime",
        headers="",
        own_kernels=r"-(generic|realtime)",
        # The generic kernel leaves a Raspberry Pi unusable.
        raspberry_pi_kernel="linux-raspi-realtime",
        without_raspberry_pi=("22.04", "25.10"),
        linux={"22": "5.15", "24": "6.8"},
        extras=("linux-modules-extra-{release}",),
        since=(22, 4),
        free_since=(25, 10),
    ),
    "rhel": _RHEL_REBUILD._replace(
        repository="rhel-{major}-for-{architecture}-rt-rpms", kvm_repository="rhel-{major}-for-{architecture}-nfv-rpms"
    ),
    **dict.fromkeys(("almalinux", "rocky", "centos"), _RHEL_REBUILD),
}


def family_of(machine: Machine) -> Family | None:
    """Return the RT kernel's packaging for a machine's distribution, or None if the distribution is unknown."""
    release = machine["kernel"]["release"] or ""
    # Its 64-bit edition calls itself Debian.
    if machine["distribution"] in ("debian", "raspbian") and "-rpi-" in release:
        return _RASPBERRY_PI_OS
    family = _FAMILIES.get(machine["distribution"])
    return family._replace(**_RHEL_64K) if family and family.repository and release.endswith("64k") else family


def _has_dnf(machine: Machine) -> bool:
    family = family_of(machine)
    return machine["distribution"] == "fedora" or bool(family and family.repository)


def chrony_of(machine: Machine) -> Chrony:
    if _has_dnf(machine):
        return Chrony(unit="chronyd.service", file="/etc/chrony.conf", by_dnf=True)
    return Chrony(unit="chrony.service", file="/etc/chrony/conf.d/quietcore.conf", by_dnf=False)


def libvirt_of(machine: Machine) -> Libvirt:
    """Return libvirt's packages and daemons for a machine's distribution. Without dnf, Debian's names stand in."""
    if not _has_dnf(machine):
        return _DEBIAN_LIBVIRT
    is_monolithic = machine["distribution_version"].partition(".")[0] == "8"
    return _RHEL_LIBVIRT._replace(helper_daemons=()) if is_monolithic else _RHEL_LIBVIRT

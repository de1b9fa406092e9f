"""What differs between families of distributions: one row for each."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ...module_utils._machine.facts import Machine


class Libvirt(NamedTuple):
    packages: tuple[str, ...]
    # By architecture. The empty name stands for any other.
    qemu: Mapping[str, str]
    uefi: Mapping[str, str]
    # What makes a guest from an image.
    image_tools: tuple[str, ...]
    socket: str
    service: str


class Family(NamedTuple):
    """Where a family of distributions has its RT kernel.

    In a package's or a repository's name, {release}, {flavour}, {major} and {architecture} are filled in.
    """

    # The RT kernel and its headers: the newest, and one certain release.
    kernel: str
    headers: str
    kernel_of_release: str
    headers_of_release: str
    # By architecture. Where there are any, no other architecture has an RT kernel.
    flavours: Mapping[str, str] = {}
    # What the release of the distribution's own kernels looks like on a board. Any other is a vendor's.
    own_kernels: str = ""
    # In place of `kernel`, on a Raspberry Pi.
    raspberry_pi_kernel: str = ""
    # The first version that has an RT kernel, and the first that has it without Ubuntu Pro.
    since: tuple[int, ...] = ()
    free_since: tuple[int, ...] = ()
    # The repository to switch on while installing.
    repository: str = ""
    # The end of a release, as uname prints it, that its package's name lacks.
    release_suffix: str = ""


# The engine installs these only where there is dpkg, and elsewhere says that the user has to.
LIBVIRT = Libvirt(
    packages=("libvirt-daemon-system", "libvirt-clients", "python3-libvirt", "qemu-utils"),
    qemu={"x86_64": "qemu-system-x86", "aarch64": "qemu-system-arm", "ppc64le": "qemu-system-ppc", "": "qemu-system"},
    uefi={"x86_64": "ovmf", "i686": "ovmf", "i586": "ovmf", "": "qemu-efi-aarch64"},
    image_tools=("virtinst", "xorriso"),
    socket="libvirtd.socket",
    service="libvirtd.service",
)
NETWORK_TOOLS = {"tc": "iproute2", "nft": "nftables", "ethtool": "ethtool"}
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
    repository="rt",
    release_suffix="+rt",
)
# By the ID of /etc/os-release.
_FAMILIES = {
    "debian": Family(
        kernel="linux-image-{flavour}",
        headers="linux-headers-{flavour}",
        kernel_of_release="linux-image-{release}",
        headers_of_release="linux-headers-{release}",
        flavours={"x86_64": "rt-amd64", "aarch64": "rt-arm64", "armv7l": "rt-armmp", "i686": "rt-686-pae"},
        own_kernels=r"-(arm64|armmp|armmp-lpae)$",
    ),
    "ubuntu": Family(
        kernel="ubuntu-realtime",
        headers="",
        kernel_of_release="linux-image-{release}",
        headers_of_release="linux-headers-{release}",
        own_kernels=r"-(generic|realtime)",
        # The generic kernel leaves a Raspberry Pi unusable.
        raspberry_pi_kernel="linux-raspi-realtime",
        since=(22, 4),
        free_since=(25, 10),
    ),
    "rhel": _RHEL_REBUILD._replace(repository="rhel-{major}-for-{architecture}-rt-rpms"),
    **dict.fromkeys(("almalinux", "rocky", "centos"), _RHEL_REBUILD),
}


def family_of(machine: Machine) -> Family | None:
    return _FAMILIES.get(machine["distribution"])

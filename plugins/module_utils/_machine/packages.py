"""Query, install and remove packages with apt or dnf."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import ClassVar

from .._errors import RtError
from .host import Host

_APT = ("apt-get", "--yes", "--quiet", "--no-install-recommends", "-o", "DPkg::Lock::Timeout=300")
_RPM_NAMES = {"rt-tests": "/usr/bin/cyclictest", "lttng-tools": "/usr/bin/lttng"}


class Manager:
    """The base class of package managers. On its own it stands for a host with neither apt nor dnf."""

    # Patterns for the names of kernel packages.
    kernels: ClassVar[tuple[str, ...]] = ()
    # The files that it locks while it works.
    locks: ClassVar[tuple[str, ...]] = ()

    def __init__(self, host: Host) -> None:
        self.host = host

    def states(self, patterns: Sequence[str]) -> dict[str, str]:
        """Map each matching package that is on the disk to its state, such as "installed" or "unpacked"."""
        return {}

    def of_release(self, release: str, headers: bool) -> list[str]:
        """Return the packages that complete an installed kernel release, optionally with its headers."""
        return []

    def offers(self, package: str, repository: str) -> bool:
        """Whether a package is available to install."""
        return False

    def make_initrd(self, release: str) -> None:
        """Build a kernel's initrd, by running its post-installation hooks again."""

    def is_busy(self) -> bool:
        """Whether a process holds the package manager's lock. Taking the lock to see could fail someone's command."""
        held = set(re.findall(r" [0-9a-f]+:[0-9a-f]+:(\d+) ", self.host.read("/proc/locks") or ""))
        return any(str(os.stat(self.host.path(lock)).st_ino) in held for lock in self.locks if self.host.exists(lock))

    def install(self, packages: Sequence[str], repository: str = "") -> None:
        raise RtError(f"cannot install {', '.join(packages)} without apt or dnf. Install them by hand.")

    def purge(self, packages: Sequence[str]) -> None:
        raise NotImplementedError


class Apt(Manager):
    query_command = "dpkg-query"
    # From Linux 6.19, Debian has a kernel's image in linux-binary, and its configuration in linux-base.
    kernels = (
        *(f"linux-{part}-*" for part in ("image", "headers", "modules", "binary", "base")),
        *("linux-*realtime*", "ubuntu-realtime"),
    )
    locks = ("/var/lib/dpkg/lock-frontend", "/var/lib/dpkg/lock")

    def states(self, patterns: Sequence[str]) -> dict[str, str]:
        listing = self.host.run(
            "dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\\n", "--", *patterns, check=False
        )
        states = dict(line.split() for line in listing.stdout.splitlines())
        return {name: state for name, state in states.items() if state not in ("not-installed", "config-files")}

    def missing(self, packages: Sequence[str]) -> list[str]:
        states = self.states(packages)
        return [name for name in packages if states.get(name) != "installed"]

    def of_release(self, release: str, headers: bool) -> list[str]:
        return [f"linux-image-{release}", *([f"linux-headers-{release}"] if headers else [])]

    def offers(self, package: str, repository: str) -> bool:
        return "\nFilename: " in self.host.run("apt-cache", "show", "--", package, check=False).stdout

    def make_initrd(self, release: str) -> None:
        arguments = (f"--arg={release}", f"--arg=/boot/vmlinuz-{release}")
        self.host.run("run-parts", "--exit-on-error", *arguments, "/etc/kernel/postinst.d")

    def install(self, packages: Sequence[str], repository: str = "") -> None:
        self._finish_interrupted()
        # Package lists that are stale or absent are the usual reason for a first failure.
        if self.host.run(*_APT, "install", "--download-only", "--fix-broken", "--", *packages, check=False).returncode:
            self.host.run(*_APT, "update", check=False)
        # Debian lets a machine have one time daemon, so chrony takes the place of any other.
        care = () if list(packages) == ["chrony"] else ("--fix-broken", "--no-remove")
        self.host.run(*_APT, "install", *care, "--", *packages)

    def purge(self, packages: Sequence[str]) -> None:
        self._finish_interrupted()
        self.host.run("dpkg", "--purge", "--force-remove-reinstreq", "--", *packages)

    def _finish_interrupted(self) -> None:
        """Finish a dpkg run that a power cut interrupted, since apt refuses to work until then."""
        if any(re.fullmatch(r"\d+", name) for name in self.host.names("/var/lib/dpkg/updates")):
            self.host.run("dpkg", "--configure", "--pending", check=False)


class Dnf(Manager):
    query_command = "rpm"
    kernels = ("kernel*",)
    locks = ("/var/lib/rpm/.rpm.lock", "/usr/lib/sysimage/rpm/.rpm.lock")

    def states(self, patterns: Sequence[str]) -> dict[str, str]:
        """Map each matching rpm to "installed". Names carry the version, since several kernels share one name."""
        listing = self.host.run("rpm", "--query", "--all", "--queryformat=%{NVRA}\\n", "--", *patterns)
        return dict.fromkeys(listing.stdout.split(), "installed")

    def missing(self, packages: Sequence[str]) -> list[str]:
        installed = {package.rsplit("-", 2)[0] for package in self.states(packages)}
        return [name for name in packages if name not in installed]

    def of_release(self, release: str, headers: bool) -> list[str]:
        """Return the kernel-devel requirement of a kernel release if headers are wanted, and otherwise nothing."""
        return [f"kernel-devel-uname-r = {release}"] if headers else []

    def _dnf(self, repository: str, *words: str) -> str:
        """Run dnf and return its output. `repository` has comma-separated ids to enable for this command alone."""
        enable = [f"--enablerepo={repository}"] if repository else []
        return self.host.run("dnf", "--assumeyes", *enable, *words).stdout

    def offers(self, package: str, repository: str) -> bool:
        return bool(self._dnf(repository, "--quiet", "repoquery", package).strip())

    def make_initrd(self, release: str) -> None:
        self.host.run("kernel-install", "add", release, f"/lib/modules/{release}/vmlinuz")

    def install(self, packages: Sequence[str], repository: str = "") -> None:
        if packages:
            self._dnf(repository, "install", *(_RPM_NAMES.get(name, name) for name in packages))

    def purge(self, packages: Sequence[str]) -> None:
        self.host.run("rpm", "--erase", "--", *packages)


def manager(host: Host) -> Manager:
    """Return the host's package manager: apt, dnf, or a stand-in that can install nothing."""
    return (Apt if host.which("apt-get") else Dnf if host.which("dnf") else Manager)(host)

"""Installing an RT kernel's packages, with its DKMS modules, and removing exactly those again."""

from __future__ import annotations

import re
from typing import TypedDict

from ..._errors import RtError
from ..._machine import packages
from ..._machine.kernel import boot_id, built_realtime, installed_releases, read_kernel
from ..model import Kind, out_of_reach

PRO_TOKEN = "pro token"
_BEFORE = "before"
_PRO = "pro"
_RT_NAME = re.compile(r"-(rt|realtime)\b")
_PART = r"^linux-(binary(-unsigned)?|base)-"


class KernelSource(TypedDict):
    packages: list[str]
    # The header packages, which only DKMS needs.
    headers: list[str]
    # The dnf repository to switch on while installing.
    repository: str
    # The variant to ask Ubuntu Pro for. None where that is not needed.
    pro: str | None
    # Packages with further drivers, for where they exist. In their names, {release} stands for the kernel's.
    extras: list[str]
    # The dnf repository of some extras, and the suffix of a kernel release that the extras' names leave out.
    extra_repository: str
    release_suffix: str


class KernelPackages(Kind):
    """Manage a kernel's packages. Options: `has_token`, and KernelSource's (format 1 may lack its last 3)."""

    @property
    def _package_manager(self) -> packages.Manager:
        return packages.manager(self.host)

    def _installed_kernel_packages(self) -> list[str]:
        named = [name for name in self.setting.options["packages"] + self.setting.options["headers"] if name[0] != "/"]
        return sorted(self._package_manager.states([*self._package_manager.kernels, *named]))

    def unfinished(self, release: str) -> bool:
        """Whether a kernel's package is only partly installed, which can leave it in /boot without an initrd."""
        names = self._package_manager.of_release(release, headers=False)
        return bool(names) and any(state != "installed" for state in self._package_manager.states(names).values())

    def _dkms_module_names(self) -> set[str]:
        return {path.split("/")[4] for path in self.host.glob("/var/lib/dkms/*/*/source")}

    def unbuilt(self, release: str) -> list[str]:
        """Return the DKMS modules that are not installed for a kernel release."""
        modules = self._dkms_module_names()
        if modules:
            status = self.host.run("dkms", "status", "-k", release).stdout
            modules -= set(re.findall(r"^([^/,\s]+)[/,].*: installed", status, re.MULTILINE))
        return sorted(modules)

    def check_packages(self) -> None:
        from ..._machine import secure_boot, ubuntu_pro

        options = self.setting.options
        if not options["packages"]:
            raise RtError(
                "rt_kernel_packages is empty, and no PREEMPT_RT package is known to suit this machine. "
                "Name one there, install one yourself, or set rt_kernel_install: false."
            )
        if not self._package_manager.kernels:
            raise RtError("there is no apt or dnf to install rt_kernel_packages with. Set rt_kernel_install: false.")
        if absent := [name for name in options["packages"] if name[0] == "/" and not self.host.exists(name)]:
            raise RtError(f"rt_kernel_packages={absent[0]!r}: the host has no such file. Copy it there first.")
        if secure_boot.is_enforced(self.host):
            for name in options["packages"]:
                if secure_boot.holds_unsigned_kernel(self.host, name):
                    raise RtError(
                        f"rt_kernel_packages={name!r}: its kernel has no signature, and Secure Boot is on. "
                        "Use the distribution's kernel, or sign yours with a key that this machine trusts."
                    )
        if options["pro"] is not None:
            ubuntu_pro.check(self.host, options["has_token"])
        self.host.require_room("/boot", 100 * 1024)
        self.host.require_room("/usr/lib/modules", 600 * 1024)

    def note_packages(self) -> None:
        """Record the kernels and packages that are present before we install, for a later revert."""
        found = {
            "release": read_kernel(self.host)["release"],
            "releases": installed_releases(self.host),
            "packages": self._installed_kernel_packages(),
        }
        self.record.remember({_BEFORE: (found, boot_id(self.host))})

    def installed_in_this_boot(self) -> bool:
        return _BEFORE in self.record.keys and self.record.written(_BEFORE)[-1] == boot_id(self.host)

    def install_packages(self, release: str | None) -> None:
        """Install the RT kernel's packages. With `release`, complete that partly installed kernel instead."""
        from ..._machine import ubuntu_pro

        options = self.setting.options
        dkms = bool(self._dkms_module_names())
        if release is not None:
            self._package_manager.install(self._package_manager.of_release(release, dkms), options["repository"])
            return
        if options["pro"] is not None and not ubuntu_pro.is_enabled(self.host):
            self.record.remember({_PRO: (False, True)})
            ubuntu_pro.enable(self.host, self.context.attachments.get(PRO_TOKEN, ""), options["pro"])
        self._package_manager.install(options["packages"] + (options["headers"] if dkms else []), options["repository"])

    def install_extras(self, release: str) -> None:
        """Install the packages into which the distribution has moved some of this kernel's drivers."""
        from .repository import find_repository

        options = self.setting.options
        if not options.get("extras"):
            return
        extra = options["extra_repository"] if find_repository(self.host, options["extra_repository"]) else ""
        repository = ",".join(filter(None, (options["repository"], extra)))
        names = [name.format(release=release.removesuffix(options["release_suffix"])) for name in options["extras"]]
        if offered := [name for name in names if self._package_manager.offers(name, repository)]:
            self._package_manager.install(offered, repository)

    def release_before(self) -> str:
        """Return the kernel release that ran before we installed the RT kernel."""
        return str(self.record.original(_BEFORE)["release"])

    def added_releases(self) -> list[str]:
        """Return the RT kernel releases that we installed, or that our packages have pulled in since."""
        if _BEFORE not in self.record.keys:
            return []
        new = [one for one in installed_releases(self.host) if one not in self.record.original(_BEFORE)["releases"]]
        return [release for release in new if built_realtime(self.host, release)]

    def check_removal(self) -> None:
        if _BEFORE not in self.record.keys:
            return
        if not self._package_manager.kernels:
            raise out_of_reach("there is no apt or dnf to remove the RT kernel with", "Install it")
        if self.record.original(_BEFORE)["releases"] and not installed_releases(self.host):
            raise out_of_reach("/boot holds no kernel", "Mount it")

    def remove_packages(self) -> None:
        """Purge the RT kernel packages that we added, and disable the Ubuntu Pro service if we enabled it."""
        if _BEFORE not in self.record.keys:
            return
        named = self.setting.options["packages"] + self.setting.options["headers"]
        releases = tuple(self.added_releases())
        before = set(self.record.original(_BEFORE)["packages"])
        # Older records list no linux-binary or linux-base package. Each came with the linux-image of its name.
        installed = self._installed_kernel_packages()
        new = [name for name in installed if not before & {name, re.sub(_PART, "linux-image-", name)}]
        if ours := [one for one in new if one in named or _RT_NAME.search(one) or one.endswith(releases)]:
            self._package_manager.purge(ours)
        if _PRO in self.record.keys:
            from ..._machine import ubuntu_pro

            ubuntu_pro.disable(self.host)

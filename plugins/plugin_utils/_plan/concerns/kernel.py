"""The PREEMPT_RT kernel, and its updates."""

from __future__ import annotations

import re

from ....module_utils._machine.kernel import version_key
from ....module_utils._settings.boot.kernel_packages import KernelSource
from ....module_utils._settings.loaders.table import LOADERS
from ....module_utils._settings.model import Setting
from ..._options import refuse
from ..distributions import Family, family_of
from ..model import Caution, Concern, Inputs, Planned
from ..resolve.engine import engine_command, needed_paths
from ..resolve.loader import loader_options, no_trial
from ..resolve.next_kernel import next_kernel
from ..settings import own_unit, script, setting

_WHY_UPDATES = "let the RT kernel's updates arrive"
_UPDATE = "quietcore-kernel-update.service"
# The work is done once the waiting has ended, so also where a reboot ends it. The reboot waits for that.
_UPDATE_UNIT = """\
[Unit]
Description=Give a newly installed RT kernel its trial boot
RequiresMountsFor={paths}

[Service]
ExecStart={wait}
ExecStopPost={select}
TimeoutStopSec=600
"""
_START_UPDATE = f"if [ -d /run/systemd/system ]; then systemctl start --no-block {_UPDATE} || true; fi\n"


def _checked_package_names(names: list[str]) -> list[str]:
    for name in names:
        if not re.fullmatch(r"[a-z0-9][\w.+-]*\w|/[\w./+~@%-]+\.(deb|rpm)", name, re.ASCII):
            advice = "Give names such as linux-image-rt-amd64, or full paths of .deb or .rpm files on the host."
            raise refuse("rt_kernel_packages", name, f"this is not a package name. {advice}")
    return list(names)


def _is_raspberry_pi(inputs: Inputs, family: Family) -> bool:
    return bool(family.raspberry_pi_kernel) and inputs.machine["model"].startswith("Raspberry Pi")


def _lacks_a_pi_variant(inputs: Inputs, family: Family) -> bool:
    """Return whether this is a Raspberry Pi for which its distribution's version has no RT kernel."""
    return _is_raspberry_pi(inputs, family) and inputs.machine["distribution_version"] in family.without_raspberry_pi


def _can_boot_distribution_kernel(inputs: Inputs, family: Family, *, release: str, loader: str) -> bool:
    """Return whether this machine can be expected to boot the distribution's RT kernel."""
    machine = inputs.machine
    running = machine["kernel"]["release"]
    runs_a_vendors = not inputs.x86 and running and not re.search(family.own_kernels, running)
    # Where the loader has no list of kernels, a package replaces the only one that is known to boot.
    can_choose = loader in LOADERS and LOADERS[loader].lists_kernels
    return bool(
        (release or not family.flavours or machine["architecture"] in family.flavours)
        and tuple(version_key(machine["distribution_version"])) >= family.since
        and not _lacks_a_pi_variant(inputs, family)
        and (not runs_a_vendors or _is_raspberry_pi(inputs, family))
        and (can_choose or (loader == "raspberry-pi" and family.raspberry_pi_kernel))
    )


def _distribution_kernel_source(inputs: Inputs, family: Family, release: str) -> KernelSource:
    machine = inputs.machine
    is_pi = _is_raspberry_pi(inputs, family)
    names = {
        "release": release.removesuffix(family.release_suffix),
        "flavour": family.flavours.get(machine["architecture"]),
        "major": machine["distribution_version"].partition(".")[0],
        "architecture": machine["architecture"],
    }
    newest = family.raspberry_pi_kernel if is_pi else family.kernel
    headers = family.headers_of_release if release else family.headers
    needs_pro = tuple(version_key(machine["distribution_version"])) < family.free_since
    has_kvm = inputs.kind != "host"
    return KernelSource(
        packages=[(family.kernel_of_release if release else newest).format(**names)],
        headers=[headers.format(**names)] if headers else [],
        repository=family.repository.format(**names),
        pro=("raspi" if is_pi else "") if needs_pro else None,
        extras=[*family.extras, *(family.kvm if has_kvm else ())],
        extra_repository=family.kvm_repository.format(**names) if has_kvm else "",
        release_suffix=family.release_suffix,
    )


def _repositories(source: KernelSource) -> Planned:
    """Yield the settings that switch the RT kernel's repositories on, so that dnf finds its updates."""
    for name in filter(None, dict.fromkeys((source["repository"], source["extra_repository"]))):
        is_optional = name != source["repository"]
        yield setting("repository", name, "on", variable="rt_kernel_install", why=_WHY_UPDATES, is_optional=is_optional)


def _update_hook(inputs: Inputs, loader: str) -> Planned:
    """Yield the hook and the service that give a newly installed RT kernel its trial boot."""
    text = _UPDATE_UNIT.format(
        paths=" ".join(needed_paths(inputs)),
        wait=engine_command(inputs, "await-packages"),
        select=engine_command(inputs, "update-kernel"),
    )
    yield from own_unit(_UPDATE, text, state=None, variable="rt_kernel_install", why=_WHY_UPDATES)
    uses_entry_files = loader in ("bls", "systemd-boot")
    hook = "install.d/99-quietcore.install" if uses_entry_files else "postinst.d/zzz-quietcore"
    yield script(f"/etc/kernel/{hook}", _START_UPDATE, variable="rt_kernel_install", why=_WHY_UPDATES)


def _no_trial_caution(inputs: Inputs) -> Planned:
    """Warn if the next boot starts another kernel without a trial to fall back from."""
    replaced = "" if inputs.boot["chooses_kernel"] else "its package replaces the kernel that boots now"
    reason = no_trial(inputs) or replaced
    if reason and not (next_kernel(inputs).is_the_running_one or inputs.offline):
        yield Caution(
            f"NO WAY BACK: the next boot starts another kernel with no trial, because {reason}. "
            "If that kernel fails, only the host's console can bring it back"
        )


def _ubuntu_pro_caution(inputs: Inputs, source: KernelSource) -> Planned:
    """Warn that installing the kernel attaches the machine to Ubuntu Pro."""
    is_installed = inputs.machine["kernel"]["realtime"] or inputs.boot["realtime"]
    if source["pro"] is not None and inputs.options["rt_kernel_pro_token"] and not (is_installed or inputs.auditing):
        yield Caution(
            "tune attaches this machine to Ubuntu Pro with rt_kernel_pro_token, unless it is attached already. "
            "revert leaves it attached: `pro detach` undoes that"
        )


def _wanted_release(inputs: Inputs, family: Family | None) -> str:
    """Return the kernel release that rt_kernel_version names, with the RT flavour added. Empty means the newest."""
    release = inputs.options["rt_kernel_version"] or ""
    if release and not re.fullmatch(r"\d+\.\d+\.\d+[a-z0-9._+~-]*", release):
        raise refuse("rt_kernel_version", release, "give a release as uname -r prints it, such as 6.1.0-50-rt-amd64.")
    flavour = family and family.flavours.get(inputs.machine["architecture"])
    lacks_flavour = release and flavour and not inputs.options["rt_kernel_packages"] and "rt" not in release
    return f"{release}-{flavour}" if lacks_flavour else release


def _kernel_source(inputs: Inputs, family: Family | None, *, release: str, loader: str) -> KernelSource:
    """Return the packages that bring the RT kernel: the user's own, else the distribution's if they suit, else none."""
    packages = _checked_package_names(inputs.options["rt_kernel_packages"])
    if family and not packages:
        if _can_boot_distribution_kernel(inputs, family, release=release, loader=loader):
            return _distribution_kernel_source(inputs, family, release)
        if _lacks_a_pi_variant(inputs, family) and not (inputs.auditing or inputs.machine["kernel"]["realtime"]):
            advice = "Name your own in rt_kernel_packages, upgrade, or set it to false."
            raise refuse("rt_kernel_install", True, f"this version has no RT kernel for a Raspberry Pi. {advice}")
    return KernelSource(
        packages=packages, headers=[], repository="", pro=None, extras=[], extra_repository="", release_suffix=""
    )


def plan_kernel(inputs: Inputs) -> Planned:
    options = inputs.options
    if not options["rt_kernel_install"]:
        return
    family = family_of(inputs.machine)
    release = _wanted_release(inputs, family)
    repository = options["rt_kernel_repository"]
    if repository and not re.fullmatch(r"\w[\w.:-]*", repository, re.ASCII):
        raise refuse("rt_kernel_repository", repository, "give one id as `dnf repolist --all` prints it.")
    loader = loader_options(inputs)
    source = _kernel_source(inputs, family, release=release, loader=loader["loader"])
    yield from _ubuntu_pro_caution(inputs, source)
    source["repository"] = repository or source["repository"]
    if not release:
        yield from _repositories(source)
    yield Setting(
        kind="kernel",
        target=f"{loader['loader']} default kernel",
        value=release,
        why="let real-time threads pre-empt almost all of the kernel",
        variable="rt_kernel_install",
        options={
            **loader,
            **source,
            "has_token": bool(options["rt_kernel_pro_token"]),
            # Elsewhere, KVM is built into the kernel.
            "runs_guests": inputs.kind == "hypervisor" and inputs.x86,
            "ignored_drivers": sorted(name.replace("-", "_") for name in options["rt_kernel_ignored_drivers"]),
        },
    )
    if loader["loader"] in LOADERS:
        yield from _no_trial_caution(inputs)
        can_choose = inputs.boot["chooses_kernel"] or LOADERS[loader["loader"]].lists_kernels
        if can_choose and inputs.systemd and not release:
            yield from _update_hook(inputs, loader["loader"])


CONCERN = Concern(plan_kernel, roles=("rt_kernel",))

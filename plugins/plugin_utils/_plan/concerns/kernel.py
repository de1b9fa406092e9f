"""The PREEMPT_RT kernel."""

from __future__ import annotations

import re

from ....module_utils._machine.kernel import version_key
from ....module_utils._settings.kernel_packages import KernelSource
from ....module_utils._settings.loaders.detect import LOADERS
from ....module_utils._settings.model import Setting
from ..._options import refuse
from ..distributions import Family, family_of
from ..model import Inputs, Planned
from ..resolve.loader import loader_options


def _own_packages(names: list[str]) -> list[str]:
    for name in names:
        if not re.fullmatch(r"[a-z0-9][\w.+-]*\w|/[\w./+~@%-]+\.(deb|rpm)", name, re.ASCII):
            advice = "Give names such as linux-image-rt-amd64, or full paths of .deb or .rpm files on the host."
            raise refuse("rt_kernel_packages", name, f"this is not a package name. {advice}")
    return list(names)


def _is_raspberry_pi(inputs: Inputs, family: Family) -> bool:
    return bool(family.raspberry_pi_kernel) and inputs.machine["model"].startswith("Raspberry Pi")


def _suits(inputs: Inputs, family: Family, *, release: str, loader: str) -> bool:
    """Whether this machine can be expected to boot the distribution's RT kernel."""
    machine = inputs.machine
    running = machine["kernel"]["release"]
    runs_a_vendors = not inputs.x86 and running and not re.search(family.own_kernels, running)
    # Where the loader has no list of kernels, a package replaces the only one that is known to boot.
    can_choose = loader in LOADERS and LOADERS[loader].lists_kernels
    return bool(
        (release or not family.flavours or machine["architecture"] in family.flavours)
        and tuple(version_key(machine["distribution_version"])) >= family.since
        and (not runs_a_vendors or _is_raspberry_pi(inputs, family))
        and (can_choose or (loader == "raspberry-pi" and family.raspberry_pi_kernel))
    )


def _from_distribution(inputs: Inputs, family: Family, release: str) -> KernelSource:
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
    return KernelSource(
        packages=[(family.kernel_of_release if release else newest).format(**names)],
        headers=[headers.format(**names)] if headers else [],
        repository=family.repository.format(**names),
        pro=("raspi" if is_pi else "") if needs_pro else None,
    )


def plan_kernel(inputs: Inputs) -> Planned:
    options = inputs.options
    machine = inputs.machine
    if not options["rt_kernel_install"]:
        return
    release = options["rt_kernel_version"] or ""
    repository = options["rt_kernel_repository"]
    if release and not re.fullmatch(r"\d+\.\d+\.\d+[a-z0-9._+~-]*", release):
        raise refuse("rt_kernel_version", release, "give a release as uname -r prints it, such as 6.1.0-50-rt-amd64.")
    if repository and not re.fullmatch(r"\w[\w.:-]*", repository, re.ASCII):
        raise refuse("rt_kernel_repository", repository, "give one id as `dnf repolist --all` prints it.")
    family = family_of(machine)
    flavour = family and family.flavours.get(machine["architecture"])
    if release and flavour and not options["rt_kernel_packages"] and "rt" not in release:
        release += f"-{flavour}"
    loader = loader_options(inputs)
    source = KernelSource(packages=_own_packages(options["rt_kernel_packages"]), headers=[], repository="", pro=None)
    if family and not source["packages"] and _suits(inputs, family, release=release, loader=loader["loader"]):
        source = _from_distribution(inputs, family, release)
    source["repository"] = repository or source["repository"]
    yield Setting(
        kind="kernel",
        target=f"{loader['loader']} default kernel",
        value=release,
        why="let real-time threads pre-empt almost all of the kernel",
        variable="rt_kernel_install",
        options={**loader, **source, "has_token": bool(options["rt_kernel_pro_token"])},
    )

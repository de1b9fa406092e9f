"""The kernel that the next boot starts. The plan is for that one, and not for the one that runs."""

from __future__ import annotations

import re
from typing import NamedTuple

from ....module_utils._machine.kernel import version_key
from ....module_utils._settings.loaders.detect import MANUAL
from ..distributions import family_of
from ..model import BaseInputs
from .loader import boot_loader

# Of a kernel that nothing is known about, we expect all that we use.
_NEWEST = "99.0"


class NextKernel(NamedTuple):
    # Such as [6, 1].
    version: list[int]
    is_realtime: bool
    is_the_running_one: bool


def _version_to_install(inputs: BaseInputs) -> str:
    """Guess the Linux version of the RT kernel to be installed. The plan after the installation corrects it."""
    options = inputs.options
    if named := re.search(
        r"\d+\.\d+(?=\.\d)", " ".join([options["rt_kernel_version"] or "", *options["rt_kernel_packages"]])
    ):
        return named[0]
    family = None if options["rt_kernel_packages"] else family_of(inputs.machine)
    return family.linux.get(inputs.machine["distribution_version"].partition(".")[0], _NEWEST) if family else _NEWEST


def next_kernel(inputs: BaseInputs) -> NextKernel:
    """Return the version of the kernel that the next boot starts, and whether it is RT and is the running one."""
    running = inputs.machine["kernel"]
    has_entry = bool(inputs.boot["release"]) and not inputs.machine["container"]
    release = inputs.boot["release"] if has_entry else running["release"] or ""
    is_running = release == (running["release"] or "")
    is_realtime = bool(running["realtime"] if is_running else inputs.boot["realtime"])
    boots = inputs.offline or not inputs.machine["container"]
    installs = inputs.plans_kernel and inputs.options["rt_kernel_install"] and boots
    if installs and (inputs.offline or boot_loader(inputs) != MANUAL):
        wanted = inputs.options["rt_kernel_version"] or ""
        if running["realtime"] and not is_realtime and not wanted:
            return NextKernel(version_key(running["release"] or _NEWEST)[:2], is_realtime=True, is_the_running_one=True)
        if not is_realtime or not release.startswith(wanted):
            return NextKernel(version_key(_version_to_install(inputs)), is_realtime=True, is_the_running_one=False)
    return NextKernel(version_key(release or _NEWEST)[:2], is_realtime=is_realtime, is_the_running_one=is_running)

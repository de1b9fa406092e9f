"""A newer RT kernel from the package manager gets its trial. quietcore-kernel-update.service runs this."""

from __future__ import annotations

import time

from ..._machine import packages
from ..._machine.host import Host
from ..._machine.locking import lock
from ..._settings.boot.rt_kernel import RtKernel
from ..._settings.model import Context
from ..core import converge
from ..core.concerns import BOOT_CONCERNS
from ..core.items import planned_kinds
from ..core.plans import load_plans
from .events import Event, handle
from .planned import trial_loader


def wait_for_packages(host: Host) -> None:
    """Wait for the package manager to finish, since a kernel's hooks run before its initrd and modules are there."""
    while packages.manager(host).is_busy():
        time.sleep(2)


def select_update(host: Host) -> None:
    """Make the next boot start a newly installed real-time kernel, as a trial if the plan asks for one."""
    context = Context(host, "event")
    with lock(host):
        handle(context, Event.KERNELS_CHANGED)
        plans = load_plans(host, BOOT_CONCERNS)
        kernel = next((kind for kind in planned_kinds(context, plans) if isinstance(kind, RtKernel)), None)
        if kernel is None:
            return
        kernel.loader.remove_copied_trial()
        if not (release := kernel.update()):
            return
        if kernel.setting.options["trial"] and trial_loader(host, {}) is None:
            print(f"{release} is not made the default, since this host has no trial boot. Run tune for that.")
            return
    converge.apply(context, plans, rows=[], before_writing=lambda _items: handle(context, Event.WRITING, plans=plans))
    with lock(host):
        handle(context, Event.WRITTEN)
    print(f"the next boot starts {release}")

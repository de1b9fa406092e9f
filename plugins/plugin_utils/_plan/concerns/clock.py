"""A guest's time of day."""

from __future__ import annotations

from ....module_utils._settings.guests.host_clock import DEVICE
from ..._options import refuse
from ..distributions import chrony_of
from ..model import Concern, Inputs, Planned
from ..resolve.chain import without_kvmclock
from ..settings import file, setting, unit

_VARIABLE = "rt_guest_clock"


def plan_clock(inputs: Inputs) -> Planned:
    """Yield the settings that make chrony in a guest take the time from its hypervisor."""
    if inputs.options[_VARIABLE] != "host":
        return
    if not inputs.kvmclock:
        raise without_kvmclock(_VARIABLE)
    if not inputs.systemd:
        raise refuse(_VARIABLE, "host", "it needs systemd. Leave it out, and set chrony up yourself.")
    chrony = chrony_of(inputs.machine)
    why = "take the time from the hypervisor"
    options = {"commands": ["chronyd"], "mib": 20, **({"by_dnf": True} if chrony.by_dnf else {})}
    yield setting("packages", "chrony", ["chrony"], variable=_VARIABLE, why=why, **options)
    yield file("/etc/modules-load.d/quietcore-clock.conf", "ptp_kvm\n", variable=_VARIABLE, why=why)
    wait = f"[Service]\nExecStartPre=-+udevadm settle --exit-if-exists={DEVICE}\n"
    yield file(f"/etc/systemd/system/{chrony.unit}.d/quietcore-clock.conf", wait, variable=_VARIABLE, why=why)
    yield unit(chrony.unit, "enabled", variable=_VARIABLE, why=why)
    yield setting(
        "host_clock", "time of day", "the hypervisor's", variable=_VARIABLE, why=why, file=chrony.file, unit=chrony.unit
    )


CONCERN = Concern(plan_clock, roles=("rt_clock",), needs_engine=False)

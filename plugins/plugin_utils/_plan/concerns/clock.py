"""A guest's time of day."""

from __future__ import annotations

from ....module_utils._settings.guests.host_clock import DEVICE
from ....module_utils._settings.model import Setting
from ..._options import refuse
from ..distributions import chrony_of
from ..model import Inputs, Planned
from ..resolve.chain import without_kvmclock
from ..settings import file, unit

_VARIABLE = "rt_guest_clock"


def plan_clock(inputs: Inputs) -> Planned:
    if inputs.options[_VARIABLE] != "host":
        return
    if not inputs.kvmclock:
        raise without_kvmclock(_VARIABLE)
    if not inputs.systemd:
        raise refuse(_VARIABLE, "host", "it needs systemd. Leave it out, and set chrony up yourself.")
    chrony = chrony_of(inputs.machine)
    why = "take the time from the hypervisor"
    yield Setting(
        kind="packages",
        target="chrony",
        value=["chrony"],
        why=why,
        variable=_VARIABLE,
        options={"commands": ["chronyd"], "mib": 20, **({"by_dnf": True} if chrony.by_dnf else {})},
    )
    yield file("/etc/modules-load.d/quietcore-clock.conf", "ptp_kvm\n", variable=_VARIABLE, why=why)
    wait = f"[Service]\nExecStartPre=-+udevadm settle --exit-if-exists={DEVICE}\n"
    yield file(f"/etc/systemd/system/{chrony.unit}.d/quietcore-clock.conf", wait, variable=_VARIABLE, why=why)
    yield unit(chrony.unit, "enabled", variable=_VARIABLE, why=why)
    yield Setting(
        kind="host_clock",
        target="time of day",
        value="the hypervisor's",
        why=why,
        variable=_VARIABLE,
        options={"file": chrony.file, "unit": chrony.unit},
    )

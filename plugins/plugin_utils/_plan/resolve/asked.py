"""Which settings the inventory asks for by name. Only the others, our own defaults, may be "not applicable"."""

from __future__ import annotations

from dataclasses import replace

from ....module_utils._machine.devices.network import names_of
from ....module_utils._settings.irq.irq_choice import Selector
from ....module_utils._settings.model import Setting
from ..._options import SPECS
from ..model import Inputs

# The kinds whose knob a kernel or a driver can lack.
_KNOBS = (
    *("sysctl", "sysfs", "idle_latency", "hugepages", "thread", "irq_thread", "cpuset_controller"),
    *("ethtool", "steering", "function_flag", "energy_bias", "frequency", "uncore"),
)
# rt_isolated_cpus only gives our defaults their CPUs. The others limit a feature, which is met where it is absent.
_NAME_NO_KNOB = ("rt_isolated_cpus", "rt_power_smt", "rt_scheduler_fair_server", "rt_scheduler_fair_server_runtime_us")


def _has_own_priority(inputs: Inputs, selector: Selector) -> bool:
    """Return whether the inventory gives irq_priority for the traffic class that has these interrupts."""
    device = selector["device"]
    names = set(names_of(device, inputs.interfaces))
    return any(
        one.entry["irq_priority"] is not None and one.queue in (selector["queues"] or [None])
        for link in inputs.links
        if device.partition(" ")[0] == link.name or names.intersection(names_of(link.name, inputs.interfaces))
        for one in link.classes
    )


def _is_asked_for(inputs: Inputs, setting: Setting) -> bool:
    """Return whether the inventory asks for this setting by name, as opposed to its being a default of ours."""
    variable = setting.variable
    if setting.kind not in _KNOBS or variable in _NAME_NO_KNOB or variable not in SPECS:
        return False
    if variable == "rt_power_energy_bias" and setting.kind == "sysfs":
        # That is intel_pstate's floor, which only goes along with the bias.
        return False
    given, default = inputs.options[variable], SPECS[variable].get("default")
    if setting.kind == "thread":
        return setting.target in given and int(given[setting.target]) != (default or {}).get(setting.target)
    if setting.kind == "irq_thread" and variable == "rt_network_interfaces":
        return _has_own_priority(inputs, setting.options["only"])
    return bool((given.lower() if isinstance(given, str) else given) != default)


def mark_asked(inputs: Inputs, settings: list[Setting]) -> list[Setting]:
    """Return the settings, with the option `asked` on each that the inventory names, so a missing knob is an error.

    A container can set nothing of the kernel's, and is there to test the rest, so it gets no marks.
    """
    if inputs.machine["container"]:
        return settings
    return [
        replace(one, options={**one.options, "asked": True}) if _is_asked_for(inputs, one) else one for one in settings
    ]

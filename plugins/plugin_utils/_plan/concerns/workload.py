"""Real-time services, the limits of a group of users, and what is switched off."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ....module_utils._errors import RtError
from ....module_utils._machine.cgroups import SLICE
from ....module_utils._machine.cpus import format_cpus
from ....module_utils._settings.file import HEADER
from ....module_utils._settings.model import Setting
from ..._options import Options, refuse, within
from ..input.cpu_lists import is_word
from ..input.names import unit_name
from ..input.sizes import size_kib
from ..model import Concern, Inputs, Planned, PlannedService
from ..settings import file, setting, unit

_WHY_OFF = "switch off what the inventory lists"
_UNIT_TYPES = (".service", ".socket", ".timer", ".path")
_LIFELINES = re.compile(
    r"(sshd?|dbus.*|networking|NetworkManager|systemd-(networkd|udevd|journald).*|quietcore.*)\.\w+"
)
# The services that another variable decides about.
_OWNED = {
    "irqbalance.service": "rt_irq_balance",
    "ksm.service": "rt_memory_ksm",
    "ksmtuned.service": "rt_memory_ksm",
    "tuned.service": "rt_tuned",
}


def _memlock_kib(variable: str, value: object) -> int | None:
    return None if is_word(value, "unlimited") or is_word(value, "infinity") else size_kib(variable, value)


def _drop_in(inputs: Inputs, name: str, service: PlannedService) -> Setting:
    """Return the systemd drop-in that gives a real-time service its CPUs, priority and limits."""
    where = f"rt_workload_services[{name}]"
    entry = service.entry
    cpus = format_cpus(service.cpus)
    rtprio = service.priority if entry["rtprio"] is None else within(f"{where}.rtprio", entry["rtprio"], low=0, high=98)
    lines = ["[Service]", "CPUAffinity=", f"CPUAffinity={cpus}"]
    if not is_word(entry["memlock"], "keep"):
        memlock = _memlock_kib(f"{where}.memlock", entry["memlock"])
        lines.append(f"LimitMEMLOCK={memlock}K" if memlock else "LimitMEMLOCK=infinity")
    if rtprio:
        lines.append(f"LimitRTPRIO={rtprio}")
    if service.policy:
        lines += [f"CPUSchedulingPolicy={service.policy}", f"CPUSchedulingPriority={service.priority}"]
    if inputs.options["rt_isolation"] in ("cpuset", "kubernetes") and service.cpus & inputs.cpus.isolated:
        lines.append(f"Slice={SLICE}")
    scheduling = f"{service.policy} {service.priority}" if service.policy else ""
    options = {"unit": name, "cpus": cpus, "scheduling": scheduling, "free_threads": entry["free_threads"]}
    options["summary"] = f"CPU {cpus} {scheduling}".strip()
    text = HEADER + "\n".join(lines) + "\n"
    why = "start it on its CPUs, at its priority"
    return setting("service", f"workload {name}", text, variable="rt_workload_services", why=why, **options)


def _limits_file(groups: list[Options]) -> Setting:
    """Return the limits.d file that gives groups of users their rtprio and memlock limits."""
    names = [entry["name"].removeprefix("@") for entry in groups]
    text = ""
    for name, entry in zip(names, groups):
        where = f"rt_workload_groups[{entry['name']}]"
        if not re.fullmatch(r"\w[\w.@-]*", name, re.ASCII):
            raise refuse(f"{where}.name", name, "give the name of a group of users, without spaces.")
        text += f"@{name} - rtprio {within(f'{where}.rtprio', entry['rtprio'], low=0, high=98)}\n"
        text += f"@{name} - memlock {_memlock_kib(f'{where}.memlock', entry['memlock']) or 'unlimited'}\n"
    why = "let these users lock memory and take real-time priorities"
    return file("/etc/security/limits.d/quietcore.conf", text, variable="rt_workload_groups", why=why, groups=names)


def _services_off(inputs: Inputs) -> Iterator[Setting]:
    variable = "rt_workload_services_off"
    for name in (unit_name(variable, one, _UNIT_TYPES) for one in inputs.options[variable]):
        if _LIFELINES.fullmatch(name) or name in inputs.services:
            raise refuse(variable, name, "our own connection or tuning needs it. Take it off this list.")
        if name in _OWNED:
            raise refuse(variable, name, f"{_OWNED[name]} decides that. Take it off this list.")
        yield unit(name, "off", variable=variable, why=_WHY_OFF)


def _drivers_off(inputs: Inputs) -> Iterator[Setting]:
    variable = "rt_workload_drivers_off"
    for given in inputs.options[variable]:
        if not re.fullmatch(r"\w{1,55}", name := given.strip().removesuffix(".ko").replace("-", "_"), re.ASCII):
            raise refuse(variable, given, "this is not a module's name. Write it as lsmod shows it.")
        yield setting("driver", f"driver {name}", name, variable=variable, why=_WHY_OFF, summary="off")


def plan_workload(inputs: Inputs) -> Planned:
    if inputs.services and not inputs.systemd:
        raise RtError("rt_workload_services needs systemd. Start the program with taskset and chrt in your own init.")
    yield from _services_off(inputs)
    yield from _drivers_off(inputs)
    if groups := inputs.options["rt_workload_groups"]:
        yield _limits_file(groups)
    yield from (_drop_in(inputs, name, service) for name, service in inputs.services.items())
    if cpus := format_cpus(inputs.cpus.isolated - inputs.cpus.reserved):
        options = {"cpus": cpus, "isolated": inputs.isolated, "units": list(inputs.services)}
        why = "show who else uses them"
        yield setting(
            "strangers", "strangers on isolated CPUs", "listed", variable="rt_workload_services", why=why, **options
        )
    if inputs.cpus.reserved:
        yield setting(
            "poll_threads",
            "the poll threads of Open vSwitch",
            format_cpus(inputs.cpus.reserved),
            variable="rt_reserved",
            why="prove that DPDK polls on the CPUs that are kept for it",
        )


CONCERN = Concern(plan_workload, roles=("rt_workload",))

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
from ..model import Inputs, Planned, PlannedService
from ..settings import file, unit

_UNIT_TYPES = (".service", ".socket", ".timer", ".path")
_LIFELINES = re.compile(
    r"(sshd?|dbus.*|networking|NetworkManager|systemd-(networkd|udevd|journald).*|quietcore.*)\.\w+"
)
_OWNED = {
    "irqbalance.service": "rt_irq_balance",
    "ksm.service": "rt_memory_ksm",
    "ksmtuned.service": "rt_memory_ksm",
    "tuned.service": "rt_tuned",
}


def _memlock_kib(variable: str, value: object) -> int | None:
    return None if is_word(value, "unlimited") or is_word(value, "infinity") else size_kib(variable, value)


def _drop_in(inputs: Inputs, name: str, service: PlannedService) -> Setting:
    where = f"rt_workload_services[{name}]"
    entry = service.entry
    cpus = format_cpus(service.cpus)
    memlock = _memlock_kib(f"{where}.memlock", entry["memlock"])
    rtprio = service.priority if entry["rtprio"] is None else within(f"{where}.rtprio", entry["rtprio"], low=0, high=98)
    lines = [
        "[Service]",
        "CPUAffinity=",
        f"CPUAffinity={cpus}",
        f"LimitMEMLOCK={f'{memlock}K' if memlock else 'infinity'}",
    ]
    lines += [f"LimitRTPRIO={rtprio}"] if rtprio else []
    lines += (
        [f"CPUSchedulingPolicy={service.policy}", f"CPUSchedulingPriority={service.priority}"] if service.policy else []
    )
    lines += (
        [f"Slice={SLICE}"]
        if inputs.options["rt_isolation"] == "cpuset" and service.cpus <= inputs.cpus.isolated
        else []
    )
    scheduling = f"{service.policy} {service.priority}" if service.policy else ""
    options = {"unit": name, "cpus": cpus, "scheduling": scheduling, "free_threads": entry["free_threads"]}
    text = HEADER + "\n".join(lines) + "\n"
    why = "start it on its CPUs, at its priority"
    return Setting(
        kind="service",
        target=f"workload {name}",
        value=text,
        why=why,
        variable="rt_workload_services",
        options={**options, "summary": f"CPU {cpus} {scheduling}".strip()},
    )


def _group_limits(groups: list[Options]) -> Iterator[str]:
    for entry in groups:
        where = f"rt_workload_groups[{entry['name']}]"
        name = entry["name"].removeprefix("@")
        if not re.fullmatch(r"\w[\w.@-]*", name, re.ASCII):
            raise refuse(f"{where}.name", name, "give the name of a group of users, without spaces.")
        yield f"@{name} - rtprio {within(f'{where}.rtprio', entry['rtprio'], low=0, high=98)}\n"
        yield f"@{name} - memlock {_memlock_kib(f'{where}.memlock', entry['memlock']) or 'unlimited'}\n"


def _switched_off(inputs: Inputs) -> Iterator[Setting]:
    variable = "rt_workload_services_off"
    why = "switch off what the inventory lists"
    for name in (unit_name(variable, one, _UNIT_TYPES) for one in inputs.options[variable]):
        if _LIFELINES.fullmatch(name) or name in inputs.services:
            raise refuse(variable, name, "our own connection or tuning needs it. Take it off this list.")
        if name in _OWNED:
            raise refuse(variable, name, f"{_OWNED[name]} decides that. Take it off this list.")
        yield unit(name, "off", variable=variable, why=why)
    variable = "rt_workload_drivers_off"
    for given in inputs.options[variable]:
        if not re.fullmatch(r"\w{1,55}", name := given.strip().removesuffix(".ko").replace("-", "_"), re.ASCII):
            raise refuse(variable, given, "this is not a module's name. Write it as lsmod shows it.")
        yield Setting(
            kind="driver", target=f"driver {name}", value=name, why=why, variable=variable, options={"summary": "off"}
        )


def plan_workload(inputs: Inputs) -> Planned:
    if inputs.services and not inputs.systemd:
        raise RtError("rt_workload_services needs systemd. Start the program with taskset and chrt in your own init.")
    yield from _switched_off(inputs)
    if limits := "".join(_group_limits(inputs.options["rt_workload_groups"])):
        why = "let these users lock memory and take real-time priorities"
        groups = [entry["name"].removeprefix("@") for entry in inputs.options["rt_workload_groups"]]
        yield file(
            "/etc/security/limits.d/quietcore.conf", limits, variable="rt_workload_groups", why=why, groups=groups
        )
    yield from (_drop_in(inputs, name, service) for name, service in inputs.services.items())
    if cpus := format_cpus(inputs.cpus.isolated - inputs.cpus.reserved):
        options = {"cpus": cpus, "isolated": inputs.isolated, "units": list(inputs.services)}
        why = "show who else uses them"
        yield Setting(
            kind="strangers",
            target="strangers on isolated CPUs",
            value="listed",
            why=why,
            variable="rt_workload_services",
            options=options,
        )
    if inputs.cpus.reserved:
        yield Setting(
            kind="poll_threads",
            target="the poll threads of Open vSwitch",
            value=format_cpus(inputs.cpus.reserved),
            why="prove that DPDK polls on the CPUs that are kept for it",
            variable="rt_reserved",
        )

"""Real-time services, the limits of a group of users, and what is switched off."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from ...module_utils._errors import RtError
from ...module_utils._machine.cgroups import SLICE
from ...module_utils._machine.cpus import format_cpus
from ...module_utils._settings.file import HEADER
from ...module_utils._settings.model import Setting
from .._options import Options, refuse, within
from .inputs import Inputs
from .layout import is_word, read_cpus
from .placement import reserved_cpus
from .scheduler import thread_priorities
from .settings import file, unit
from .sizes import size_kib

IRQ_PRIORITY = 50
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


class Service(NamedTuple):
    cpus: frozenset[int]
    # Empty, and 0, where the program sets its own.
    policy: str
    priority: int
    entry: Options


def unit_name(variable: str, value: object, types: tuple[str, ...] = (".service",)) -> str:
    name = str(value).strip()
    if not re.fullmatch(r"\w[\w:.-]{0,100}(@\w[\w:.-]{0,100})?", name, re.ASCII):
        raise refuse(variable, value, "this is not the name of one service. Write one such as robot or plc@1.service.")
    return name if name.endswith(types) else f"{name}.service"


def _check_starving(inputs: Inputs, where: str, service: Service) -> None:
    priority, entry = service.priority, service.entry
    lowest = min(thread_priorities(inputs).values(), default=1)
    if priority == 99:
        problem = "99 is for the kernel's own threads, which it would starve. Choose from 1 to 98."
    elif priority >= IRQ_PRIORITY and service.cpus >= inputs.cpus.housekeeping:
        problem = (
            f"on all housekeeping CPUs it can starve every IRQ thread. Leave out a CPU, or go below {IRQ_PRIORITY}."
        )
    elif entry["polling"] and priority and not service.cpus <= inputs.cpus.isolated:
        problem = "a service that never sleeps would starve the kernel's threads there. Give it isolated CPUs."
    elif entry["polling"] and priority >= lowest:
        problem = (
            f"a service that never sleeps would starve the kernel's threads, the lowest of which has {lowest}. "
            "Go below that, or raise rt_scheduler_thread_priorities."
        )
    else:
        return
    raise refuse(f"{where}.priority", priority, problem)


def _service(inputs: Inputs, where: str, entry: Options) -> Service:
    cpus, given = frozenset(read_cpus(f"{where}.cpus", entry["cpus"], inputs.cpus.usable)), entry["priority"]
    policy = entry["policy"] or ("fifo" if given is not None else "")
    if (policy in ("fifo", "rr")) != (given is not None):
        raise refuse(f"{where}.policy", policy, "fifo and rr need a priority, and other takes none.")
    service = Service(cpus, policy, 0 if given is None else within(f"{where}.priority", given, 1, 99), entry)
    _check_starving(inputs, where, service)
    if service.priority and inputs.cpus.isolated and (exposed := cpus - inputs.cpus.isolated):
        inputs.warnings.append(
            f"{where} runs on CPU {format_cpus(exposed)}, a housekeeping CPU, beside interrupts and all other work. "
            f"The isolated CPUs are {inputs.isolated}"
        )
    if inputs.options["rt_isolation"] == "cpuset" and cpus & inputs.cpus.isolated and cpus & inputs.cpus.housekeeping:
        raise refuse(
            f"{where}.cpus", entry["cpus"], f"a service is inside the cpuset or outside. Keep to {inputs.isolated}."
        )
    return service


def read_services(inputs: Inputs) -> dict[str, Service]:
    services = {}
    for entry in inputs.options["rt_workload_services"]:
        name = unit_name("rt_workload_services[].name", entry["name"])
        if name in services:
            raise RtError(f"rt_workload_services: {name} is named twice. Keep one entry.")
        services[name] = _service(inputs, f"rt_workload_services[{entry['name']}]", entry)
    return services


def _memlock_kib(variable: str, value: object) -> int | None:
    return None if is_word(value, "unlimited") or is_word(value, "infinity") else size_kib(variable, value)


def _drop_in(inputs: Inputs, name: str, service: Service) -> Setting:
    where, entry, cpus = f"rt_workload_services[{name}]", service.entry, format_cpus(service.cpus)
    if taken := service.cpus & {cpu for guest in inputs.guests for cpu in guest.cpus} & inputs.cpus.isolated:
        raise refuse(f"{where}.cpus", entry["cpus"], f"CPU {format_cpus(taken)} runs a vCPU. Choose another.")
    memlock = _memlock_kib(f"{where}.memlock", entry["memlock"])
    rtprio = service.priority if entry["rtprio"] is None else within(f"{where}.rtprio", entry["rtprio"], 0, 98)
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
    text, why = HEADER + "\n".join(lines) + "\n", "start it on its CPUs, at its priority"
    return Setting(
        "service",
        f"workload {name}",
        text,
        why,
        "rt_workload_services",
        {**options, "summary": f"CPU {cpus} {scheduling}".strip()},
    )


def _group_limits(groups: list[Options]) -> Iterator[str]:
    for entry in groups:
        where, name = f"rt_workload_groups[{entry['name']}]", entry["name"].removeprefix("@")
        if not re.fullmatch(r"\w[\w.@-]*", name, re.ASCII):
            raise refuse(f"{where}.name", name, "give the name of a group of users, without spaces.")
        yield f"@{name} - rtprio {within(f'{where}.rtprio', entry['rtprio'], 0, 98)}\n"
        yield f"@{name} - memlock {_memlock_kib(f'{where}.memlock', entry['memlock']) or 'unlimited'}\n"


def _switched_off(inputs: Inputs) -> Iterator[Setting]:
    variable, why = "rt_workload_services_off", "asked for in the inventory"
    for name in (unit_name(variable, one, _UNIT_TYPES) for one in inputs.options[variable]):
        if _LIFELINES.fullmatch(name) or name in inputs.services:
            raise refuse(variable, name, "our own connection or tuning needs it. Take it off this list.")
        if name in _OWNED:
            raise refuse(variable, name, f"{_OWNED[name]} decides that. Take it off this list.")
        yield unit(name, "off", variable, why)
    variable = "rt_workload_drivers_off"
    for given in inputs.options[variable]:
        if not re.fullmatch(r"\w{1,55}", name := given.strip().removesuffix(".ko").replace("-", "_"), re.ASCII):
            raise refuse(variable, given, "this is not a module's name. Write it as lsmod shows it.")
        yield Setting("driver", f"driver {name}", name, why, variable, {"summary": "off"})


def plan_workload(inputs: Inputs) -> Iterator[Setting]:
    if inputs.services and not inputs.systemd:
        raise RtError("rt_workload_services needs systemd. Start the program with taskset and chrt in your own init.")
    yield from _switched_off(inputs)
    if limits := "".join(_group_limits(inputs.options["rt_workload_groups"])):
        why = "let these users lock memory and take real-time priorities"
        yield file("/etc/security/limits.d/quietcore.conf", limits, "rt_workload_groups", why)
    yield from (_drop_in(inputs, name, service) for name, service in inputs.services.items())
    if watched := format_cpus(inputs.cpus.isolated - reserved_cpus(inputs)):
        options = {"cpus": watched, "isolated": inputs.isolated, "units": list(inputs.services)}
        why = "show who else uses them"
        yield Setting("strangers", "strangers on isolated CPUs", "listed", why, "rt_workload_services", options)

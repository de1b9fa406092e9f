"""Real-time services, and the priorities of the kernel's own threads, below which they have to stay."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from ....module_utils._errors import RtError
from ....module_utils._machine.containers.kubelet import KUBELETS, RUNTIMES
from ....module_utils._machine.cpus import format_cpus
from ..._options import SPECS, Options, refuse, within
from ..input.names import unit_name
from ..model import BaseInputs, Caution, PlannedService

# The kernel's own, for the threads that handle interrupts.
IRQ_PRIORITY = 50


def thread_priorities(inputs: BaseInputs) -> dict[str, int]:
    """Return the FIFO priority for each kernel thread's name: the inventory's over our defaults, without any 0."""
    variable = "rt_scheduler_thread_priorities"
    priorities = {}
    for name, priority in {**SPECS[variable]["default"], **inputs.options[variable]}.items():
        if not re.fullmatch(r"[\w-]+", str(name)) or not re.fullmatch(r"\d\d?", str(priority).strip()):
            problem = "give a thread's name without /CPU, and 1 to 99, or 0 to leave it alone."
            raise refuse(f"{variable}.{name}", priority, problem)
        priorities[str(name)] = int(priority)
    return {name: priority for name, priority in priorities.items() if priority}


def _check_starving(inputs: BaseInputs, where: str, service: PlannedService) -> None:
    """Refuse a service whose priority and CPUs would starve the kernel's own threads."""
    priority = service.priority
    entry = service.entry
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


def _read_service(inputs: BaseInputs, where: str, entry: Options) -> PlannedService:
    """Check one entry of rt_workload_services, and return its CPUs, policy and priority."""
    cpus = frozenset(inputs.cpus.read(f"{where}.cpus", entry["cpus"]))
    given = entry["priority"]
    policy = entry["policy"] or ("fifo" if given is not None else "")
    if (policy in ("fifo", "rr")) != (given is not None):
        raise refuse(f"{where}.policy", policy, "fifo and rr need a priority, and other takes none.")
    priority = 0 if given is None else within(f"{where}.priority", given, low=1, high=99)
    service = PlannedService(cpus=cpus, policy=policy, priority=priority, entry=entry)
    _check_starving(inputs, where, service)
    if inputs.options["rt_isolation"] == "cpuset" and cpus & inputs.cpus.isolated and cpus & inputs.cpus.housekeeping:
        problem = f"a service is inside the cpuset or outside. Keep to {inputs.isolated}."
        raise refuse(f"{where}.cpus", entry["cpus"], problem)
    return service


def read_services(inputs: BaseInputs) -> dict[str, PlannedService]:
    """Check rt_workload_services, and return the services by unit name."""
    services = {}
    for entry in inputs.options["rt_workload_services"]:
        name = unit_name("rt_workload_services[].name", entry["name"])
        if name in services:
            raise RtError(f"rt_workload_services: {name} is named twice. Keep one entry.")
        where = f"rt_workload_services[{entry['name']}]"
        services[name] = _read_service(inputs, where, entry)
        if services[name].priority and name in (*KUBELETS, *RUNTIMES):
            problem = "the daemon itself would get it, and starve other work. Give it to the program in the container."
            raise refuse(f"{where}.priority", entry["priority"], problem)
    return services


def service_cautions(inputs: BaseInputs, services: Mapping[str, PlannedService]) -> Iterator[Caution]:
    """Warn of each real-time service that runs on a housekeeping CPU."""
    for service in services.values():
        if service.priority and inputs.cpus.isolated and (exposed := service.cpus - inputs.cpus.isolated):
            yield Caution(
                f"rt_workload_services[{service.entry['name']}] runs on CPU {format_cpus(exposed)}, a housekeeping "
                f"CPU, beside interrupts and all other work. The isolated CPUs are {inputs.isolated}"
            )

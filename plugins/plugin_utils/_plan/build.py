"""From the variables and the machine to every concern's plan. Pure: nothing is read or written here."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from fnmatch import fnmatchcase

from ...module_utils._domain.summary import Summary
from ...module_utils._engine import protection
from ...module_utils._engine.requests import Message
from ...module_utils._engine.state import CONCERNS, Plan
from ...module_utils._errors import RtError
from ...module_utils._machine.cpus import format_cpus
from ...module_utils._settings.model import Setting
from .._options import Options, refuse
from . import knobs
from .arguments import extra_arguments
from .boot import boot_arguments, plan_boot
from .domain import plan_domain
from .hugepages import plan_hugepages
from .inputs import Inputs
from .irq import plan_irq
from .kernel import plan_kernel
from .kvm import plan_kvm
from .layout import plan_layout
from .memory import plan_memory
from .network import plan_network
from .placement import place_guests
from .power import plan_power
from .runtime import plan_runtime
from .scheduler import plan_scheduler
from .traffic import read_links
from .tuned import plan_tuned
from .workload import plan_workload, read_services

PLANNERS: dict[str, Callable[[Inputs], Iterator[Setting]]] = {
    "tuned": plan_tuned,
    "runtime": plan_runtime,
    "kernel": plan_kernel,
    "boot": plan_boot,
    "power": plan_power,
    "scheduler": plan_scheduler,
    "network": plan_network,
    "irq": plan_irq,
    "memory": plan_memory,
    "hugepages": plan_hugepages,
    "workload": plan_workload,
    "kvm": plan_kvm,
    "domain": plan_domain,
}


@dataclass(frozen=True)
class HostPlan:
    inputs: Inputs
    concerns: dict[str, Plan]
    boot_arguments: list[str]


def with_runtime(concerns: Iterable[str]) -> list[str]:
    """Whatever the kernel forgets needs the engine on the host, and all tuning needs TuneD out of the way."""
    chosen = set(concerns)
    if chosen - {"kernel", "boot", "kvm", "domain"}:
        chosen.add("runtime")
    return [concern for concern in CONCERNS if concern in chosen or (chosen and concern == "tuned")]


def needed_by(concerns: Collection[str], options: Options) -> Iterator[str]:
    """A class's interrupt and a workload's cpuset belong to other concerns, which then come along."""
    classes = [one for link in options["rt_network_interfaces"] for one in link["classes"]]
    if "network" in concerns and any(one["cpus"] is not None or one["workload"] for one in classes):
        yield "irq"
    if "workload" in concerns and options["rt_isolation"] == "cpuset":
        yield "scheduler"


def read_inputs(options: Options, seen: Message, kind: str, sources: Mapping[str, Summary], auditing: bool) -> Inputs:
    smt = options["rt_power_smt"] and not {"nosmt", "nosmt=force"} & set(extra_arguments(options["rt_boot_extra_args"]))
    layout = plan_layout(options["rt_isolated_cpus"], options["rt_housekeeping_cores"], seen["machine"], smt)
    inputs = Inputs(
        options,
        seen["machine"],
        seen["boot"],
        seen["virtualisation"],
        kind,
        layout,
        bool(options["rt_sysroot"]),
        sources,
        auditing=auditing,
    )
    if split := layout.split_cores():
        cores = "; ".join(map(format_cpus, split[:4]))
        inputs.warnings.append(
            f"rt_isolated_cpus splits the SMT core of CPUs {cores}, so housekeeping slows them. Isolate whole cores"
        )
    if options["rt_isolation"] == "cpuset" and (options["rt_domains"] or not inputs.systemd):
        raise refuse("rt_isolation", "cpuset", "it needs systemd, and libvirt's guests cannot enter it. Use boot.")
    inputs.services = read_services(inputs)
    place_guests(inputs)
    inputs.links = read_links(inputs, seen["interfaces"])
    return inputs


def build_plan(inputs: Inputs, concerns: Iterable[str]) -> HostPlan:
    skipped: set[str] = set()
    plans = {concern: _plan_concern(inputs, concern, skipped) for concern in concerns}
    if plans and set(inputs.options["rt_skip"]) - skipped:
        inputs.warnings += _idle_skips(inputs)
    return HostPlan(inputs, plans, boot_arguments(inputs)[0])


def _all_settings(inputs: Inputs, concern: str) -> list[Setting]:
    planned = {setting.id: setting for setting in PLANNERS[concern](inputs)}
    planned.update({knob.id: knob for knob in knobs.users_knobs(inputs.options) if knobs.owner(knob) == concern})
    return list(planned.values())


def _plan_concern(inputs: Inputs, concern: str, used_patterns: set[str]) -> Plan:
    def kept(setting: Setting) -> bool:
        matching = {pattern for pattern in inputs.options["rt_skip"] if fnmatchcase(setting.target, pattern)}
        used_patterns.update(matching)
        return not matching

    settings = list(filter(kept, _all_settings(inputs, concern)))
    settings += filter(kept, knobs.sysctl_file(concern, settings))
    shared = concern in ("tuned", "runtime")
    return Plan(
        machine_kind="" if shared else inputs.kind,
        topology="" if shared else format_cpus(inputs.cpus.usable),
        isolated=inputs.isolated if concern in protection.CONCERNS else None,
        settings=[asdict(setting) for setting in settings],
    )


def _idle_skips(inputs: Inputs) -> list[str]:
    """Not a refusal: one inventory serves machines whose plans differ. Other roles' settings count as matches."""
    targets: list[str] = []
    for concern in PLANNERS:
        with suppress(RtError):
            settings = _all_settings(replace(inputs, warnings=[]), concern)
            targets += [one.target for one in (*settings, *knobs.sysctl_file(concern, settings))]
    warnings = []
    for pattern in inputs.options["rt_skip"]:
        if not any(fnmatchcase(target, pattern) for target in targets):
            close = difflib.get_close_matches(pattern, targets, n=1)
            advice = f"Did you mean {close[0]}?" if close else "Use a name as plan shows it."
            warnings.append(f"rt_skip: {pattern} matches no setting of this host, so nothing is skipped. {advice}")
    return warnings

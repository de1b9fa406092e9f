"""Builds a host's plan by running the planners of its concerns. Pure: nothing is read or written here."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from importlib import import_module

from ...module_utils._engine.core.concerns import CONCERNS as HOST_CONCERNS
from ...module_utils._engine.core.plans import Plan
from ...module_utils._errors import RtError
from ...module_utils._machine.cpus import format_cpus
from ...module_utils._settings.model import Setting
from .._options import Options
from .model import Caution, Concern, Inputs
from .resolve import knobs
from .resolve.asked import mark_asked
from .resolve.command_line import boot_arguments
from .resolve.network.ports import with_label
from .resolve.takeover import takeover_cautions

# The hosts' table gives the names and the order, and each name has its file in concerns/. The metrics file is written
# after a run, and has no planner.
CONCERNS: dict[str, Concern] = {
    name: import_module(f".concerns.{name}", __package__).CONCERN for name in HOST_CONCERNS if name != "metrics"
}
TUNING_ROLES = list(dict.fromkeys(concern.roles[0] for concern in CONCERNS.values() if concern.roles))


@dataclass(frozen=True)
class HostPlan:
    inputs: Inputs
    concerns: dict[str, Plan]
    boot_arguments: list[str]
    cautions: list[Caution]
    # The names of the settings that rt_skip has taken out.
    skipped: list[str]


def with_companions(chosen: Collection[str], options: Options) -> list[str]:
    """Return the chosen concerns and the concerns that they depend on, in the order of applying."""
    # All tuning needs TuneD out of the way.
    needed = {*chosen, "tuned"} if chosen else set()
    classes = [one for link in options["rt_network_interfaces"] for one in link["classes"]]
    if "network" in chosen and any(one["cpus"] is not None or one["workload"] for one in classes):
        needed.add("irq")
    if "workload" in chosen and options["rt_isolation"] == "cpuset":
        needed.add("scheduler")
    if "power" in chosen and not options["rt_power_smt"]:
        needed.add("kubelet")
    if any(CONCERNS[name].needs_engine for name in chosen):
        needed.add("runtime")
    return [name for name in CONCERNS if name in needed]


def build_plan(inputs: Inputs, concerns: Iterable[str]) -> HostPlan:
    """Run the planners of these concerns, and return the host's plan without the settings that rt_skip names."""
    plans = {}
    cautions = list(inputs.cautions)
    every = []
    for concern in concerns:
        planned, its_cautions = _run_planner(inputs, concern)
        settings = mark_asked(inputs, _without_skipped(inputs, planned))
        files = list(knobs.sysctl_file(concern, settings))
        plans[concern] = _as_plan(inputs, concern, settings + _without_skipped(inputs, files))
        cautions += [*its_cautions, *takeover_cautions(inputs, concern, settings)]
        every += planned + files
    if plans and _unmatched_skips(inputs, every):
        cautions += _cautions_on_skips(inputs)
    skipped = [one.target for one in every if _skips_of(inputs, one)]
    return HostPlan(inputs, plans, boot_arguments=boot_arguments(inputs)[0], cautions=cautions, skipped=skipped)


def _run_planner(inputs: Inputs, concern: str) -> tuple[list[Setting], list[Caution]]:
    """Return a concern's settings and cautions. The user's own knobs come last, and replace ours."""
    yielded = list(CONCERNS[concern].planner(inputs))
    yielded += (knob for knob in knobs.users_knobs(inputs.options) if knobs.owner(knob) == concern)
    settings = {one.id: one for one in yielded if isinstance(one, Setting)}
    return list(settings.values()), [one for one in yielded if isinstance(one, Caution)]


def _skips_of(inputs: Inputs, setting: Setting) -> list[str]:
    """Return the patterns of rt_skip that match a setting."""
    return [
        skip
        for skip in inputs.options["rt_skip"]
        if fnmatchcase(setting.target, skip) or fnmatchcase(setting.target, with_label(inputs, skip, setting))
    ]


def _without_skipped(inputs: Inputs, settings: list[Setting]) -> list[Setting]:
    return [one for one in settings if not _skips_of(inputs, one)]


def _as_plan(inputs: Inputs, concern: str, settings: list[Setting]) -> Plan:
    """Return a concern's settings in the form in which the host stores them."""
    is_shared = not CONCERNS[concern].roles
    return Plan(
        machine_kind="" if is_shared else inputs.kind,
        topology="" if is_shared else format_cpus(inputs.cpus.usable),
        isolated=inputs.isolated if HOST_CONCERNS[concern].isolation_rank else None,
        settings=[dict(vars(setting)) for setting in settings],
    )


def _unmatched_skips(inputs: Inputs, settings: list[Setting]) -> list[str]:
    matched = {skip for setting in settings for skip in _skips_of(inputs, setting)}
    return [skip for skip in inputs.options["rt_skip"] if skip not in matched]


def _cautions_on_skips(inputs: Inputs) -> Iterator[Caution]:
    """Warn of each pattern in rt_skip that matches no setting of this host.

    Not a refusal: one inventory serves machines whose plans differ. Other roles' settings count as matches.
    """
    every: list[Setting] = []
    for concern in CONCERNS:
        with suppress(RtError):
            settings, _cautions = _run_planner(inputs, concern)
            every += [*settings, *knobs.sysctl_file(concern, settings)]
    for pattern in _unmatched_skips(inputs, every):
        close = difflib.get_close_matches(pattern, [one.target for one in every], n=1)
        advice = f"Did you mean {close[0].replace('{cpu}', '*')}?" if close else "Use a name as plan -v shows it."
        yield Caution(f"rt_skip: {pattern} matches no setting of this host, so nothing is skipped. {advice}")

"""The steps that check an experiment before anything is written: its candidates, and how each host is measured."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from ....module_utils._engine.core.documents import fingerprint
from ....module_utils._engine.core.rows import Row
from ....module_utils._errors import RtError
from ....module_utils._measure.job import OWN_SLOT
from ....module_utils._measure.tools.table import TOOLS
from ....module_utils._settings.model import UNSUPPORTED
from ..._options import ROLES, SPECS, refuse, validate
from ..._plan.build import TUNING_ROLES, HostPlan
from ..._plan.input.cpu_lists import is_word
from ..._plan.model import Inputs
from ..._plan.resolve.guest import managed_entries
from ..._report.lines import describe
from ..._report.outcome import not_live
from ..._secrets import hide_in_report
from ..._verify.comparison import BASELINE, read_metric
from ..plan import planning
from ..session import inventory
from ..session.scratch import ALL_HOSTS, Design, Participant
from ..session.session import Session
from ..tune import reboots, tuning
from ..verify import prepare

MOST_CANDIDATES = 20
# An experiment's runs are measured to their end, and no limit applies to them.
UNGATED: dict[str, Any] = {
    **dict.fromkeys(("rt_verify_gate", "rt_verify_stop_on_excess", "rt_reboot_verify"), False),
    **dict.fromkeys(("rt_max_latency_us", "rt_verify_limits_us", "rt_verify_percentile_limits_us")),
    **dict.fromkeys(("rt_verify_baseline", "rt_verify_trace")),
    # A job that a failed run has left is never taken for the next run's.
    "rt_verify_cancel": True,
}
_SHARED_TUNING = (
    *("rt_isolated_cpus", "rt_isolation", "rt_housekeeping_cores", "rt_profile", "rt_reserved"),
    *("rt_sysctl", "rt_sysfs", "rt_skip", "rt_tuned"),
)
_TUNING = {*_SHARED_TUNING, *(name for role in TUNING_ROLES for name in ROLES[role]["options"])}
_MEASURING = {name for name in ROLES["rt_verify"]["options"] if name.startswith("rt_verify")} - {"rt_verify_cancel"}
# The kinds of settings that only a boot changes.
_BOOT_KINDS = ("boot", "kernel", "module_option", "systemd_affinity")


def _read_candidates(given: Mapping[Any, Any]) -> dict[str, dict[str, Any]]:
    """Return the candidates of rt_compare by name. Refuse a bad name, and any variable that is no tuning."""
    if len(given) > MOST_CANDIDATES:
        raise RtError(f"rt_compare: it has {len(given)} candidates, and the limit is {MOST_CANDIDATES}.")
    candidates = {}
    for key, variables in given.items():
        name = str(key).strip()
        if isinstance(key, bool):
            raise refuse("rt_compare", key, "YAML read this name as a boolean. Put it in quotes.")
        if not (0 < len(name) <= 60 and name.isprintable()) or name.lower() == BASELINE or name in candidates:
            raise refuse("rt_compare", key, f"give each candidate its own name of 1 to 60 characters, not {BASELINE}.")
        if not isinstance(variables, Mapping) or not variables:
            example = "{ticks: {rt_boot_nohz_full: false}}"
            raise RtError(f"rt_compare.{name}: a candidate is a name with its variables, as in {example}.")
        validate(SPECS, variables, f"rt_compare.{name}.")
        if fixed := [variable for variable in variables if variable not in _TUNING]:
            raise RtError(
                f"rt_compare.{name}.{fixed[0]}: a candidate may change the tuning, but not how the host is measured, "
                "rebooted or reported on. Set this in the inventory, for all runs."
            )
        candidates[name] = dict(variables)
    return candidates


def _with_variables(session: Session, variables: Mapping[str, Any]) -> Session:
    """Return a copy of the session that has the variables of a run of this candidate."""
    copy = replace(session, result={})
    copy.lay_over({**variables, **UNGATED})
    return copy


def _plan(session: Session) -> tuple[HostPlan, dict[str, Any], list[Row]]:
    """Return the settings that apply to the host as a plan, its measuring job, and the rows that are not live."""
    concerns = planning.chosen_concerns(session)
    seen = planning.survey(session, concerns)
    if seen["machine"]["container"]:
        raise RtError("rt_compare: a container cannot be measured. Run compare on the machine itself.")
    plan = planning.make_plan(session, seen, concerns)
    # The host's kinds have objections of their own.
    rows = planning.compare(session, seen, plan)
    absent = {(row["kind"], row["target"]) for row in rows if row["state"] == UNSUPPORTED and not row["conflict"]}
    for part in plan.concerns.values():
        part["settings"] = [one for one in part["settings"] if (one["kind"], one["target"]) not in absent]
    return plan, prepare.plan_job(session, plan.inputs)["job"], not_live(rows)


def _effect_of(plan: HostPlan, kinds: Collection[str] | None = None) -> str:
    """Return a fingerprint of what a plan sets, or of these kinds in it, whichever variables ask for that."""
    settings = [one for part in plan.concerns.values() for one in part["settings"] if not kinds or one["kind"] in kinds]
    effects = ([one["kind"], one["target"], one["value"], {**one["options"], "asked": None}] for one in settings)
    return fingerprint(sorted(map(fingerprint, effects)))


def _cpus_of(job: Mapping[str, Any]) -> list[list[int]]:
    return [one["cpus"] for one in (*job["runs"], *job["loads"].values())]


def _check_host(session: Session) -> None:
    """Refuse a host that is being measured, and variables and tags that keep it from being tuned and measured."""
    for name in ("rt_sysroot", "rt_verify_from", "rt_verify_require_tuning"):
        if (session.options[name] or None) != SPECS[name].get("default"):
            raise refuse(name, session.options[name], "compare tunes and measures the host itself. Unset it.")
    if not all(map(session.selected, (*TUNING_ROLES, "rt_reboot", "rt_verify"))):
        raise RtError("compare tunes and measures the whole host. Run it without --tags and --skip-tags.")
    # Check mode starts no run, and may send no request about a measurement.
    if not (session.check_mode or session.options["rt_verify_cancel"]):
        reply = session.ask("measure", step="wait", slot=OWN_SLOT, seconds=0)
        if "progress" in reply["measurement"] and "experiment_boot" not in reply:
            raise RtError("a measurement is running. Collect it with verify, or end it with -e rt_verify_cancel=true.")
    if session.options["rt_reboot_verify"]:
        # The gate of the last reboot, which returns the host to its inventory.
        tuning.check_later_steps(session, planning.survey(session, []))
    reboots.check_rollout(session)


def _take_part(baseline: Session, owner: str, job: Mapping[str, Any], metric: str, is_measured: bool) -> None:
    """Store a host's part in an experiment. Refuse one that has no CPU to measure, or a tool without the metric."""
    runs = job["runs"] if is_measured else []
    if not all(run["cpus"] for run in runs):
        raise RtError(f"rt_compare: there is nothing to measure: {prepare.ALL_RESERVED}.")
    for tool in (run["tool"] for run in runs):
        if metric != "max" and not (TOOLS[tool].longest_histogram_us or TOOLS[tool].is_round_trip):
            raise refuse("rt_compare_metric", metric, f"the tool {tool} gives only a maximum. Compare by max.")
    variables = {name: baseline.options[name] for name in _TUNING | _MEASURING}
    baseline.scratch.participants[baseline.host] = Participant(
        owner=owner,
        folder=str(baseline.folder),
        seconds=[run["seconds"] for run in runs],
        setup=fingerprint(hide_in_report([str(sorted(variables.items())), job["binaries"]], baseline.secrets)),
    )


def _kernel_of(plan: HostPlan) -> tuple[str, list[str]] | None:
    """Return the release and the packages that the variables name, or None if the kernel is left alone."""
    options = plan.inputs.options
    return (options["rt_kernel_version"] or "", options["rt_kernel_packages"]) if options["rt_kernel_install"] else None


def _require_same_guests(inputs: Inputs, baseline: Inputs) -> None:
    """Refuse a candidate that adds or drops a guest, or changes something of one that the inventory leaves open."""
    entries, its_entries = managed_entries(baseline.options), managed_entries(inputs.options)
    if its_entries.keys() != entries.keys():
        raise RtError("it adds or drops a guest. Its rt_domains must list the same guests as the inventory's.")
    its_guests = {guest.name: guest for guest in inputs.guests}
    for guest in (guest for guest in baseline.guests if guest.name in entries):
        name, own = guest.name, its_guests[guest.name]
        if (guest.auto or own.auto) and (guest.auto, guest.cpus) != (own.auto, own.cpus):
            raise RtError(f"it moves {name}, and auto keeps the CPUs that a guest last had. Name its cpus in both.")
        if entries[name]["autostart"] is None and its_entries[name]["autostart"] is not None:
            raise RtError(f"the autostart that it gives {name} would stay. Remove it, or set one in the inventory too.")


def _require_same_measurement(plan: HostPlan, baseline: HostPlan, moves_the_measurement: bool) -> None:
    """Refuse a candidate that changes what is measured, or that the inventory would not take back."""
    if moves_the_measurement:
        raise RtError(
            "it changes the CPUs that are measured or loaded. "
            "Name CPUs that suit all candidates in rt_verify_cpus and rt_verify_load_cpus."
        )
    _require_same_guests(plan.inputs, baseline.inputs)
    # With no release named, any RT kernel that runs will do, so the host would stay on the other's.
    own, base = _kernel_of(plan), _kernel_of(baseline)
    if own and base and own != base and not (own[0] and base[0]):
        raise RtError("it asks for another kernel. Name both in rt_kernel_version: the inventory's and its own.")
    is_chosen_by_us = is_word(baseline.inputs.options["rt_isolated_cpus"], "auto")
    if is_chosen_by_us and plan.inputs.cpus.isolated != baseline.inputs.cpus.isolated:
        raise RtError("it isolates other CPUs, which auto would then keep. Name the inventory's rt_isolated_cpus.")


def _is_stuck(row: Row) -> bool:
    return row["conflict"] or row["needs"] == "user"


def _refuse_new_conflict(differing: list[Row], of_baseline: list[Row]) -> None:
    """Refuse a candidate that cannot become live, such as for a knob that the machine lacks, or a missing consent."""
    # Another kernel has other knobs.
    if not any(row["kind"] == "kernel" for row in differing):
        known = {row["target"] for row in of_baseline if _is_stuck(row)}
        for row in (row for row in differing if _is_stuck(row) and row["target"] not in known):
            raise RtError(f"{describe(row)}.")


def check(session: Session) -> None:
    """Plan the baseline and each candidate of the host's rt_compare, and store the experiment's design."""
    if "rt_compare" not in session.variables or not session.render("rt_compare"):
        return
    session.scratch.has_experiment[ALL_HOSTS] = True
    candidates = _read_candidates(session.options["rt_compare"])
    metric = read_metric(session.options["rt_compare_metric"])
    _check_host(session)
    guests = [guest for guest in inventory.guests_of(session) if guest in session.run["members"]]
    baseline = _with_variables(session, {})
    plan, job, differing = _plan(baseline)
    _take_part(baseline, session.host, job, metric, is_measured=not guests)
    plans = {BASELINE: plan}
    # Without consent to disrupt, a change to a driver, a link or a VF waits for a boot as well.
    kinds = {*_BOOT_KINDS, *(() if session.options["rt_allow_disruption"] else ["driver"])}
    for name, variables in candidates.items():
        try:
            its_plan, its_job, its_differing = _plan(_with_variables(session, variables))
            _refuse_new_conflict(its_differing, differing)
            _require_same_measurement(its_plan, plan, not guests and _cpus_of(its_job) != _cpus_of(job))
            if same := [other for other in plans if _effect_of(plans[other]) == _effect_of(its_plan)]:
                twin = "the inventory" if same[0] == BASELINE else same[0]
                raise RtError(f"on this host it plans the same as {twin}. Change it, or remove it.")
        except RtError as error:
            raise type(error)(f"rt_compare.{name}: {error}") from error
        plans[name] = its_plan
        kinds.update(row["kind"] for row in (*differing, *its_differing) if row["needs"] == "reboot")
        for caution in (caution for caution in its_plan.cautions if caution not in plan.cautions):
            session.warn(f"{name}: {caution.text}")
    to_change = {row["kind"] for row in differing}
    session.scratch.designs[session.host] = Design(
        candidates=candidates,
        metric=metric,
        guests=guests,
        boots={name: _effect_of(one, kinds) for name, one in plans.items()},
        is_booted=to_change.isdisjoint(kinds),
        changes_domains="domain" in to_change or len({_effect_of(one, ["domain"]) for one in plans.values()}) > 1,
        has_running_guests=bool(plan.inputs.guests or plan.inputs.virtualisation["running"]),
    )


def join(session: Session) -> None:
    """Check that a guest can be measured, if its hypervisor has an experiment."""
    entry = inventory.domain_entry_of(session) if session.machine_kind == "guest" else None
    if not entry or not (design := session.scratch.designs[entry["hypervisor"]]):
        return
    if session.scratch.designs[session.host]:
        raise RtError(f"rt_compare: its hypervisor {entry['hypervisor']} has it too. Set it for one of the two.")
    _check_host(session)
    baseline = _with_variables(session, {})
    _its_plan, job, differing = _plan(baseline)
    needs_reboot = any(row["kind"] in _BOOT_KINDS for row in differing)
    if needs_reboot and not (session.options["rt_allow_reboot"] or session.check_mode):
        raise RtError("rt_compare: this guest's own tuning needs a reboot. Allow that with -e rt_allow_reboot=true.")
    _take_part(baseline, entry["hypervisor"], job, design["metric"], is_measured=True)

"""Read a host, plan it, and compare the two. Nothing here writes on a host."""

from __future__ import annotations

import time

from ....module_utils._engine.core.documents import fingerprint
from ....module_utils._engine.core.rows import Row
from ....module_utils._engine.messages import Description, Reply
from ....module_utils._errors import RtError
from ....module_utils._machine.kernel import join_arguments
from ....module_utils._settings.file import text_diff
from ....module_utils._settings.model import UNKNOWN, Diff, Mode
from ..._options import Options
from ..._plan.build import CONCERNS, HostPlan, build_plan, with_companions
from ..._plan.model import MachineKind
from ..._plan.resolve.inputs import read_inputs
from ..._plan.resolve.loader import has_trial
from ..._report import lines
from ..._report.changes import in_words, name_of, named_variables
from ..._report.latency import machine_map
from ..._report.outcome import note_rows
from ..._secrets import note_secrets
from ..session import inventory
from ..session.session import Session, UnreachableError
from ..session.task import GROUPS
from . import created, holdings, standing

_DOMAIN_KEYS = ("cpus", "emulator_cpus", "realtime_vcpus", "memory_nodes")
NOTHING_CHOSEN = "--tags and --skip-tags leave nothing to do"


def suitable_concerns(session: Session) -> list[str]:
    """Return the concerns that apply to this kind of machine, without companions. Refuse a misplaced rt_domains."""
    hypervisor = session.machine_kind == "hypervisor"
    # One that only an earlier role was given has been dealt with by that role.
    has_domains = session.options["rt_domains"] and "rt_domains" in session.variables
    if has_domains and session.machine_kind == "host":
        raise RtError(
            "rt_domains is set, but this is no hypervisor. "
            "Put it in the group rt_hypervisors, or use the role rt_hypervisor."
        )
    if has_domains and session.machine_kind == "guest" and session.target:
        raise RtError("rt_domains is set, but this host is a guest, which gets no domains. Set it on hypervisors only.")
    groups = session.variables.get("group_names", ())
    if has_domains and session.machine_kind == "guest" and "rt_hypervisors" in groups:
        raise RtError(
            "rt_domains is set, but this host is in rt_guests as well as rt_hypervisors, and a guest gets no domains. "
            "Keep it in one of the two groups."
        )
    hypervisor |= bool(session.options["rt_domains"]) and not session.machine_kind
    return [
        name for name, concern in CONCERNS.items() if concern.roles and (hypervisor or not concern.hypervisors_only)
    ]


def offered_concerns(session: Session) -> list[str]:
    """Return the concerns of the roles that this task names, or else all that suit the machine. Tags are ignored."""
    if not (roles := session.arguments.get("roles")):
        return suitable_concerns(session)
    return [name for name, concern in CONCERNS.items() if set(concern.roles).intersection(roles)]


def chosen_concerns(session: Session) -> list[str]:
    """Return this task's concerns that --tags and --skip-tags select, with the concerns that accompany them."""
    chosen = [name for name in offered_concerns(session) if any(map(session.selected, CONCERNS[name].roles))]
    return with_companions(chosen, session.options)


def _plan_with(session: Session, seen: Description, concerns: list[str], *, options: Options) -> HostPlan:
    """Build the host's plan for these concerns from its description and the given variables."""
    outcome = session.outcome
    stored_kind: MachineKind = next((kind for kind in GROUPS.values() if kind == seen.get("machine_kind")), "host")
    kind = outcome["host"]["machine_kind"] = session.machine_kind or outcome["host"]["machine_kind"] or stored_kind
    entry = inventory.domain_entry_of(session) if kind == "guest" else None
    inputs = read_inputs(
        options,
        seen,
        kind=kind,
        sources=inventory.xml_summaries(session, options),
        entry=entry,
        tuned_guests=inventory.guests_of(session),
        plans_kernel="kernel" in concerns,
        auditing=outcome["action"] in ("audit", "verify"),
    )
    inventory.check_chain(session, inputs, entry)
    plan = build_plan(inputs, concerns)
    note_secrets(plan.concerns.values(), session.secrets)
    return plan


def make_plan(session: Session, seen: Description, concerns: list[str]) -> HostPlan:
    """Build the host's plan, check its guests, and record the CPU layout, the warnings and rt_result."""
    outcome = session.outcome
    holdings.note(session, seen)
    plan = _plan_with(session, seen, concerns, options=session.options)
    if "domain" in concerns and outcome["action"] != "verify":
        outcome["text"]["warnings"] += holdings.check(session, seen) + created.check_edits(session, plan)
    outcome["named"] = named_variables(session.variables, plan)
    outcome["text"]["layout"] = lines.layout_lines(plan)
    outcome["text"]["warnings"] = list(dict.fromkeys(session.warnings + [caution.text for caution in plan.cautions]))
    inputs = plan.inputs
    result = outcome["result"]
    result["isolated_cpus"] = sorted(inputs.cpus.isolated)
    result["housekeeping_cpus"] = sorted(inputs.cpus.housekeeping)
    result["reserved_cpus"] = sorted(inputs.cpus.reserved)
    result["free_cpus"] = sorted(inputs.free_cpus)
    result["domains"] = {guest.name: {key: getattr(guest, key) for key in _DOMAIN_KEYS} for guest in inputs.guests}
    # A later role, which lacks the parameters of rt_boot, does not know better.
    if "boot" in concerns or result["boot_args"] is None:
        result["boot_args"] = _boot_args(plan)
    return plan


def plan_as_tuned(session: Session, seen: Description, concerns: list[str]) -> HostPlan:
    """Build the plan for an audit or a measurement. An earlier role's concerns get the variables that it had."""
    plan = make_plan(session, seen, concerns)
    for run in session.role_runs:
        its_concerns = [name for name in run["concerns"] if name in concerns]
        its_plan = _plan_with(session, seen, its_concerns, options={**session.options, **run["options"]})
        plan.concerns.update(its_plan.concerns)
    return plan


def _boot_args(plan: HostPlan) -> list[str]:
    """Return the plan's kernel arguments, each quoted as on the kernel's command line."""
    return [join_arguments([argument]) for argument in plan.boot_arguments]


def survey(session: Session, concerns: list[str], mode: Mode = "tune", *, wait: bool = False) -> Reply:
    """Ask the host for its description and its drift from its stored plan. `wait` retries while a guest boots."""
    seconds = session.options["rt_domain_boot_timeout"] if wait else 0
    deadline = time.monotonic() + seconds
    if wait:
        session.announce(f"waiting up to {seconds} s for this guest to boot")
    while True:
        try:
            return session.ask("survey", {"mode": mode}, concerns=concerns)
        except UnreachableError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(5)


def is_stored(seen: Reply, plan: HostPlan) -> bool:
    """Return whether the host has already stored exactly this plan."""
    return all(seen["stored"].get(concern) == fingerprint(part) for concern, part in plan.concerns.items())


def stored_rows(seen: Reply, plan: HostPlan) -> list[Row] | None:
    """Return the survey's rows if the host's stored plan is the wanted plan, and otherwise None."""
    current = is_stored(seen, plan)
    return [row for row in seen["rows"] if row["concern"] in plan.concerns] if current and "rows" in seen else None


def compare(session: Session, seen: Reply, plan: HostPlan, *, mode: Mode = "tune") -> list[Row]:
    """Return the rows that compare the host with the plan. Ask the host only if the survey has not given them."""
    rows = stored_rows(seen, plan)
    return list(session.ask("compare", {"mode": mode}, plans=plan.concerns)["rows"]) if rows is None else rows


def public_row(row: Row) -> dict[str, object]:
    """Return the fields of a row that plan.json and audit.json show."""
    keys = ("concern", "kind", "target", "state", "wanted", "stored", "running", "note", "why", "variable")
    return {key: row.get(key) for key in keys}


def finish(session: Session, plan: HostPlan, rows: list[Row], *, changes: list[Row]) -> None:
    """Record the rows in the host's outcome, mark it as checked, write plan.json, and show the changes' diffs."""
    machine = plan.inputs.machine
    result = session.outcome["result"]
    note_rows(session.outcome, rows + standing.container_rows(machine))
    session.outcome["evidence"]["checked"] = True
    document = {
        **{key: result.get(key) for key in ("isolated_cpus", "housekeeping_cpus", "reserved_cpus", "free_cpus")},
        "boot_args": _boot_args(plan),
        "boot_loader": plan.inputs.boot["loader"],
        "trial_boot": has_trial(plan.inputs),
        "distribution": machine["distribution"],
        "kernel": machine["kernel"]["release"] or UNKNOWN,
        "domains": result["domains"],
        "warnings": list(dict.fromkeys(caution.text for caution in plan.cautions)),
        "settings": [public_row(row) for row in rows],
        "machine": machine_map(plan.inputs),
    }
    if not session.experiment_run:
        session.write_report("plan.json", document)
    show_diff(session, changes)


def show_diff(session: Session, changes: list[Row]) -> None:
    """Under --diff, add the diff of each changed setting to the task's result."""
    if session.diff_mode:
        session.result.setdefault("diff", []).extend(row["diff"] or _knob_diff(row) for row in changes)


def _knob_diff(row: Row) -> Diff:
    """Return a one-line diff between a setting's old value and its wanted value."""
    before = row["was"] if row["changed"] else row["running"] or row["stored"]
    after = f"{in_words(row, row['wanted'])}\n"
    return text_diff(name_of(row["target"]), before and f"{in_words(row, before)}\n", after)

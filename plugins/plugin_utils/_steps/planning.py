"""Read a host, plan it, and compare the two. Nothing here writes on a host."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from typing import Any

from ...module_utils._engine.items import Row
from ...module_utils._engine.requests import Message, describe, fingerprint
from ...module_utils._engine.state import CONCERNS
from ...module_utils._errors import RtError
from ...module_utils._machine.host import Dump
from ...module_utils._machine.kernel import join_arguments
from ...module_utils._settings.model import DRIFT, Context, Finding
from .._options import refuse
from .._plan.build import HostPlan, build_plan, needed_by, read_inputs, with_runtime
from .._plan.loader import loader_choice, no_trial
from .._report import lines
from .._report.outcome import note_rows
from . import inventory, standing
from .session import Session, UnreachableError

# A domain cannot start without its huge pages, so either role brings them.
_TAGS = {"kvm": ("rt_domain",), "hugepages": ("rt_memory", "rt_domain")}
_HYPERVISORS_ONLY = ("kvm", "domain")
NOTHING_CHOSEN = "--tags and --skip-tags leave nothing to do"


def suitable_concerns(session: Session) -> list[str]:
    hypervisor = session.machine_kind == "hypervisor"
    if session.options["rt_domains"] and session.machine_kind == "host" and not session.arguments.get("concerns"):
        raise RtError(
            "rt_domains is set, but this is no hypervisor. "
            "Put it in the group rt_hypervisors, or use the role rt_hypervisor."
        )
    groups = session.variables.get("group_names", ())
    if session.options["rt_domains"] and session.machine_kind == "guest" and "rt_hypervisors" in groups:
        raise RtError(
            "rt_domains is set, but this host is in rt_guests as well as rt_hypervisors, and a guest gets no domains. "
            "Keep it in one of the two groups."
        )
    unsuitable = () if hypervisor or (session.options["rt_domains"] and not session.machine_kind) else _HYPERVISORS_ONLY
    return [concern for concern in CONCERNS if concern not in ("metrics", "tuned", "runtime", *unsuitable)]


def tags_of(concern: str) -> tuple[str, ...]:
    return _TAGS.get(concern, (f"rt_{concern}",))


def chosen_concerns(session: Session) -> list[str]:
    offered = session.arguments.get("concerns") or suitable_concerns(session)
    chosen = [concern for concern in offered if any(map(session.selected, tags_of(concern)))]
    return with_runtime([*chosen, *needed_by(chosen, session.options)])


def make_plan(session: Session, seen: Message, concerns: list[str]) -> HostPlan:
    outcome = session.outcome
    kind = session.machine_kind or outcome["machine_kind"] or seen.get("machine_kind") or "host"
    auditing = outcome["action"] in ("audit", "verify")
    inputs = read_inputs(session.options, seen, kind, inventory.xml_summaries(session), auditing)
    inventory.check_chain(session, inputs)
    plan = build_plan(inputs, concerns)
    outcome["machine_kind"], outcome["layout"] = kind, lines.layout_lines(plan)
    outcome["warnings"] = list(dict.fromkeys(outcome["warnings"] + inputs.warnings))
    return plan


def survey(session: Session, concerns: list[str], mode: str = "tune", wait: bool = False) -> Message:
    """`wait` is for a guest that has only just been started."""
    deadline = time.monotonic() + (session.options["rt_domain_boot_timeout"] if wait else 0)
    while True:
        try:
            return session.ask("survey", {"mode": mode}, concerns=concerns)
        except UnreachableError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(5)


def is_stored(seen: Message, plan: HostPlan) -> bool:
    return all(seen["stored"].get(concern) == fingerprint(part) for concern, part in plan.concerns.items())


def stored_rows(seen: Message, plan: HostPlan) -> list[Row] | None:
    """The survey's findings, if the plan that it compared is the wanted one."""
    current = is_stored(seen, plan)
    return [row for row in seen["rows"] if row["concern"] in plan.concerns] if current and "rows" in seen else None


def compare(session: Session, seen: Message, plan: HostPlan, mode: str = "tune") -> list[Row]:
    rows = stored_rows(seen, plan)
    return list(session.ask("compare", {"mode": mode}, plans=plan.concerns)["rows"]) if rows is None else rows


def public_row(row: Row) -> dict[str, Any]:
    return {
        name: row[name]
        for name in ("concern", "target", "state", "wanted", "stored", "running", "note", "why", "variable")
    }


def finish(session: Session, plan: HostPlan, rows: list[Row], changes: list[Row]) -> None:
    note_rows(session.outcome, rows + standing.container_rows({"machine": plan.inputs.machine}))
    session.outcome["checked"] = True
    cpus, machine = plan.inputs.cpus, plan.inputs.machine
    keys = ("cpus", "emulator_cpus", "realtime_vcpus", "memory_nodes")
    document = {
        "isolated_cpus": sorted(cpus.isolated),
        "housekeeping_cpus": sorted(cpus.housekeeping),
        "boot_args": [join_arguments([argument]) for argument in plan.boot_arguments],
        "boot_loader": plan.inputs.boot["loader"],
        "trial_boot": not no_trial(plan.inputs),
        "distribution": machine["distribution"],
        "kernel": machine["kernel"]["release"] or lines.UNKNOWN,
        "domains": {guest.name: {key: getattr(guest, key) for key in keys} for guest in plan.inputs.guests},
        "warnings": plan.inputs.warnings,
        "settings": [public_row(row) for row in rows],
    }
    session.write_report("plan.json", document)
    show_diff(session, changes)


def show_diff(session: Session, changes: list[Row]) -> None:
    if session.diff_mode:
        session.result.setdefault("diff", []).extend(row["diff"] or _knob_diff(row) for row in changes)


def _knob_diff(row: Row) -> dict[str, str]:
    before = row["was"] if row["changed"] else row["running"] or row["stored"]
    return {
        "before_header": row["target"],
        "after_header": row["target"],
        "before": f"{before or ''}\n",
        "after": f"{row['wanted']}\n",
    }


def _offline_rows(plan: HostPlan) -> list[Row]:
    def row(concern: str, setting: Mapping[str, Any]) -> Row:
        value = setting["options"].get("layout") or setting["options"].get("summary") or setting["value"]
        wanted = join_arguments(value) if isinstance(value, list) else str(value) or "the newest installed"
        return {
            **setting,
            **vars(Finding(lines.UNKNOWN, wanted)),
            "concern": concern,
            "reverting": False,
            "changed": False,
        }

    proofs = ("effect", "fair_server", "clocksource", "module_option", "strangers", "systemd_affinity")
    return [
        row(concern, one)
        for concern, part in plan.concerns.items()
        for one in part["settings"]
        if one["kind"] not in proofs
    ]


def _read_dump(sysroot: str, boot: Message) -> Message:
    try:
        seen = describe(Context(Dump(os.path.abspath(sysroot))), with_domains=True, with_interfaces=True, boot=boot)
    except (RtError, ValueError, LookupError) as error:
        raise refuse("rt_sysroot", sysroot, f"{error} Give a folder with a machine's proc/ and sys/.") from error
    seen["machine"]["python"] = "/usr/bin/python3"
    return seen


def plan(session: Session) -> None:
    concerns = chosen_concerns(session)
    if not concerns:
        session.outcome["skipped"] = NOTHING_CHOSEN
        return
    if sysroot := session.options["rt_sysroot"]:
        wanted = make_plan(session, _read_dump(sysroot, loader_choice(session.options)), concerns)
        rows = _offline_rows(wanted)
    elif inventory.is_yet_to_be_created(session):
        session.outcome["skipped"] = "not planned: its domain does not run yet"
        session.outcome["warnings"].append(session.outcome["skipped"])
        return
    else:
        seen = survey(session, concerns)
        wanted = make_plan(session, seen, concerns)
        rows = compare(session, seen, wanted)
        if session.check_mode and session.arguments["do"] == "tune":
            session.result["changed"] = not is_stored(seen, wanted) or any(row["state"] == DRIFT for row in rows)
    session.outcome["action"] = "plan"
    finish(session, wanted, rows, [row for row in rows if row["state"] == DRIFT])

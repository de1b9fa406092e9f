"""The steps that apply what differs from the plan."""

from __future__ import annotations

from contextlib import suppress

from ....module_utils._engine.messages import Reply
from ....module_utils._errors import RtError
from ..._options import refuse
from ..._plan.build import with_companions
from ..._report.outcome import note_rows, waiting_for
from ..._verify.limits import check_given_limits
from ..plan import holdings, planning, preview
from ..session import earlier_roles, inventory
from ..session.session import Session
from ..verify import prepare
from . import trial
from .applying import converge, has_drift
from .guests import restart_stopped_guests, starting_guests_on_failure
from .reboots import check_rollout, decide_kubelet_restart, decide_turn


def tune(session: Session) -> None:
    """Apply the settings that differ, and decide on a reboot. Domains come after that, and after the user's tasks."""
    outcome = session.outcome
    if not session.playbook:
        _remember_variables(session)
    check_rollout(session)
    if session.check_mode:
        preview.tune_in_check_mode(session)
    elif concerns := planning.chosen_concerns(session):
        outcome["action"] = "tune"
        outcome["concerns"] = concerns
        own_tasks = session.task_file("rt_domain_tasks")
        whole = not session.arguments.get("roles")
        if waiting := inventory.awaited_reboot(session):
            outcome["skipped"] = f"not tuned: {waiting}"
            session.warnings.append(outcome["skipped"])
            return
        wait = inventory.require_hypervisor(session, "touched")
        seen = planning.survey(session, concerns, wait=wait)
        # Only our own roles have a second task for this.
        if "domain" in concerns and "__rt_tunes_again" in session.variables and holdings.should_wait(session, seen):
            holdings.note(session, seen)
            session.result["again"] = True
            return
        with starting_guests_on_failure(session, seen):
            check_later_steps(session, seen)
            in_turn = converge(session, later=["domain"], seen=seen, reboot_follows=whole)
        if whole:
            decide_turn(session, in_turn)
        elif "rt_kubelet" in session.arguments["roles"]:
            decide_kubelet_restart(session, in_turn)
        if "domain" in concerns and (own_tasks or outcome["rollout"]["due"] or has_drift(outcome["rows"], later=[])):
            session.result.update(domains=True, own_tasks=own_tasks)
    elif session.selected("rt_reboot") and not session.arguments.get("roles"):
        pending(session)
    else:
        outcome["skipped"] = planning.NOTHING_CHOSEN


def _remember_variables(session: Session) -> None:
    """Store this role's variables for later roles. Even if tags leave it out, a later rt_verify needs them."""
    concerns = with_companions(planning.offered_concerns(session), session.options)
    # Only the latest role for a concern counts.
    earlier = [run for run in session.role_runs if not set(run["concerns"]) <= set(concerns)]
    # A later role looks for files in other folders.
    domains = [
        {**entry, "xml": entry["xml"] and inventory.xml_path(session, entry)} for entry in session.options["rt_domains"]
    ]
    run = earlier_roles.role_run(concerns, {**session.options, "rt_domains": domains}, session.secrets)
    session.scratch.role_runs[session.host] = [*earlier, run]


def check_later_steps(session: Session, seen: Reply) -> None:
    """Check the variables of a measurement later in this run, so that a mistake stops the first write."""
    if session.options["rt_reboot_verify"] or (session.playbook == "site" and session.selected("rt_verify")):
        inputs = planning.make_plan(session, seen, []).inputs
        # Guests that are yet to be created or moved change which CPUs are measured.
        runs = prepare.plan_job(session, inputs, cpus_are_final=not inputs.guests)["job"]["runs"]
        gated = session.options["rt_reboot_verify"] and session.options["rt_verify_gate"]
        if gated and not inputs.guests and not all(run["cpus"] for run in runs):
            raise refuse("rt_reboot_verify", True, f"{prepare.ALL_RESERVED}.")
    elif any(name.endswith("rt_verify") for name in session.variables.get("ansible_play_role_names", ())):
        # That role's own parameters cannot be seen from here, so only what is set is checked.
        check_given_limits(session.options)


def tune_domains(session: Session) -> None:
    """Apply the plan with its libvirt domains. New guests stay off while the host waits for a reboot."""
    host_needs_reboot = any(row["concern"] != "domain" for row in waiting_for(session.outcome["rows"], "reboot"))
    converge(session, later=[], hold_guests=host_needs_reboot)


def pending(session: Session) -> None:
    """Find out from the host's stored plan whether it needs a reboot, and if so make it due for the rollout."""
    if not session.selected("rt_reboot"):
        session.outcome["skipped"] = planning.NOTHING_CHOSEN
        return
    session.outcome["action"] = "reboot"
    session.outcome["concerns"] = []
    check_rollout(session)
    if session.options["rt_reboot_verify"]:
        check_later_steps(session, planning.survey(session, [], "audit"))
    elif session.options["rt_isolated_cpus"] is not None and session.outcome["result"]["isolated_cpus"] is None:
        # Only for rt_result, so a plan that cannot be made keeps no host from its reboot.
        with suppress(RtError):
            planning.make_plan(session, planning.survey(session, [], "audit"), [])
    reply = session.ask("compare", {"mode": "audit"})
    note_rows(session.outcome, reply["rows"])
    trial.clear_stale_timer(session, reply)
    if reply["guests_to_restart"] and not session.check_mode:
        restart_stopped_guests(session, reply["rows"], reboot_follows=True)
    decide_turn(session, reply["in_turn"])
    session.outcome["evidence"]["checked"] = True

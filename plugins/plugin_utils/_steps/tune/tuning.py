"""The steps that apply what differs from the plan."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from ....module_utils._engine.core.rows import Row
from ....module_utils._engine.core.state import BOOTING, Plan
from ....module_utils._engine.messages import ContextFields, Reply
from ....module_utils._errors import RtError
from ....module_utils._settings.boot.kernel_packages import PRO_TOKEN
from ....module_utils._settings.model import DRIFT
from ....module_utils._settings.values import summarise
from ..._options import refuse, within
from ..._plan.build import with_companions
from ..._plan.input.batches import batch_size
from ..._report.outcome import not_live, note_rows, waiting_for
from ..._verify.limits import check_given_limits
from ..plan import holdings, planning
from ..session import earlier_roles, inventory
from ..session.session import Session, UnreachableError
from ..verify import prepare
from . import trial
from .long_steps import announce_long_changes

# Applying can change the machine enough to change the plan, as when libvirt arrives or SMT comes back on.
_ROUNDS = 3
# In a host's folder of reports, from the start of its turn until it is known to be back.
IN_TURN = "in-turn"


def tune(session: Session) -> None:
    """Apply the settings that differ.

    Everything but the domains, which come after the host's reboot and the user's own tasks.
    """
    outcome = session.outcome
    if not session.playbook:
        _remember_variables(session)
    check_rollout(session)
    if session.check_mode:
        planning.plan(session)
    elif concerns := planning.chosen_concerns(session):
        outcome["action"] = "tune"
        outcome["concerns"] = concerns
        own_tasks = session.task_file("rt_domain_tasks")
        whole = not session.arguments.get("roles")
        if waiting := inventory.awaited_reboot(session):
            outcome["skipped"] = f"not tuned: {waiting}"
            outcome["text"]["warnings"].append(outcome["skipped"])
            return
        wait = inventory.require_hypervisor(session, "touched")
        seen = planning.survey(session, concerns, wait=wait)
        # Only our own roles have a second task for this.
        if "domain" in concerns and "__rt_tunes_again" in session.variables and holdings.should_wait(session, seen):
            holdings.note(session, seen)
            session.result["again"] = True
            return
        with starting_guests_on_failure(session, seen):
            _check_later_steps(session, seen)
            in_turn = converge(session, later=["domain"], seen=seen, reboot_follows=whole)
        if whole:
            decide_reboot(session, in_turn)
        if "domain" in concerns and (own_tasks or outcome["rollout"]["due"] or _differs(outcome["rows"], later=[])):
            session.result.update(domains=True, own_tasks=own_tasks)
    elif session.selected("rt_reboot") and not session.arguments.get("roles"):
        pending(session)
    else:
        outcome["skipped"] = planning.NOTHING_CHOSEN


def _remember_variables(session: Session) -> None:
    """Keep this role's variables for the roles after it.

    Also where tags leave this role out: a later rt_verify still has to know its parameters.
    """
    concerns = with_companions(planning.offered_concerns(session), session.options)
    # Only the latest role for a concern counts.
    earlier = [run for run in session.role_runs if not set(run["concerns"]) <= set(concerns)]
    # A later role looks for files in other folders.
    domains = [
        {**entry, "xml": entry["xml"] and inventory.xml_path(session, entry)} for entry in session.options["rt_domains"]
    ]
    run = earlier_roles.role_run(concerns, {**session.options, "rt_domains": domains}, session.secrets)
    session.scratch.put_role_runs(session.host, [*earlier, run])


def _check_later_steps(session: Session, seen: Reply) -> None:
    """Check the variables of a measurement that is still to come.

    What the measuring steps would refuse must stop the first write.
    """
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
    converge(
        session,
        later=[],
        hold_guests=any(row["concern"] != "domain" for row in waiting_for(session.outcome["rows"], "reboot")),
    )


def _differs(rows: list[Row], later: Sequence[str]) -> bool:
    return any(row["state"] == DRIFT and row["concern"] not in later for row in rows)


def converge(
    session: Session,
    later: Sequence[str],
    seen: Reply | None = None,
    hold_guests: bool = False,
    reboot_follows: bool = False,
) -> bool:
    """Plan and apply until the host has its plan. True if the host is still in its turn of an earlier rollout."""
    concerns = session.outcome["concerns"]
    seen = seen or planning.survey(session, concerns)
    # In a rollout, the trial is kept only at the end of the host's turn.
    on_its_own = not session.outcome["rollout"]["rebooted"] and not set(concerns).isdisjoint(BOOTING)
    wanted = planning.make_plan(session, seen, concerns)
    if on_its_own:
        trial.follow(session, seen)
    end_interrupted_turn(session, seen)
    rows = planning.stored_rows(seen, wanted)
    changes = list[Row]()
    if rows is None or _differs(rows, later) or (on_its_own and seen.get("trial") == "held"):
        for attempt in range(_ROUNDS):
            if not attempt:
                announce_long_changes(session, seen, wanted, later=later)
            reply = apply(session, wanted.concerns, changes, later=later, context={"hold_guests": hold_guests})
            applied = wanted
            rows = reply["rows"]
            wanted = planning.make_plan(session, reply, concerns)
            if wanted.concerns == applied.concerns:
                break
        else:
            raise _unsettled(applied.concerns, wanted.concerns)
    elif seen["unconfirmed"] and "network" in concerns:
        confirm_network(session)
    if seen["guests_to_restart"]:
        restart_stopped_guests(session, rows or [], reboot_follows)
    if not changes and not planning.is_stored(seen, wanted):
        session.outcome["changed"].append("the stored plan")
        session.result["changed"] = True
    planning.finish(session, wanted, rows or [], changes=changes)
    if on_its_own and seen.get("trial") == "running" and not seen["in_turn"]:
        trial.keep(session)
    if on_its_own:
        trial.offer_again(session, seen)
    return bool(seen["in_turn"])


def _unsettled(applied: Mapping[str, Plan], wanted: Mapping[str, Plan]) -> RtError:
    """Return the error for a plan that changes each time it is applied, with the settings that still differ."""
    before, after = ([one for plan in plans.values() for one in plan["settings"]] for plans in (applied, wanted))
    moving = summarise(dict.fromkeys(one["target"] for one in before + after if (one in before) != (one in after)))
    return RtError(
        f"the plan has not settled after {_ROUNDS} rounds, since the machine keeps changing: "
        f"{moving or 'its CPUs'} would change again. Run tune again, and if this stays, stop what else changes it."
    )


def apply(
    session: Session,
    plans: Mapping[str, Plan | None],
    changes: list[Row],
    *,
    later: Sequence[str] = (),
    context: ContextFields,
) -> Reply:
    """Have the host apply or revert these plans. What it changes is added to `changes`."""
    attachments = inventory.source_texts(session) if plans.get("domain") and not later else {}
    if plans.get("kernel") and (token := session.options["rt_kernel_pro_token"]):
        attachments[PRO_TOKEN] = token
    try:
        reply = session.try_ask(
            "apply",
            {"attachments": attachments, **context},
            plans=plans,
            later=later,
            undo_seconds=session.options["rt_network_undo_timeout"],
        )
    except UnreachableError as error:
        raise UnreachableError(
            f"{error} {_undone(session)}" if session.options["rt_network_interfaces"] else str(error)
        ) from error
    changes += [row for row in reply.get("rows", []) if row["changed"]]
    note_rows(session.outcome, reply.get("rows", []))
    if changes:
        session.result["changed"] = True
    if "error" in reply:
        failure = RtError(f"{reply['error']} {_undone(session)}" if reply.get("unconfirmed") else reply["error"])
        if session.outcome["action"] == "revert" and session.outcome["host"]["has_libvirt"]:
            with starting_guests_on_failure(session, session.try_ask("guests", step="list")):
                raise failure
        raise failure
    if reply.get("unconfirmed"):
        confirm_network(session)
    return reply


def _undone(session: Session) -> str:
    return f"Any network change of this run undoes itself after {session.options['rt_network_undo_timeout']} s."


def confirm_network(session: Session) -> None:
    """Tell the host to keep a network change.

    That this request arrives is the proof that the change has not cut us off.
    """
    try:
        in_time = session.ask("confirm")["in_time"]
    except UnreachableError as error:
        raise UnreachableError(f"{error} {_undone(session)}") from error
    if not in_time:
        raise RtError(
            f"the network change cut the controller off for {session.options['rt_network_undo_timeout']} s, and was "
            "undone. Fix rt_network_interfaces, or raise rt_network_undo_timeout if the host is only slow."
        )


def _may_reboot(session: Session) -> bool:
    return bool(session.options["rt_allow_reboot"] and session.selected("rt_reboot") and not session.check_mode)


def end_interrupted_turn(session: Session, seen: Reply) -> None:
    """Take the timer off a trial that no play waits for.

    A timer that is left from a reboot which never came would end the next boot, with nobody there to stop it.
    """
    if seen.get("trial_timed") and not session.check_mode:
        trial.clear_deadline(session)
        session.outcome["changed"].append("the timer of an interrupted trial boot")
        session.result["changed"] = True


def restart_stopped_guests(session: Session, rows: list[Row], reboot_follows: bool) -> None:
    """Start the guests that are still down.

    Those that an earlier run shut down. They wait for a reboot that would only shut them down again.
    """
    consent = _may_reboot(session) and session.options["rt_allow_guest_restart"] and not session.is_local
    session.outcome["rollout"]["guests_down"] = True
    if not (reboot_follows and consent and waiting_for(rows, "reboot")):
        is_ready = session.outcome["rollout"]["rebooted"] and all(row["concern"] == "domain" for row in not_live(rows))
        start_guests(session, changing_domains(session, rows) if is_ready else [])


@contextmanager
def starting_guests_on_failure(session: Session, seen: Reply) -> Iterator[None]:
    """Start the guests that an earlier run has left down, even where this run is refused or fails."""
    try:
        yield
    except UnreachableError:
        raise
    except RtError as error:
        if seen.get("guests_to_restart"):
            try:
                session.ask("guests", step="start", changing=[])
            except RtError as second:
                if str(second) not in str(error):
                    raise RtError(f"{error} Also, {second}") from second
        raise


def changing_domains(session: Session, rows: list[Row]) -> list[str]:
    """Those to change while the host's reboot has them shut down.

    None with a gate in the rollout, which measures the isolated CPUs before guests move onto them.
    """
    if session.outcome["action"] != "tune" or session.options["rt_reboot_verify"]:
        return []
    behind = (row for row in not_live(rows) if row["kind"] == "domain" and row["needs"] != "restart")
    return [row["target"].removeprefix("domain ") for row in behind]


def start_guests(session: Session, changing: Sequence[str] = ()) -> None:
    outcome = session.outcome
    if outcome["rollout"]["guests_down"]:
        reply = session.try_ask("guests", step="start", changing=list(changing))
        if "error" in reply:
            # They may all run, with an earlier definition.
            outcome["rollout"]["guests_down"] = session.ask("guests", step="list")["guests_to_restart"]
            if outcome["error"] and reply["error"] not in outcome["error"]:
                outcome["error"] += f" Also, {reply['error']}"
            raise RtError(reply["error"])
        if changes := reply["rows"]:
            note_rows(outcome, outcome["rows"] + changes)
            planning.show_diff(session, changes)
        outcome["rollout"]["guests_down"] = False


def decide_reboot(session: Session, in_turn: bool) -> None:
    """Note whether the host takes part in the rollout.

    A host that an interrupted rollout left in its turn is due again, even with nothing to reboot for.
    """
    outcome = session.outcome
    options = session.options
    allowed = _may_reboot(session)
    needed = bool(waiting_for(outcome["rows"], "reboot"))
    if not in_turn and not session.check_mode:
        (session.folder / IN_TURN).unlink(missing_ok=True)
    if in_turn and not allowed:
        outcome["text"]["warnings"].append(
            "an interrupted rollout may have left it drained. Run again with -e rt_allow_reboot=true"
        )
    if not allowed or not (needed or in_turn):
        return
    if needed and session.is_local:
        outcome["text"]["warnings"].append(
            "not rebooted: this run is on the host itself, as with ansible-pull. Reboot it yourself"
        )
    elif (
        needed
        and outcome["host"]["has_libvirt"]
        and not options["rt_allow_guest_restart"]
        and (running := session.ask("guests", step="list")["running"])
    ):
        outcome["text"]["warnings"].append(
            f"not rebooted under the running domain {', '.join(running)}: "
            "that needs -e rt_allow_guest_restart=true as well"
        )
    else:
        outcome["rollout"]["due"] = True
        outcome["rollout"]["resumed"] = in_turn
        session.result.update(reboot=True)


def pending(session: Session) -> None:
    """Ask the host's own state whether it needs a reboot. No other variable is needed for that."""
    if not session.selected("rt_reboot"):
        session.outcome["skipped"] = planning.NOTHING_CHOSEN
        return
    session.outcome["action"] = "reboot"
    session.outcome["concerns"] = []
    check_rollout(session)
    if session.options["rt_reboot_verify"]:
        _check_later_steps(session, planning.survey(session, [], "audit"))
    elif session.options["rt_isolated_cpus"] is not None and session.outcome["result"]["isolated_cpus"] is None:
        # Only for rt_result, so a plan that cannot be made keeps no host from its reboot.
        with suppress(RtError):
            planning.make_plan(session, planning.survey(session, [], "audit"), [])
    reply = session.ask("compare", {"mode": "audit"})
    note_rows(session.outcome, reply["rows"])
    end_interrupted_turn(session, reply)
    if reply["guests_to_restart"] and not session.check_mode:
        restart_stopped_guests(session, reply["rows"], reboot_follows=True)
    decide_reboot(session, reply["in_turn"])
    session.outcome["evidence"]["checked"] = True


def check_rollout(session: Session) -> None:
    """Check the variables of a rollout.

    The rollout's variables are used late, and a mistake in them must stop the first write.
    """
    options = session.options
    batch_size(options["rt_serial"], 1)
    within("rt_max_reboots", options["rt_max_reboots"] or 0, low=0, high=10**6)
    for variable in ("rt_reboot_drain_tasks", "rt_reboot_undrain_tasks"):
        session.task_file(variable)
    if options["rt_reboot_verify"] and options["rt_verify_from"]:
        raise refuse("rt_verify_from", options["rt_verify_from"], "rt_reboot_verify has to measure. Unset one of them.")
    if _may_reboot(session) and session.strategy.endswith(("free", "host_pinned")):
        raise RtError(
            f"rt_allow_reboot: hosts cannot take turns under the strategy {session.strategy}. "
            "Give this play strategy: linear."
        )

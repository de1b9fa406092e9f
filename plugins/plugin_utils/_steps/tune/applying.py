"""Having a host apply its plan, until the plan no longer changes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ....module_utils._engine.core.concerns import BOOT_CONCERNS
from ....module_utils._engine.core.plans import Plan
from ....module_utils._engine.core.rows import Row
from ....module_utils._engine.messages import ContextFields, Reply
from ....module_utils._errors import RtError
from ....module_utils._settings.boot.kernel_packages import PRO_TOKEN
from ....module_utils._settings.model import DRIFT
from ....module_utils._settings.values import summarise
from ..._plan.build import HostPlan
from ..._report.outcome import note_rows
from ..plan import planning
from ..session import inventory
from ..session.session import Session, UnreachableError
from . import experiment, trial
from .guests import restart_stopped_guests, starting_guests_on_failure

# Applying can change the machine enough to change the plan, as when libvirt arrives or SMT comes back on.
_ROUNDS = 3


def has_drift(rows: list[Row], later: Sequence[str]) -> bool:
    """Return whether any setting has drifted, apart from those of the concerns in `later`."""
    return any(row["state"] == DRIFT and row["concern"] not in later for row in rows)


def converge(
    session: Session,
    later: Sequence[str],
    seen: Reply | None = None,
    hold_guests: bool = False,
    reboot_follows: bool = False,
) -> bool:
    """Plan and apply until the host has its plan. Return whether it is still in its turn of an earlier rollout."""
    concerns = session.outcome["concerns"]
    seen = seen or planning.survey(session, concerns)
    # In a rollout, the trial is kept only at the end of the host's turn.
    on_its_own = not session.outcome["rollout"]["rebooted"] and not set(concerns).isdisjoint(BOOT_CONCERNS)
    wanted = planning.make_plan(session, seen, concerns)
    if on_its_own:
        trial.follow(session, seen)
    trial.clear_stale_timer(session, seen)
    rows = planning.stored_rows(seen, wanted)
    changes = list[Row]()
    if rows is None or has_drift(rows, later) or (on_its_own and seen.get("trial") == "held"):
        if work := dict.fromkeys(_long_changes(session, seen, wanted, later=later)):
            session.announce(f"{'; '.join(work)}. This can take some minutes.")
        for _round in range(_ROUNDS):
            reply = apply(session, wanted.concerns, changes, later=later, context={"hold_guests": hold_guests})
            applied = wanted
            rows = reply["rows"]
            wanted = planning.make_plan(session, reply, concerns)
            if wanted.concerns == applied.concerns:
                break
        else:
            raise _unsettled_error(applied.concerns, wanted.concerns)
    elif seen["unconfirmed"] and "network" in concerns:
        confirm_network(session)
    if seen["guests_to_restart"]:
        restart_stopped_guests(session, rows or [], reboot_follows)
    if not changes and not planning.is_stored(seen, wanted):
        session.note_change("the stored plan")
    planning.finish(session, wanted, rows or [], changes=changes)
    if on_its_own and seen.get("trial") == "running" and not seen["in_turn"]:
        trial.keep(session)
    if on_its_own:
        trial.offer_again(session, seen)
    if "experiment_boot" in seen:
        experiment.follow(session, seen["experiment_boot"])
    return bool(seen["in_turn"])


def _unsettled_error(applied: Mapping[str, Plan], wanted: Mapping[str, Plan]) -> RtError:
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
    undo_seconds = session.options["rt_network_undo_timeout"]
    try:
        reply = session.try_ask(
            "apply", {"attachments": attachments, **context}, plans=plans, later=later, undo_seconds=undo_seconds
        )
    except UnreachableError as error:
        if not session.options["rt_network_interfaces"]:
            raise
        raise UnreachableError(f"{error} {_undo_notice(session)}") from error
    changes += [row for row in reply.get("rows", []) if row["changed"]]
    note_rows(session.outcome, reply.get("rows", []))
    if changes:
        session.result["changed"] = True
    if "error" in reply:
        failure = RtError(f"{reply['error']} {_undo_notice(session)}" if reply.get("unconfirmed") else reply["error"])
        if session.outcome["action"] == "revert" and session.outcome["host"]["has_libvirt"]:
            with starting_guests_on_failure(session, session.try_ask("guests", step="list")):
                raise failure
        raise failure
    if reply.get("unconfirmed"):
        confirm_network(session)
    return reply


def _undo_notice(session: Session) -> str:
    """Return the sentence that says when an unconfirmed network change undoes itself."""
    return f"Any network change of this run undoes itself after {session.options['rt_network_undo_timeout']} s."


def confirm_network(session: Session) -> None:
    """Tell the host to keep a network change. That the request arrives proves that we are not cut off."""
    try:
        in_time = session.ask("confirm")["in_time"]
    except UnreachableError as error:
        raise UnreachableError(f"{error} {_undo_notice(session)}") from error
    if not in_time:
        raise RtError(
            f"the network change cut the controller off for {session.options['rt_network_undo_timeout']} s, and was "
            "undone. Fix rt_network_interfaces, or raise rt_network_undo_timeout if the host is only slow."
        )


def _long_changes(session: Session, seen: Reply, plan: HostPlan, *, later: Sequence[str]) -> Iterator[str]:
    """Yield a phrase for each planned change that can take minutes, such as installing a kernel."""
    settings = [one for concern, part in plan.concerns.items() if concern not in later for one in part["settings"]]
    kernel = seen["machine"]["kernel"]
    virtualisation = seen["virtualisation"]
    for setting in settings:
        if setting["kind"] == "kernel" and not seen["machine"]["container"] and setting["options"]["packages"]:
            if not kernel["realtime"] or setting["value"] not in ("", kernel["release"]):
                yield f"installing {', '.join(setting['options']['packages'])} unless it is there"
        elif setting["kind"] == "packages" and setting["variable"] == "rt_domains" and not seen["libvirt"]:
            yield "installing libvirt and QEMU"
        elif setting["kind"] == "domain":
            name = setting["options"]["guest"]["name"]
            if name not in virtualisation["domains"] and setting["options"]["source"].get("image"):
                yield f"making the disk of {name}"
            elif name in virtualisation["running"] and session.options["rt_allow_guest_restart"]:
                seconds = session.options["rt_domain_shutdown_timeout"]
                yield f"waiting up to {seconds} s for each guest that needs a restart to shut down"

"""The steps that reboot hosts in turn, and stop at the first one that is lost."""

from __future__ import annotations

from contextlib import suppress

from ....module_utils._errors import RtError
from ....module_utils._settings.loaders.base import TRIAL_TIMER
from ....module_utils._settings.model import DRIFT
from ....module_utils._settings.values import summarise
from ..._plan.input.batches import batch_size, plan_batches
from ..._report import lines
from ..._report.files import host_folder, write_text
from ..._report.outcome import kubelet_is_outdated, not_live, note_rows, waiting_for
from ..._report.verdict import fault_of
from ..session.scratch import ALL_HOSTS
from ..session.session import Session
from . import applying, guests, reboots, revert, trial


def queue(session: Session) -> None:
    """Sort the hosts that are due for a reboot into batches, after the batches of earlier plays. Run once."""
    hosts = list(session.variables["ansible_play_batch"])
    options = session.options
    run = session.run
    outcomes = {host: outcome for host in hosts if (outcome := session.scratch.outcomes[host])["rollout"]["due"]}
    earlier = run["batches"]
    # Those that an earlier rollout left in their turn go first, so that one that still fails stops the rest.
    due = sorted(outcomes, key=lambda host: not outcomes[host]["rollout"]["resumed"])
    if options["rt_max_reboots"] is not None:
        rebooting = [host for host in due if reboots.has_reboot_in_turn(outcomes[host])]
        used = sum(session.scratch.outcomes[host]["rollout"]["reboots_begun"] for host in set().union(*earlier))
        over = set(rebooting[max(options["rt_max_reboots"] - used, 0) :])
        due = [host for host in due if host not in over]
    resumed = [host for host in due if outcomes[host]["rollout"]["resumed"]]
    batches = plan_batches(resumed, due[len(resumed) :], batch_size(options["rt_serial"], len(hosts)))
    turns = {host: len(earlier) + turn for turn, batch in enumerate(batches) for host in batch}
    session.scratch.run[ALL_HOSTS] = {**run, "batches": earlier + batches, "turns": turns}
    session.result.update(turns=turns, resumed=resumed)


def _missing_hosts(session: Session) -> set[str]:
    """Return the hosts of this run that cannot be reached, or that Ansible has dropped."""
    playing = session.variables.get("ansible_play_hosts_all", [])
    dropped = set(playing).difference(session.variables.get("ansible_play_hosts", playing))
    hosts = {*session.run["members"], *playing}
    return dropped.union(host for host in hosts if session.scratch.outcomes[host]["unreachable"])


def line_up(session: Session) -> None:
    """Record which hosts reboot before this host, and refuse its reboot if an earlier host was lost.

    A host that is lost in its turn cannot say so to the next run. So the hosts behind it remember, as do the reports.
    """
    outcome = session.outcome
    run = session.run
    turn = run["turns"].get(session.host)
    missing = _missing_hosts(session)
    ahead = [host for batch in run["batches"][:turn] for host in batch if host != session.host]
    lost = {host for host in missing if (host_folder(session.report_dir, host) / reboots.IN_TURN).exists()}
    if ahead or missing:
        lost |= missing.intersection(session.ask("turn", step="line_up", ahead=ahead)["ahead_before"])
    if turn is None:
        outcome["rollout"]["due"] = False
        session.warnings.append("not rebooted: this run has reached rt_max_reboots. Run again to go on")
        guests.start_guests(session)
    elif lost and (reboots.has_reboot_in_turn(outcome) or kubelet_is_outdated(outcome["rows"])):
        outcome["rollout"].update({"due": False, "held_back": True})
        guests.start_guests(session)
        raise RtError(
            f"not rebooted, because {summarise(sorted(lost))} went before it in a rollout, and cannot be reached. "
            "Bring that host back, or go on without it by --limit."
        )


def take_turn(session: Session) -> None:
    """Begin the host's turn in the rollout, unless the batch before has failed or its boot configuration is wrong."""
    run = session.run
    outcome = session.outcome
    options = session.options
    turn = run["turns"][session.host]
    outcome["rollout"]["due"] = False
    before = run["batches"][turn - 1] if turn else []
    if not all(turn - 1 in session.scratch.outcomes[host]["rollout"]["turns_ended"] for host in before):
        outcome["rollout"]["held_back"] = True
        raise RtError("not rebooted, because a host before it failed in its turn. Fix that one, and run again.")
    reboot = reboots.has_reboot_in_turn(outcome)
    restart = not reboot and kubelet_is_outdated(outcome["rows"])
    will_be_live = reboot or not waiting_for(outcome["rows"], "reboot")
    if reboot:
        _check_bootable(session)
    session.result.update(
        reboot=reboot,
        restart_kubelet=restart,
        drain=session.task_file("rt_reboot_drain_tasks") if reboot or restart else "",
        undrain=session.task_file("rt_reboot_undrain_tasks"),
        verify=options["rt_reboot_verify"] and outcome["action"] != "revert" and will_be_live,
    )
    outcome["rollout"].update({"in_turn": True, "verify_is_gate": True})
    outcome["rollout"]["reboots_begun"] += reboot
    write_text(session.folder / reboots.IN_TURN, "")
    if _has_more_than_a_reboot(session):
        session.ask("turn", step="begin")


def _has_more_than_a_reboot(session: Session) -> bool:
    """Return whether a turn also has drain tasks, undrain tasks or a latency gate."""
    return any(session.options[f"rt_reboot_{name}"] for name in ("drain_tasks", "undrain_tasks", "verify"))


def _check_bootable(session: Session) -> None:
    """Refuse to reboot if the kernel or boot settings differ from the stored plan, whatever this run's concerns."""
    rows = [row for row in session.ask("compare", {"mode": "audit"})["rows"] if row["concern"] in ("kernel", "boot")]
    if broken := [row for row in rows if row["state"] == DRIFT and not row["reverting"]]:
        raise RtError(
            "not rebooted, because the boot configuration is not as planned: "
            f"{lines.describe(broken[0])}. Run tune first."
        )


def before_reboot(session: Session) -> None:
    """Shut the guests down, set a trial boot's deadline, and return the options for Ansible's reboot task."""
    turn = session.outcome["rollout"]
    options = session.options
    if session.outcome["host"]["has_libvirt"]:
        session.announce(f"waiting up to {options['rt_domain_shutdown_timeout']} s for its guests to shut down")
        changing = guests.changing_domains(session, session.outcome["rows"])
        turn["guests_down"] = session.ask("guests", step="stop", changing=changing)["guests_to_restart"]
    reply = session.ask("trial", step="set_deadline", seconds=options["rt_reboot_timeout"])
    commands = reply["reboot_commands"]
    turn["on_trial"] = reply.get("trial") == "staged"
    # A trial that fails takes the time that it is given, and two boots.
    timeout = options["rt_reboot_timeout"] * (3 if turn["on_trial"] else 1)
    session.result.update(
        timeout=timeout,
        boot_id_command=commands["read_boot_id"],
        # Ansible ends a task for a whole batch before it starts the next. So the reboot itself stops each host's timer.
        arrival_command=f"{commands['systemctl']} stop {TRIAL_TIMER} || true" if turn["on_trial"] else "whoami",
        **({"reboot_command": commands["reboot"]} if commands["reboot"] else {}),
    )
    is_other_kernel = any(row["kind"] == "kernel" for row in waiting_for(session.outcome["rows"], "reboot"))
    if is_other_kernel and not turn["on_trial"] and session.outcome["action"] != "revert":
        session.announce("NO WAY BACK: it gets another kernel with no trial boot. If that fails, you need its console")
    session.announce(
        f"rebooting{' on trial' if turn['on_trial'] else ''}, and waiting up to {timeout} s for it to return"
    )


def _look_again(session: Session) -> None:
    """Apply, revert or compare the host's plan again, as this run did before the host's turn."""
    if session.outcome["action"] == "revert":
        revert.put_back(session)
    elif session.outcome["concerns"]:
        applying.converge(session, later=["domain"])
    else:
        note_rows(session.outcome, session.ask("compare", {"mode": "audit"})["rows"])


def restart_kubelet(session: Session) -> None:
    """Restart the host's kubelet. If it does not come up, it gets its previous configuration, and the host fails."""
    session.announce("restarting its kubelet, and waiting until that is healthy")
    session.note_change("the kubelet's restart")
    session.ask("kubelet")
    _look_again(session)


def after_reboot(session: Session) -> None:
    """Apply the plan again after the reboot, fail if the tuning is still not live, and start the guests.

    A new kernel has other knobs, so the host is planned again. No second reboot would fix what is still pending.
    """
    outcome = session.outcome
    outcome["rollout"]["rebooted"] = True
    try:
        if tried := outcome["rollout"]["on_trial"]:
            trial.arrive(session)
        if outcome["host"]["has_kubelet"]:
            session.ask("kubelet")
        _look_again(session)
        # The plan for this boot can differ, as when SMT has come back on.
        if kubelet_is_outdated(outcome["rows"]):
            restart_kubelet(session)
        faults = [row for row in not_live(outcome["rows"]) if row["concern"] != "domain"]
        stuck = [row for row in faults if row["needs"] == "reboot" or (row["kind"] == "effect" and row["conflict"])]
        if stuck:
            raise RtError(
                f"still not live after the reboot: {'; '.join(map(lines.describe, stuck))}. It is not rebooted again."
                + (" This was a trial, so its next boot returns to the old entry." if tried else "")
            )
    finally:
        # The guests come back even where the tuning did not.
        guests.start_guests(session)


def end_turn(session: Session) -> None:
    """End the host's turn in the rollout: keep its trial boot, and let the next batch begin."""
    turn = session.outcome["rollout"]
    if turn["on_trial"] or turn["resumed"]:
        trial.keep(session)
    if _has_more_than_a_reboot(session) or turn["resumed"]:
        session.ask("turn", step="end")
    turn.update({"in_turn": False, "verify_is_gate": False})
    session.outcome["rollout"]["turns_ended"].append(session.run["turns"][session.host])
    (session.folder / reboots.IN_TURN).unlink(missing_ok=True)


def abort_turn(session: Session) -> None:
    """After a failure in a host's turn, cancel its trial's deadline, start its guests again, and fail the host."""
    outcome = session.outcome
    outcome["error"] = outcome["error"] or session.rescued_failure()
    with suppress(RtError):
        if outcome["rollout"]["on_trial"] and not outcome["rollout"]["rebooted"]:
            session.ask("trial", step="clear_deadline")
    with suppress(RtError):
        guests.start_guests(session)
    session.fail(fault_of(outcome))

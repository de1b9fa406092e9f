"""The steps around each run of an experiment, and at its end. The real tune and verify come between them."""

from __future__ import annotations

from typing import cast

from ....module_utils._errors import RtError
from ..._report.files import now
from ..._report.outcome import new_outcome, not_live
from ..._report.verdict import fault_of
from ..._verify.comparison import BASELINE, verdict_lines
from ..session.scratch import ALL_HOSTS, Design, Experiment, ExperimentRun
from ..session.session import Session
from . import record
from .candidates import UNGATED
from .schedule import is_by_boot


def _experiment_of(session: Session) -> tuple[str, Design, Experiment]:
    """Return the host whose rt_compare this host takes part in, with that experiment's design and state."""
    owner = session.scratch.participants[session.host]["owner"]
    return owner, cast("Design", session.scratch.designs[owner]), cast("Experiment", session.scratch.experiments[owner])


def _start_afresh(session: Session) -> None:
    """Forget the last run's outcome and rollout, and tell the next tasks when this host is tuned."""
    session.outcome.update({**new_outcome(), "host": session.outcome["host"]})
    session.scratch.measurements[session.host] = {}
    # Every host writes the same here.
    session.scratch.run[ALL_HOSTS] = {**session.run, "batches": [], "turns": {}}
    session.scratch.domain_entries[ALL_HOSTS] = None
    session.result["tune_as"] = "guest" if session.machine_kind == "guest" else "host"


def switch(session: Session) -> None:
    """Lay the next run's candidate over the host's variables, if a run is left."""
    owner, design, experiment = _experiment_of(session)
    session.scratch.experiment_runs[session.host] = None
    remaining = record.remaining_runs(experiment)
    if experiment["stopped"] or not remaining or owner not in session.variables.get("ansible_play_hosts", [owner]):
        return
    turn, name = remaining[0]
    is_owner = owner == session.host
    _start_afresh(session)
    session.scratch.experiment_runs[session.host] = ExperimentRun(
        round=turn,
        name=name,
        variables={**(design["candidates"].get(name, {}) if is_owner else {}), **UNGATED},
        metric=design["metric"],
        used_boots=record.boots_of(experiment, name) if is_owner and is_by_boot(design) else [],
        boot_id="",
        figures={},
    )
    session.result["measure"] = session.host in experiment["runs"]
    if is_owner:
        session.announce(f"round {turn} of {experiment['rounds']}: {name}. {len(remaining)} run(s) to go")


def _figures_of(session: Session, host: str, run: ExperimentRun) -> dict[str, float]:
    """Return the figures that a host has measured in this run, if any. A host that Ansible dropped has older ones."""
    its_run = session.scratch.experiment_runs[host]
    return its_run["figures"] if its_run and (its_run["round"], its_run["name"]) == (run["round"], run["name"]) else {}


def note_run(session: Session) -> None:
    """Add the run's figures, or its candidate's failure, to the experiment and to comparison.json."""
    owner, design, experiment = _experiment_of(session)
    if owner != session.host or not (run := session.experiment_run):
        return
    outcomes = {host: session.scratch.outcomes[host] for host in (owner, *design["guests"])}
    figures = {host: _figures_of(session, host, run) for host in experiment["runs"]}
    faults = [f"{host}: " * (host != owner) + fault for host, one in outcomes.items() if (fault := fault_of(one))]
    faults += [f"{host} was not measured" for host in figures if not figures[host]]
    faults += ["the host was not rebooted for this run"] if run["boot_id"] in run["used_boots"] else []
    name = run["name"]
    if not faults:
        for host, runs in experiment["runs"].items():
            entry = {"round": run["round"], "name": name, "boot_id": run["boot_id"], "time": now()}
            runs.append({**entry, "figures": figures[host]})
            session.say(f"{host}: {name}: {', '.join(f'{one} {us:g} us' for one, us in figures[host].items())}")
    elif any(one["rollout"]["held_back"] for one in outcomes.values()):
        session.announce(f"{name} is tried again: {faults[0]}")
    elif session.outcome["unreachable"]:
        experiment["stopped"] = f"it was lost during {name}: {faults[0]}"
    else:
        session.announce(f"{name} failed: {faults[0]}")
        experiment["failures"][name] = faults[0]
        experiment["stopped"] = f"the baseline failed: {faults[0]}" if name == BASELINE else ""
    try:
        for host in experiment["runs"]:
            record.write(session, experiment, host)
    except (RtError, OSError) as error:
        # A failed task would leave the host on its candidate.
        experiment["stopped"] = str(error)
    session.scratch.experiments[owner] = experiment


def restore(session: Session) -> None:
    """Give the host its inventory's variables again, for the last tune."""
    session.scratch.experiment_runs[session.host] = None
    _start_afresh(session)
    session.announce("returning to the inventory")


def conclude(session: Session) -> None:
    """Give the verdicts. Fail a host that is not back on its inventory, or whose experiment lacks any run."""
    _owner, _design, experiment = _experiment_of(session)
    outcome = session.outcome
    finished = not record.remaining_runs(experiment) and BASELINE not in experiment["failures"]
    problems = [f"{name} failed: {why}" for name, why in experiment["failures"].items() if name != BASELINE]
    if not finished:
        why = experiment["stopped"] or "other hosts have kept it from its reboots"
        problems.insert(0, f"the experiment is unfinished, and the next compare goes on with it: {why}")
    waiting = [row for row in not_live(outcome["rows"]) if row["needs"] in ("reboot", "restart")]
    if fault := fault_of(outcome) or (waiting and f"{waiting[0]['target']} waits for a {waiting[0]['needs']}"):
        problems.insert(0, f"it is NOT back on its inventory, and needs tune: {fault}")
    if session.host in experiment["runs"]:
        outcome["text"]["comparison"] = verdict_lines(record.write(session, experiment, session.host, finished))
    if problems:
        raise RtError(". Also, ".join(problem.rstrip(".") for problem in problems) + ".")

"""The steps that begin an experiment: its rounds, its cost, the consents that it needs, and the hosts' marks."""

from __future__ import annotations

import random
from collections.abc import Iterator

from ....module_utils._engine.core.documents import fingerprint
from ....module_utils._errors import RtError
from ..._options import refuse, within
from ..._secrets import hide_in_report
from ..._verify.comparison import BASELINE, MOST_ROUNDS, least_rounds
from ..session.scratch import ALL_HOSTS, Design, Experiment
from ..session.session import Session
from . import record

_USUAL_ROUNDS = 5
_MOST_SEED = 2**32 - 1
# Only for the estimate.
_TUNE_SECONDS, _REBOOT_SECONDS = 20, 180
# A run is tried again where another host's failure has stopped the rollout.
_SPARE_ATTEMPTS = 10


def _rounds(session: Session, candidates: int, measurements: int) -> int:
    """Return the number of rounds, and refuse so few that no result could be told from luck."""
    least = least_rounds(candidates, measurements)
    if (given := session.options["rt_compare_rounds"]) is None:
        return max(least, _USUAL_ROUNDS)
    if given < least:
        what = f"{candidates} candidate(s) and {measurements} measurement(s) in a run"
        raise refuse("rt_compare_rounds", given, f"too few to show anything with {what}. Give at least {least}.")
    return int(within("rt_compare_rounds", given, low=least, high=MOST_ROUNDS))


def is_by_boot(design: Design) -> bool:
    """Return whether a candidate needs another boot than the baseline, so that each run needs a boot of its own."""
    return len(set(design["boots"].values())) > 1


def _count_reboots(design: Design, names: list[str], is_resumed: bool) -> int:
    """Return the most reboots that these runs take, with the return to the inventory."""
    boots = design["boots"]
    is_known = design["is_booted"] and not (is_resumed and is_by_boot(design))
    running = boots[BASELINE] if is_known else ""
    count, measured = 0, set[str]()
    for name in names:
        if boots[name] != running or (is_by_boot(design) and name in measured):
            count, running, measured = count + 1, boots[name], set()
        measured.add(name)
    return count + (running != boots[BASELINE])


def _in_words(seconds: int) -> str:
    hours, minutes = divmod(-(-seconds // 60), 60)
    return f"{seconds} s" if seconds < 120 else f"{hours} h {minutes} min".removeprefix("0 h ")


def _missing_consents(session: Session, design: Design, reboots: int) -> Iterator[str]:
    """Yield a sentence for each thing that would stop the experiment half way."""
    options = session.options
    if reboots and not options["rt_allow_reboot"]:
        yield f"it takes up to {reboots} reboot(s). Allow that with -e rt_allow_reboot=true."
    if reboots and session.is_local:
        yield "it takes reboots, and this run is on the host itself. Run it from another machine."
    restarts = design["changes_domains"] or (reboots and design["has_running_guests"])
    if restarts and not options["rt_allow_guest_restart"]:
        yield "it restarts guests. Allow that with -e rt_allow_guest_restart=true."
    if reboots and (most := options["rt_max_reboots"]) is not None:
        designs = filter(None, (session.scratch.designs[host] for host in session.run["members"]))
        if (hosts := sum(is_by_boot(one) or not one["is_booted"] for one in designs)) > most:
            yield f"it reboots {hosts} host(s), and rt_max_reboots is {most}. Raise that, or use --limit."


def schedule(session: Session) -> None:
    """Say what the host's experiment will cost and, outside check mode, begin it or go on from its finished runs."""
    if not session.scratch.has_experiment[ALL_HOSTS]:
        raise RtError(
            "no host of this run has rt_compare. Give it a candidate, as {ticks: {rt_boot_nohz_full: false}}."
        )
    if not (design := session.scratch.designs[session.host]):
        return
    if unfit := [guest for guest in design["guests"] if session.scratch.outcomes[guest]["error"]]:
        raise RtError(f"rt_compare: its guest {unfit[0]} cannot be measured. Fix that, or leave it out with --limit.")
    parts = {host: session.scratch.participants[host] for host in (session.host, *design["guests"])}
    # A vault's values stay out of the reports, also as a fingerprint.
    shown = {name: hide_in_report(variables, session.secrets) for name, variables in design["candidates"].items()}
    seed = session.options["rt_compare_seed"]
    experiment = Experiment(
        setup=fingerprint([shown, design["metric"], {host: part["setup"] for host, part in parts.items()}]),
        seed=random.randint(0, _MOST_SEED) if seed is None else within("rt_compare_seed", seed, 0, _MOST_SEED),
        rounds=_rounds(session, len(shown), max(len(part["seconds"]) for part in parts.values())),
        metric=design["metric"],
        candidates=shown,
        failures={},
        runs={host: [] for host in design["guests"] or [session.host]},
        stopped="",
    )
    is_resumed = record.resume(session, experiment)
    names = [name for _round, name in record.remaining_runs(experiment)]
    reboots = _count_reboots(design, names, is_resumed)
    measuring = len(names) * max(sum(part["seconds"]) for part in parts.values())
    total = measuring + len(names) * _TUNE_SECONDS + reboots * _REBOOT_SECONDS
    session.announce(
        f"{'going on with' if is_resumed else 'an experiment of'} {experiment['rounds']} rounds, "
        f"seed {experiment['seed']}: {len(names)} runs to make, which measure {', '.join(experiment['runs'])} for "
        f"{_in_words(measuring)}, and {f'up to {reboots}' if reboots else 'no'} reboots. That takes about "
        f"{_in_words(total)}, at {_TUNE_SECONDS} s to tune and {_in_words(_REBOOT_SECONDS)} to reboot"
    )
    missing = " Also, ".join(_missing_consents(session, design, reboots))
    if session.check_mode:
        session.warnings.extend([f"rt_compare: {missing}"] if missing else [])
        return
    if missing:
        raise RtError(f"rt_compare: {missing}")
    for host in experiment["runs"]:
        if not is_resumed:
            record.keep_earlier(session, host)
        record.write(session, experiment, host)
    session.ask("experiment", step="begin")
    session.scratch.experiments[session.host] = experiment


def enter(session: Session) -> None:
    """Return how many runs the host may have to attempt, and mark a guest as part of its hypervisor's experiment."""
    owner = session.scratch.participants[session.host].get("owner")
    if owner and (experiment := session.scratch.experiments[owner]):
        if owner != session.host:
            session.ask("experiment", step="begin")
        has_company = bool(set(session.run["members"]) - {owner, *experiment["runs"]})
        attempts = len(record.remaining_runs(experiment)) + _SPARE_ATTEMPTS * has_company
        session.result["attempts"] = list(range(1, attempts + 1))
    elif owner and session.check_mode:
        session.outcome["evidence"]["checked"] = True
    else:
        session.outcome["skipped"] = "it is part of no experiment"

"""An experiment's order of runs, and its record in each measured host's comparison.json."""

from __future__ import annotations

import random
from pathlib import Path
from typing import Any

from ..._report.experiment import SHAPE
from ..._report.files import now, write_report
from ..._report.shape import DamagedReportError, Table, read_report
from ..._verify.comparison import BASELINE, REPORT, comparison
from ..session.scratch import Experiment
from ..session.session import Session

_EARLIER = "comparisons"
_RUN = {"round": int, "name": str, "boot_id": str, "figures": Table("(?s).*", float)}
_SHAPE = {**SHAPE, "setup": str, "seed": int, "runs": [_RUN]}


def remaining_runs(experiment: Experiment) -> list[tuple[int, str]]:
    """Return the round and the name of each run that is still to be made, in the order that the seed gives."""
    names = [BASELINE, *sorted(experiment["candidates"])]
    failures = experiment["failures"]
    if failures.keys() >= experiment["candidates"].keys():
        return []
    dice = random.Random(experiment["seed"])
    order = [(turn, name) for turn in range(1, experiment["rounds"] + 1) for name in dice.sample(names, len(names))]
    done = {(run["round"], run["name"]) for runs in experiment["runs"].values() for run in runs}
    return [run for run in order if run not in done and run[1] not in failures]


def boots_of(experiment: Experiment, name: str) -> list[str]:
    """Return the boots in which a candidate, or the baseline, has been measured."""
    return [run["boot_id"] for runs in experiment["runs"].values() for run in runs if run["name"] == name]


def _path(session: Session, host: str) -> Path:
    return Path(session.scratch.participants[host]["folder"], REPORT)


def write(session: Session, experiment: Experiment, host: str, finished: bool = False) -> dict[str, Any]:
    """Write a measured host's comparison.json, and return its content."""
    fields = {key: value for key, value in experiment.items() if key != "stopped"}
    document = comparison({**fields, "runs": experiment["runs"][host], "finished": finished})
    write_report(_path(session, host), document)
    return document


def resume(session: Session, experiment: Experiment) -> bool:
    """Take over the seed, the failures and the runs of the same experiment, if it is unfinished. Return whether so."""
    try:
        found = {host: read_report(_path(session, host), _SHAPE) or {} for host in experiment["runs"]}
    except DamagedReportError as error:
        session.warn(f"{error}. It is kept in {_EARLIER}/, and the experiment starts afresh")
        return False
    first = next(iter(found.values()))
    seed = first.get("seed") if session.options["rt_compare_seed"] is None else experiment["seed"]
    for document in found.values():
        if (document.get("setup"), document.get("seed"), document.get("finished")) != (
            experiment["setup"],
            seed,
            False,
        ):
            return False
        if any(run["round"] > experiment["rounds"] for run in document["runs"]):
            return False
    # The controller can be lost between the files of two guests.
    common = min(len(document["runs"]) for document in found.values())
    experiment["runs"] = {host: document["runs"][:common] for host, document in found.items()}
    experiment["failures"] = {name: why for name, why in first["failures"].items() if name != BASELINE}
    experiment["seed"] = first["seed"]
    return True


def keep_earlier(session: Session, host: str) -> None:
    """Move the comparison.json of an earlier experiment out of the way, under a name of its own."""
    if (path := _path(session, host)).exists():
        folder = path.with_name(_EARLIER)
        folder.mkdir(exist_ok=True)
        path.rename(folder / f"{now().replace(':', '')}-{len(list(folder.iterdir())) + 1}.json")

"""A host's measurements on the controller: the last verdict, each label's latest run, and all others in history/."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from ...module_utils._engine.core.rows import Row
from ...module_utils._settings.kinds import ONLY_READ
from ...module_utils._settings.model import BLOCKED, OK, UNKNOWN, UNSUPPORTED
from .._plan.build import HostPlan
from .._plan.model import Inputs
from .._secrets import hide_in_report
from .changes import name_of
from .files import file_name, locked
from .shape import DamagedReportError, OrNull, Table, damaged, flaw_in, read_report

REPORT = "latency.json"
LABELS = "runs"
HISTORY = "history"
Document = dict[str, Any]

_FIGURE = OrNull(float)
_THREAD = {
    "cpu": OrNull(int),
    **{"min_us": _FIGURE, "avg_us": _FIGURE, "max_us": float, "samples": OrNull(int)},
    "histogram": OrNull(Table(r"-?[0-9]{1,40}", int)),
    "percentiles": Table(".*", OrNull({"us": float, "lower_bound": bool})),
}
_RUN = {
    **{"tool": str, "scenario": str, "cpus": [int], "max_us": _FIGURE, "limit_us": _FIGURE, "threads": [_THREAD]},
    **{"command": [str], "load": OrNull([str]), "files": [str], "smis": OrNull(int)},
    "causes": [{"cpu": OrNull(int), "what": str, "remedy": str}],
    **{"elapsed?": _FIGURE, "over_limit?": OrNull(int), "version?": OrNull(str), "assumed?": [str]},
}
_ROUND_TRIP = dict.fromkeys(("min_us", "mean_us", "median_us", "max_us", "lost", "missed"), float)
_MACHINE = {
    "kernel": {"release": OrNull(str), "realtime": OrNull(bool), "cmdline": [str]},
    **{"cores": [[int]], "numa_nodes": Table(".*", [int]), "uses": Table(".*", str)},
}
_DOCUMENT = {
    **{"passed": OrNull(bool), "reasons": [str], "max_us": _FIGURE, "limit_us": _FIGURE, "runs": [_RUN]},
    **{"notes": [str], "not_live": [str], "label?": str, "began?": str, "time?": str, "sequence?": int},
    **{"machine?": _MACHINE, "imported?": str, "clock_offset_us?": float},
    "settings?": {"applied": [str], "skipped": [str], "unsupported": [str]},
}


def label_folder(host_folder: Path, label: str) -> Path:
    return host_folder / LABELS / file_name(label)


def blank(reason: str, passed: bool | None = False) -> Document:
    return {
        "passed": passed,
        "reasons": [reason],
        "limit_us": None,
        "max_us": None,
        "runs": [],
        "notes": [],
        "not_live": [],
    }


def worst_of(runs: list[Document]) -> float | None:
    return max((run["max_us"] for run in runs if run["max_us"] is not None), default=None)


def samples_of(run: Document) -> int | None:
    counts = [thread["samples"] for thread in run["threads"]]
    return sum(counts) if counts and None not in counts else None


def conditions_of(run: Document) -> str:
    """What a maximum is worth: how long it was looked for, under which load, and in how many samples."""
    seconds = run.get("elapsed")
    samples = samples_of(run)
    load = {"idle": "no load", UNKNOWN: "unknown load"}.get(run["scenario"], f"load {run['scenario']}")
    parts = ["unknown duration" if seconds is None else duration_in_words(seconds), load]
    parts += [] if samples is None else [f"{samples:,} samples"]
    parts += [f"{run['over_limit']:,} over the limit"] if run.get("over_limit") else []
    return ", ".join(parts) + (f"; assumed: {'; '.join(run['assumed'])}" if run.get("assumed") else "")


def assumptions_of(runs: list[Document]) -> list[str]:
    return list(dict.fromkeys(phrase for run in runs for phrase in run.get("assumed", ())))


def duration_in_words(seconds: float) -> str:
    """Never rounded up to a larger unit's next tenth."""
    for size, unit in ((86400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{math.floor(seconds / size * 10) / 10:g} {unit}"
    return f"{round(seconds)} s"


def machine_map(inputs: Inputs) -> Document:
    uses = {cpu: "isolated" if cpu in inputs.cpus.isolated else "housekeeping" for cpu in inputs.cpus.usable}
    uses.update(dict.fromkeys(inputs.cpus.reserved, "reserved"))
    uses.update({cpu: f"{guest.name} vCPU {vcpu}" for guest in inputs.guests for vcpu, cpu in enumerate(guest.cpus)})
    machine = inputs.machine
    return {
        "kernel": machine["kernel"],
        **machine["hardware"],
        "distribution": f"{machine['distribution']} {machine['distribution_version']}".strip(),
        "virtual": "hypervisor" in machine["cpu_flags"],
        "cores": inputs.cpus.cores,
        "numa_nodes": machine["numa_nodes"],
        "uses": {str(cpu): use for cpu, use in sorted(uses.items())},
    }


def tuning_of(plan: HostPlan, rows: list[Row]) -> Document:
    """How the host was tuned while it was measured. By the settings' names alone, since a value can be a secret."""
    own = [row for row in rows if row["kind"] not in ONLY_READ]
    offsets = [row["running"] for row in rows if row["kind"] == "host_clock" and row["running"]]
    return {
        "profile": plan.inputs.options["rt_profile"],
        "settings": {
            # A list of interrupts that the kernel manages is no fault.
            "applied": [name_of(row["target"]) for row in own if row["state"] in (OK, BLOCKED) and not row["conflict"]],
            "skipped": list(map(name_of, plan.skipped)),
            "unsupported": [name_of(row["target"]) for row in own if row["state"] == UNSUPPORTED],
        },
        **({"clock_offset_us": float(offsets[0].removesuffix(" us"))} if offsets else {}),
    }


def new_folder(host_folder: Path, document: Document) -> Path:
    """A place in the history that no other run has."""
    stem = file_name(f"{str(document.get('began', '')).replace(':', '')}-{document.get('label', '')}")[:240]
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(folder for name in names if not (folder := host_folder / HISTORY / name).exists())


def make_latest(host_folder: Path, run_folder: Path, label: str) -> None:
    """Make a run the latest of its label, unless a later one is. The label's run before it moves into the history."""
    latest = label_folder(host_folder, label)
    with locked(host_folder):
        if latest.exists():
            before = {"began": "unknown", "label": label}
            with suppress(DamagedReportError):
                before = read(latest / REPORT) or before
            if int(before.get("sequence", 0)) > (read(run_folder / REPORT) or {}).get("sequence", 0):
                return
            latest.rename(new_folder(host_folder, before))
        latest.parent.mkdir(exist_ok=True)
        run_folder.rename(latest)
        with suppress(OSError):
            run_folder.parent.rmdir()


def _contradictions(document: Document) -> Iterator[str]:
    """Yield what is wrong between the parts of a latency.json, each of which has the right type."""
    if document["runs"]:
        yield flaw_in(document, {"label": str, "began": str})
    elif document["passed"]:
        yield "it has passed, and has no runs"
    for index, run in enumerate(document["runs"]):
        if "median_us" in run:
            yield flaw_in(run, {**_ROUND_TRIP, "deadline_us": _FIGURE}, f"runs[{index}]")
            yield "" if run["threads"] else f"runs[{index}] has no threads"
        if any(cpu < 0 for cpu in run["cpus"]):
            yield f"runs[{index}].cpus has a negative number"
    if not all(document.get("machine", {}).get("cores", ())):
        yield "machine.cores has a core without CPUs"


def read(path: Path) -> Document | None:
    """Return a latency.json, or None where it is absent. Refuse one that is damaged, or of a newer format."""
    document = read_report(path, _DOCUMENT)
    if document and (flaw := next(filter(None, _contradictions(document)), "")):
        raise damaged(path, flaw)
    # A report of 1.0.0 or 2.0.0 holds the credentials of the kernel's command line.
    return document and {**document, **hide_in_report({key: document[key] for key in document.keys() - {"runs"}}, {})}

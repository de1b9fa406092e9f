"""A host's measurements on the controller: the last verdict, each label's latest run, and all others in history/."""

from __future__ import annotations

import json
import math
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from ...module_utils._engine.rows import Row
from ...module_utils._errors import WRONG_SHAPE
from ...module_utils._settings.kinds import ONLY_READ
from ...module_utils._settings.model import BLOCKED, OK, UNKNOWN, UNSUPPORTED
from .._plan.build import HostPlan
from .._plan.model import Inputs
from .changes import name_of
from .files import FORMAT_VERSION, file_name

REPORT = "latency.json"
_RUN_KEYS = {"tool", "scenario", "cpus", "max_us", "limit_us", "threads"}
Document = dict[str, Any]


def label_folder(host_folder: Path, label: str) -> Path:
    return host_folder / "runs" / file_name(label)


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
    return ", ".join(parts)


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
    return next(folder for name in names if not (folder := host_folder / "history" / name).exists())


def make_latest(host_folder: Path, run_folder: Path, label: str) -> None:
    """Make a run the latest of its label. The label's run before it moves into the history."""
    latest = label_folder(host_folder, label)
    if latest.exists():
        latest.rename(new_folder(host_folder, read(latest / REPORT) or {"began": "unknown", "label": label}))
    latest.parent.mkdir(exist_ok=True)
    run_folder.rename(latest)
    with suppress(OSError):
        run_folder.parent.rmdir()


def read(path: Path) -> Document | None:
    """Read a latency.json. None for a file that is absent, damaged or of a newer format."""
    try:
        document = dict(json.loads(path.read_bytes()))
        needed = {"passed", "reasons", *(("label", "began") if document["runs"] else ())}
        whole = needed <= set(document) and all(set(run) >= _RUN_KEYS for run in document["runs"])
    except (OSError, *WRONG_SHAPE):
        return None
    return document if whole and document.get("format_version") == FORMAT_VERSION else None


def labelled(host_folder: Path) -> list[Document]:
    """The latest run of each label. The newest first."""
    found = filter(None, map(read, host_folder.glob(f"runs/*/{REPORT}")))
    return sorted((one for one in found if one["runs"]), key=lambda document: str(document["began"]), reverse=True)

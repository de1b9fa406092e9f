"""A host's measurements on the controller: the last verdict, each label's latest run, and all others in history/."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from ...module_utils._engine.core.rows import Row
from ...module_utils._machine.cpus import kernel_cpus
from ...module_utils._settings.kinds import READ_ONLY_KINDS
from ...module_utils._settings.model import BLOCKED, OK, UNKNOWN, UNSUPPORTED
from .._assess.hardware import is_virtual_machine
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
    "causes": [{"cpu": OrNull(int), "what": str, "remedy": str, "us?": float, "evidence?": str}],
    "spike?": OrNull(
        {"cpu": int, "us": float, "timeline": [{"start_us": float, "us": float, "kind": str, "what": str}]}
    ),
    **{"explanation?": str, "disturbances?": [{"cpu": OrNull(int), "what": str}]},
    "exits?": OrNull({"total": float, "per_second": _FIGURE, "per_wakeup": _FIGURE, "runs?": int}),
    **{"elapsed?": _FIGURE, "over_limit?": OrNull(int), "version?": OrNull(str), "assumed?": [str]},
}
_ROUND_TRIP = dict.fromkeys(("min_us", "mean_us", "median_us", "max_us", "lost", "missed"), float)
MACHINE = {
    "kernel": {"release": OrNull(str), "realtime": OrNull(bool), "cmdline?": [str]},
    **{"cores": [[int]], "numa_nodes": Table(".*", [int]), "uses": Table(".*", str)},
    **{"board?": str, "firmware?": str, "isolated_cpus?": [int], "users?": [{"kind": str, "name": str, "cpus": [int]}]},
    **{"sockets?": Table(".*", [int]), "caches?": [[int]], "irqs?": [{"cpus": [int], "names": [str]}]},
}
_DOCUMENT = {
    **{"passed": OrNull(bool), "reasons": [str], "max_us": _FIGURE, "limit_us": _FIGURE, "runs": [_RUN]},
    **{"notes": [str], "not_live": [str], "label?": str, "began?": str, "time?": str, "sequence?": int},
    **{"machine?": MACHINE, "imported?": str, "clock_offset_us?": float},
    "settings?": {"applied": [str], "skipped": [str], "unsupported": [str]},
}


def label_folder(host_folder: Path, label: str) -> Path:
    """Return the folder that holds a host's latest measurement with this label."""
    return host_folder / LABELS / file_name(label)


def blank(reason: str, passed: bool | None = False) -> Document:
    """Return a latency report that has no measurement, only a verdict and its reason."""
    no_figures = {"limit_us": None, "max_us": None}
    return {"passed": passed, "reasons": [reason], **no_figures, "runs": [], "notes": [], "not_live": []}


def worst_of(runs: list[Document]) -> float | None:
    """Return the highest latency of all runs in microseconds, or None if no run has one."""
    return max((run["max_us"] for run in runs if run["max_us"] is not None), default=None)


def samples_of(run: Document) -> int | None:
    """Return a run's total number of samples, or None if a thread's count is unknown."""
    counts = [thread["samples"] for thread in run["threads"]]
    return sum(counts) if counts and None not in counts else None


def conditions_of(run: Document) -> str:
    """Describe the conditions of a measurement in words: its duration, load, samples and assumptions."""
    seconds = run.get("elapsed")
    load = {"idle": "no load", UNKNOWN: "unknown load"}.get(run["scenario"], f"load {run['scenario']}")
    text = f"{'unknown duration' if seconds is None else duration_in_words(seconds)}, {load}"
    if (samples := samples_of(run)) is not None:
        text += f", {samples:,} samples"
    if run.get("over_limit"):
        text += f", {run['over_limit']:,} over the limit"
    return f"{text}; assumed: {'; '.join(run['assumed'])}" if run.get("assumed") else text


def assumptions_of(runs: list[Document]) -> list[str]:
    """Return the assumptions that the runs state, without duplicates."""
    return list(dict.fromkeys(phrase for run in runs for phrase in run.get("assumed", ())))


def duration_in_words(seconds: float) -> str:
    """Format a duration, such as "2.5 h". Minutes, hours and days are rounded down."""
    for size, unit in ((86400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{math.floor(seconds / size * 10) / 10:g} {unit}"
    return f"{round(seconds)} s"


def machine_map(inputs: Inputs, with_cmdline: bool = False) -> Document:
    """Return the reports' description of the machine: its kernel, hardware, and the use of each CPU."""
    uses = {cpu: "isolated" if cpu in inputs.cpus.isolated else "housekeeping" for cpu in inputs.cpus.usable}
    uses.update(dict.fromkeys(inputs.cpus.reserved, "reserved"))
    uses.update({cpu: f"{guest.name} vCPU {vcpu}" for guest in inputs.guests for vcpu, cpu in enumerate(guest.cpus)})
    users: dict[tuple[str, str], set[int]] = {}
    for claim in (claim for claim in inputs.claims if claim.cpus and claim.use not in ("reserved", "irq pin")):
        kind = claim.use if claim.use in ("service", "emulator") else "guest"
        users.setdefault((kind, claim.owner), set()).update(claim.cpus)
    users.update({("irq pin", pin.title): kernel_cpus(pin.cpus) for pin in inputs.irq_pins})
    users.update({("pod", name): set(cpus) for name, cpus in inputs.machine["kubelet"]["pods"].items() if name})
    machine = inputs.machine
    surveyed: Document = {}
    if found := machine["cpu_map"]:
        irqs = [{"cpus": sorted(kernel_cpus(cpus)), "names": names} for cpus, names in found["irqs"].items()]
        surveyed = {**found, "irqs": irqs}
    return {
        # The command line can hold a secret that has lost its quotes, so only a measurement keeps it.
        "kernel": {key: value for key, value in machine["kernel"].items() if with_cmdline or key != "cmdline"},
        **machine["hardware"],
        "distribution": f"{machine['distribution']} {machine['distribution_version']}".strip(),
        "virtual": is_virtual_machine(machine),
        "cores": inputs.cpus.cores,
        "numa_nodes": machine["numa_nodes"],
        "uses": {str(cpu): use for cpu, use in sorted(uses.items())},
        "isolated_cpus": sorted(inputs.cpus.isolated),
        "users": [{"kind": kind, "name": name, "cpus": sorted(cpus)} for (kind, name), cpus in users.items()],
        **surveyed,
    }


def tuning_of(plan: HostPlan, rows: list[Row]) -> Document:
    """Summarise how the host was tuned during a measurement. Settings are only named, since a value can be secret."""
    own = [row for row in rows if row["kind"] not in READ_ONLY_KINDS]
    # A list of interrupts that the kernel manages is no fault, and nor is a register that was set and not read again.
    applied = [row for row in own if row["state"] in (OK, BLOCKED, UNKNOWN) and not row["conflict"]]
    offsets = [row["clock_offset_us"] for row in rows if row["clock_offset_us"] is not None]
    return {
        "profile": plan.inputs.options["rt_profile"],
        "settings": {
            "applied": [name_of(row["target"]) for row in applied],
            "skipped": list(map(name_of, plan.skipped)),
            "unsupported": [name_of(row["target"]) for row in own if row["state"] == UNSUPPORTED],
        },
        **({"clock_offset_us": offsets[0]} if offsets else {}),
    }


def new_folder(host_folder: Path, document: Document) -> Path:
    """Return an unused path in history/ for a measurement, named after its start time and label."""
    stem = file_name(f"{str(document.get('began', '')).replace(':', '')}-{document.get('label', '')}")[:240]
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(folder for name in names if not (folder := host_folder / HISTORY / name).exists())


def make_latest(host_folder: Path, run_folder: Path, label: str) -> None:
    """Move a run's folder to be the latest of its label, and its predecessor into history/. A newer run stays."""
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
    """Yield a message for each inconsistency between the fields of a latency.json, and "" for a passed check."""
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
    """Load a latency.json, or return None if it is absent. Raise if it is damaged, or of a newer format."""
    document = read_report(path, _DOCUMENT)
    if document and (flaw := next(filter(None, _contradictions(document)), "")):
        raise damaged(path, flaw)
    # A report of 1.0.0 or 2.0.0 holds the credentials of the kernel's command line.
    return document and {**document, **hide_in_report({key: document[key] for key in document.keys() - {"runs"}}, {})}

"""Renders report.html, a self-contained page with the hosts' findings, verdicts, CPUs, plans and measurements."""

from __future__ import annotations

import json
import math
import shlex
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from urllib.parse import quote

import jinja2

from ...module_utils._credentials import mask_argument
from ...module_utils._machine.kernel import join_arguments
from .._assess.model import REPORT as ASSESSMENT
from .._assess.model import SEVERITIES
from .._verify.comparison import REPORT as COMPARISON
from .._verify.percentiles import SHOWN
from . import audits, latency, overview, record
from .charts import Axes, Trend
from .cpu_map import map_view
from .experiment import experiment_view
from .files import host_folder, locked, now, seconds_since
from .latency import Document
from .shape import DamagedReportError

_MOST_OTHER_LABELS = 3
_MOST_POINTS = 60
_MOST_LANES = 10
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_ASSESSED = "as assessed"
_VERDICTS = {False: "failed", None: "unjudged", True: "passed"}


def _lanes(spike: Document) -> list[Document]:
    """Return a row of the timeline for each of a spike's largest shares, in order of time, with its bars in percent."""
    lanes: dict[str, Document] = {}
    percent = 100 / (spike["us"] or 1)
    for entry in spike["timeline"]:
        lane = lanes.setdefault(entry["what"], {**entry, "us": 0, "bars": []})
        lane["us"] += entry["us"]
        lane["bars"].append((round(min(entry["start_us"] * percent, 99.5), 2), round(entry["us"] * percent, 2)))
    return sorted(sorted(lanes.values(), key=lambda one: -one["us"])[:_MOST_LANES], key=lambda one: one["start_us"])


def _run_view(run: Document, others: list[Document], raw_folder: str, rows: list[record.Row]) -> Document:
    """Return the template's data for a tool's run: its histograms, overlaid with other labels', and its links."""
    rivals = [
        (index, other["label"], one)
        for index, other in enumerate(others, 1)
        for one in other["runs"]
        if (one["tool"], one["scenario"]) == (run["tool"], run["scenario"])
    ]
    compared = [run, *(one for _index, _label, one in rivals)]
    threads = [thread for one in compared for thread in one["threads"]]
    axes = Axes(
        max([run["limit_us"] or 1, *(thread["max_us"] for thread in threads)]),
        max((thread["samples"] or 1 for thread in threads), default=1),
    )
    layers: dict[int, list[tuple[int, str]]] = {}
    for index, one in [*((index, one) for index, _label, one in rivals), (0, run)]:
        for thread in (thread for thread in one["threads"] if thread["histogram"] is not None):
            # A round trip has one thread, on whichever CPU each label gave it.
            cpu = run["threads"][0]["cpu"] if "median_us" in run else thread["cpu"]
            layers.setdefault(cpu, []).append((index, axes.outline(thread["histogram"], thread["max_us"])))
    over = {thread["cpu"] for thread in run["threads"] if run["limit_us"] and thread["max_us"] > run["limit_us"]}
    is_over = bool(run["limit_us"] and (run["max_us"] or 0) > run["limit_us"])
    same = [row for row in rows if (row["tool"], row["scenario"]) == (run["tool"], run["scenario"])][-_MOST_POINTS:]
    trend = {"chart": Trend([row["max_us"] or 0 for row in same], run["limit_us"]), "rows": same}
    # What 1.0.0 and 2.0.0 called causes are plain counts.
    is_old = any("evidence" not in cause for cause in run["causes"])
    counts = run["causes"] if is_old else run.get("disturbances", [])
    return {
        **run,
        "conditions": latency.conditions_of(run),
        "trend": trend if len(same) > 1 else None,
        "axes": axes,
        "layers": layers,
        "over": over,
        "is_over": is_over,
        "rivals": rivals,
        "causes": [] if is_old else run["causes"],
        "disturbances": [one for one in counts if one["cpu"] in over or (is_over and not over)],
        "lanes": _lanes(run["spike"]) if run.get("spike") else [],
        "commands": [shlex.join(map(mask_argument, command)) for command in (run["load"], run["command"]) if command],
        "links": [(name, quote(f"{raw_folder}/{name}", errors="replace")) for name in run["files"]],
    }


def _comparisons(documents: list[Document]) -> dict[str, Document]:
    """Return a comparison table for each tool that several labels have run: a row per label, a column per load."""
    tables: dict[str, Document] = {}
    for document in sorted(documents, key=lambda one: (one.get("sequence", 0), one.get("began", ""))):
        for run in document["runs"]:
            table = tables.setdefault(run["tool"], {"scenarios": {}, "rows": {}})
            table["scenarios"][run["scenario"]] = None
            table["rows"].setdefault(document["label"], {})[run["scenario"]] = run
    return {tool: table for tool, table in tables.items() if len(table["rows"]) > 1}


def _machines(documents: Mapping[str, Document]) -> list[tuple[str, str, Document]]:
    """Return the caption, the time and the machine of each of a host's reports that describes it, newest first."""
    found = [(caption, one.get("time", ""), one["machine"]) for caption, one in documents.items() if one.get("machine")]
    return sorted(found, key=lambda one: one[1], reverse=True)


def _maps_of(host: Document) -> Iterator[tuple[str, str, Document]]:
    """Yield a host's newest map of CPUs, and beside a newer plan that moves them, also that of its assessment."""
    machines = host["machines"]
    for index, (caption, time, machine) in enumerate(machines):
        if index == 0 or (caption == _ASSESSED and machine["uses"] != machines[0][2]["uses"]):
            # A tune reads no sockets or caches.
            alike = (one for *_, one in machines if "sockets" in one and one["cores"] == machine["cores"])
            shown: Document = next(alike, {})
            whole = {key: shown[key] for key in ("sockets", "caches") if key in shown} | machine
            yield caption, time, map_view(whole, host["measured"])


def _shared_maps(hosts: list[Document]) -> list[Document]:
    """Return each distinct map of CPUs once, with its caption, the time of its newest report, and its hosts."""
    maps: dict[str, Document] = {}
    for host in hosts:
        for caption, time, view in _maps_of(host):
            shared = maps.setdefault(json.dumps([caption, view]), {**view, "caption": caption, "time": "", "hosts": []})
            shared["hosts"].append(host["name"])
            shared["time"] = max(shared["time"], time)
    return list(maps.values())


def _places(parts: list[Document]) -> dict[str, list[tuple[int, Document]]]:
    """Return for each host the findings, maps or blocks of settings that name it, with their numbers on the page."""
    places: dict[str, list[tuple[int, Document]]] = {}
    for number, part in enumerate(parts, 1):
        for host in part["hosts"]:
            places.setdefault(host, []).append((number, part))
    return places


def _age(document: Document) -> str:
    """Say in words how long ago a measurement was made."""
    try:
        return f"{latency.duration_in_words(seconds_since(document.get('began') or document['time']))} before this page"
    except (KeyError, ValueError):
        return "an earlier run"


def _last_verdict(folder: Path, fault: str) -> Document:
    """Return a host's latency.json, marked as failed if it is damaged or the host has a `fault` in this run."""
    try:
        document = latency.read(folder / latency.REPORT)
    except DamagedReportError as error:
        return latency.blank(str(error))
    document = document or latency.blank(fault or "not measured", False if fault else None)
    return {**document, "passed": False, "reasons": [fault]} if fault and document["passed"] is not False else document


def _host_view(report_dir: Path, host: str, fault: str, problem: str, *, is_earlier: bool) -> Document:
    """Return the template's data for a host: its verdict, assessment, audit, plan, measurements and machine."""
    folder = host_folder(report_dir, host)
    document = _last_verdict(folder, fault)
    label = document.get("label", "")
    with locked(folder):
        kept = record.read(folder)
        rivals = [run for run in kept.labelled if run.rows[0]["label"] != label][:_MOST_OTHER_LABELS]
        others = list(filter(None, (latency.read(folder / run.place / latency.REPORT) for run in rivals)))
    audit = audits.read(folder)
    audit_fails = audit is not None and not audit["passed"] and not audits.is_outdated(audit, document)
    raw_folder = (latency.label_folder(folder, label) / "raw").relative_to(report_dir).as_posix()
    rows = kept.rows
    shares = [(run["max_us"] or 0) / run["limit_us"] for run in document["runs"] if run["limit_us"]]
    results, unreadable = overview.read_results(folder)
    assessed, plan = results.get(ASSESSMENT, {}), results.get(overview.PLAN, {})
    assessment = {} if assessed.get("outdated") else assessed
    machines = _machines({"as measured": document, "as audited": audit or {}, "as planned": plan, _ASSESSED: assessed})
    newest = machines[0][2] if machines else {}
    machine = document.get("machine") or newest
    severities = [finding["severity"] for finding in assessment.get("findings", ())]
    return {
        **document,
        "name": host,
        "has_gate": not is_earlier or (folder / latency.REPORT).exists(),
        "assessment": assessment,
        "has_outdated_assessment": assessment != assessed,
        "counts": {severity: severities.count(severity) for severity in SEVERITIES},
        "plan": plan,
        "experiment": experiment_view(results[COMPARISON]) if COMPARISON in results else None,
        "problem": problem,
        "unreadable": unreadable,
        "machines": machines,
        "newest": newest,
        "label": label,
        "age": _age(document) if is_earlier and (folder / latency.REPORT).exists() else "",
        "verdict": _VERDICTS[False if audit_fails or problem else document["passed"]],
        "latency_verdict": _VERDICTS[document["passed"]],
        "audit": audit and {**audit, "verdict": _VERDICTS[audit["passed"]], "fails": audit_fails},
        "damage": kept.damage,
        "share": max(shares, default=None),
        "runs": [_run_view(run, others, raw_folder, rows=rows) for run in document["runs"]],
        "tools": sorted({f"{run['tool']} {run['version']}" for run in document["runs"] if run.get("version")}),
        "comparisons": _comparisons([*others, document]),
        "machine": machine and {**machine, "cmdline": join_arguments(machine["kernel"].get("cmdline", []))},
        "measured": sorted({cpu for run in document["runs"] for cpu in run["cpus"]}),
    }


def has_verdict(report_dir: Path, host: str) -> bool:
    """Return whether a host has a measurement, an audit, an assessment, a plan or a comparison."""
    names = (latency.REPORT, audits.REPORT, ASSESSMENT, overview.PLAN, COMPARISON)
    return any((host_folder(report_dir, host) / name).exists() for name in names)


def _urgency(host: Document) -> tuple[object, ...]:
    """Return the key that sorts hosts worst first: by verdict, by share of the latency limit, then by findings."""
    share = math.inf if host["share"] is None else host["share"]
    return list(_VERDICTS.values()).index(host["verdict"]), -share, [-count for count in host["counts"].values()]


def render_page(
    report_dir: Path, faults: Mapping[str, str], others: Iterable[str] = (), problems: Mapping[str, str] | None = None
) -> str:
    """Return report.html for the hosts that this run measures, in `faults` (host → failure), and for `others`.

    `problems` says why hosts have no new assessment or plan.
    """
    problems = problems or {}
    earlier = [host for host in others if host not in faults and (host in problems or has_verdict(report_dir, host))]
    hosts = [
        _host_view(report_dir, host, faults.get(host, ""), problems.get(host, ""), is_earlier=host not in faults)
        for host in (*faults, *earlier)
    ]
    hosts.sort(key=_urgency)
    parts = {"findings": overview.findings_of(hosts), "maps": _shared_maps(hosts), "plans": overview.plans_of(hosts)}
    return _TEMPLATES.get_template("page.html.j2").render(
        **parts,
        places={name: _places(part) for name, part in parts.items()},
        hosts=hosts,
        numbers={host["name"]: number for number, host in enumerate(hosts, 1)},
        unchecked=overview.unchecked_of(hosts),
        differences=overview.differences_of(hosts),
        warnings=overview.hosts_by((text, one["name"]) for one in hosts for text in one["plan"].get("warnings", ())),
        time=now(),
        percentiles=[str(share) for share in SHOWN],
    )

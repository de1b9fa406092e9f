"""Renders report.html, a self-contained page with each host's measurements."""

from __future__ import annotations

import math
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from ...module_utils._credentials import mask_argument
from ...module_utils._machine.kernel import join_arguments
from .._verify.percentiles import SHOWN
from . import audits, latency, record
from .charts import Axes, Trend
from .files import host_folder, locked, now, seconds_since
from .latency import Document
from .shape import DamagedReportError

_MOST_OTHER_LABELS = 3
_MOST_POINTS = 60
_VERDICTS = {False: "failed", None: "unjudged", True: "passed"}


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
    return {
        **run,
        "conditions": latency.conditions_of(run),
        "trend": trend if len(same) > 1 else None,
        "axes": axes,
        "layers": layers,
        "over": over,
        "is_over": is_over,
        "rivals": rivals,
        "causes": [cause for cause in run["causes"] if cause["cpu"] in over or (is_over and not over)],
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


def _cores_by_numa_node(machine: Mapping[str, Any]) -> dict[str, list[list[int]]]:
    node_of = {cpu: f"NUMA node {node}" for node, cpus in machine["numa_nodes"].items() for cpu in cpus}
    nodes: dict[str, list[list[int]]] = {}
    for core in machine["cores"]:
        nodes.setdefault(node_of.get(core[0], "CPUs"), []).append(core)
    return nodes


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


def _host_view(report_dir: Path, host: str, fault: str, is_earlier: bool) -> Document:
    """Return the template's data for a host: its verdict, audit, measurements and machine."""
    folder = host_folder(report_dir, host)
    document = _last_verdict(folder, fault)
    label = document.get("label", "")
    machine = document.get("machine")
    with locked(folder):
        kept = record.read(folder)
        rivals = [run for run in kept.labelled if run.rows[0]["label"] != label][:_MOST_OTHER_LABELS]
        others = list(filter(None, (latency.read(folder / run.place / latency.REPORT) for run in rivals)))
    audit = audits.read(folder)
    audit_fails = audit is not None and not audit["passed"] and not audits.is_outdated(audit, document)
    raw_folder = (latency.label_folder(folder, label) / "raw").relative_to(report_dir).as_posix()
    rows = kept.rows
    shares = [(run["max_us"] or 0) / run["limit_us"] for run in document["runs"] if run["limit_us"]]
    return {
        **document,
        "name": host,
        "label": label,
        "age": _age(document) if is_earlier and (folder / latency.REPORT).exists() else "",
        "verdict": _VERDICTS[False if audit_fails else document["passed"]],
        "latency_verdict": _VERDICTS[document["passed"]],
        "audit": audit and {**audit, "verdict": _VERDICTS[audit["passed"]], "fails": audit_fails},
        "damage": kept.damage,
        "share": max(shares, default=None),
        "runs": [_run_view(run, others, raw_folder, rows=rows) for run in document["runs"]],
        "tools": sorted({f"{run['tool']} {run['version']}" for run in document["runs"] if run.get("version")}),
        "comparisons": _comparisons([*others, document]),
        "machine": machine
        and {**machine, "nodes": _cores_by_numa_node(machine), "cmdline": join_arguments(machine["kernel"]["cmdline"])},
        "measured": {cpu for run in document["runs"] for cpu in run["cpus"]},
    }


def has_verdict(report_dir: Path, host: str) -> bool:
    """Return whether a host has a latency report or an audit report."""
    return any((host_folder(report_dir, host) / name).exists() for name in (latency.REPORT, audits.REPORT))


def render_page(report_dir: Path, faults: Mapping[str, str], others: Iterable[str] = ()) -> str:
    """Return report.html for the run's hosts, in `faults` (host → failure), and `others` with earlier results."""
    earlier = [host for host in others if host not in faults and has_verdict(report_dir, host)]
    hosts = [_host_view(report_dir, host, fault, is_earlier=False) for host, fault in faults.items()]
    hosts += [_host_view(report_dir, host, "", is_earlier=True) for host in earlier]
    order = list(_VERDICTS.values())
    hosts.sort(key=lambda host: (order.index(host["verdict"]), -math.inf if host["share"] is None else -host["share"]))
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.get_template("page.html.j2").render(
        hosts=hosts, time=now(), percentiles=[str(share) for share in SHOWN]
    )

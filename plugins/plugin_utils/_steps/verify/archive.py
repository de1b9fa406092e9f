"""Storing a measurement's files on the controller. No run is overwritten, or leaves its host before it is stored."""

from __future__ import annotations

import base64
import shutil
import uuid
from pathlib import Path
from typing import Any

from ....module_utils._errors import RtError
from ....module_utils._measure.job import CHUNK, OWN_SLOT
from ..._options import Options
from ..._report import history, latency, record
from ..._report.files import file_name, locked, write_report, write_text, writing_in
from ..._secrets import hide_in_output, hide_in_report
from ..._verify import gate
from ..._verify.limits import Limits
from ..session.session import Session
from . import untuned

# A run as it was asked for, and what the host made of it.
RawRuns = list[tuple[Any, Any]]
_TRACE_LIMIT_MIB = 512
_TRACE_NAMES = {"ftrace": "trace.dat", "lttng": "ctf.tar.gz"}


def own_format(options: Options) -> dict[str, Any]:
    """Return the keys of rt_verify_custom that say how to read the output of the user's own tool."""
    own = options["rt_verify_custom"] or {}
    return {key: own.get(key) for key in ("pattern", "json_key", "unit")}


def _write_raw(session: Session, folder: Path, pairs: RawRuns, verdicts: list[gate.Judgement]) -> None:
    """Write each tool's raw output and trace into raw/. Nothing that a host says decides a file's name."""
    for (run, raw), verdict in zip(pairs, verdicts):
        stem = file_name(f"{run['tool']}-{run['scenario']}")[:200]
        names = []
        for key, suffix in (("out", "txt"), ("err", "stderr.txt"), ("json", "json")):
            if raw[key]:
                names.append(f"{stem}.{suffix}")
                write_text(folder / "raw" / names[-1], hide_in_output(raw[key], session.secrets))
        if raw["trace"] and run["trace"]:
            names.append(_TRACE_NAMES[run["trace"]])
            _download_trace(session, folder / "raw" / names[-1])
        if verdict.entry:
            verdict.entry["files"] = names


def _save_run(session: Session, document: latency.Document, pairs: RawRuns, verdicts: list[gate.Judgement]) -> Path:
    """Keep a measurement and its raw output in a new folder, which appears whole and with the next sequence."""
    if document.get("tuning_unchecked"):
        for run in document["runs"]:
            run["assumed"].append(untuned.ASSUMED)
    draft = session.folder / f".run-{uuid.uuid4().hex}"
    try:
        with writing_in(draft):
            _write_raw(session, draft, pairs=pairs, verdicts=verdicts)
        with locked(session.folder):
            kept = record.read(session.folder)
            document["sequence"] = max((run.sequence for run in kept.runs), default=0) + 1
            write_report(draft / latency.REPORT, hide_in_report(document, session.secrets))
            folder = latency.new_folder(session.folder, document)
            with writing_in(folder.parent):
                draft.rename(folder)
            session.outcome["text"]["warnings"] += [*kept.damage, *_write_history(session.folder)]
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return folder


def _write_history(host_folder: Path) -> list[str]:
    """Write history.csv, and return any warning. The next run makes up for a failure, so that fails nothing."""
    path = host_folder / history.FILE
    try:
        aside = history.write(host_folder, record.read(host_folder).rows)
    except (OSError, RtError) as error:
        return [f"{path} is not up to date: {error}"]
    return [f"{path} held edits, or rows whose runs are gone. It is kept as {aside.name}"] if aside else []


def store(session: Session, document: latency.Document, pairs: RawRuns, verdicts: list[gate.Judgement]) -> Path:
    """Keep this attempt's measurement, and note its sequence so that a later failure can find it. Return its folder."""
    folder = _save_run(session, document, pairs=pairs, verdicts=verdicts)
    measurement = session.scratch.measurements[session.host]
    measurement["header"] = {**measurement["header"], "sequence": document["sequence"]}
    session.scratch.measurements[session.host] = measurement
    if assumed := latency.assumptions_of(document["runs"]):
        session.outcome["evidence"]["assumed"] = hide_in_report(assumed, session.secrets)
    return folder


def revise(host_folder: Path, sequence: int, passed: bool | None, reason: str = "") -> latency.Document | None:
    """Change the verdict of a stored run, and return its report. One that has failed already keeps its reasons."""
    with locked(host_folder):
        places = [run.place for run in record.read(host_folder).runs if run.sequence == sequence]
        if not places or not (document := latency.read(path := host_folder / places[-1] / latency.REPORT)):
            return None
        if document["passed"] is not passed:
            document.update(passed=passed, reasons=[reason] if reason else [])
            write_report(path, document)
            _write_history(host_folder)
    return document


def keep_leftover(session: Session, leftover: dict[str, Any]) -> None:
    """Clear a measurement that was never collected from the host. Store it unjudged, unless it is an experiment's."""
    request = leftover["request"]
    header = {"label": "default", **request.get("header", {})}
    if header.get("in_experiment"):
        session.ask("measure", step="clear", slot=OWN_SLOT)
        return
    its_format = header.pop("own_format", None) or own_format(session.options)
    pairs = list(zip(request["job"]["runs"], leftover["result"]["runs"]))
    verdicts = [
        gate.judge(run, raw, limits=Limits({run["tool"]: None}, {}, {}), own_format=its_format) for run, raw in pairs
    ]
    runs = [verdict.entry for verdict in verdicts if verdict.entry]
    document = {
        **latency.blank(f"not judged, because {leftover['why']}", None),
        **header,
        "began": request["began"],
        "max_us": latency.worst_of(runs),
        "runs": runs,
    }
    folder = _save_run(session, document, pairs=pairs, verdicts=verdicts)
    session.ask("measure", step="clear", slot=OWN_SLOT)
    session.warnings.append(
        f"the run that began at {request['began']} is not judged, because {leftover['why']}. It is kept in {folder}"
    )


def _download_trace(session: Session, path: Path) -> None:
    """Copy a measurement's trace from the host to `path` in chunks. Warn if it is cut off at the size limit."""
    with writing_in(path.parent), path.open("wb") as file:
        for offset in range(0, _TRACE_LIMIT_MIB * 2**20, CHUNK):
            reply = session.ask("measure", step="read", slot=OWN_SLOT, name=path.name, offset=offset)
            data = base64.b64decode(reply["measurement"]["data"])
            file.write(data)
            if len(data) < CHUNK:
                return
    session.warnings.append(f"the trace is cut off at {_TRACE_LIMIT_MIB} MiB")

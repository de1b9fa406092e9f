"""The earlier run that a measurement must not fall behind."""

from __future__ import annotations

from collections.abc import Sequence

from ....module_utils._machine.cpus import format_cpus
from ....module_utils._measure.tools.result import WantedRun
from ..._options import Options, refuse, within
from ..._report import history, latency, record
from ..._report.files import locked
from ..._report.shape import DamagedReportError
from ..._verify.gate import Baseline, run_name
from ..session.session import Session

_VARIABLE = "rt_verify_baseline"
_PREVIOUS = "previous"


def check_labels(options: Options) -> None:
    """Refuse a wrong rt_verify_label, wrong regression limits, and a baseline with this run's own label."""
    label = options["rt_verify_label"]
    if not 0 < len(label.encode()) <= 60:
        raise refuse("rt_verify_label", label, "give from 1 to 60 bytes of text.")
    within("rt_verify_max_regression_percent", options["rt_verify_max_regression_percent"], low=-100, high=10**6)
    within("rt_verify_regression_tolerance_us", options["rt_verify_regression_tolerance_us"], low=0, high=10**9)
    if options[_VARIABLE] == label != _PREVIOUS:
        raise refuse(_VARIABLE, label, "this run would take its place. Give this one another rt_verify_label.")


def _read_kept_runs(session: Session) -> record.RunRecord:
    with locked(session.folder):
        return record.read(session.folder, save_index=not session.check_mode)


def _previous_maxima(session: Session, runs: Sequence[WantedRun]) -> Baseline:
    """Return each run's baseline: the maximum of the last passing run with the same tool, load and CPUs."""
    kept = _read_kept_runs(session)
    given = session.options[_VARIABLE]
    if kept.damage:
        problem = f"{kept.damage[0]}. That run may be the baseline"
        raise refuse(_VARIABLE, given, f"{problem}. Restore the file, or move its folder out of {session.folder}.")
    if not kept.runs and (session.folder / history.FILE).exists():
        problem = (
            f"{session.folder} has a {history.FILE}, but the folders of its runs, which hold the baseline, are gone"
        )
        raise refuse(_VARIABLE, given, f"{problem}. Restore runs/ and history/, or measure once without a baseline.")
    imported = bool(session.options["rt_verify_from"])
    last = {(run_name(row), row["cpus"]): row for row in kept.rows if row["passed"] and row["imported"] == imported}
    return {
        run_name(run): (row["max_us"] or 0, f"the run of {row['began']}")
        for run in runs
        if (row := last.get((run_name(run), format_cpus(run["cpus"]))))
    }


def baseline_maxima(session: Session, runs: Sequence[WantedRun], cpus_are_final: bool) -> Baseline:
    """Return the maximum latencies of the earlier run that rt_verify_baseline names. Empty if that is unset."""
    if not (label := session.options[_VARIABLE]):
        return {}
    is_label = latency.label_folder(session.folder, label).exists() and label != session.options["rt_verify_label"]
    if label.lower() == _PREVIOUS and not is_label:
        return _previous_maxima(session, runs)
    try:
        with locked(session.folder):
            document = latency.read(latency.label_folder(session.folder, label) / latency.REPORT)
    except DamagedReportError as error:
        raise refuse(_VARIABLE, label, f"{error}. Restore the file, or measure that label again.") from error
    if document is None:
        labels = ", ".join(run.rows[0]["label"] for run in _read_kept_runs(session).labelled) or "none"
        raise refuse(_VARIABLE, label, f"this host has no result under that label. It has: {labels}.")
    if document["passed"] is False:
        problem = f"that run failed ({'; '.join(document['reasons'][:1])})"
        raise refuse(_VARIABLE, label, f"{problem}. Use one that passed, or that ran with rt_verify_gate: false.")
    before = {run_name(run): run for run in document["runs"]}
    for run in runs:
        if (old := before.get(run_name(run))) is None:
            raise refuse(_VARIABLE, label, f"it has no run of {run_name(run)} to compare with. Measure it with that.")
        if cpus_are_final and run["cpus"] and sorted(old["cpus"]) != sorted(run["cpus"]):
            problem = f"it measured CPU {format_cpus(old['cpus'])}, and this run measures {format_cpus(run['cpus'])}"
            raise refuse(_VARIABLE, label, f"{problem}. Give both the same rt_verify_cpus.")
    return {name: (run["max_us"] or 0, f"the label {label}") for name, run in before.items()}

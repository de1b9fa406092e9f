"""The earlier run that a measurement must not fall behind."""

from __future__ import annotations

from ...module_utils._machine.cpus import format_cpus
from ...module_utils._measure.result import Run
from .._options import Options, refuse, within
from .._report import latency
from .._verify.gate import run_name
from .session import Session

_VARIABLE = "rt_verify_baseline"


def check_labels(options: Options) -> None:
    label = options["rt_verify_label"]
    if not 0 < len(label.encode()) <= 60:
        raise refuse("rt_verify_label", label, "give from 1 to 60 bytes of text.")
    within("rt_verify_max_regression_percent", options["rt_verify_max_regression_percent"], low=-100, high=10**6)
    if options[_VARIABLE] == label:
        raise refuse(_VARIABLE, label, "this run would take its place. Give this one another rt_verify_label.")


def baseline_maxima(session: Session, runs: list[Run], cpus_are_final: bool) -> dict[str, float]:
    """The maxima of the baseline. By each run's name. Empty without a baseline."""
    if not (label := session.options[_VARIABLE]):
        return {}
    document = latency.read(latency.label_folder(session.folder, label) / latency.REPORT)
    if document is None:
        labels = ", ".join(one["label"] for one in latency.labelled(session.folder)) or "none"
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
    return {name: run["max_us"] or 0 for name, run in before.items()}

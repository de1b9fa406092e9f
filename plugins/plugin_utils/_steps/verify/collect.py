"""The steps that wait for a measurement, and judge it."""

from __future__ import annotations

import time
from typing import Any

from ....module_utils._errors import RtError
from ....module_utils._measure.job import OWN_SLOT
from ....module_utils._measure.tools.table import TOOLS
from ..._report import latency
from ..._report.files import write_text
from ..._report.outcome import note_rows
from ..._verify import causes, gate
from ..._verify.comparison import figure_of
from ..._verify.exits import exits_of
from ..._verify.limits import read_limits
from ..session.scratch import ExperimentRun, Measurement
from ..session.session import Session, UnreachableError
from . import archive, imported
from .prepare import faults_of, measurement_with, update_measurement

_POLL_SECONDS = 30
_RECONNECT_SECONDS = 600


def wait(session: Session) -> None:
    """Poll the host until its measurement has ended, print the progress, and store the result."""
    update_measurement(session, {"result": await_result(session)})


def await_result(session: Session) -> dict[str, Any]:
    """Poll the host until its job has ended, print the progress, and return the result."""
    runs = measurement_with(session, "began")["job"]["runs"]
    heard = time.monotonic()
    while True:
        try:
            reply = session.ask("measure", step="wait", slot=OWN_SLOT, seconds=_POLL_SECONDS)["measurement"]
        except UnreachableError as error:
            if time.monotonic() - heard > _RECONNECT_SECONDS:
                raise UnreachableError(f"{error} The measurement goes on; run verify again to collect it.") from error
            time.sleep(5)
            continue
        if "result" in reply:
            return dict(reply["result"])
        heard = time.monotonic()
        if (progress := reply["progress"]).get("explaining"):
            session.announce(f"over the limit, and looking for the cause: {int(progress.get('elapsed', 0))} s so far")
        elif progress:
            index = int(progress["run"])
            run = runs[index]
            which = f"run {index + 1} of {len(runs)}, {run['tool']} ({run['scenario']})"
            worst = "" if progress["worst_us"] is None else f", worst so far {int(progress['worst_us'])} us"
            session.announce(f"{which}: {int(progress['elapsed'])} s of {run['seconds']} s{worst}")


def verdicts_on(session: Session, measurement: Measurement) -> list[gate.Judgement]:
    """Return the gate's verdict on each run that the host has made."""
    limits, own_format = read_limits(session.options), archive.own_format(session.options)
    pairs = zip(measurement["job"]["runs"], measurement["result"]["runs"])
    return [gate.judge(run, raw, limits, own_format) for run, raw in pairs]


def _doubts(measurement: Measurement, verdicts: list[gate.Judgement]) -> list[str]:
    """Return each reason why a measurement proves nothing, whatever its figures."""
    helpers = measurement["helpers"].values()
    faults = [one.get("fault", f"nothing shows that {one['host']} did its part throughout") for one in helpers]
    doubts = [*filter(None, (measurement["result"]["fault"], *faults))]
    doubts += [doubt for verdict in verdicts for doubt in verdict.doubts]
    if len(verdicts) < len(measurement["job"]["runs"]) and not doubts and not any(one.excesses for one in verdicts):
        doubts.append(f"only {len(verdicts)} of {len(measurement['job']['runs'])} runs took place")
    return doubts


def _keep_figures(session: Session, measurement: Measurement, run: ExperimentRun) -> None:
    """Hand a measurement's figures to the experiment, and to none of the host's reports. Raise if it has doubts."""
    verdicts = verdicts_on(session, measurement)
    session.ask("measure", step="clear", slot=OWN_SLOT)
    session.outcome["evidence"]["measuring"] = False
    if doubts := _doubts(measurement, verdicts):
        raise RtError(f"{'; '.join(doubts[:8])}.")
    figures = {gate.run_name(one.entry): figure_of(one.entry, run["metric"]) for one in verdicts if one.entry}
    session.scratch.experiment_runs[session.host] = {**run, "figures": figures}


def judge(session: Session) -> None:
    """Write the reports of a measurement, or of an imported output, and fail over a limit."""
    measurement = measurement_with(session, "result")
    if session.experiment_run:
        _keep_figures(session, measurement, session.experiment_run)
        return
    is_imported = "imported" in measurement["header"]
    options = session.options
    outcome = session.outcome
    if is_imported:
        pairs = []
        verdicts = [imported.verdict_on(session, measurement)]
    else:
        pairs = list(zip(measurement["job"]["runs"], measurement["result"]["runs"]))
        verdicts = verdicts_on(session, measurement)
        _add_causes(measurement, verdicts)
    runs = [verdict.entry for verdict in verdicts if verdict.entry]
    exits = exits_of(measurement.get("hypervisor"), runs) if runs else None
    for run in runs:
        run["exits"] = exits
    doubts = _doubts(measurement, verdicts)
    excesses = [excess for verdict in verdicts for excess in verdict.excesses]
    excesses += gate.regressions(
        runs,
        measurement["baseline"],
        percent=options["rt_verify_max_regression_percent"],
        tolerance_us=options["rt_verify_regression_tolerance_us"],
    )
    reasons = doubts + (excesses if options["rt_verify_gate"] else [])
    is_lost = measurement.get("lost_in_search", False)
    if excesses and "plans" in measurement and not is_lost:
        # Something may have changed a setting while the tool ran.
        note_rows(outcome, session.ask("compare", {"mode": "audit"}, plans=measurement["plans"])["rows"])
    document: latency.Document = {
        "passed": False if reasons else options["rt_verify_gate"] or None,
        "reasons": reasons,
        "max_us": latency.worst_of(runs),
        **measurement["header"],
        "began": measurement["began"],
        "notes": _report_notes(measurement, runs, has_baseline=bool(options["rt_verify_baseline"])),
        "not_live": faults_of(outcome["rows"]),
        "runs": runs,
    }
    folder = archive.store(session, document, pairs=pairs, verdicts=verdicts)
    if is_imported:
        write_text(folder / "raw" / measurement["result"]["file"], measurement["result"]["text"])
    # A label keeps its last result until another measurement has one.
    if runs:
        latency.make_latest(session.folder, folder, document["label"])
    if not is_imported and not is_lost:
        session.ask("measure", step="clear", slot=OWN_SLOT)
    session.write_report(latency.REPORT, document)
    outcome["evidence"]["measuring"] = False
    outcome["evidence"]["max_us"] = document["max_us"]
    outcome["result"].update({"passed": document["passed"], "max_us": document["max_us"]})
    outcome["text"]["warnings"] += document["notes"]
    outcome["text"]["latency"] = list(map(_latency_line, runs))
    outcome["text"]["latency_verdict"] = ""
    if not doubts:
        outcome["evidence"]["measured"] = "judged" if options["rt_verify_gate"] else "unjudged"
    if reasons:
        message = _failure_message(document, runs if options["rt_verify_gate"] else [])
        raise RtError(f"{message} Report: {session.folder / latency.REPORT}")
    verdict = "PASSED" if document["passed"] else "measured, and not judged"
    outcome["text"]["latency_verdict"] = f"latency {verdict}. Report: {session.folder / latency.REPORT}"


def _latency_line(run: dict[str, Any]) -> str:
    if "median_us" in run:
        text = "minimum {min_us}, mean {mean_us}, median {median_us}, maximum {max_us} us; {lost} lost, {missed} missed"
    else:
        text = "nothing over its threshold" if run["max_us"] is None else "at most {max_us} us"
        text += ", limit {limit_us} us" if run["limit_us"] else ""
    if run["exits"]:
        text += "; {exits[per_second]} exits a second" + ", {exits[per_wakeup]} a wake-up" * bool(
            run["exits"]["per_wakeup"]
        )
    return f"{run['tool']} ({run['scenario']}): {text.format(**run)} [{latency.conditions_of(run)}]"


def _report_notes(measurement: Measurement, runs: list[dict[str, Any]], has_baseline: bool) -> list[str]:
    """Return the notes for latency.json, such as a missing baseline, a lowered priority or the helper hosts."""
    notes = list(measurement.get("notes", ()))
    if has_baseline and (first := [name for name in map(gate.run_name, runs) if name not in measurement["baseline"]]):
        notes.append(f"no earlier run of {', '.join(first)} has passed on these CPUs, so there is no baseline yet")
    if "imported" in measurement["header"]:
        return notes
    if (seen := measurement.get("hypervisor")) and seen["exits"] is None:
        notes.append(f"its exits are not counted on the hypervisor {seen['host']}: {seen['why_no_exits']}")
    notes += [f"this is the run that began at {measurement['began']}, found again"] if measurement["resumed"] else []
    asked = {run["tool"]: run["priority"] for run in measurement["job"]["runs"]}
    if lowered := [run["priority"] for run in runs if run["priority"] < asked[run["tool"]]]:
        notes.append(f"measured below a running workload, at priority {lowered[0]}, so the figures include its time")
    for run in runs:
        option, without_it = TOOLS[run["tool"]].wanted_option
        if without_it not in notes and not any(word.startswith(option) for word in run["command"]):
            notes.append(without_it)
    words = {"hypervisor": "the load ran on the hypervisor", "peer": "the peer was"}
    return notes + [f"{words[role]} {helper['host']}" for role, helper in measurement["helpers"].items()]


def _add_causes(measurement: Measurement, verdicts: list[gate.Judgement]) -> None:
    """Add the causes to the report's entry of each run that is over a limit, or was searched for a regression."""
    searched = (measurement["result"].get("explanation") or {}).get("run")
    for index, verdict in enumerate(verdicts):
        if verdict.entry and (verdict.over_us or index == searched):
            verdict.entry.update(causes.explain(measurement, index, verdict.entry))


def _failure_message(document: latency.Document, gated: list[dict[str, Any]]) -> str:
    """Return why a measurement has failed: the causes of its worst explained run first, and then the reasons."""
    reasons = f"{'; '.join(document['reasons'][:8])}."
    if not (explained := [run for run in gated if run["explanation"]]):
        return reasons
    run = max(explained, key=lambda run: (bool(run["causes"]), bool(run["spike"]), run["max_us"] / run["limit_us"]))
    sentences = []
    for label, cause in zip(("Cause", "Also", "Also"), run["causes"]):
        where = "" if cause["cpu"] is None else f" of CPU {cause['cpu']}"
        where += f" in {gate.run_name(run)}" if len(gated) > 1 else ""
        took = "took" if cause["evidence"] == "trace" else "may have taken"
        sentences.append(f"{label}: {cause['what']} {took} {cause['us']:.0f} us{where}.")
        sentences += [f"Remedy: {cause['remedy']}."] if label == "Cause" else []
    sentences += [reasons, run["explanation"]]
    sentences += [f"Not live: {'; '.join(document['not_live'][:3])}."] if document["not_live"] else []
    return " ".join(sentences)

"""Run one step, and turn its end into a task's result."""

from __future__ import annotations

from typing import Any

from ...module_utils._errors import UNEXPECTED, RtError, own_fault
from .._report.outcome import start_afresh
from .._secrets import Secrets, hide, hide_in_refusal, hide_in_report
from .summary import ending
from .plan import audit, capture, planning
from .session.session import Session, UnreachableError
from .tune import revert, rollout, tuning
from .verify import attempt, collect, helpers, prepare

# Outside the collection's playbooks, a host's outcome starts afresh at these.
ENTRY_STEPS = {
    "capture": capture.capture,
    "plan": planning.plan,
    "tune": tuning.tune,
    "pending": tuning.pending,
    "audit": audit.audit,
    "revert": revert.revert,
    "prepare_measuring": prepare.prepare,
}
FOLLOW_UP_STEPS = {
    "line_up": rollout.line_up,
    "take_turn": rollout.take_turn,
    "before_reboot": rollout.before_reboot,
    "after_reboot": rollout.after_reboot,
    "tune_domains": tuning.tune_domains,
    "end_turn": rollout.end_turn,
    "start_helper": helpers.start,
    "start_measuring": prepare.start,
    "wait": collect.wait,
    "judge": collect.judge,
    "hold": attempt.hold,
    "release": attempt.release,
    "note_failure": ending.note_failure,
}
# These also run on a host that has failed.
RESCUE_STEPS = {"abort_turn": rollout.abort_turn}
# So do these, which leave their own host's outcome as it is, or store all hosts' themselves.
ALWAYS_RUN_STEPS = {
    "begin": ending.begin,
    "announce": attempt.announce,
    "queue": rollout.queue,
    "stop_helper": helpers.stop,
    "page": ending.page,
    "rebuild_page": ending.rebuild_page,
    "report": ending.report,
    "publish": ending.publish,
    "summary": ending.summary,
    "verdict": ending.verdict,
}
_STEPS = {**ENTRY_STEPS, **FOLLOW_UP_STEPS, **RESCUE_STEPS, **ALWAYS_RUN_STEPS}
# The texts that people read. The other keys steer later tasks, and hold fixed words and the names of hosts and files.
_SHOWN_OF_RESULT = ("msg", "reason", "skip_reason", "diff")
_SHOWN_OF_OUTCOME = ("error", "changed", "skipped")
_SHOWN_OF_ROW = ("wanted", "running", "stored", "was", "note", "why", "variable")


def run_step(session: Session) -> dict[str, Any]:
    """Run the session's step, and return the task's result. No secret is in it, or in what the step leaves to print."""
    name = session.step
    outcome = session.outcome
    is_gate_of_rollout = name == "prepare_measuring" and outcome["rollout"]["verify_is_gate"]
    if name in ENTRY_STEPS and not session.playbook and not is_gate_of_rollout:
        start_afresh(outcome)
    outcome["host"]["is_local"] |= session.is_local
    outcome["host"]["usable"] |= name != "note_failure"
    try:
        if name in ENTRY_STEPS:
            ending.require_beginning(session)
        if name in ALWAYS_RUN_STEPS or name in RESCUE_STEPS or not outcome["error"]:
            _STEPS[name](session)
    except UnreachableError as error:
        outcome["unreachable"] = True
        outcome["error"] = f"unreachable: {error}"
        session.result.update(unreachable=True, msg=str(error))
    except (RtError, OSError, *UNEXPECTED) as error:
        said = str(error) if isinstance(error, (RtError, OSError)) else own_fault(error)
        outcome["error"] = message = hide_in_refusal(said, session.secrets)
        session.fail(message)
    attempt.after_step(session)
    if name in ENTRY_STEPS and outcome["skipped"]:
        session.result.update(skipped=True, skip_reason=outcome["skipped"])
    if name not in ALWAYS_RUN_STEPS:
        _hide_in_outcome(outcome, session.secrets)
        session.scratch.put_outcome(session.host, outcome)
    for key in session.result.keys() & _SHOWN_OF_RESULT:
        session.result[key] = hide_in_report(session.result[key], session.secrets)
    return {"changed": False, **session.result}


def _hide_in_outcome(outcome: Any, secrets: Secrets) -> None:
    """Mask a host's outcome now, since the step that prints it or sums it up may be another host's."""
    for key in _SHOWN_OF_OUTCOME:
        outcome[key] = hide_in_report(outcome[key], secrets)
    outcome["text"] = {key: hide_in_report(text, secrets) for key, text in outcome["text"].items()}
    outcome["result"]["boot_args"] = hide_in_report(outcome["result"]["boot_args"], secrets)
    if unmeasured := outcome["evidence"]["unmeasured"]:
        unmeasured["reason"] = hide(unmeasured["reason"], secrets)
    for row in (*outcome["rows"], *outcome["changes"]):
        # Later steps find a domain's row by its target.
        keys = _SHOWN_OF_ROW if row["target"].startswith("domain ") else ("target", *_SHOWN_OF_ROW)
        differing = [key for key in ("running", "stored", "was") if row[key] != row["wanted"]]
        row.update(hide_in_report({key: row[key] for key in keys}, secrets))
        row.update({key: f"{row[key]} with another secret" for key in differing if row[key] == row["wanted"]})

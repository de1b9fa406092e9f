"""Run one step, and turn its end into a task's result."""

from __future__ import annotations

from typing import Any

from ...module_utils._errors import UNEXPECTED, RtError, own_fault
from .._report.outcome import has_changed, start_afresh
from .._secrets import Secrets, hide, hide_in_refusal, hide_in_report
from .session.reports import outdate_assessment
from .session.session import Session, UnreachableError
from .summary.beginning import require_beginning

# The texts that people read. The other keys steer later tasks, and hold fixed words and the names of hosts and files.
_SHOWN_OF_RESULT = ("msg", "reason", "skip_reason", "diff")
_SHOWN_OF_OUTCOME = ("error", "changed", "skipped")
_SHOWN_OF_ROW = ("wanted", "running", "stored", "was", "note", "why", "variable")


def run_step(session: Session) -> dict[str, Any]:
    """Run the session's step by its rules, store the host's outcome, and return the task's result, secrets masked."""
    session.join_experiment_run()
    step = session.step
    outcome = session.outcome
    is_gate_of_rollout = step.serves_as_gate and outcome["rollout"]["verify_is_gate"]
    if step.starts_afresh and not session.playbook and not is_gate_of_rollout:
        start_afresh(outcome)
    outcome["host"]["is_local"] |= session.is_local
    outcome["host"]["usable"] |= step.proves_usable
    try:
        if step.starts_afresh:
            require_beginning(session)
        if step.runs_after_failure or not outcome["error"]:
            step.run(session)
    except UnreachableError as error:
        outcome["unreachable"] = True
        outcome["error"] = f"unreachable: {error}"
        session.result.update(unreachable=True, msg=str(error))
    except (RtError, OSError, *UNEXPECTED) as error:
        said = str(error) if isinstance(error, (RtError, OSError)) else own_fault(error)
        outcome["error"] = message = hide_in_refusal(said, session.secrets)
        session.fail(message)
    if step.afterwards:
        step.afterwards(session)
    if has_changed(outcome) and outcome["action"] in ("tune", "revert", "reboot") and not session.check_mode:
        outdate_assessment(session.folder)
    if step.starts_afresh and outcome["skipped"]:
        session.result.update(skipped=True, skip_reason=outcome["skipped"])
    if step.stores_outcome:
        _hide_in_outcome(outcome, session.secrets)
        session.scratch.outcomes[session.host] = outcome
    for key in session.result.keys() & _SHOWN_OF_RESULT:
        session.result[key] = hide_in_report(session.result[key], session.secrets)
    return {"changed": False, **session.result}


def _hide_in_outcome(outcome: Any, secrets: Secrets) -> None:
    """Mask the secrets in a host's outcome now, since the step that prints it may be another host's."""
    for key in _SHOWN_OF_OUTCOME:
        outcome[key] = hide_in_report(outcome[key], secrets)
    outcome["text"] = {key: hide_in_report(text, secrets) for key, text in outcome["text"].items()}
    outcome["result"]["boot_args"] = hide_in_report(outcome["result"]["boot_args"], secrets)
    if unmeasured := outcome["evidence"]["unmeasured"]:
        unmeasured["reason"] = hide(unmeasured["reason"], secrets)
    for row in (*outcome["rows"], *outcome["changes"]):
        # Later steps find a domain's row by its name and its target.
        keys = _SHOWN_OF_ROW if row["name"] else ("target", *_SHOWN_OF_ROW)
        differing = [key for key in ("running", "stored", "was") if row[key] != row["wanted"]]
        row.update(hide_in_report({key: row[key] for key in keys}, secrets))
        row.update({key: f"{row[key]} with another secret" for key in differing if row[key] == row["wanted"]})

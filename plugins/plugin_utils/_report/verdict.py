"""The one verdict on each host, and on the run. Every report and the exit status follow from it.

A host passes only on a record that it was checked or measured in this run.
"""

from __future__ import annotations

from collections.abc import Mapping

from .outcome import Outcome, Status, Verdict, has_changed, not_live, unfinished_work

MEASURING_PLAYBOOKS = ("verify", "site")
HELD = "the tasks of rt_verify_after_tasks failed, or did not finish"
Outcomes = Mapping[str, Outcome]
_NO_RECORD = (
    "nothing shows that it was {} in this run. Ansible left out its tasks, as it does for a host that has failed before"
)


def fault_of(outcome: Outcome) -> str:
    """Return why a host has failed, or an empty string.

    A host that Ansible dropped on the way has recorded no error, only a step that never ended.
    """
    work = unfinished_work(outcome)
    fault = outcome["error"] or (f"lost during its {work}" if work else "")
    fault = fault or (HELD if outcome["evidence"]["held"] else "")
    if fault and outcome["rollout"]["guests_down"]:
        return f"{fault.rstrip('.')}. Guests that we shut down are still off; the next tune starts them."
    return fault


def _verdict(status: Status, passed: bool | None, reason: str = "", exempt: bool = False) -> Verdict:
    return Verdict(status=status, passed=passed, reason=reason, exempt=exempt)


def _on_failure(outcome: Outcome, fault: str) -> Verdict:
    """Return the verdict on a host that has failed: unreachable, drift or failed."""
    if outcome["unreachable"] or not outcome["error"]:
        return _verdict("unreachable", False, fault)
    is_drift = outcome["action"] == "audit" and not_live(outcome["rows"])
    return _verdict("drift" if is_drift else "failed", False, fault)


def _on_no_measurement(outcome: Outcome, outcomes: Outcomes) -> Verdict:
    """Return the verdict on a host that was not measured. A hypervisor is exempt if all its guests were."""
    if (unmeasured := outcome["evidence"]["unmeasured"]) is None:
        return _verdict("failed", False, _NO_RECORD.format("measured"))
    reason = f"not measured: {unmeasured['reason']}"
    lacking = [
        guest for guest in unmeasured["guests"] if guest not in outcomes or not outcomes[guest]["evidence"]["measured"]
    ]
    if unmeasured["guests"] and not lacking:
        return _verdict("unmeasured", None, f"{reason}. Its guests were measured", exempt=True)
    if unmeasured["excused"]:
        return _verdict("unmeasured", None, reason)
    return _verdict(
        "unmeasured", False, reason + (f". This run did not measure {', '.join(lacking)}" if lacking else "")
    )


def verdict_on(host: str, outcomes: Outcomes, playbook: str) -> Verdict:
    """Return whether a host has passed the playbook, with its status and the reason."""
    outcome = outcomes[host]
    if fault := fault_of(outcome):
        return _on_failure(outcome, fault)
    if playbook in MEASURING_PLAYBOOKS:
        if not outcome["evidence"]["measured"]:
            return _on_no_measurement(outcome, outcomes)
    elif not outcome["evidence"]["checked"]:
        if outcome["skipped"]:
            return _verdict("skipped", None, outcome["skipped"], exempt=True)
        return _verdict("failed", False, _NO_RECORD.format("checked"))
    status: Status = "pending" if not_live(outcome["rows"]) else "changed" if has_changed(outcome) else "ok"
    if playbook in MEASURING_PLAYBOOKS and outcome["evidence"]["measured"] == "unjudged":
        return _verdict(status, None, "measured, and not judged: rt_verify_gate is off")
    return _verdict(status, True)


def run_passed(verdicts: list[Verdict]) -> bool | None:
    """Return whether the whole run has passed. None where no host failed, but not all that count have passed."""
    if not verdicts or any(verdict["passed"] is False for verdict in verdicts):
        return False
    counting = [verdict["passed"] for verdict in verdicts if not verdict["exempt"]]
    return True if counting and all(counting) else None

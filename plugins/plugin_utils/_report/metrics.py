"""One host's outcome for the textfile collector of Prometheus's node exporter."""

from __future__ import annotations

from ...module_utils._settings.model import BLOCKED, DRIFT, PENDING, UNSUPPORTED
from .outcome import Outcome, not_live, waiting_for

_STATE = ["quietcore_reboot_pending", "quietcore_settings"]
_VERDICT = [
    "quietcore_passed",
    "quietcore_latency_max_seconds",
    "quietcore_latency_limit_seconds",
    "quietcore_assumptions",
]
# The playbooks whose verdict each one gives anew.
_COVERS = {"tune": (), "audit": (), "verify": ("site",), "site": ("tune", "verify")}
PUBLISHING = tuple(_COVERS)


def superseded(playbook: str, outcome: Outcome, passed: bool | None) -> dict[str, list[str]]:
    """The metrics of each other playbook that this run has made out of date."""
    if outcome["evidence"]["imported"] or not (
        outcome["evidence"]["checked"] or outcome["evidence"]["measured"] or outcome["rows"]
    ):
        # It has learnt nothing about the settings, but no pass of its kind outlives its failure.
        return {other: _VERDICT for other in _COVERS[playbook] if passed is False and other != "tune"}
    covered = {
        other for other in _COVERS[playbook] if outcome["evidence"]["measured"] or passed is False or other == "tune"
    }
    if not outcome["error"] and not not_live(outcome["rows"]):
        covered.update(("tune", "audit"))
    return {other: _STATE + (_VERDICT if other in covered else []) for other in PUBLISHING if other != playbook}


def metrics(playbook: str, outcome: Outcome, passed: bool | None, now: float) -> str:
    """The text of a host's file of metrics. Label values are our own fixed words, never a user's or a host's text."""
    rows = outcome["rows"]
    counts = {
        f',state="{state}"': sum(row["state"] == state for row in rows)
        for state in (DRIFT, PENDING, BLOCKED, UNSUPPORTED)
    }
    counts[',state="conflict"'] = sum(row["conflict"] for row in rows)
    gauges: list[tuple[str, str, dict[str, float]]] = [
        ("last_run_timestamp_seconds", "When the last run ended.", {"": int(now)}),
        ("reboot_pending", "Whether a setting waits for a reboot.", {"": int(bool(waiting_for(rows, "reboot")))}),
        ("settings", "Settings that are not simply in place.", dict(counts)),
    ]
    if outcome["evidence"]["imported"]:
        gauges[1:] = [("imported", "The last run judged a file, and measured nothing.", {"": 1})]
    if outcome["evidence"]["measured"]:
        gauges.append(
            (
                "assumptions",
                "What the evidence did not show, and was assumed.",
                {"": len(outcome["evidence"]["assumed"])},
            )
        )
    if passed is not None:
        gauges.insert(0, ("passed", "Whether the last run passed on this host.", {"": int(passed)}))
    for name, about, value in (
        ("max", "The highest latency measured.", outcome["evidence"]["max_us"]),
        ("limit", "The latency limit.", outcome["evidence"]["limit_us"]),
    ):
        if value is not None:
            gauges.append((f"latency_{name}_seconds", about, {"": value / 10**6}))
    lines = []
    for name, about, values in gauges:
        lines += [f"# HELP quietcore_{name} {about}", f"# TYPE quietcore_{name} gauge"]
        lines += [f'quietcore_{name}{{playbook="{playbook}"{labels}}} {value}' for labels, value in values.items()]
    return "\n".join(lines) + "\n"

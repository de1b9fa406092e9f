"""Formats a host's outcome for the textfile collector of Prometheus's node exporter."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ...module_utils._settings.model import BLOCKED, DRIFT, PENDING, UNSUPPORTED
from .outcome import Outcome, not_live, waiting_for

_STATE_METRICS = ["quietcore_reboot_pending", "quietcore_settings"]
_VERDICT_METRICS = [
    "quietcore_passed",
    "quietcore_latency_max_seconds",
    "quietcore_latency_limit_seconds",
    "quietcore_assumptions",
    "quietcore_tuning_unchecked",
]
# A playbook → the other playbooks whose verdict it replaces.
_COVERS = {"tune": (), "audit": (), "verify": ("site",), "site": ("tune", "verify")}
PUBLISHING = tuple(_COVERS)
_COUNTED_STATES = (DRIFT, PENDING, BLOCKED, UNSUPPORTED)


def superseded(playbook: str, outcome: Outcome, passed: bool | None) -> dict[str, list[str]]:
    """Return the names of the metrics that this run has made out of date, for each other playbook."""
    evidence = outcome["evidence"]
    is_blind = evidence["imported"] or evidence["tuning_unchecked"]
    if is_blind or not (evidence["checked"] or evidence["measured"] or outcome["rows"]):
        # The run has learnt nothing about the settings. Its failure still withdraws the pass of a measuring playbook.
        return {other: _VERDICT_METRICS for other in _COVERS[playbook] if passed is False and other != "tune"}
    covered = {other for other in _COVERS[playbook] if evidence["measured"] or passed is False or other == "tune"}
    if not outcome["error"] and not not_live(outcome["rows"]):
        covered.update(("tune", "audit"))
    others = (other for other in PUBLISHING if other != playbook)
    return {other: _STATE_METRICS + (_VERDICT_METRICS if other in covered else []) for other in others}


def _gauges(outcome: Outcome, passed: bool | None, now: float) -> Iterator[tuple[str, str, Mapping[str, float]]]:
    """Yield each Prometheus gauge of a host: its name, its help text, and its values by their further labels."""
    rows, evidence = outcome["rows"], outcome["evidence"]
    if passed is not None:
        yield "passed", "Whether the last run passed on this host.", {"": int(passed)}
    yield "last_run_timestamp_seconds", "When the last run ended.", {"": int(now)}
    if evidence["tuning_unchecked"]:
        yield "tuning_unchecked", "The host was taken as it is: the tuning was not checked.", {"": 1}
    if evidence["imported"]:
        yield "imported", "The last run judged a file, and measured nothing.", {"": 1}
    elif not evidence["tuning_unchecked"]:
        yield "reboot_pending", "Whether a setting waits for a reboot.", {"": int(bool(waiting_for(rows, "reboot")))}
        counts = {f',state="{state}"': sum(row["state"] == state for row in rows) for state in _COUNTED_STATES}
        counts[',state="conflict"'] = sum(row["conflict"] for row in rows)
        yield "settings", "Settings that are not simply in place.", counts
    if evidence["measured"]:
        yield "assumptions", "What the evidence did not show, and was assumed.", {"": len(evidence["assumed"])}
    if evidence["max_us"] is not None:
        yield "latency_max_seconds", "The highest latency measured.", {"": evidence["max_us"] / 10**6}
    if evidence["limit_us"] is not None:
        yield "latency_limit_seconds", "The latency limit.", {"": evidence["limit_us"] / 10**6}


def metrics(playbook: str, outcome: Outcome, passed: bool | None, now: float) -> str:
    """Return a host's metrics in Prometheus's text format. Label values are our own words, so need no escaping."""
    lines = []
    for name, about, values in _gauges(outcome, passed, now):
        lines += [f"# HELP quietcore_{name} {about}", f"# TYPE quietcore_{name} gauge"]
        lines += [f'quietcore_{name}{{playbook="{playbook}"{labels}}} {value}' for labels, value in values.items()]
    return "\n".join(lines) + "\n"

"""The step that writes a host's metrics for Prometheus."""

from __future__ import annotations

import time
from contextlib import suppress

from ....module_utils._errors import RtError
from ..._options import refuse
from ..._report.metrics import PUBLISHING, metrics, superseded
from ..._report.verdict import verdict_on
from ..._secrets import hide_in_refusal
from ..session.session import Session, UnreachableError


def metrics_folder(session: Session) -> str:
    """Return the folder in rt_prometheus_dir, or an empty string if it is unset. Refuse a relative path."""
    folder = str(session.render("rt_prometheus_dir") or "").strip() if "rt_prometheus_dir" in session.variables else ""
    if folder and not folder.startswith("/"):
        raise refuse("rt_prometheus_dir", folder, "give the absolute path of a folder on the host.")
    return folder


def _send_metrics(session: Session, folder: str, passed: bool | None, stale: dict[str, list[str]]) -> None:
    """Write this playbook's file of metrics on the host, and remove the `stale` gauges from other playbooks' files."""
    paths = {name: f"{folder.rstrip('/')}/quietcore_{name}.prom" for name in PUBLISHING}
    text = metrics(session.playbook, session.outcome, passed=passed, now=time.time())
    outdated = {paths[name]: gauges for name, gauges in stale.items()}
    session.ask("metrics", path=paths[session.playbook], text=text, superseded=outdated)


def publish(session: Session) -> None:
    """Write the host's metrics. This comes before the summary, where a failure to write them fails the host."""
    outcome = session.outcome
    if session.playbook not in PUBLISHING or session.check_mode or outcome["unreachable"]:
        return
    # Only a hypervisor's verdict depends on others, which are its guests.
    unmeasured = outcome["evidence"]["unmeasured"]
    guests = set(unmeasured["guests"] if unmeasured else ()).intersection(session.run["members"])
    outcomes = {**{guest: session.scratch.outcomes[guest] for guest in guests}, session.host: outcome}
    given = verdict_on(session.host, outcomes, session.playbook)
    folder = ""
    try:
        if (folder := metrics_folder(session)) and not session.options["rt_sysroot"]:
            stale = superseded(session.playbook, outcome, given["passed"])
            _send_metrics(session, folder, passed=given["passed"], stale=stale)
    except RtError as error:
        problem = hide_in_refusal(f"its metrics could not be written in rt_prometheus_dir: {error}", session.secrets)
        if given["passed"] is False:
            session.warnings.append(problem)
        else:
            outcome["error"] = problem
            if outcome["evidence"]["measured"] != "unjudged":
                outcome["text"]["latency_verdict"] = ""
            outcome["unreachable"] = isinstance(error, UnreachableError)
        session.scratch.outcomes[session.host] = outcome
        # The failure may have come after this playbook's own file was written.
        if folder and given["passed"] is not False and not outcome["unreachable"]:
            with suppress(RtError):
                _send_metrics(session, folder, passed=False, stale={})

"""Summarises a run over all its hosts: summary.json, junit.xml and the console's table."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, get_args
from xml.etree import ElementTree

from ...module_utils._settings.model import PENDING
from ...module_utils._settings.values import summarise
from .changes import Statement
from .lines import as_lines, outcome_lines, statements
from .outcome import Status, Verdict, not_live
from .verdict import Outcomes, run_passed, verdict_on

_NOT_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_FIGURES = r"\b(?:measured|took|taken|spike of|gated|again in) [\d.]+"
_VERDICT_WORDS = {True: "PASSED", False: "FAILED", None: "NOT JUDGED"}


def _fault_groups(verdicts: Mapping[str, Verdict], outcomes: Outcomes) -> list[dict[str, Any]]:
    """Group the failed hosts whose faults differ only in the host's name or address, or in measured figures."""
    groups: dict[str, dict[str, Any]] = {}
    for host, verdict in verdicts.items():
        if verdict["passed"] is False:
            fault = verdict["reason"]
            common_part = re.sub(rf"\b{re.escape(host)}\b|{_FIGURES}", "", fault)
            kind = "unreachable" if outcomes[host]["unreachable"] else common_part
            groups.setdefault(kind, {"fault": fault, "hosts": []})["hosts"].append(host)
    return sorted(groups.values(), key=lambda group: -len(group["hosts"]))


def summary_of(playbook: str, outcomes: Outcomes) -> dict[str, Any]:
    """Return the content of summary.json: the run's verdict, the counts by status, and an entry for each host."""
    verdicts = {host: verdict_on(host, outcomes, playbook) for host in outcomes}
    counts = Counter(verdict["status"] for verdict in verdicts.values())
    hosts = {
        host: {
            "status": verdicts[host]["status"],
            "passed": verdicts[host]["passed"],
            "fault": verdicts[host]["reason"] if verdicts[host]["passed"] is False else None,
            "not_judged": verdicts[host]["reason"] if verdicts[host]["passed"] is None else None,
            "changed": outcome["changed"],
            "drift": [row["target"] for row in not_live(outcome["rows"]) if row["state"] != PENDING],
            "pending": [row["target"] for row in outcome["rows"] if row["state"] == PENDING],
            "rebooted": outcome["rollout"]["rebooted"],
            "imported": outcome["evidence"]["imported"],
            "assumed": outcome["evidence"]["assumed"],
            "max_us": outcome["evidence"]["max_us"],
            "limit_us": outcome["evidence"]["limit_us"],
            "warnings": outcome["text"]["warnings"],
            "findings": {one["id"]: one["severity"] for one in outcome["findings"]},
        }
        for host, outcome in outcomes.items()
    }
    no_host = [{"fault": "the inventory has no host for this run", "hosts": []}]
    return {
        "playbook": playbook,
        "passed": run_passed(list(verdicts.values())),
        "counts": {status: counts[status] for status in get_args(Status)},
        "faults": _fault_groups(verdicts, outcomes) if outcomes else no_host,
        "hosts": hosts,
    }


def host_lines(outcomes: Outcomes, brief: bool = False) -> list[str]:
    """Return the console lines for all hosts. A statement is printed once, under the hosts that share it."""
    hosts_of: dict[Statement, list[str]] = {}
    for host, outcome in outcomes.items():
        for statement in dict.fromkeys(statements(outcome, brief)):
            hosts_of.setdefault(statement, []).append(host)
    blocks: dict[tuple[str, ...], list[Statement]] = {}
    for statement, hosts in hosts_of.items():
        blocks.setdefault(tuple(hosts), []).append(statement)
    # What most hosts share comes first.
    return [
        line
        for sharing in sorted(blocks, key=len, reverse=True)
        for line in (
            f"{summarise(sharing, 8 if brief else len(sharing))}:",
            *(f"  {line}" for line in as_lines(blocks[sharing])),
        )
    ]


def table(summary: Mapping[str, Any], outcomes: Outcomes) -> list[str]:
    """Return the lines of the status table that ends a run. Errors are in the hosts' own lines, and not here."""
    hosts = summary["hosts"]
    rows = []
    for group in summary["faults"]:
        first = group["hosts"][0]
        rows.append((hosts[first]["status"], group["hosts"], "" if outcomes[first]["error"] else group["fault"]))
    others: dict[tuple[str, str], list[str]] = {}
    for host, entry in sorted(hosts.items(), key=lambda pair: get_args(Status).index(pair[1]["status"])):
        if entry["passed"] is not False:
            others.setdefault((entry["status"], entry["not_judged"]), []).append(host)
    rows += [(status, names, reason) for (status, reason), names in others.items()]
    lines = ["", f"{'STATUS':<12} {'HOSTS':>5}  WHICH"]
    for status, names, reason in rows:
        lines.append(f"{status:<12} {len(names):>5}  {summarise(names, 4)}{f': {reason:.160}' if reason else ''}")
    # One host's plan has just said all of that.
    if summary["playbook"] == "plan" and summary["passed"] and len(hosts) == 1:
        lines = []
    failed = sum(entry["passed"] is False for entry in hosts.values())
    imported = sum(entry["imported"] for entry in hosts.values())
    end = f"{failed} of {len(hosts)} host(s) failed" + (f"; {imported} judged by an imported file" if imported else "")
    if assuming := sum(bool(entry["assumed"]) for entry in hosts.values()):
        end += f"; {assuming} with assumptions"
    if found := Counter(level for entry in hosts.values() for level in entry["findings"].values()):
        end += f"; {sum(found.values())} finding(s), {found['high']} of them high"
    return [*lines, f"{summary['playbook']}: {_VERDICT_WORDS[summary['passed']]}, {end}"]


def junit(summary: Mapping[str, Any], outcomes: Outcomes) -> str:
    """Return the text of junit.xml, with a test case for each host."""
    name = f"quietcore.linux.{summary['playbook']}"
    suite = ElementTree.Element("testsuite", name=name, tests=str(len(outcomes) or 1))
    for host, outcome in outcomes.items():
        case = ElementTree.SubElement(suite, "testcase", classname=name, name=host)
        entry = summary["hosts"][host]
        if entry["assumed"]:
            properties = ElementTree.SubElement(case, "properties")
            ElementTree.SubElement(properties, "property", name="assumed", value="; ".join(entry["assumed"]))
        if entry["passed"] is False:
            ElementTree.SubElement(case, "failure", type=entry["status"], message=entry["fault"])
        elif entry["passed"] is None:
            ElementTree.SubElement(case, "skipped", message=entry["not_judged"])
        ElementTree.SubElement(case, "system-out").text = "\n".join(outcome_lines(outcome))
    if not outcomes:
        case = ElementTree.SubElement(suite, "testcase", classname=name, name="inventory")
        ElementTree.SubElement(case, "failure", type="failed", message=summary["faults"][0]["fault"])
    suite.set("failures", str(len(suite.findall("testcase/failure"))))
    suite.set("skipped", str(len(suite.findall("testcase/skipped"))))
    return _NOT_XML.sub("\ufffd", ElementTree.tostring(suite, encoding="unicode")) + "\n"

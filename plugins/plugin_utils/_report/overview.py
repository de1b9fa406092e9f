"""Reads assessments and plans for the page, and says each thing about the hosts once, with the hosts that have it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar, cast

from ...module_utils._engine.core.rows import Row
from .._assess.model import REPORT as ASSESSMENT
from .._assess.model import SEVERITIES
from .._options import SPECS
from .._verify.comparison import REPORT as COMPARISON
from . import experiment
from .changes import about_argument, actual_value, in_words, name_of
from .latency import MACHINE, Document
from .shape import DamagedReportError, OrNull, damaged, read_report

PLAN = "plan.json"
# Worst first. A failure is that of a gate, an audit or a run.
_RANKS = ("failure", *SEVERITIES)
_TEXT = OrNull(str)
_SUBJECT = {"id": str, "what": str, "why": str}
_SETTING = {
    **dict.fromkeys(("concern", "kind?", "target", "state", "why"), str),
    **dict.fromkeys(("wanted", "stored", "running", "note", "variable"), _TEXT),
}
_SHAPES = {
    ASSESSMENT: {
        **{"time?": str, "machine?": OrNull(MACHINE), "checked": int, "outdated?": bool, "not_checked": [_SUBJECT]},
        "findings": [{**_SUBJECT, "severity": str, "fix": str, "variable?": _TEXT}],
    },
    PLAN: {"time?": str, "machine?": MACHINE, "settings": [_SETTING], "warnings": [str], "boot_args": [str]},
    COMPARISON: experiment.SHAPE,
}
_OUTDATED = {
    "what": "The findings of assess",
    "why": "They are from before tune or revert changed the host. Run assess again.",
}
Key = TypeVar("Key", bound=Hashable)


class Remark(NamedTuple):
    """A finding or a failure, as the page words it."""

    severity: str
    what: str
    why: str = ""
    fix: str = ""
    variable: str | None = None


def read_results(folder: Path) -> tuple[dict[str, Document], list[str]]:
    """Return a host's assessment, plan and comparison by their file names, and a message for each that is damaged."""
    documents = {}
    damage = []
    for name, shape in _SHAPES.items():
        try:
            document = read_report(folder / name, shape)
        except DamagedReportError as error:
            damage.append(str(error))
            continue
        if name == ASSESSMENT and document and any(one["severity"] not in SEVERITIES for one in document["findings"]):
            damage.append(str(damaged(folder / name, f"a finding's severity is none of {', '.join(SEVERITIES)}")))
        elif document:
            documents[name] = document
    return documents, damage


def hosts_by(pairs: Iterable[tuple[Key, str]]) -> dict[Key, list[str]]:
    """Group pairs of a value and a host into the hosts of each value, with the commonest value first."""
    groups: dict[Key, dict[str, None]] = {}
    for key, host in pairs:
        groups.setdefault(key, {})[host] = None
    return {key: list(hosts) for key, hosts in sorted(groups.items(), key=lambda item: -len(item[1]))}


def _remarks_on(host: Document) -> Iterator[tuple[str, Remark]]:
    """Yield the id and the text of each failure and each finding of a host."""
    if host["latency_verdict"] == "failed":
        yield "the gate", Remark("failure", f"Latency gate: {''.join(host['reasons'][:1])}")
    if host["audit"] and host["audit"]["fails"]:
        yield "the audit", Remark("failure", f"Audit: {''.join(host['audit']['reasons'][:1])}")
    if host["problem"]:
        yield "the run", Remark("failure", host["problem"])
    for message in host["unreadable"]:
        yield "a damaged report", Remark("failure", message, fix="Run the playbook that writes it again.")
    for one in host["assessment"].get("findings", ()):
        yield one["id"], Remark(one["severity"], one["what"], one["why"], one["fix"], one.get("variable"))


def findings_of(hosts: list[Document]) -> list[Document]:
    """Return each finding once, worst first, with its hosts and each wording that it has on some of them."""
    by_id: dict[str, list[tuple[Remark, str]]] = {}
    for host in hosts:
        for name, remark in _remarks_on(host):
            by_id.setdefault(name, []).append((remark, host["name"]))
    findings: list[Document] = []
    for name, pairs in by_id.items():
        cases = sorted(hosts_by(pairs).items(), key=lambda case: _RANKS.index(case[0].severity))
        names = list(dict.fromkeys(host for _remark, host in pairs))
        findings.append({"id": name, "severity": cases[0][0].severity, "cases": cases, "hosts": names})
    return sorted(findings, key=lambda one: (_RANKS.index(one["severity"]), -len(one["hosts"])))


def unchecked_of(hosts: list[Document]) -> dict[tuple[str, str], list[str]]:
    """Return the hosts for each thing that an assessment could not check, by what it is and why."""
    unchecked = [(one, host) for host in hosts for one in host["assessment"].get("not_checked", ())]
    unchecked += [(_OUTDATED, host) for host in hosts if host["has_outdated_assessment"]]
    return hosts_by(((one["what"], one["why"]), host["name"]) for one, host in unchecked)


def differences_of(hosts: list[Document]) -> list[tuple[str, str, dict[str, list[str]]]]:
    """Return the model, the part and the hosts of each version, where one model has several firmwares or kernels."""
    versions: dict[tuple[str, str], list[tuple[str, str]]] = {}
    for host in (host for host in hosts if host["newest"].get("board")):
        machine = host["newest"]
        for part, version in (("firmware", machine.get("firmware")), ("kernel", machine["kernel"]["release"])):
            if version:
                versions.setdefault((machine["board"], part), []).append((version, host["name"]))
    return [(*key, groups) for key, pairs in sorted(versions.items()) if len(groups := hosts_by(pairs)) > 1]


def _planned_rows(plan: Document) -> Iterator[tuple[tuple[str, ...], tuple[str, ...]]]:
    """Yield what a plan wants, and why, for each setting and boot argument, with how the host stands to that."""
    for one in plan.get("settings", ()):
        row = cast("Row", {"kind": "", **one})
        cost = SPECS.get(row["variable"], {}).get("cost", "")
        wanted = (row["concern"], name_of(row["target"]), in_words(row, row["wanted"]), row["why"], cost)
        found = "" if row["state"] == "ok" else in_words(row, actual_value(row))
        yield (*wanted, row["variable"] or ""), (row["state"], found, row["note"] or "")
    for argument in plan.get("boot_args", ()):
        about = about_argument(argument)
        yield ("boot argument", argument, "", about.get("why", "in the inventory"), about.get("cost", ""), ""), ()


def plans_of(hosts: list[Document]) -> list[Document]:
    """Return each planned setting once, in blocks of the settings that the same hosts have."""
    settings: dict[tuple[str, ...], list[tuple[tuple[str, ...], str]]] = {}
    for host in hosts:
        for wanted, state in _planned_rows(host["plan"]):
            settings.setdefault(wanted, []).append((state, host["name"]))
    blocks: dict[tuple[str, ...], list[object]] = {}
    for wanted, states in settings.items():
        names = tuple(dict.fromkeys(host for _state, host in states))
        blocks.setdefault(names, []).append((*wanted, hosts_by(pair for pair in states if pair[0])))
    return [{"hosts": names, "rows": blocks[names]} for names in sorted(blocks, key=len, reverse=True)]

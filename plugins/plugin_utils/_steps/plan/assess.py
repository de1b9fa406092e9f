"""The step that judges what a host is running, whoever has set it."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ....module_utils._engine.messages import Description
from ....module_utils._engine.survey.below_kernel import read_below_kernel
from ....module_utils._engine.survey.running import Running, read_running
from ....module_utils._errors import RtError
from ....module_utils._machine.cpus import format_cpus
from ....module_utils._machine.folders import ORIGINALS
from ....module_utils._settings.model import Context
from ....module_utils._settings.values import summarise
from ..._assess import cache, hardware, isolation, knobs, kubernetes, suggestion
from ..._assess.model import REPORT, SEVERITIES, SUGGESTION, Checked, Fault, NotChecked
from ..._assess.snapshot import Snapshot
from ..._capture.manifest import MANIFEST, read_manifest
from ..._capture.scripts import Look
from ..._options import SPECS, refuse, validate
from ..._plan.input.durations import in_seconds
from ..._plan.model import Inputs, MachineKind
from ..._plan.resolve.inputs import read_inputs
from ..._report.files import host_folder, write_text
from ..._report.latency import machine_map
from ..._secrets import hide, hide_in_report
from ..session import reports
from ..session.session import Session

VARIABLES = ("rt_assess_fail_on", "rt_sysroot", "rt_fixture_root")
_FILES = [*knobs.FILES, *isolation.FILES, *cache.FILES, *suggestion.FILES]
# What a capture has to hold for an assessment.
LOOKS = {Look("file", pattern.format(cpu="[0-9]*", isolated="[0-9]*")) for pattern in _FILES}


def _read_copy(session: Session) -> tuple[Description, Running, list[str], list[str]]:
    """Read the copy in rt_sysroot. Also return the patterns that it has looked for, and the paths closed to it."""
    seen = session.read_dump()
    try:
        running = read_running(Context(session.dump, "audit"), _FILES)
        seen["below_kernel"] = read_below_kernel(session.dump, seen["machine"])
        # A capture lacks our stored plans, and so the pins in them.
        running["script_pins_irqs"] |= session.dump.exists(ORIGINALS)
        if not (content := session.dump.read_bytes(MANIFEST)):
            return seen, {**running, "daemons": None}, [], []
        manifest = read_manifest(content)
    except (RtError, OSError) as error:
        raise refuse("rt_sysroot", session.options["rt_sysroot"], error) from error
    running["daemons"] = manifest["daemons"]
    looked = [pattern for what, pattern in manifest["looked"] if what == "file"]
    return seen, running, looked, list(manifest["unreadable"])


def _read_host(session: Session) -> tuple[Description, Running, list[str], list[str]]:
    # A request that names no concern brings the engine along at once, so that one module run is enough.
    reply = session.ask("assess", {"mode": "audit"}, concerns=[], patterns=_FILES)
    return reply, reply["readings"], [], []


def _report(session: Session, seen: Snapshot, results: list[Checked]) -> list[Fault]:
    """Write assessment.json, put the findings into the host's outcome, and return them, worst first."""
    faults = sorted((one for one in results if isinstance(one, Fault)), key=lambda one: SEVERITIES.index(one.severity))
    findings = [{key: value for key, value in asdict(one).items() if key != "suggestion"} for one in faults]
    unknown = [one for one in results if isinstance(one, NotChecked)]
    count = len(results) - len(unknown)
    document = {
        **{"isolated_cpus": sorted(seen.isolated), "checked": count, "findings": findings, "outdated": False},
        **{"not_checked": list(map(asdict, unknown)), "machine": machine_map(seen.inputs)},
    }
    session.write_report(REPORT, document)
    outcome = session.outcome
    outcome["findings"] = hide_in_report(findings, session.secrets)
    outcome["result"]["isolated_cpus"] = sorted(seen.isolated)
    outcome["result"]["housekeeping_cpus"] = sorted(seen.inputs.cpus.usable - seen.isolated)
    counts = ", ".join(f"{sum(one.severity == level for one in faults)} {level}" for level in SEVERITIES)
    by_cause: dict[str, list[NotChecked]] = {}
    for one in unknown:
        by_cause.setdefault(one.why.rpartition(". ")[2], []).append(one)
    outcome["text"]["assessment"] = [
        f"isolated CPUs {format_cpus(seen.isolated) or 'none'}; {count} checks; findings: {counts}",
        *(f"{one.severity}: {one.what} [{one.id}]\n  why: {one.why}\n  fix: {one.fix}" for one in faults),
        *(
            f"not checked: {summarise(one.what for one in alike)}: {remedy if alike[1:] else alike[0].why}"
            for remedy, alike in by_cause.items()
        ),
    ]
    return faults


def _next_command(session: Session) -> str:
    """Return the advice to plan the host with its suggested.yml. Among several hosts, HOST stands for each name."""
    variables = session.variables
    # Unlike assess, plan would reach the localhost of `-i localhost,` by ssh.
    is_here = session.host == "localhost" and session.is_local
    is_named = is_here or len(variables.get("ansible_play_hosts_all", ())) < 2
    host = session.host if is_named else "HOST"
    # A host that add_host has made is in no inventory.
    sources = variables.get("ansible_inventory_sources", ()) if variables.get("inventory_file") else [f"{host},"]
    words = [
        *(word for source in sources for word in ("-i", source)),
        "quietcore.linux.plan",
        "-e",
        f"rt_target={host}",
    ]
    words += ["-e", f"@{host_folder(session.report_dir, host) / SUGGESTION}", *(["-c", "local"] if is_here else [])]
    # Ansible splits the text of -e at its spaces, unless they are in quotes of their own.
    if is_named and (copy := session.options["rt_sysroot"]):
        words += ["-e", f"rt_sysroot={shlex.quote(copy)}"]
    return f"ansible-playbook {shlex.join(words)}"


def assess(session: Session) -> None:
    """Assess the host or its capture, write assessment.json and suggested.yml, and fail as rt_assess_fail_on says."""
    session.outcome["action"] = "assess"
    if not session.check_mode:
        for name in (REPORT, SUGGESTION):
            (session.folder / name).unlink(missing_ok=True)
        if not session.playbook:
            reports.withdraw_page(session.report_dir)
    options = session.options
    description, running, looked, unreadable = (_read_copy if options["rt_sysroot"] else _read_host)(session)
    # No command was run, so a loader that needs one is no reason to refuse a suggestion.
    description["boot"]["error"] = ""

    machine = description["machine"]
    kind: MachineKind = "guest" if "hypervisor" in machine["cpu_flags"] else "host"

    def resolve(variables: Mapping[str, Any]) -> Inputs:
        given = in_seconds(validate(SPECS, {**variables, "rt_sysroot": options["rt_sysroot"]}))
        return read_inputs(given, description, kind=kind, sources={}, auditing=True, plans_kernel=True)

    # The planners refuse to isolate the boot CPU.
    isolated = format_cpus(set(running["isolated"]) - {machine["online_cpus"][0]})
    inputs = resolve({"rt_isolated_cpus": isolated or "none", "rt_scheduler_throttling": False})
    seen = Snapshot(inputs, running, looked, unreadable)
    below = hardware.check_hardware(machine, description["below_kernel"], seen.isolated)
    results = [*knobs.check_knobs(seen), *isolation.check_isolation(seen), *cache.check_cache(seen), *below]
    results += kubernetes.check_kubernetes(seen)
    faults = _report(session, seen, results)
    if machine["container"]:
        session.warnings.append("this is a container, so the findings are about the machine that runs it")
    if not session.check_mode:
        text = suggestion.suggested_text(seen, faults, resolve)
        write_text(session.folder / SUGGESTION, hide(text, session.secrets))
        session.outcome["text"]["advice"] = _next_command(session)
    session.outcome["evidence"].update({"checked": True, "imported": inputs.offline})
    failing = SEVERITIES[: SEVERITIES.index(least) + 1] if (least := options["rt_assess_fail_on"]) in SEVERITIES else ()
    if names := [one.id for one in faults if one.severity in failing]:
        raise RtError(f"rt_assess_fail_on is {least}, and it has these findings: {summarise(names)}")

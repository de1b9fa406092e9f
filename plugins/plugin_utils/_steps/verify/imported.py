"""A tool's output from a file on the controller, in the place of a measurement."""

from __future__ import annotations

import codecs
from pathlib import Path
from typing import Any

from ....module_utils._domain.tuning import cpus_in
from ....module_utils._errors import RtError
from ....module_utils._measure.tools import custom, parsing
from ....module_utils._measure.tools.result import Evidence, WantedRun
from ....module_utils._settings.model import UNKNOWN
from ..._options import refuse
from ..._plan.input.durations import parse_duration
from ..._plan.model import Inputs
from ..._report import latency
from ..._report.files import file_name, now
from ..._secrets import hide_in_output
from ..._verify import gate
from ..._verify.limits import limits_for
from ..._verify.measurement import measured_cpus, scenarios_of
from ..plan import planning
from ..session.scratch import Measurement
from ..session.session import Session
from . import archive, untuned
from .baseline import baseline_maxima, check_labels

_VARIABLE = "rt_verify_from"


def _is_set(session: Session, variable: str) -> bool:
    """Tell whether the user has set a variable. Our defaults describe a live run, and do not bind a saved output."""
    return variable in session.variables and session.render(variable) is not None


def _only_one(session: Session, variable: str, names: list[str]) -> str | None:
    """Return the one tool or load that the user asks for. None where the variable is not set."""
    if not _is_set(session, variable):
        return None
    if len(set(names)) != 1:
        problem = f"the file in {_VARIABLE} answers for one tool and one load. Name the one that it is for."
        raise refuse(variable, names, problem)
    return names[0]


def _parse_saved_output(session: Session, path: Path) -> tuple[str, Evidence]:
    options = session.options
    try:
        if not path.is_file() or path.stat().st_size > parsing.OUTPUT_LIMIT_MIB * 2**20:
            raise RtError(f"give a file on the controller, of at most {parsing.OUTPUT_LIMIT_MIB} MiB.")
        content = path.read_bytes()
        # Only the mark tells UTF-16: a serial console's log can start with a zero byte too.
        is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace").replace("\0", "")
        is_custom = options["rt_verify_tools"] == [custom.NAME]
        return text, parsing.parse(custom.NAME if is_custom else None, text, **archive.own_format(options))
    except (RtError, OSError) as error:
        raise refuse(_VARIABLE, options[_VARIABLE], error) from error


def _wanted_cpus(session: Session, inputs: Inputs | None) -> list[int]:
    """Return the CPUs that the saved output must cover. With no machine to plan for, only a list of numbers tells."""
    if inputs:
        return measured_cpus(inputs)
    variable = "rt_isolated_cpus" if session.options["rt_verify_cpus"] is None else "rt_verify_cpus"
    try:
        return sorted(set(cpus_in(variable, session.options[variable])))
    except RtError as error:
        problem = (
            "nothing says which CPUs it has to cover. Give their numbers in rt_verify_cpus, or a capture in rt_sysroot."
        )
        raise refuse(_VARIABLE, session.options[_VARIABLE], problem) from error


def read_measurement(session: Session, header: dict[str, Any]) -> Measurement:
    """Read the saved output, and what the inventory wants of it. No connection is made."""
    options = session.options
    check_labels(options)
    tool = _only_one(session, "rt_verify_tools", options["rt_verify_tools"])
    scenario = _only_one(session, "rt_verify_scenarios", scenarios_of(options))
    path = Path(session.find_file(options[_VARIABLE]))
    text, evidence = _parse_saved_output(session, path)
    if tool not in (None, evidence["tool"]):
        problem = f"it is the output of {evidence['tool']}, and rt_verify_tools asks for {tool}. Make them agree."
        raise refuse(_VARIABLE, options[_VARIABLE], problem)
    inputs = None
    if options["rt_sysroot"] and options[untuned.VARIABLE]:
        inputs = planning.make_plan(session, session.read_dump(), []).inputs
    elif options["rt_sysroot"]:
        inputs = untuned.inputs_as_found(session, session.read_dump())
    duration = "rt_verify_duration"
    wanted = WantedRun(
        tool=evidence["tool"],
        scenario=scenario or UNKNOWN,
        cpus=_wanted_cpus(session, inputs),
        seconds=parse_duration(duration, options[duration]) if _is_set(session, duration) else 0,
    )
    stem = file_name(f"{wanted['tool']}-{wanted['scenario']}")[:200]
    name = stem + (".json" if text.lstrip().startswith("{") else ".txt")
    return Measurement(
        header={
            **header,
            "imported": path.name,
            **({"machine": latency.machine_map(inputs, with_cmdline=True)} if inputs else {}),
        },
        job={"runs": [wanted]},
        result={"evidence": evidence, "text": hide_in_output(text, session.secrets), "file": name, "fault": ""},
        helpers={},
        baseline=baseline_maxima(session, [wanted], cpus_are_final=True),
        notes=[f"imported from {path.name}, and not measured by this run. The tuning was not checked"],
        began=now(),
        resumed=False,
    )


def verdict_on(session: Session, measurement: Measurement) -> gate.Judgement:
    """Judge a tool's saved output against the latency limits."""
    (wanted,) = measurement["job"]["runs"]
    limits = limits_for(session.options, wanted["tool"])
    verdict = gate.judge_evidence(wanted, measurement["result"]["evidence"], limits)
    return verdict._replace(entry={**(verdict.entry or {}), "files": [measurement["result"]["file"]]})

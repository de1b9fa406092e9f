"""A tool's output from a file on the controller, in the place of a measurement."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ...module_utils._domain.tuning import cpus_in
from ...module_utils._errors import RtError
from ...module_utils._measure import custom, tools
from ...module_utils._measure.result import Result, Run
from ...module_utils._settings.model import UNKNOWN
from .._options import refuse
from .._plan.model import Inputs
from .._report import latency
from .._report.files import now
from .._verify.measurement import measured_cpus, scenarios_of
from . import archive, planning
from .baseline import baseline_maxima, check_labels
from .scratch import Measurement
from .session import Session

_VARIABLE = "rt_verify_from"


def _read(session: Session, path: Path) -> tuple[str, Result]:
    options = session.options
    try:
        if not path.is_file() or path.stat().st_size > tools.OUTPUT_LIMIT_MIB * 2**20:
            raise RtError(f"give a file on the controller, of at most {tools.OUTPUT_LIMIT_MIB} MiB.")
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        is_custom = options["rt_verify_tools"] == [custom.NAME]
        return text, tools.parse(custom.NAME if is_custom else None, text, **archive.own_format(options))
    except RtError as error:
        raise refuse(_VARIABLE, options[_VARIABLE], error) from error


def _wanted_cpus(session: Session, inputs: Inputs | None) -> list[int]:
    """Those that the output has to cover. With no machine to plan for, only a list of numbers tells."""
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
    """As if the tool had just run. No connection is made, so nothing is known of the tuning."""
    options = session.options
    check_labels(options)
    path = Path(session.find_file(options[_VARIABLE]))
    text, result = _read(session, path)
    inputs = planning.make_plan(session, session.read_dump(), []).inputs if options["rt_sysroot"] else None
    cpus = _wanted_cpus(session, inputs)
    unnamed = sum(thread["cpu"] is None for thread in result["threads"])
    if unnamed not in (0, len(cpus)):
        problem = f"it has {unnamed} thread(s) and names no CPU, where {len(cpus)} CPU(s) are to be measured"
        raise refuse(_VARIABLE, options[_VARIABLE], f"{problem}. Run one thread on each, or set rt_verify_cpus.")
    scenarios = scenarios_of(options)
    ends = [int(us) + 1 for thread in result["threads"] for us in thread["histogram"] or ()]
    run = Run(
        tool=result["tool"],
        scenario=scenarios[0] if "rt_verify_scenarios" in session.variables and len(scenarios) == 1 else UNKNOWN,
        cpus=cpus,
        housekeeping=[],
        seconds=0,
        priority=0,
        interval_us=0,
        histogram_us=max(ends, default=0),
        stop_us=None,
        trace="",
        arguments=[],
        trip={},
    )
    is_json = text.lstrip().startswith("{") and not unnamed
    raw = {
        **{"status": 0, "out": "" if is_json else text, "err": "", "json": text if is_json else ""},
        **{"command": [], "load": None, "priority": 0, "elapsed": None, "stopped_early": False, "trace": None},
        "witness": {"threads": [], "interrupts": [], "smis": None},
    }
    return Measurement(
        header={**header, "imported": path.name, **({"machine": latency.machine_map(inputs)} if inputs else {})},
        job={"runs": [run]},
        result={"runs": [raw], "fault": ""},
        helpers={},
        baseline=baseline_maxima(session, [run], cpus_are_final=True),
        notes=[f"imported from {path.name}, and not measured by this run. The tuning was not checked"],
        began=now(),
        resumed=False,
    )

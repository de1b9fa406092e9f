"""Measuring a host as it is, with rt_verify_require_tuning: false. Nothing is planned or compared."""

from __future__ import annotations

from dataclasses import replace

from ....module_utils._engine.messages import Description
from ..._options import refuse
from ..._plan.model import Inputs, Layout
from ..._plan.resolve.cpus.layout import read_layout
from ..._plan.resolve.inputs import read_inputs
from ..session.session import Session

VARIABLE = "rt_verify_require_tuning"
ASSUMED = "that the host stays as it is (the tuning was not checked)"
ADVICE = f"We have not tuned this host. To gate it as it is, run verify with -e {VARIABLE}=false."
# These variables describe the host as tune would leave it, and must not move or stop the measurement.
_AS_IT_IS = {"rt_power_smt": True, "rt_isolation": "boot"}
_UNPLANNED = ("rt_boot_extra_args", "rt_domains", "rt_irq_pins", "rt_network_interfaces")


def refuse_after_tuning(session: Session, is_gate: bool) -> None:
    """Refuse to leave the tuning unchecked in site's measurement or in a rollout's gate, which have to prove it."""
    in_site = session.playbook == "site" and session.selected("rt_verify")
    if (in_site or is_gate) and not session.options[VARIABLE]:
        problem = f"{'site' if in_site else 'rt_reboot_verify'} has to check the tuning that it has applied."
        raise refuse(VARIABLE, False, f"{problem} Unset it for this host, or give -e {VARIABLE}=true.")


def inputs_as_found(session: Session, seen: Description) -> Inputs:
    """Return the host's CPUs and their uses, with rt_isolated_cpus or else the CPUs that assess finds isolated."""
    options = {**session.options, **_AS_IT_IS, **{name: [] for name in _UNPLANNED}}
    machine = seen["machine"]
    online = frozenset(machine["online_cpus"])
    found = frozenset(session.ask("assess", {"mode": "audit"}, concerns=[], patterns=[])["readings"]["isolated"])
    given = found if options["rt_isolated_cpus"] is None else read_layout(options, seen).isolated
    # What the host isolates besides is someone else's: it gets no load, and is measured only if it is named.
    isolated = given and given | found
    layout = Layout(cores=machine["cores"], isolated=isolated, housekeeping=online - isolated or online)
    inputs = read_inputs(options, seen, kind=session.machine_kind or "host", sources={}, auditing=True, layout=layout)
    if options["rt_verify_cpus"] is None:
        inputs = replace(inputs, cpus=replace(inputs.cpus, reserved=inputs.cpus.reserved | (isolated - given)))
    session.outcome["result"]["isolated_cpus"] = sorted(given)
    session.outcome["result"]["housekeeping_cpus"] = sorted(layout.housekeeping)
    return inputs

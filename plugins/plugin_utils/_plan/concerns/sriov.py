"""The virtual functions (VFs) of SR-IOV pools."""

from __future__ import annotations

from ....module_utils._settings.model import Setting
from ..distributions import NETWORK_TOOLS
from ..model import Inputs, Planned
from ..resolve.engine import engine_command
from ..settings import own_unit

_VARIABLE = "rt_sriov"
_UNIT = """\
[Unit]
Description=Make the virtual functions before any guest starts
After=quietcore.service network.target
Before=libvirtd.service virtqemud.service
ConditionKernelCommandLine=!quietcore.off

[Service]
Type=oneshot
ExecStart={command}
TimeoutStartSec=240

[Install]
WantedBy=multi-user.target
"""


def plan_sriov(inputs: Inputs) -> Planned:
    functions = [function for guest in inputs.guests for function in guest.functions]
    counts = {pool.pf: pool.least for pool in inputs.pools.values()}
    # A guest keeps its VF, also where the pool has shrunk, or both have left the inventory.
    for function in functions:
        counts[function["pf"]] = max(counts.get(function["pf"], 0), function["number"] + 1)
    if not counts:
        return
    why = "give guests a NIC of their own"
    yield Setting(
        kind="packages",
        target="the command ip",
        value=[NETWORK_TOOLS["ip"]],
        why=why,
        variable=_VARIABLE,
        options={"commands": ["ip"], "mib": 20},
    )
    if inputs.systemd:
        text = _UNIT.format(command=engine_command(inputs, "make-functions"))
        yield from own_unit("quietcore-sriov.service", text, state="enabled", variable=_VARIABLE, why=why)
    for pf, count in counts.items():
        yield Setting(
            kind="function_count", target=f"VFs of {pf}", value=count, why=why, variable=_VARIABLE, options={"pf": pf}
        )
    for function in functions:
        for flag, is_on in (("trust", function["trust"]), ("spoofchk", function["spoofchk"])):
            if is_on is not None:
                yield Setting(
                    kind="function_flag",
                    target=f"{function['pf']} VF {function['number']} {flag}",
                    value="on" if is_on else "off",
                    why="let the guest use the addresses that its inventory allows",
                    variable=_VARIABLE,
                    options={"pf": function["pf"], "number": function["number"], "flag": flag},
                )

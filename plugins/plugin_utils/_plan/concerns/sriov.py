"""The virtual functions (VFs) of SR-IOV pools."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ....module_utils._machine.devices.pci import DEVICES
from ....module_utils._machine.devices.port_names import address_in, label_of
from ....module_utils._machine.devices.sriov import find_port, nics_of_ports
from ....module_utils._settings.model import Setting
from ..distributions import NETWORK_TOOLS
from ..model import Caution, Concern, Function, Inputs, Planned
from ..resolve.engine import engine_command
from ..resolve.guests.devices import held_by
from ..resolve.network.pools import hosts_functions
from ..resolve.network.ports import former_name_cautions
from ..settings import file, own_unit, setting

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
# A VF's interface lies in the folder behind one of its port's virtfn links.
_RULE = (
    'SUBSYSTEM=="net", ACTION!="remove", TEST=="{port}/*/net/%k", {exceptions}'
    'ENV{{NM_UNMANAGED}}="1", ENV{{QUIETCORE_POOL}}="1"\n'
)
# systemd-networkd takes the first file that matches, so this one comes before any catch-all.
_NETWORKD = "[Match]\nProperty=QUIETCORE_POOL=1\n\n[Link]\nUnmanaged=yes\n"


def _used_by_host(inputs: Inputs, pf: str) -> dict[int, str]:
    """Return each VF of a port that the host has a use for and that no guest has, with that use in words."""
    facts = inputs.virtualisation
    port = find_port(facts["ports"], pf)
    held = {
        one for summary in (*facts["domains"].values(), *facts["running"].values()) for one in held_by(inputs, summary)
    }
    return {
        number: use["by_host"]
        for number, address in enumerate(port["functions"] if port else [])
        if (use := facts["uses"].get(address)) and use["by_host"] and address not in held
    }


def _unmanaged(inputs: Inputs, spared: Mapping[str, list[int]]) -> Iterator[Setting]:
    """Yield the files that keep network services off each port's VFs. `spared` has the VFs that stay the host's."""
    why = "keep NetworkManager and systemd-networkd from putting the host on the guests' networks"
    rules = ""
    for pf in filter(address_in, spared):
        port = f"{DEVICES}/{address_in(pf)}"
        exceptions = "".join(f'TEST!="{port}/virtfn{number}/net/%k", ' for number in spared[pf])
        rules += _RULE.format(port=port, exceptions=exceptions)
    if rules:
        yield file("/etc/udev/rules.d/86-quietcore-vfs.rules", rules, variable=_VARIABLE, why=why)
    if rules and inputs.systemd:
        yield file("/etc/systemd/network/00-quietcore-vfs.network", _NETWORKD, variable=_VARIABLE, why=why)


def _cautions(inputs: Inputs, counts: Mapping[str, int]) -> Iterator[Caution]:
    """Warn of renamed SR-IOV ports, of other scripts that make VFs, and of VFs that the host uses."""
    for key, entry in inputs.options[_VARIABLE].items():
        pool = inputs.pools.get(str(key).strip().lower())
        if entry and pool and pool.port:
            yield from former_name_cautions(f"{_VARIABLE}.{key}.pf", str(entry["pf"]), nics_of_ports([pool.port])[0])
    for pf, count in counts.items():
        for line in inputs.virtualisation["makers"].get(address_in(pf), []):
            yield Caution(
                f"{line} also makes VFs, and {label_of(pf)} takes only one count. VFs that it has made are left to it, "
                f"so have it make {count} or more, or remove that line"
            )
        for number, use in _used_by_host(inputs, pf).items():
            if number not in hosts_functions(inputs, pf):
                yield Caution(
                    f"VF {number} of {label_of(pf)} is left to the host, since {use}. If a network service has taken "
                    "it unasked, make it unmanaged there, set its link down, and run tune again"
                )


def _trust_and_spoofchk(function: Function) -> Iterator[Setting]:
    """Yield the settings for a VF's trust and spoofchk flags, where the inventory gives them."""
    why = "let the guest use the addresses that its inventory allows"
    for flag, is_on in (("trust", function["trust"]), ("spoofchk", function["spoofchk"])):
        if is_on is not None:
            target = f"{label_of(function['pf'])} VF {function['number']} {flag}"
            options = {"pf": function["pf"], "number": function["number"], "flag": flag}
            yield setting("function_flag", target, "on" if is_on else "off", variable=_VARIABLE, why=why, **options)


def plan_sriov(inputs: Inputs) -> Planned:
    functions = [function for guest in inputs.guests for function in guest.functions]
    counts = {pool.pf: pool.least for pool in inputs.pools.values()}
    # A guest keeps its VF, also where the pool has shrunk, or both have left the inventory.
    for function in functions:
        counts[function["pf"]] = max(counts.get(function["pf"], 0), function["number"] + 1)
    if not counts:
        return
    why = "give guests a NIC of their own"
    packages = [NETWORK_TOOLS["ip"]]
    yield setting("packages", "the command ip", packages, variable=_VARIABLE, why=why, commands=["ip"], mib=20)
    if inputs.systemd:
        text = _UNIT.format(command=engine_command(inputs, "make-functions"))
        yield from own_unit("quietcore-sriov.service", text, state="enabled", variable=_VARIABLE, why=why)
    yield from _cautions(inputs, counts)
    spared = {pf: sorted({*hosts_functions(inputs, pf), *_used_by_host(inputs, pf)}) for pf in counts}
    yield from _unmanaged(inputs, spared)
    for pf, count in counts.items():
        target = f"VFs of {label_of(pf)}"
        yield setting("function_count", target, count, variable=_VARIABLE, why=why, pf=pf, hosts_functions=spared[pf])
    for function in functions:
        yield from _trust_and_spoofchk(function)


CONCERN = Concern(plan_sriov, roles=("rt_network", "rt_domain"))

"""Writes suggested.yml: the variables that adopt a host as it is, and fix what tune can fix."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ...module_utils._errors import RtError
from ...module_utils._machine.cpus import format_cpus
from ...module_utils._machine.kernel import argument_key, join_arguments
from ...module_utils._machine.topology import CPU, NODE
from ...module_utils._settings.loaders.detect import UNKNOWN
from ...module_utils._settings.model import Setting
from .._plan.build import CONCERNS
from .._plan.model import Inputs
from .model import Fault
from .snapshot import Snapshot

FILES = [f"{NODE}/node*/hugepages/*/nr_hugepages", "/sys/kernel/mm/hugepages/*/nr_hugepages", f"{CPU}/smt/control"]
# The arguments that a host needs as much after TuneD has taken its own away.
_KEPT_ARGUMENTS = re.compile(
    r"default_hugepagesz|nosmt|(intel_|amd_)?iommu(\..*)?|pci|vfio.*|net\.ifnames|biosdevname"
    r"|modprobe\.blacklist|module_blacklist|rd\.driver\..*"
)
# A variable, its value, and the reason.
Advice = tuple[str, Any, str]
Resolve = Callable[[Mapping[str, Any]], Inputs]


def _huge_pages(seen: Snapshot) -> list[dict[str, Any]]:
    """Return the entries of rt_memory_hugepages for the pools that the machine has."""
    pools = [
        {"size": f"{found[2]}K", "count": int(count), **({"node": int(found[1])} if found[1] else {})}
        for path, count in seen.running["files"].items()
        if (found := re.search(r"(?:node(\d+))?/hugepages/hugepages-(\d+)kB/", path)) and int(count.strip() or 0)
    ]
    return [pool for pool in pools if "node" in pool] or pools


def _to_keep(seen: Snapshot) -> Iterator[Advice]:
    """Yield the variables that keep what the host has been given on purpose."""
    inputs, running = seen.inputs, seen.running
    if inputs.isolated:
        dropped = format_cpus(seen.isolated - inputs.cpus.isolated)
        but = f", without the boot CPU {dropped}, which the kernel needs" if dropped else ""
        yield "rt_isolated_cpus", inputs.isolated, f"The CPUs that are isolated now{but}"
    elif not seen.leaves_interrupts:
        yield "rt_isolated_cpus", "auto", "No isolated CPU was seen. This takes all but a core or so on each NUMA node"
    if running["files"].get(f"{CPU}/smt/control", "").strip() in ("off", "forceoff"):
        yield "rt_power_smt", False, "SMT is off now"
    if pools := _huge_pages(seen):
        yield "rt_memory_hugepages", pools, "The huge pages that it has now"
    if running["tuned_isolates"] or (inputs.offline and seen.isolated and "tuned" in (running["daemons"] or ())):
        yield "rt_tuned", "replace", "TuneD would fight over the same knobs. Its profile's other tuning goes with it"
        keys = [(one, argument_key(one)) for one in inputs.machine["kernel"]["cmdline"]]
        unpooled = () if pools else ("hugepagesz", "hugepages")
        if kept := [one for one, key in keys if key in unpooled or _KEPT_ARGUMENTS.fullmatch(key)]:
            yield "rt_boot_extra_args", join_arguments(kept), "These could otherwise go with TuneD's profile"


def _refusal(resolve: Resolve, variables: Mapping[str, Any], *concerns: str) -> str:
    """Return why these concerns cannot be planned with these variables, or an empty string."""
    try:
        inputs = resolve(variables)
        planned = [one for name in concerns for one in CONCERNS[name].planner(inputs) if isinstance(one, Setting)]
    except RtError as error:
        return str(error)
    for kernel in (one.options for one in planned if one.kind == "kernel" and not inputs.machine["kernel"]["realtime"]):
        if not kernel["packages"] or kernel["pro"] is not None:
            return "An RT kernel needs rt_kernel_pro_token on Ubuntu, and rt_kernel_packages where we know of none"
    return ""


def _comment(text: str) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap("".join(one if one.isprintable() else " " for one in text), 118)]


def _as_yaml(value: Any) -> str:
    """Return a value as one line of YAML. A text that looks like a template is marked, so that Ansible leaves it."""
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{key}: {_as_yaml(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_as_yaml, value))}]"
    return ("!unsafe " if re.search(r"\{[{%#]", str(value)) else "") + json.dumps(value)


def suggested_text(seen: Snapshot, faults: list[Fault], resolve: Resolve) -> str:
    """Return the text of suggested.yml. `resolve` places variables on the machine, so that each can be tried first."""
    lines = _comment("Variables that adopt this host. Add them to its host_vars, or give this file with -e @.")
    lines += _comment("Most findings need no variable here, since tune's defaults fix them.")
    if "scheduler" in seen.stored:
        lines += _comment("tune has run on this host. Keep its inventory: this file lacks its guests and workloads.")
    kept: dict[str, Advice] = {"rt_isolated_cpus": ("rt_isolated_cpus", "none", "No CPU is to be isolated")}
    if seen.inputs.boot["loader"] == UNKNOWN and seen.running["is_root"] and not seen.inputs.offline:
        why = "Its boot loader could not be told. Name it, or add the arguments that plan prints yourself"
        kept["rt_boot_loader"] = ("rt_boot_loader", "manual", why)
    fixes = [(name, value, one.what) for one in faults for name, value in (one.suggestion or {}).items()]
    variables = {name: value for name, value, _why in kept.values()}
    for name, value, why in (*_to_keep(seen), *fixes):
        if isinstance(value, list) and isinstance(variables.get(name), list):
            value, why = variables[name] + value, f"{kept[name][2]}. {why}"
        if problem := _refusal(resolve, {**variables, name: value}, "boot", "hugepages", "irq", "workload"):
            lines += _comment(f"Left out, since plan would refuse it: {name}. {problem}")
        else:
            variables[name], kept[name] = value, (name, value, why)
    if problem := _refusal(resolve, variables, "kernel"):
        kept["rt_kernel_install"] = ("rt_kernel_install", False, problem)
    for name, value, why in kept.values():
        entries = [f"  - {_as_yaml(item)}" for item in value] if isinstance(value, list) else []
        lines += ["", *_comment(why), f"{name}:" if entries else f"{name}: {_as_yaml(value)}", *entries]
    return "\n".join(["---", *lines, ""])

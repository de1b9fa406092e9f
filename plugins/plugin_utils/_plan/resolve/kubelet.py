"""The kubelet's effective configuration, from its files and flags, and what would keep it from taking our keys."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import reduce
from typing import Any

from ansible.module_utils.common.dict_transformations import dict_merge
from ansible.module_utils.common.yaml import yaml_load
from yaml import YAMLError

from ....module_utils._errors import RtError
from ....module_utils._machine.containers.kubelet import KUBELETS, Kubelet
from ....module_utils._machine.cpus import kernel_cpus

Config = dict[str, Any]
POLICY_OPTIONS = "cpuManagerPolicyOptions"
RESERVED = "reservedSystemCPUs"
# The keys whose reserves of memory have to add up to reservedMemory, with the name that each gives it.
RESERVES = {"kubeReserved": "memory", "systemReserved": "memory", "evictionHard": "memory.available"}
MAPPINGS = (POLICY_OPTIONS, *RESERVES, "featureGates")
_CGROUPS = ("kubeReservedCgroup", "systemReservedCgroup")
_READ = (*MAPPINGS, *_CGROUPS, RESERVED, "topologyManagerPolicy", "reservedMemory", "healthzPort", "healthzBindAddress")
# The options of the static policy up to 1.34: the first kubelet that has each, and the first that needs no gate.
_OPTIONS = {
    **{"full-pcpus-only": (22, 23), "distribute-cpus-across-numa": (23, 33), "align-by-socket": (25, 35)},
    **{"distribute-cpus-across-cores": (31, 35), "strict-cpu-reservation": (32, 33)},
    "prefer-align-cpus-by-uncorecache": (32, 34),
}


def as_text(value: object) -> str:
    """Return a value as the kubelet's flags and policy options spell it."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def _flag_of(key: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "-", key)
    return "reserved-cpus" if key == RESERVED else words.lower()


def _from_flags(kubelet: Kubelet, keys: tuple[str, ...]) -> Config:
    """Return what the kubelet's flags give these keys of its configuration."""
    given = {key: value for key in keys if (value := kubelet["flags"].get(_flag_of(key)))}
    pair = re.compile(r"([^,=<]+)[=<]([^,]*)")
    return {key: dict(pair.findall(one)) if key in MAPPINGS else one for key, one in given.items()}


def _read_file(kubelet: Kubelet, path: str) -> Config:
    try:
        config = {key: one for key, one in dict(yaml_load(kubelet["files"][path]) or {}).items() if one is not None}
    except (YAMLError, TypeError, ValueError) as error:
        raise RtError(f"{path}, which configures the kubelet, is no YAML mapping. Repair it.") from error
    # Only the main file brings this default.
    takes_default = config.get("mergeDefaultEvictionSettings") or "evictionHard" not in config
    if takes_default and path == kubelet["flags"].get("config"):
        config["evictionHard"] = {"memory.available": "100Mi", **config.get("evictionHard", {})}
    return config


def effective_config(kubelet: Kubelet, drop_in: Config | None = None) -> Config:
    """Return the configuration that the kubelet would start with, or would if `drop_in` replaced our drop-in."""
    files = (_read_file(kubelet, one) for one in kubelet["files"] if drop_in is None or one != kubelet["drop_in"])
    config: Config = reduce(dict_merge, [*files, drop_in or {}], {})
    flags = _from_flags(kubelet, _READ)
    return {**config, **flags, "featureGates": {**config.get("featureGates", {}), **flags.get("featureGates", {})}}


def _differs(key: str, ours: Any, theirs: Any, is_merged: bool) -> bool:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        compared = (one for one in ours if one in theirs or not is_merged)
        return any(_differs(one, ours[one], theirs.get(one), is_merged) for one in compared)
    return kernel_cpus(ours) != kernel_cpus(str(theirs)) if key == RESERVED else as_text(ours) != as_text(theirs)


def obstacles(kubelet: Kubelet, wanted: Config) -> Iterator[str]:
    """Describe each reason why the kubelet would not run with the wanted keys, with the way out."""
    # The drop-ins of 1.28 reset each key that they leave out, and k3s and RKE2 have none before 1.32.
    if 0 < (minor := kubelet["minor"]) < (oldest := 29 if kubelet["unit"] == KUBELETS[0] else 32):
        yield f"{kubelet['unit']} has Kubernetes 1.{minor}, and our drop-in needs 1.{oldest}. Upgrade it"
    for key, value in _from_flags(kubelet, tuple(wanted)).items():
        if _differs(key, wanted[key], value, is_merged=key == "featureGates"):
            yield f"the kubelet's flag --{_flag_of(key)} would override our {key}. Take that flag out"
    for path in (one for one in kubelet["files"] if one > kubelet["drop_in"] and one != kubelet["flags"].get("config")):
        for key, value in _read_file(kubelet, path).items():
            if key in wanted and _differs(key, wanted[key], value, is_merged=True):
                yield f"{path} would override our {key}. Take that key out"
    config = effective_config(kubelet, wanted)
    for key in filter(config.get, _CGROUPS):
        yield f"the kubelet does not start with both its {key} and our {RESERVED}. Take {key} out"
    has_gate = as_text(config["featureGates"].get("CPUManagerPolicyAlphaOptions")) == "true"
    for name in wanted.get(POLICY_OPTIONS, ()):
        first, ungated = _OPTIONS.get(name, (35, 35))
        if 0 < minor < (first if has_gate else ungated):
            lack = "has no option" if minor < first else "needs the feature gate CPUManagerPolicyAlphaOptions for"
            yield f"rt_kubelet_config.{POLICY_OPTIONS}: kubelet 1.{minor} {lack} {name}. Leave it out"

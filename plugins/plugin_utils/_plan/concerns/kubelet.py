"""The kubelet's drop-in, from the host's own CPU list, and the units that see it through the kubelet's next start."""

from __future__ import annotations

import json
import re
from decimal import Decimal

from ansible.module_utils.common.dict_transformations import dict_merge

from ....module_utils._errors import RtError
from ....module_utils._machine.containers.kubelet import KUBELETS
from ....module_utils._machine.cpus import format_cpus
from ....module_utils._machine.topology import CPU, NODE
from ....module_utils._settings.containers.kubelet import GUARD, STARTED
from ....module_utils._settings.file import HEADER
from ....module_utils._settings.model import Setting
from ..._options import refuse
from ..model import Caution, Concern, Inputs, Planned
from ..resolve.cpus.nodes import node_of
from ..resolve.engine import engine_command
from ..resolve.kubelet import MAPPINGS, POLICY_OPTIONS, RESERVED, RESERVES, Config, as_text, effective_config, obstacles
from ..settings import own_unit, setting

_VARIABLE = "rt_kubelet_config"
_STRICTLY = f"keep them off with {_VARIABLE}: {{{POLICY_OPTIONS}: {{strict-cpu-reservation: true}}}}"
_TYPE = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
_WHOLE_CORES = "full-pcpus-only"
_WATCHER = "quietcore-kubelet.service"
_WATCHER_UNIT = "[Unit]\nDescription=Bring back a kubelet that fails\nAfter={}\n\n[Service]\nExecStart={}\n"


def _users_keys(inputs: Inputs) -> Config:
    """Check rt_kubelet_config, and return it with texts where the kubelet takes only those."""
    given = inputs.options[_VARIABLE]
    for key, value in given.items():
        if not re.fullmatch(r"[a-z]\w*", str(key), re.ASCII) or (key in MAPPINGS and not isinstance(value, dict)):
            raise refuse(f"{_VARIABLE}.{key}", value, "write it as in a KubeletConfiguration, and not as a flag.")
    texts = given.keys() & {POLICY_OPTIONS, *RESERVES}
    return {**given, **{key: {name: as_text(value) for name, value in given[key].items()} for key in texts}}


def _memory_keys(inputs: Inputs, config: Config) -> Config:
    """Return reservedMemory, and the reserves as they are now, since the kubelet starts only while these add up."""
    held = {key: config.get(key, {}).get(name, "0%" if "." in name else "0") for key, name in RESERVES.items()}
    total = 0
    for key, value in held.items():
        size = re.fullmatch(r"(\d+(?:\.\d+)?(?:e\d\d?)?)([kKMGT]?)(i?)|(10)?0%", as_text(value))
        count = size and Decimal(size[1] or 0) * (1024 if size[3] else 1000) ** " KMGT".index((size[2] or " ").upper())
        if count is None or count % 1:
            problem = f"the static memory policy needs a size such as 500Mi, and the kubelet's {key} has {value}."
            raise RtError(f"{problem} Give one in {_VARIABLE}.{key}, or set memoryManagerPolicy: None there.")
        total += int(count)
    if not total:
        held["systemReserved"], total = "100Mi", 100 * 2**20
    node = {"numaNode": int(node_of(inputs.machine).get(min(inputs.cpus.usable), 0)), "limits": {"memory": str(total)}}
    return {"reservedMemory": [node], **{key: {RESERVES[key]: as_text(value)} for key, value in held.items()}}


def _drop_in(inputs: Inputs, cautions: list[Caution]) -> tuple[Config, Config]:
    """Return the keys that we want, and the keys that only hold the reserves of memory. Add to `cautions`."""
    given, isolated = _users_keys(inputs), inputs.cpus.isolated
    found = effective_config(inputs.machine["kubelet"], given)
    claims = [one for one in inputs.claims if one.use != "irq pin" and one.cpus & isolated]
    is_strict = as_text(found.get(POLICY_OPTIONS, {}).get("strict-cpu-reservation")) == "true"
    beside_pods = [] if is_strict else claims
    for claim in beside_pods:
        problem = f"ordinary pods also run on CPU {format_cpus(claim.cpus & isolated)}, which {claim.owner} has"
        if claim.use not in ("service", "reserved"):
            raise RtError(f"{problem}. Run that guest on another host, or {_STRICTLY}.")
        cautions.append(Caution(f"{problem}. You can {_STRICTLY}"))
    if (reserved := inputs.cpus.housekeeping.union(*(one.cpus for one in claims))) >= isolated and is_strict:
        problem = "no CPU is left for pods. Isolate more."
        raise refuse(f"{_VARIABLE}.{POLICY_OPTIONS}", "strict-cpu-reservation", problem)
    own = effective_config(inputs.machine["kubelet"], {}).get("topologyManagerPolicy", "none")
    topology = inputs.options["rt_kubelet_topology_policy"] or ("single-numa-node" if own == "none" else own)
    keys = {**_TYPE, "cpuManagerPolicy": "static", RESERVED: format_cpus(reserved), "topologyManagerPolicy": topology}
    for key in (key for key, value in keys.items() if as_text(given.get(key, value)) != value):
        problem = f"the plan has {keys[key]}. Take it out: rt_isolated_cpus and rt_kubelet_topology_policy decide."
        raise refuse(f"{_VARIABLE}.{key}", given[key], problem)
    memory = {"memoryManagerPolicy": "Static"} if topology in ("single-numa-node", "restricted") else {}
    cores = {POLICY_OPTIONS: {_WHOLE_CORES: "true"}} if inputs.machine["kubelet"]["minor"] >= 37 else {}
    if not cores and as_text(found.get(POLICY_OPTIONS, {}).get(_WHOLE_CORES)) == "true":
        cautions.append(Caution(f"with {_WHOLE_CORES}, a kubelet before 1.37 can kill running pods when it restarts"))
    wanted = dict_merge({**memory, **cores}, {**given, **keys})
    needs_sum = wanted.get("memoryManagerPolicy") == "Static" and not found.get("reservedMemory")
    return wanted, _memory_keys(inputs, found) if needs_sum else {}


def _files_setting(inputs: Inputs, keys: Config, obstacle: str) -> Setting:
    """Return the setting with the guard, the drop-in, and the unit's drop-in that has the kubelet read it."""
    kubelet = inputs.machine["kubelet"]
    units, drop_in, state = f"/etc/systemd/system/{kubelet['unit']}.d", kubelet["drop_in"], kubelet["state_folder"]
    folder = drop_in.rpartition("/")[0]
    for path in (path for path in (drop_in, state) if not re.fullmatch(r"/[\w./+@-]+", path, re.ASCII)):
        raise RtError(f"the kubelet's path {path!r} is relative, or has spaces or special signs. Give it a plain one.")
    # Kubernetes 1.29 reads drop-ins only with this variable.
    start = f"[Unit]\nWants={_WATCHER}\n\n[Service]\nEnvironment=KUBELET_CONFIG_DROPIN_DIR_ALPHA=on\n"
    if keys and kubelet["command"] and "config-dir" not in kubelet["flags"]:
        start += f"ExecStart=\nExecStart={kubelet['command']} --config-dir={folder}\n"
    lines = "".join(f"{key}: {json.dumps(keys[key], sort_keys=True, default=str)}\n" for key in sorted(keys))
    texts = {drop_in: lines, f"{units}/zz-quietcore.conf": start}
    watched = [f"{CPU}/online", f"{NODE}/node*/hugepages/*/nr_hugepages", *texts]
    script = GUARD.format(
        root=inputs.root, watched=" .".join(watched), units=units, folder=folder, state=state, started=STARTED
    )
    guard = {
        f"{units}/quietcore-guard.sh": script,
        f"{units}/quietcore-guard.conf": f"[Service]\nExecStartPre=-/bin/sh {inputs.root}{units}/quietcore-guard.sh\n",
    }
    config = {"healthzBindAddress": "127.0.0.1", "healthzPort": 10248, **effective_config(kubelet, keys)}
    options = {
        **{"unit": kubelet["unit"], "program": kubelet["program"], "state": state, "watched": watched},
        **{"health": [config["healthzBindAddress"], str(config["healthzPort"])], "obstacle": obstacle},
        "keys": list(inputs.options[_VARIABLE]),
        "summary": f"static CPU policy, CPU {keys[RESERVED]} reserved" if keys else "state cleared when CPUs change",
    }
    # A list, since stored plans sort their keys, and the guard has to be written first.
    files = [[path, HEADER + text] for path, text in {**guard, **texts}.items() if text]
    why = "give Guaranteed pods the isolated CPUs" if keys else "let the kubelet start with SMT off"
    return setting("kubelet", "kubelet", files, variable=_VARIABLE, why=why, **options)


def plan_kubelet(inputs: Inputs) -> Planned:
    """Yield the kubelet's settings on a node. Without isolated CPUs, it is only helped to start with SMT off."""
    options, kubelet = inputs.options, inputs.machine["kubelet"]
    gives_cpus = inputs.is_node and bool(inputs.cpus.isolated)
    if not gives_cpus and (name := next(filter(options.get, (_VARIABLE, "rt_kubelet_topology_policy")), "")):
        raise refuse(name, options[name], "it needs isolated CPUs, and a kubelet or rt_isolation: kubernetes.")
    if not inputs.is_node or (options["rt_power_smt"] and not gives_cpus):
        return
    cautions: list[Caution] = []
    is_skipped = "kubelet" in options["rt_skip"]
    wanted, held = _drop_in(inputs, cautions) if gives_cpus and not is_skipped else ({}, {})
    obstacle = next(obstacles(kubelet, wanted), "") if wanted else ""
    if wanted and kubelet["program"] and not (kubelet["minor"] or inputs.offline or inputs.machine["container"]):
        obstacle = f"{kubelet['program']} tells no Kubernetes version. Have {kubelet['unit']} run the kubelet itself"
    if obstacle and not inputs.auditing:
        raise RtError(f"{obstacle}, or configure the kubelet yourself, with rt_skip: [kubelet].")
    yield from cautions
    if options[_VARIABLE] and kubelet["unit"] != KUBELETS[0]:
        yield Caution(f"{_VARIABLE}: its keys cannot be checked under k3s or RKE2, which ignore a misspelt one")
    text = _WATCHER_UNIT.format(kubelet["unit"], engine_command(inputs, "watch-kubelet"))
    if not is_skipped:
        yield from own_unit(_WATCHER, text, state=None, variable=_VARIABLE, why="take back what stops the kubelet")
    elif not options["rt_power_smt"]:
        yield Caution("with SMT off, a kubelet with the static policy starts only once you delete cpu_manager_state")
    yield _files_setting(inputs, dict_merge(wanted, held), obstacle)


CONCERN = Concern(plan_kubelet, roles=("rt_kubelet",))

"""A stand-in for a kubelet, written from its source: how it merges its configuration, and why it does not start."""

import json
import re
import shutil

STATE = "var/lib/kubelet"
UIDS = {"rt": "11111111-2222-3333-4444-555555555555", "other": "0123456789abcdef0123456789abcdef"}
_K3S_UNIT = "[Service]\nExecStart=/usr/local/bin/{0} \\\n    agent \\\n\t'--token' \\\n\t'K10-hush' \\\n\n"
# Both write their defaults there at each start.
_K3S_DEFAULTS = "evictionHard: {imagefs.available: 5%, nodefs.available: 5%}"


def install(machine, product="kubelet", minor=34, has_joined=True):
    """Install and start a kubelet as kubeadm, k3s or RKE2 would."""
    from lab import node  # noqa: PLC0415 - the other stand-ins must start quickly

    if product == "kubelet":
        unit, program, folder = "kubelet.service", "usr/bin/kubelet", None
        for path in (path for path in node.FILES if "kubelet" in path):
            machine.write(path, node.FILES[path])
    else:
        unit, program = f"{product}-agent.service", f"usr/local/bin/{product}"
        folder = f"var/lib/rancher/{product}/agent/etc/kubelet.conf.d"
        machine[f"usr/lib/systemd/system/{unit}"] = _K3S_UNIT.format(product)
        machine[f"{folder}/00-{product}-defaults.conf"] = _K3S_DEFAULTS
    machine[program] = '#!/bin/sh\n# json:"cpuManagerPolicy," json:"maxPods," json:"imageGCHighThresholdPercent,"'
    machine[program] += ' json:"cpuManagerPolicyOptions," json:"featureGates," json:"memoryManagerPolicy,"'
    machine[program] += f' json:"evictionHard," json:"reservedSystemCPUs,"\necho Kubernetes v1.{minor}.1'
    (machine.root / program).chmod(0o755)
    machine.link(f"etc/systemd/system/multi-user.target.wants/{unit}", f"usr/lib/systemd/system/{unit}")
    machine.add_unit("containerd.service", "[Service]")
    machine.add_command("journalctl")
    machine["sys/fs/cgroup/cgroup.controllers"] = "cpuset"
    machine.update(kubelet={"unit": unit, "folder": folder, "has_joined": has_joined, "starts": 0, "error": ""})
    start(machine)


def _merged(base, patch):
    if not (isinstance(base, dict) and isinstance(patch, dict)):
        return patch
    return {**base, **{key: _merged(base.get(key), value) for key, value in patch.items()}}


def configuration(machine):
    """Return the configuration that the kubelet would start with."""
    import yaml  # noqa: PLC0415

    folder, config = machine.state["kubelet"]["folder"], {}
    if not folder:
        config = {"evictionHard": {"memory.available": "100Mi"}, **yaml.safe_load(machine[f"{STATE}/config.yaml"])}
        units = "".join(path.read_text() for path in machine.root.glob("etc/systemd/system/kubelet.service.d/*.conf"))
        flags = re.findall(r"--config-dir[= ]/([\w./]+)", units + machine[f"{STATE}/kubeadm-flags.env"])
        folder = "".join(flags[-1:])
    assert not folder or folder in machine, "failed to walk through kubelet dropin directory"
    for path in sorted(machine.root.glob(f"{folder}/**/*.conf")) if folder else ():
        config = _merged(config, yaml.safe_load(path.read_text()))
    return config


def _bytes(text):
    number, unit = re.fullmatch(r"(\d+)(\D*)", text).groups()
    return int(number) * {"": 1, "%": 0, "M": 10**6, "Mi": 2**20, "Gi": 2**30}[unit]


def _start_managers(machine, config):
    """Write the managers' states, or return why the kubelet ends."""
    if config.get("imageGCHighThresholdPercent", 0) > 100:
        return "imageGCHighThresholdPercent must be between 0 and 100, path: &{staticPodURLHeader: hush}"
    memory_policy = config.get("memoryManagerPolicy", "None")
    names = {"kubeReserved": "memory", "systemReserved": "memory", "evictionHard": "memory.available"}
    reserves = sum(_bytes(config.get(key, {}).get(name, "0")) for key, name in names.items())
    by_node = sum(_bytes(one["limits"]["memory"]) for one in config.get("reservedMemory", ()))
    if memory_policy == "Static" and not 0 < by_node == reserves:
        return "the total amount of type memory is not equal to the value determined by Node Allocatable feature"
    online, policy = machine["sys/devices/system/cpu/online"], config.get("cpuManagerPolicy", "none")
    if max(map(int, re.findall(r"\d+", config.get("reservedSystemCPUs", "0")))) > int(online.rpartition("-")[2]):
        return "reserved-cpus is not a subset of online-cpus"
    pages = [path.read_text() for path in sorted(machine.root.glob("sys/devices/system/node/*/hugepages/*/nr_*"))]
    states = {
        "cpu": (policy, [online, config.get("reservedSystemCPUs")] if policy == "static" else None),
        "memory": (memory_policy, [pages, machine["proc/sys/kernel/osrelease"]] if memory_policy == "Static" else None),
    }
    for name, (its_policy, made_for) in states.items():
        path = f"{STATE}/{name}_manager_state"
        if path not in machine:
            shared = online if its_policy == "static" else ""
            machine[path] = json.dumps({"policyName": its_policy, "defaultCpuSet": shared, "madeFor": made_for})
        if [json.loads(machine[path])[key] for key in ("policyName", "madeFor")] != [its_policy, made_for]:
            return f"could not restore state from checkpoint {name}_manager_state"
    (machine.root / STATE / "pods").mkdir(exist_ok=True)
    return ""


def start(machine):
    """Run the unit's ExecStartPre=, and then the kubelet."""
    import subprocess  # noqa: PLC0415

    state = machine.state["kubelet"]
    for path in machine.root.glob(f"etc/systemd/system/{state['unit']}.d/*.conf"):
        for command in re.findall(r"(?m)^ExecStartPre=-(.*)", path.read_text()):
            assert str(machine.root) in command
            subprocess.run(command.split(), check=True)
    error = _start_managers(machine, configuration(machine)) if state["has_joined"] else "no kubeconfig"
    machine.update(kubelet={**state, "starts": state["starts"] + 1, "error": error})


def boot(machine):
    (machine.root / "run/quietcore-kubelet").unlink(missing_ok=True)
    (machine.root / "sys/fs/cgroup/system.slice/cpuset.cpus").unlink(missing_ok=True)
    shutil.rmtree(machine.root / "var/log/pods", ignore_errors=True)


def systemctl(machine, verb):
    state = machine.state["kubelet"]
    if verb == "start":
        start(machine)
    if verb != "show":
        return ""
    if state["error"]:
        # Restart=always starts it again and again.
        machine.update(kubelet={**state, "starts": state["starts"] + 1})
    return f"ActiveState={'activating' if state['error'] else 'active'}\nInvocationID={state['starts']}\n"


def journalctl(machine, _arguments):
    return f'I0102 starting\nE0102 run.go:72] "command failed" err="{machine.state["kubelet"]["error"]}"\nexit 1\n'


def run_pod(machine, name, number, cpus, exclusive=None):
    """Add a pod with one thread. With `exclusive`, it has its CPUs to itself, and all others share those."""
    uid = UIDS[name]
    (machine.root / f"var/log/pods/ran_{name}_{uid}").mkdir(parents=True, exist_ok=True)
    machine.add_thread(number, name, int(cpus.split("-")[0]), kernel=False)
    folder = f"proc/{number}/task/{number}"
    machine[f"{folder}/status"] = f"Cpus_allowed_list:\t{cpus}"
    scope = f"0::/kubepods.slice/kubepods-pod{uid.replace('-', '_')}.slice/cri-containerd-1f.scope"
    machine[f"{folder}/cgroup"] = machine[f"proc/{number}/cgroup"] = scope
    if exclusive:
        state = json.loads(machine[f"{STATE}/cpu_manager_state"])
        state.update(entries={uid: {"main": cpus}}, defaultCpuSet=exclusive)
        machine[f"{STATE}/cpu_manager_state"] = json.dumps(state)

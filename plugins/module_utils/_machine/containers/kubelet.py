"""How a machine's kubelet is started and configured."""

from __future__ import annotations

import re
import shlex
from contextlib import suppress

from ..._errors import RtError
from .. import cgroups, systemd
from ..host import Host
from .pods import PodCpus, read_pod_cpus

KUBELETS = ("kubelet.service", "k3s.service", "k3s-agent.service", "rke2-server.service", "rke2-agent.service")
# k3s and RKE2 start their own containerd.
RUNTIMES = ("containerd.service", "crio.service", "docker.service", "podman.service", *KUBELETS[1:])


class Kubelet(PodCpus):
    """A machine's kubelet. Where none is installed, `program` is empty, and the paths are those of kubeadm."""

    # Empty under cgroup v1, where systemd cannot confine them.
    runtimes: list[str]
    unit: str
    is_in_use: bool
    program: str
    # The 34 of Kubernetes 1.34, or 0 where the program cannot be run.
    minor: int
    # Its unit's ExecStart=. Empty under k3s and RKE2, where that can hold the cluster's token.
    command: str
    # By name, without the dashes. Repeated ones are joined by commas.
    flags: dict[str, str]
    # The texts of its configuration file and its drop-ins, by path, in the order in which it reads them.
    files: dict[str, str]
    drop_in: str


def _command_line(host: Host, unit: str) -> tuple[str, list[str]]:
    """Return a unit's ExecStart= as it is without our drop-ins, and its words with the unit's variables filled in."""
    found = (path for one in reversed(systemd.UNIT_FOLDERS) for path in host.glob(f"{one}/{unit}.d/*.conf"))
    drop_ins = {name: path for path in found if "quietcore" not in (name := path.rpartition("/")[2])}
    paths = [*systemd.unit_files(host, unit)[:1], *(drop_ins[name] for name in sorted(drop_ins))]
    text = re.sub(r"(?m)^\s*[#;].*\n?", "", "\n".join(host.read(path) or "" for path in paths))
    given: dict[str, list[str]] = {"ExecStart": [], "Environment": [], "EnvironmentFile": []}
    for key, value in re.findall(rf"(?m)^\s*({'|'.join(given)})[ \t]*=(.*)", re.sub(r"\\\r?\n", " ", text)):
        given[key] = [*given[key], value.strip()] if value.strip() else []
    variables = dict(one.partition("=")[::2] for line in given["Environment"] for one in shlex.split(line))
    lines = "\n".join(host.read(path.lstrip("-")) or "" for path in given["EnvironmentFile"]).replace("\\\n", "")
    for name, *values in re.findall(r"""(?m)^\s*(\w+)=(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|(.*))""", lines):
        variables[name] = "".join(values).replace('\\"', '"')
    command = "".join(given["ExecStart"][-1:])
    return command, shlex.split(re.sub(r"\$\{?(\w+)\}?", lambda name: variables.get(name[1], ""), command))


def _flags_in(words: list[str]) -> dict[str, str]:
    flags: dict[str, list[str]] = {}
    for word, following in zip(words, [*words[1:], "-"]):
        if flag := re.fullmatch(r"--?([\w-]+)(=(.*))?", word):
            apart = "true" if following.startswith("-") else following
            flags.setdefault(flag[1].replace("_", "-"), []).append(flag[3] if flag[2] else apart)
    return {name: ",".join(one) if re.search("[=<]", one[-1]) else one[-1] for name, one in flags.items()}


def _embedded_flags(host: Host, product: str, words: list[str]) -> dict[str, str]:
    """Return the flags that k3s or RKE2 gives its kubelet, going by its own command line and configuration."""
    own = _flags_in(words)
    path = own.get("config", own.get("c", f"/etc/rancher/{product}/config.yaml"))
    text = re.sub(r"(?m)(^|\s)#.*", "", "\n".join(host.read(one) or "" for one in (path, *host.glob(f"{path}.d/*ml"))))
    listed = " ".join(re.findall(r"""(?m)^["']?kubelet-arg\+?["']?:(.*(?:\n(?:[ \t\r-].*)?)*)""", text))
    listed += " " + " ".join(re.findall(r"--kubelet-arg[= ](\S+)", " ".join(words)))
    folders = [f"/var/lib/rancher/{product}", *re.findall(r"""(?m)^data-dir:\s*["']?([^\s"']+)""", text)]
    folder = f"{own.get('data-dir', own.get('d', folders[-1]))}/agent/etc/kubelet.conf.d"
    flags = _flags_in([f"--{one.rstrip(',')}" for one in re.findall(r"""[a-z][\w-]*=[^\s"'\]]*""", listed)])
    # Both copy the user's own config and config-dir into that folder.
    return {**flags, "config": "", "config-dir": folder}


def read_kubelet(host: Host, asks_version: bool = True) -> Kubelet:
    """Describe the kubelet that is in use, or else one that is installed, with its pods and the container runtimes."""
    names = {name for folder in systemd.UNIT_FOLDERS for name in host.names(folder)}
    installed = [unit for unit in KUBELETS if unit in names]
    in_use = [unit for unit in installed if systemd.is_in_use(host, unit)]
    unit = (in_use or installed or KUBELETS)[0]
    command, words, version = "", list[str](), None
    # A command that cannot be split gives no version, so tune refuses that kubelet.
    with suppress(ValueError):
        command, words = _command_line(host, unit) if installed else ("", [])
    flags = _flags_in(words) if unit == KUBELETS[0] else _embedded_flags(host, re.split("[-.]", unit)[0], words)
    # A wrapper might start a second kubelet instead of answering.
    if re.search(r"/(kubelet|k3s|rke2)$", program := "".join(words[:1])) and asks_version:
        with suppress(RtError, OSError):
            version = re.search(r"\bv1\.(\d+)", host.run(program, "--version", timeout=60).stdout)
    folder = flags.get("config-dir", "/etc/kubernetes/kubelet.conf.d").rstrip("/")
    paths = [flags.get("config"), *sorted(host.glob(f"{folder}/*.conf") + host.glob(f"{folder}/*/*.conf"))]
    return {
        **read_pod_cpus(host, flags.get("root-dir", "/var/lib/kubelet")),
        "runtimes": [one for one in RUNTIMES if one in names and cgroups.has_cpusets(host)],
        "unit": unit,
        "is_in_use": bool(in_use),
        "program": program,
        "minor": int(version[1]) if version else 0,
        "command": command if unit == KUBELETS[0] else "",
        "flags": flags,
        "files": {path: host.read(path) or "" for path in paths if path},
        "drop_in": f"{folder}/90-quietcore.conf",
    }

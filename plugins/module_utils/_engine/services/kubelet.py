"""Proves a start of the kubelet, whether a play watches it or not, and takes back a configuration that fails."""

from __future__ import annotations

import fcntl
import json
import re
import time
from contextlib import suppress
from http.client import HTTPConnection, HTTPException

from ..._errors import RtError
from ..._machine import systemd
from ..._machine.host import Host
from ..._settings.containers.kubelet import FAILURE, PREVIOUS, STARTED, KubeletFiles
from ..._settings.model import Context
from ..core.ledger import Ledger

_MOST_SECONDS = 300
# A kubelet answers before its CPU and memory managers have started, and either can still end it.
_STEADY_SECONDS = 10
# At a boot, its first starts can come before the runtime listens.
_MOST_STARTS = 3


def _answers(address: str, port: str) -> bool:
    """Return whether the kubelet's health check passes. Port 0 switches that check off."""
    with suppress(OSError, ValueError, HTTPException):
        connection = HTTPConnection(address, int(port), timeout=10)
        connection.request("GET", "/healthz")
        return connection.getresponse().status == 200
    return port == "0"


def _why_unhealthy(kubelet: KubeletFiles, restart: bool) -> str:
    """Wait until the kubelet has run steadily, and return "". Else return the last fatal line of its journal."""
    host, unit, health = kubelet.host, kubelet.setting.options["unit"], kubelet.setting.options["health"]
    # k3s and RKE2 can take for ever to report their start. A unit that has failed too often is not started again.
    for verb in (["stop"], ["reset-failed"], ["start", "--no-block"]) if restart else ():
        host.run("systemctl", *verb, "--", unit, check=verb != ["reset-failed"])
    steady: dict[str, int] = {}
    for _second in range(_MOST_SECONDS):
        state, start = systemd.properties(host, unit, "ActiveState", "InvocationID").values()
        is_well = state == "active" and kubelet.has_state() and (host.is_stand_in or _answers(*health))
        steady[start] = steady.get(start, 0) + 1 if is_well else 0
        if steady[start] > _STEADY_SECONDS:
            return ""
        if state == "failed" or len(steady.keys() - {""}) > _MOST_STARTS:
            break
        time.sleep(0 if host.is_stand_in else 1)
    if state == "inactive":
        raise RtError(f"{unit} is stopped, so its configuration is unproven. Start it.")
    journal = host.run("journalctl", "--unit", unit, "--boot", "--lines=200", "--output=cat", check=False).stdout
    fatal = re.findall(r'(?m)(?:"command failed"|"Failed to start Cont|^panic:|^Error:|level=fatal).*', journal)
    # An error of validation goes on to print the whole configuration.
    return str(fatal[-1]).partition(", path: &")[0][:500] if fatal else f"see journalctl -u {unit}"


def _prove(kubelet: KubeletFiles, restart: bool) -> None:
    """Wait until the kubelet is healthy. If it is not, give it its previous files, and store the reason in FAILURE."""
    host = kubelet.host
    host.remove(FAILURE)
    if reason := _why_unhealthy(kubelet, restart):
        for path, text in (previous := json.loads(host.read(PREVIOUS) or "{}")).items():
            host.remove(path) if text is None else host.replace(path, text)
        if previous:
            systemd.reload(host)
            again = _why_unhealthy(kubelet, restart=True)
            reason += f". It has its previous configuration, and {f'fails with that too: {again}' if again else 'runs'}"
        host.replace(FAILURE, f"the kubelet did not come up: {reason}")
    host.remove(PREVIOUS)


def prove(host: Host, in_turn: bool = False) -> None:
    """Prove an unproven start of the kubelet, or raise why it failed. In a rollout's turn, restart an outdated one."""
    ledger = Ledger(host, "kubelet")
    for setting in (one for one in ledger.settings() if one.kind == "kubelet"):
        kubelet = KubeletFiles(Context(host), setting, ledger.record(setting))
        # A play, and the unit that each start of the kubelet pulls in, can be here together.
        with open(host.path(f"{STARTED}.lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (in_turn or host.exists(PREVIOUS)):
                return
            restart = in_turn and kubelet.is_up() and kubelet.is_outdated()
            should_run = kubelet.has_state("pods") and systemd.is_in_use(host, setting.options["unit"])
            if restart or (should_run and not host.exists(FAILURE)):
                _prove(kubelet, restart)
        if failure := host.read(FAILURE):
            raise RtError(f"{failure}.")

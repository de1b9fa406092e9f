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
from ..._settings.containers.kubelet import FAILURE, PREVIOUS, KubeletFiles
from ..._settings.model import Context
from ..core.ledger import Ledger

_MOST_SECONDS = 300
# A kubelet answers before its CPU and memory managers have started, and either can still end it.
_STEADY_SECONDS = 10
# At a boot, its first starts can come before the runtime listens.
_MOST_STARTS = 3


def _answers(address: str, port: int) -> bool:
    with suppress(OSError, HTTPException):
        connection = HTTPConnection(address, port, timeout=10)
        connection.request("GET", "/healthz")
        return connection.getresponse().status == 200
    return False


def _why_unhealthy(kubelet: KubeletFiles, restart: bool) -> str:
    """Wait until the kubelet has run steadily, and return "". Else return the last fatal line of its journal."""
    host, unit, health = kubelet.host, kubelet.setting.options["unit"], kubelet.setting.options["health"]
    # k3s and RKE2 can take for ever to report their start. A unit that has failed too often is not started again.
    for verb in (["stop"], ["reset-failed"], ["start", "--no-block"]) if restart else ():
        host.run("systemctl", *verb, "--", unit, check=verb != ["reset-failed"])
    steady: dict[str, int] = {}
    for _second in range(_MOST_SECONDS):
        state, start = systemd.properties(host, unit, "ActiveState", "InvocationID").values()
        is_well = state == "active" and kubelet.has_state() and (host.is_stand_in or not health[1] or _answers(*health))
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


def prove(host: Host, may_restart: bool = False) -> None:
    """Wait until the kubelet is healthy. If it is not, give it its previous configuration, and raise the reason."""
    ledger = Ledger(host, "kubelet")
    for setting in (one for one in ledger.settings() if one.kind == "kubelet"):
        kubelet = KubeletFiles(Context(host), setting, ledger.record(setting))
        # The unit that a start of the kubelet pulls in may be proving the same start.
        with open(host.path(setting.value[0][0])) as guard:
            fcntl.flock(guard, fcntl.LOCK_EX)
            if failure := host.read(FAILURE):
                raise RtError(f"{failure}.")
            is_due = kubelet.has_state("pods") and systemd.is_in_use(host, setting.options["unit"])
            restart = may_restart and kubelet.is_up() and kubelet.is_outdated()
            reason = (restart or is_due) and (may_restart or host.exists(PREVIOUS)) and _why_unhealthy(kubelet, restart)
            if reason and (previous := json.loads(host.read(PREVIOUS) or "{}")):
                for path, text in previous.items():
                    host.remove(path) if text is None else host.replace(path, text)
                systemd.reload(host)
                again = _why_unhealthy(kubelet, restart=True)
                reason += (
                    f". It has its previous configuration, and {f'fails with that too: {again}' if again else 'runs'}"
                )
                host.replace(FAILURE, f"the kubelet did not come up: {reason}")
            host.remove(PREVIOUS)
            if reason:
                raise RtError(f"the kubelet did not come up: {reason}.")

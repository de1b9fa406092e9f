"""Proves a start of the kubelet, whether a play watches it or not, and takes back a configuration that fails."""

from __future__ import annotations

import fcntl
import json
import re
import time
from collections.abc import Mapping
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
    if restart:
        for verb in (["stop"], ["reset-failed"], ["start", "--no-block"]):
            host.run("systemctl", *verb, "--", unit, check=verb != ["reset-failed"])
    steady, since = dict[str, int](), f"--since=@{int(time.time()) - _STEADY_SECONDS}"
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
    journal = host.run("journalctl", "--unit", unit, since, "--lines=200", "--output=cat", check=False).stdout
    fatal = re.findall(r'(?m)(?:"command failed"|"Failed to start Cont|^panic:|^Error:|level=fatal).*', journal)
    # An error of validation goes on to print the whole configuration.
    reason = "".join(fatal[-1:]).partition(", path: &")[0][:500]
    return reason or f"see journalctl -u {unit}, or RKE2's kubelet.log"


def _starts_with(kubelet: KubeletFiles, texts: Mapping[str, str | None]) -> bool:
    """Give the kubelet these files, start it again, and return whether it comes up."""
    for path, text in texts.items():
        kubelet.host.remove(path) if text is None else kubelet.host.replace(path, text)
    systemd.reload(kubelet.host)
    return not _why_unhealthy(kubelet, restart=True)


def _bring_back(kubelet: KubeletFiles, reason: str) -> str:
    """Look for files that a failed kubelet starts with. Return what to report, or "" if it runs as planned."""
    host, failed = kubelet.host, f"the kubelet did not come up: {reason}"
    present = {path: host.read(path) for path in kubelet.files()[2:]}
    previous = json.loads(host.read(PREVIOUS) or "{}")
    if re.search("start (cpu|memory) manager|checkpoint", reason) and _starts_with(kubelet, {STARTED: None}):
        return ""
    if previous and _starts_with(kubelet, previous):
        return f"{failed}. It has its previous configuration, and runs"
    # A reserved CPU has gone offline, or a flag has changed a reserve of memory.
    is_unfit = re.search("online-cpus|Node Allocatable", reason)
    if is_unfit and _starts_with(kubelet, {kubelet.files()[2]: None}):
        return f"{failed}. It runs without our drop-in, until the next tune"
    if not (previous or is_unfit):
        raise RtError(f"{failed}.")
    # A fault that no other configuration mends may pass by itself, so the planned one comes back.
    return "" if _starts_with(kubelet, present) else f"{failed}. It does not with its previous configuration either"


def prove(host: Host, in_turn: bool = False) -> None:
    """See a start of the kubelet through, or raise why it failed. In a rollout's turn, restart an outdated one."""
    ledger = Ledger(host, "kubelet")
    for setting in (one for one in ledger.settings() if one.kind == "kubelet"):
        kubelet = KubeletFiles(Context(host), setting, ledger.record(setting))
        # A play, and the unit that each start of the kubelet pulls in, can be here together.
        with open(host.path(f"{STARTED}.lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            restart = in_turn and kubelet.is_up() and kubelet.is_outdated()
            should_run = kubelet.has_state("pods") and systemd.is_in_use(host, setting.options["unit"])
            if restart or (should_run and not host.exists(FAILURE)):
                host.remove(FAILURE)
                if (reason := _why_unhealthy(kubelet, restart)) and (report := _bring_back(kubelet, reason)):
                    host.replace(FAILURE, report)
                host.remove(PREVIOUS)
            elif not in_turn:
                return
        if failure := host.read(FAILURE):
            raise RtError(f"{failure}.")

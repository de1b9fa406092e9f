"""Start a job that outlives the connection, wait for it, and clear it away once it is collected."""

from __future__ import annotations

import base64
import calendar
import os
import signal
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from .._errors import RtError
from .._machine import packages
from .._machine.detach import detach, engine_words
from .._machine.devices.network import own_addresses
from .._machine.host import Host
from .._machine.kernel import boot_id
from .._machine.locking import lock
from . import tracing
from .busy import priority_below_workloads, wait_out_a_burst
from .folder import GRACE_SECONDS, JOBS, Folder
from .tools.table import TOOLS
from .trace.model import Explanation, Search

Message = dict[str, Any]
_PATIENCE_SECONDS = 180
_TIME = "%Y-%m-%dT%H:%M:%SZ"
_DAY = 86400
# Long enough for a run that ends on a Friday night.
_FRESH_DAYS = 3
_CUT_OFF = "the search was cut off"
OWN_SLOT = "own"
CHUNK = 8 * 2**20


def answer(host: Host, request: Mapping[str, Any], program: bytes) -> Message:
    """Carry out one step of the controller's request about a measurement: start, wait, explain, read or clear."""
    folder = Folder(host, request["slot"])
    step = request["step"]
    if step == "start":
        with lock(host):
            return _start_job(folder, request, program)
    if step == "wait":
        return _wait(folder, request["seconds"])
    if step == "explain":
        with lock(host):
            return _start_search(folder, request["explain"], program)
    if step == "read":
        with open(host.path(f"{folder.path}/{os.path.basename(request['name'])}"), "rb") as file:
            file.seek(request["offset"])
            return {"data": base64.b64encode(file.read(CHUNK)).decode()}
    if step == "clear":
        with lock(host):
            return _clear(folder)
    raise ValueError(f"a measurement has no step {step!r}")


def end_all(host: Host) -> Message | None:
    """Stop all measurements and loads, for a revert. Returns uncollected results, which stay until they are cleared."""
    with lock(host):
        for slot in host.names(JOBS):
            if slot != OWN_SLOT:
                _clear(Folder(host, slot))
        return _stop_and_keep_results(Folder(host, OWN_SLOT))


def _wait_until(condition: Callable[[], object], failure: Callable[[], str]) -> None:
    """Poll until `condition` is true. After three minutes, raise with the message that `failure` makes."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise RtError(failure())
        time.sleep(0.05)


def _why_stale(folder: Folder, earlier: Message) -> str:
    """Return why a finished measurement is too old to judge, or an empty string. An unfinished one is never stale."""
    if not (result := folder.load("result")):
        return ""
    if earlier["boot_id"] != boot_id(folder.host):
        return "the host has rebooted since"
    began = calendar.timegm(time.strptime(earlier["began"], _TIME))
    ended = began + sum(run["elapsed"] for run in result["runs"])
    written = os.stat(folder.host.path(f"{folder.path}/result.json")).st_mtime
    if not -_DAY < time.time() - min(ended, written) < _FRESH_DAYS * _DAY:
        return f"it was not collected within {_FRESH_DAYS} days"
    return ""


def _start_job(folder: Folder, request: Mapping[str, Any], program: bytes) -> Message:
    """Start a measurement job, or resume the same job. Returns instead any uncollected results of another job."""
    host = folder.host
    job = request["job"]
    earlier = folder.load("request")
    stale = _why_stale(folder, earlier) if earlier else ""
    if earlier.get("job") == job and host.exists(folder.alive) and not stale and not request["cancel"]:
        return {"installed": [], "began": earlier["began"], "resumed": True}
    if folder.is_running() and not request["cancel"]:
        raise RtError(
            f"a measurement with other settings has been running since {earlier['began']}. "
            "Collect it by running verify with those, or end it with -e rt_verify_cancel=true."
        )
    if leftover := _stop_and_keep_results(folder):
        why = "it was cancelled" if request["cancel"] else stale or "its settings or the tuning have changed since"
        return {"leftover": {**leftover, "why": why}}
    if (address := job.get("address")) and address not in own_addresses(host):
        raise RtError(f"rt_verify_peer_address={address!r}: the peer has no such address, so no traffic goes there.")
    priority = priority_below_workloads(host, job)
    host.require_room(JOBS, (512 if any(run["trace"] for run in job["runs"]) else 16) * 1024)
    installed = _install_missing(host, job["needs"])
    host.make_folder(JOBS)
    host.make_folder(folder.path, 0o700)
    host.replace(folder.program, program, 0o600)
    for tool, content in request["binaries"].items():
        host.replace(f"{folder.path}/bin/{tool}", base64.b64decode(content), 0o700)
    began = time.strftime(_TIME, time.gmtime())
    folder.save(
        "request",
        {"job": job, "boot_id": boot_id(host), "began": began, "priority": priority, "header": request["header"]},
    )
    _start_runner(folder, job["deadline_seconds"])
    return {"installed": installed, "began": began, "resumed": False}


def _start_search(folder: Folder, wanted: Search, program: bytes) -> Message:
    """Start the traced second run of a finished job, unless it has had one. What stops it goes into the result."""
    result = folder.load("result")
    if not result or "explanation" in result or folder.is_running():
        return {}
    # This stands if the runner is killed.
    explanation = Explanation(run=wanted["run"], seconds=0, why=_CUT_OFF, spike=None)
    job = folder.load("request")["job"]
    try:
        folder.save("result", {**result, "explanation": explanation})
        wait_out_a_burst(folder.host, job)
        ceiling = priority_below_workloads(folder.host, job)
        priority = result["runs"][wanted["run"]]["priority"]
        folder.save("search", {**wanted, "priority": priority if ceiling is None else min(priority, ceiling)})
        folder.save("progress", {"run": wanted["run"], "elapsed": 0, "worst_us": None, "explaining": True})
        # The job may be an earlier release's, whose program would measure again and overwrite the result.
        folder.host.replace(folder.program, program, 0o600)
        folder.host.remove(folder.alive)
        _start_runner(folder, wanted["seconds"] + 3 * GRACE_SECONDS)
    except RtError as error:
        folder.save("result", {**result, "explanation": {**explanation, "why": str(error)}})
    return {}


def _start_runner(folder: Folder, deadline_seconds: int) -> None:
    """Start the process that does a job's work, and wait until it shows that it runs."""
    host = folder.host
    engine = engine_words(host, folder.program, f"--slot={folder.slot}")
    properties = [f"RuntimeMaxSec={deadline_seconds}", "LimitMEMLOCK=infinity", "KillMode=mixed"]
    # Even if the runner is killed, its unit leaves no process or tracer behind.
    properties.append(f"ExecStopPost={' '.join(engine)} tidy")
    detach(host, f"measure-{folder.slot}", argv=[*engine, "measure"], log=folder.log, properties=properties)
    _wait_until(lambda: host.value(folder.alive), lambda: f"the measurement did not start: {host.read(folder.log)}")


def _install_missing(host: Host, needs: dict[str, str]) -> list[str]:
    """Install the packages of the needed programs that are missing, and return the packages' names."""
    missing = sorted(program for program in needs if not host.which(program))
    wanted = sorted({needs[program] for program in missing})
    if wanted:
        try:
            packages.manager(host).install(wanted)
        except RtError as error:
            variables = {name: tool.binary_variable for name, tool in TOOLS.items() if tool.binary_variable}
            other_way = "".join(
                f" ({variables[one]} can bring a {one} of yours)" for one in missing if one in variables
            )
            raise RtError(f"this measurement needs {', '.join(missing)}{other_way}: {error}") from error
    return wanted


def _wait(folder: Folder, seconds: float) -> Message:
    """Wait up to `seconds` for the job to end. Returns its result, or its progress if it still runs."""
    deadline = time.monotonic() + seconds
    while folder.is_running():
        if time.monotonic() >= deadline:
            return {"progress": folder.load("progress")}
        time.sleep(0.2)
    last_words = (folder.host.read(folder.log) or "")[-600:]
    if result := folder.load("result"):
        if result.get("explanation", {}).get("why") == _CUT_OFF:
            result["explanation"]["why"] = f"{_CUT_OFF}. {last_words}".strip()
        return {"result": result}
    if folder.load("request").get("boot_id") not in (None, boot_id(folder.host)):
        fault = "the host rebooted in the middle of the measurement"
    else:
        fault = f"the measurement was killed before its end. {last_words}".strip()
    return {"result": {"runs": folder.finished_runs(), "fault": fault}}


def stop_job(folder: Folder) -> None:
    """End the job's process and its tracing, and keep its files."""
    if folder.is_running():
        with suppress(ProcessLookupError):
            os.kill(int(folder.host.value(folder.alive) or ""), signal.SIGTERM)
        _wait_until(lambda: not folder.is_running(), lambda: "the running measurement does not stop.")
    tracing.tidy(folder)


def _stop_and_keep_results(folder: Folder) -> Message | None:
    """Stop the job, and return its request and results. A job with no finished run is deleted instead."""
    stop_job(folder)
    request = folder.load("request")
    result = _wait(folder, 0)["result"]
    if request and result["runs"]:
        return {"request": request, "result": result}
    folder.remove()
    return None


def _clear(folder: Folder) -> Message:
    """Stop and delete the job, and return its last progress or result, which is all that a load reports."""
    standing = _wait(folder, 0)
    stop_job(folder)
    folder.remove()
    return standing

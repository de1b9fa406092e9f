"""A hypervisor's answers about the watch over a measured guest: start it, and end it with the guest's exits."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from .._domain.hypervisor import Hypervisor
from .._errors import RtError
from .._machine.host import Host
from . import job
from .folder import Folder
from .vcpus import find_threads

_START_SECONDS = 60


def answer(host: Host, request: Mapping[str, Any], program: bytes) -> job.Message:
    """Start a watch, or find it again, or for the step "read" end it and return what it has seen."""
    folder, wanted = Folder(host, request["slot"]), request["job"]["watch"]
    if request["step"] == "read":
        try:
            return _end(folder, wanted)
        finally:
            job.answer(host, {**request, "step": "clear"}, program)
    if not request["cancel"]:
        if folder.load("request").get("job") != request["job"] or not folder.is_running():
            raise RtError("the measurement was running already, with no watch")
        return {"resumed": True}
    find_threads(host, wanted["domain"], wanted["vcpus"])
    job.answer(host, {**request, "step": "clear"}, program)
    job.answer(host, {**request, "binaries": {}, "header": {}}, program)
    deadline = time.monotonic() + _START_SECONDS
    while folder.is_running() and not folder.load("progress") and time.monotonic() < deadline:
        time.sleep(0.05)
    if wanted["over_us"] is None:
        folder.save("exits", _read_exits(host, wanted))
    return {"resumed": False}


def _read_exits(host: Host, wanted: Mapping[str, Any]) -> job.Message:
    """Return the measured vCPUs' exits so far, or why there are none.

    Before QEMU 8.1 this interrupts every vCPU of the domain, so it is never called during a run.
    """
    try:
        threads = [thread.id for thread in find_threads(host, wanted["domain"], wanted["vcpus"]).values()]
        statistics = Hypervisor(wanted["uri"]).vcpu_statistics(wanted["domain"])
    except RtError as error:
        return {"why": str(error)}
    counts = [statistics.get(f"vcpu.{vcpu}.exits.sum") for vcpu in wanted["vcpus"]]
    if None in counts:
        return {"why": "libvirt has no such count, which needs KVM, libvirt 8.9 and QEMU 7.1"}
    return {"total": sum(filter(None, counts)), "time": time.monotonic(), "threads": threads}


def _end(folder: Folder, wanted: Mapping[str, Any]) -> job.Message:
    """Stop the watch. Return what it has `seen`, its `fault` if it had ended, and the `exits` or `why` not."""
    first = folder.load("exits")
    last = _read_exits(folder.host, wanted) if "total" in first else first
    had_ended = not folder.is_running()
    job.stop_job(folder)
    result = job.answer(folder.host, {"slot": folder.slot, "step": "wait", "seconds": 0}, b"")["result"]
    reply = {"seen": result["runs"], "fault": result["fault"] if had_ended else "", "exits": None}
    if "total" not in last:
        return {**reply, "why": last.get("why", "")}
    if last["threads"] != first["threads"] or last["total"] < first["total"]:
        return {**reply, "why": "the domain was restarted meanwhile"}
    return {
        **reply,
        "why": "",
        "exits": {"total": last["total"] - first["total"], "seconds": last["time"] - first["time"]},
    }

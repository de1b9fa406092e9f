"""Answers the controller's requests that change a host."""

from __future__ import annotations

from typing import cast, get_args

from .._machine.folders import EXPERIMENT, ORIGINALS
from .._machine.locking import lock
from .._machine.relief import relieving
from .._settings.file import File
from .._settings.model import Context, Setting
from .core import converge
from .core.concerns import BOOT_CONCERNS
from .core.documents import AHEAD, IN_TURN, UNDO, load_document, save_document
from .core.items import Item
from .core.ledger import Ledger
from .description import describe
from .messages import Description, GuestsStep, Reply, Request, TrialStep, TurnStep

_STEPS = {"trial": get_args(TrialStep), "turn": get_args(TurnStep), "guests": get_args(GuestsStep)}


def answer_writing_request(context: Context, request: Request, reply: Reply) -> None:
    """Carry out a request that changes the host, and fill in the reply. An unknown step is an error."""
    name = request["do"]
    if name in _STEPS and request["step"] not in _STEPS[name]:
        raise ValueError(f"the request {name} has no step {request['step']!r}")
    with relieving(context.host, reply.setdefault("relieved", [])):
        WRITERS[name](context, request, reply)


def _apply(context: Context, request: Request, reply: Reply) -> None:
    """Store and apply the request's plans, and put the resulting rows in the reply."""
    from .._settings.boot.boot_files import BootFileOwner
    from .trial.events import Event, handle

    reply["rows"] = []

    def guard(differing: list[Item]) -> None:
        """Before the first write, prepare the ways back: the trial boot, and the timer that undoes a network change."""
        # Only the kernel and its arguments call for a trial, and a new hook or unit does not.
        if any(isinstance(item.kind, BootFileOwner) for item in differing):
            handle(context, Event.WRITING, plans=request["plans"])
        handle(context, Event.APPLYING, plans=request["plans"])
        changes_the_network = any(item.concern == "network" for item in differing)
        if changes_the_network and request["plans"]["network"] and not context.host.in_container:
            from .services import undo

            undo.arm(context.host, context.program, request["undo_seconds"])
        elif request["plans"].get("network", True) is None:
            context.host.remove(UNDO)
        reply["unconfirmed"] = "network" in request["plans"] and context.host.exists(UNDO)

    converge.apply(context, request["plans"], rows=reply["rows"], later=request.get("later", ()), before_writing=guard)
    if request["plans"].keys() & BOOT_CONCERNS:
        with lock(context.host):
            handle(context, Event.WRITTEN)
    if any(request["plans"].values()):
        cast("Description", reply).update(describe(context, {**request["describe"], "other_writers": True}))
    elif "metrics" in request["plans"] and context.host.exists(f"{ORIGINALS}/measurement"):
        from .._measure import job

        reply["leftover"] = job.end_all(context.host)


def _confirm(context: Context, _request: Request, reply: Reply) -> None:
    """Keep a network change that would else undo itself, and say in the reply whether that was in time."""
    from .services import undo

    reply["in_time"] = undo.confirm(context.host)


def _trial(context: Context, request: Request, reply: Reply) -> None:
    """Pass the request's step to the trial boot's state machine, as an event."""
    from .trial.events import Event, handle, keep_if_live

    if request["step"] == "reached":
        # The timer must stop even while the boot-time run holds the lock.
        handle(context, Event.REACHED)
        return
    events = {"clear_deadline": Event.CALLED_OFF, "offer_again": Event.RETRY, "mend": Event.KERNELS_CHANGED}
    with lock(context.host):
        if request["step"] == "set_deadline":
            handle(context, Event.REBOOTING, seconds=request["seconds"])
            reply["reboot_commands"] = context.host.reboot_commands()
        elif request["step"] == "keep":
            reply["kept"] = keep_if_live(context)
        else:
            handle(context, events[request["step"]])


def _turn(context: Context, request: Request, reply: Reply) -> None:
    """Record the host's place in a rollout: the hosts ahead of it, or the beginning or end of its turn."""
    host = context.host
    with lock(host):
        if request["step"] == "line_up":
            known = load_document(host, AHEAD, remedy="Delete it.", types={"hosts": list}) or {"hosts": []}
            reply["ahead_before"] = known["hosts"]
            save_document(host, AHEAD, document={"hosts": sorted({*known["hosts"], *request["ahead"]})}, mode=0o600)
        elif request["step"] == "begin":
            host.replace(IN_TURN, "")
        else:
            host.remove(IN_TURN)
            host.remove_if_empty(ORIGINALS)


def _experiment(context: Context, request: Request, _reply: Reply) -> None:
    """Mark the host as being in an experiment, or remove that mark. An interrupted experiment's job is discarded."""
    from .._measure import job
    from .._measure.folder import Folder

    host = context.host
    if Folder(host, job.OWN_SLOT).load("request").get("header", {}).get("in_experiment"):
        job.answer(host, {"step": "clear", "slot": job.OWN_SLOT}, context.program)
    with lock(host):
        if request["step"] == "begin":
            host.replace(EXPERIMENT, "")
        else:
            host.remove(EXPERIMENT)
            host.remove_if_empty(ORIGINALS)


def _metrics(context: Context, request: Request, _reply: Reply) -> None:
    """Write the file of Prometheus metrics, and record it like any file of ours, so that revert removes it."""
    host = context.host
    with lock(host):
        texts = {request["path"]: request["text"]}
        for path, names in request["superseded"].items():
            lines = (host.read(path) or "").splitlines(keepends=True)
            if (kept := [line for line in lines if not any(name in line for name in names)]) != lines:
                texts[path] = "".join(kept)
        ledger = Ledger(host, "metrics")
        for path, text in texts.items():
            setting = Setting(
                kind="file", target=path, value="", why="publish the last result", variable="rt_prometheus_dir"
            )
            File(context, setting, ledger.record(setting)).put(text)
        converge.tidy(host)


def _guests(context: Context, request: Request, reply: Reply) -> None:
    """List the running guests, stop them before the host's reboot, or start them again, as the request says."""
    from . import guests

    if request["step"] == "list":
        reply["running"] = guests.running_guest_names(context)
    elif request["step"] == "stop":
        guests.stop(context, request["changing"])
    else:
        reply["rows"] = guests.start(context, request["changing"])


def _kubelet(context: Context, _request: Request, _reply: Reply) -> None:
    """Restart the kubelet if it is outdated, and wait until it is healthy."""
    from .services import kubelet

    kubelet.prove(context.host, in_turn=True)


def _measure(context: Context, request: Request, reply: Reply) -> None:
    """Start, await, read or clear a latency measurement or the watch over a guest, as the request says."""
    if "watch" in request.get("job", {}):
        from .._measure.guest_watch import answer
    else:
        from .._measure.job import answer
    reply["measurement"] = answer(context.host, request, context.program)


WRITERS = {
    "apply": _apply,
    "confirm": _confirm,
    "trial": _trial,
    "turn": _turn,
    "experiment": _experiment,
    "metrics": _metrics,
    "guests": _guests,
    "kubelet": _kubelet,
    "measure": _measure,
}

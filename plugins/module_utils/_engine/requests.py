"""What the controller can ask of a host. Each request is one module run.

The engine is compiled from its checked source at every run, so what a no-change tune does not need is imported late.
"""

from __future__ import annotations

import os
from contextlib import suppress
from typing import cast

from .._domain.presence import has_guests_to_restart, is_present
from .._errors import UNEXPECTED, RtError
from .._machine.cpus import kernel_cpus
from .._machine.devices.interrupts import count_movable, read_interrupts
from .._machine.devices.network import read_interfaces
from .._machine.facts import read_machine
from .._machine.fixture import open_host
from .._machine.folders import ORIGINALS
from .._machine.locking import lock
from .._machine.other_writers import read_other_writers
from .._machine.topology import CPU
from .._settings.file import File
from .._settings.loaders.detect import read_boot
from .._settings.model import Context, Setting
from .core import converge, protection, state
from .core.items import Item
from .core.ledger import Ledger, recorded_concerns
from .messages import Description, Reply, Request, WantedParts
from .survey.virtualisation import read_virtualisation

_BALLAST_BYTES = 32 * 1024


def describe(context: Context, wanted: WantedParts) -> Description:
    host = context.host
    plan = state.load_plan(host, "domain")
    planned = plan["settings"] if plan else []
    return Description(
        machine=read_machine(host),
        boot=read_boot(host, wanted["boot"]),
        virtualisation=read_virtualisation(context, planned, wanted),
        interfaces=read_interfaces(host) if wanted["interfaces"] else {},
        other_writers=read_other_writers(host, _planned_arguments(context)) if wanted["other_writers"] else [],
        movable_interrupts=count_movable(context.once("interrupts", lambda: read_interrupts(host))),
        isolated_so_far=sorted(protection.isolated_by_plans(host) or kernel_cpus(host.value(f"{CPU}/isolated"))),
        root=host.root,
    )


def _planned_arguments(context: Context) -> list[str]:
    plan = state.load_plan(context.host, "boot")
    return [word for one in (plan["settings"] if plan else []) if one["kind"] == "boot" for word in one["value"]]


def answer(request: Request, program: bytes) -> Reply:
    """The engine's entry point for the controller. `program` is the archive that this code came from."""
    reply = Reply()
    try:
        host = open_host(request.get("root"))
        if request.get("only_in_container") and not host.surely_in_container:
            raise RtError(
                "rt_sysroot is set, and this is no container. On a real host, only plan, audit and rt_verify_from "
                "work on a dump. Unset it to reach the host."
            )
        set_at_boot = state.load_set_at_boot(host) if request["rebooted"] else {}
        context = Context(host, program=program, set_at_boot=set_at_boot, **request["context"])
        reply.update({"started": context.started, "libvirt": is_present(host), "in_turn": host.exists(state.IN_TURN)})
        if request["do"] in READERS:
            READERS[request["do"]](context, request, reply)
        else:
            from .core.relief import relieving

            with relieving(context.host, reply.setdefault("relieved", [])):
                _WRITERS[request["do"]](context, request, reply)
        reply["guests_to_restart"] = has_guests_to_restart(context.host)
        if reply.get("unconfirmed"):
            # A choked link still lets its first few packets out. The controller confirms once it has all of these.
            reply["ballast"] = os.urandom(_BALLAST_BYTES).hex()
        if context.host.exists(state.TRIAL):
            from .trial.standing import describe_trial

            reply.update(describe_trial(host))
    except RtError as error:
        reply["error"] = str(error)
    except PermissionError as error:
        reply["error"] = f"{error.filename}: {error.strerror}. Run as root (become: true)."
    except OSError as error:
        reply["error"] = f"{error}. Fix that, then run again."
    except UNEXPECTED as error:
        reply["error"] = state.unexpected(open_host(request.get("root")), error)
    return reply


def _survey(context: Context, request: Request, reply: Reply) -> None:
    """Read the machine, and compare the stored plan too: if it is still the wanted one, no other run is needed."""
    stored = state.load_plans(context.host)
    # An objection to the stored plan may not hold against the wanted one.
    with suppress(RtError):
        reply["rows"] = converge.compare(context, {concern: stored.get(concern) for concern in request["concerns"]})
    # After the comparison, whose readings it shares.
    cast("Description", reply).update(describe(context, request["describe"]))
    reply["unconfirmed"] = context.host.exists(state.UNDO)
    reply["stored"] = {concern: state.fingerprint(plan) for concern, plan in stored.items()}
    reply["recorded"] = recorded_concerns(context.host)
    if has_guests_to_restart(context.host):
        from . import guests

        reply["left_down"] = guests.left_down(context)
    reply["machine_kind"] = next((plan["machine_kind"] for plan in stored.values() if plan["machine_kind"]), "")


def _compare(context: Context, request: Request, reply: Reply) -> None:
    reply["rows"] = converge.compare(context, request.get("plans") or state.load_plans(context.host))


def _apply(context: Context, request: Request, reply: Reply) -> None:
    from .trial.events import Event, handle
    from .trial.staging import changes_the_loader

    reply["rows"] = []

    def guard(differing: list[Item]) -> None:
        if changes_the_loader(differing):
            handle(context, Event.WRITING, plans=request["plans"])
        handle(context, Event.APPLYING, plans=request["plans"])
        changes_the_network = any(item.concern == "network" for item in differing)
        if changes_the_network and request["plans"]["network"] and not context.host.in_container:
            from .services import undo

            undo.arm(context.host, context.program, request["undo_seconds"])
        elif request["plans"].get("network", True) is None:
            context.host.remove(state.UNDO)
        reply["unconfirmed"] = "network" in request["plans"] and context.host.exists(state.UNDO)

    converge.apply(context, request["plans"], rows=reply["rows"], later=request.get("later", ()), before_writing=guard)
    if request["plans"].keys() & state.BOOTING:
        with lock(context.host):
            handle(context, Event.WRITTEN)
    if any(request["plans"].values()):
        cast("Description", reply).update(describe(context, {**request["describe"], "other_writers": True}))
    elif "metrics" in request["plans"] and context.host.exists(f"{ORIGINALS}/measurement"):
        from .._measure import job

        reply["leftover"] = job.end_all(context.host)


def _confirm(context: Context, _request: Request, reply: Reply) -> None:
    from .services import undo

    reply["in_time"] = undo.confirm(context.host)


def _trial(context: Context, request: Request, reply: Reply) -> None:
    from .trial.events import Event, handle, keeps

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
            reply["kept"] = keeps(context)
        else:
            handle(context, events[request["step"]])


def _turn(context: Context, request: Request, reply: Reply) -> None:
    host = context.host
    with lock(host):
        if request["step"] == "line_up":
            known = state.load_document(host, state.AHEAD, remedy="Delete it.", types={"hosts": list}) or {"hosts": []}
            reply["ahead_before"] = known["hosts"]
            state.save_document(
                host, state.AHEAD, document={"hosts": sorted({*known["hosts"], *request["ahead"]})}, mode=0o600
            )
        elif request["step"] == "begin":
            host.replace(state.IN_TURN, "")
        else:
            host.remove(state.IN_TURN)
            host.remove_if_empty(ORIGINALS)


def _metrics(context: Context, request: Request, _reply: Reply) -> None:
    """Write the file of metrics. Recorded like any file of ours, so that revert takes it away."""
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
    from . import guests

    if request["step"] == "list":
        reply["running"] = guests.running(context)
    elif request["step"] == "stop":
        guests.stop(context, request["changing"])
    else:
        reply["rows"] = guests.start(context, request["changing"])


def _measure(context: Context, request: Request, reply: Reply) -> None:
    from .._measure import job

    reply["measurement"] = job.answer(context.host, request, context.program)


def _watch(context: Context, request: Request, reply: Reply) -> None:
    from .._measure.watch import watch

    reply["measurement"] = watch(context.host, request["cpus"], request["housekeeping"], request["seconds"])


READERS = {"survey": _survey, "compare": _compare, "watch": _watch}
_WRITERS = {
    "apply": _apply,
    "confirm": _confirm,
    "trial": _trial,
    "turn": _turn,
    "metrics": _metrics,
    "guests": _guests,
    "measure": _measure,
}

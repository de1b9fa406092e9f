"""What the controller can ask of a host. Each request is one module run.

Ansible compiles a module's source at every run, so what a no-change tune does not need is imported late.
"""

from __future__ import annotations

import hashlib
import json
import os
from contextlib import suppress
from typing import Any

from .._domain.presence import is_owed, is_present
from .._errors import WRONG_SHAPE, RtError
from .._machine.facts import read_machine
from .._machine.folders import ORIGINALS
from .._machine.host import Host
from .._machine.locking import lock
from .._machine.network import read_interfaces
from .._settings.file import File
from .._settings.loaders.detect import read_boot
from .._settings.model import Context, Setting
from . import converge, state
from .ledger import Ledger, recorded_concerns
from .virtualisation import read_virtualisation

Message = dict[str, Any]
_BALLAST_BYTES = 32 * 1024


def fingerprint(plan: object) -> str:
    return hashlib.sha256(json.dumps(plan, sort_keys=True).encode()).hexdigest()


def describe(context: Context, with_domains: bool, with_interfaces: bool, boot: Message) -> Message:
    host, plan = context.host, state.load_plan(context.host, "domain")
    planned = plan["settings"] if plan else []
    virtualisation = read_virtualisation(context, planned, with_domains or bool(planned))
    interfaces = read_interfaces(host) if with_interfaces else {}
    return {
        "machine": read_machine(host),
        "boot": read_boot(host, boot),
        "virtualisation": virtualisation,
        "interfaces": interfaces,
    }


def answer(request: Message) -> Message:
    reply: Message = {}
    try:
        context = Context(Host(request.get("root")), **request.get("context", {}))
        reply.update(
            started=context.started, libvirt=is_present(context.host), in_turn=context.host.exists(state.IN_TURN)
        )
        if request["do"] in READERS:
            READERS[request["do"]](context, request, reply)
        else:
            from .relief import relieving

            with relieving(context.host, reply.setdefault("relieved", [])):
                _WRITERS[request["do"]](context, request, reply)
        reply["owed"] = is_owed(context.host)
        if reply.get("unconfirmed"):
            # A choked link still lets its first few packets out. The controller confirms once it has all of these.
            reply["ballast"] = os.urandom(_BALLAST_BYTES).hex()
        if context.host.exists(state.TRIAL):
            from . import trial

            reply.update(trial=trial.status(context.host), trial_timed=trial.is_timed(context.host))
    except RtError as error:
        reply["error"] = str(error)
    except PermissionError as error:
        reply["error"] = f"{error.filename}: {error.strerror}. Run as root (become: true)."
    except OSError as error:
        reply["error"] = f"{error}. Mend that, then run again."
    except WRONG_SHAPE as error:
        reply["error"] = state.unexpected(error)
    return reply


def _survey(context: Context, request: Message, reply: Message) -> None:
    """Read the machine, and compare the stored plan too: if it is still the wanted one, no other run is needed."""
    stored = state.load_plans(context.host)
    reply.update(describe(context, **request["describe"]), unconfirmed=context.host.exists(state.UNDO))
    reply["stored"] = {concern: fingerprint(plan) for concern, plan in stored.items()}
    reply["recorded"] = recorded_concerns(context.host)
    if is_owed(context.host):
        from . import guests

        reply["left_down"] = guests.left_down(context)
    reply["machine_kind"] = next((plan["machine_kind"] for plan in stored.values() if plan["machine_kind"]), "")
    # An objection to the stored plan may not hold against the wanted one.
    with suppress(RtError):
        reply["rows"] = converge.compare(context, {concern: stored.get(concern) for concern in request["concerns"]})


def _compare(context: Context, request: Message, reply: Message) -> None:
    reply["rows"] = converge.compare(context, request.get("plans") or state.load_plans(context.host))


def _apply(context: Context, request: Message, reply: Message) -> None:
    from . import trial

    reply["rows"] = []

    def guard(changing: set[str]) -> None:
        if changing.intersection(state.BOOTING):
            trial.hold(context.host, request["plans"])
        if "network" in changing and request["plans"]["network"] and not context.host.in_container:
            from . import undo

            undo.arm(context.host, context.attachments[request["program"]], request["undo_seconds"])
        elif request["plans"].get("network", True) is None:
            context.host.remove(state.UNDO)
        reply["unconfirmed"] = "network" in request["plans"] and context.host.exists(state.UNDO)

    converge.apply(context, request["plans"], reply["rows"], request.get("later", ()), guard)
    if request["plans"].keys() & state.BOOTING:
        with lock(context.host):
            trial.offer(context.host)
    if any(request["plans"].values()):
        reply.update(describe(context, **request["describe"]))
    elif "metrics" in request["plans"] and context.host.exists(f"{ORIGINALS}/measurement"):
        from .._measure import job

        reply["leftover"] = job.end_all(context.host)


def _confirm(context: Context, _request: Message, reply: Message) -> None:
    from . import undo

    reply["in_time"] = undo.confirm(context.host)


def _trial(context: Context, request: Message, reply: Message) -> None:
    from . import trial

    if request["step"] == "reached":
        trial.reached(context.host)
        return
    with lock(context.host):
        if request["step"] == "watch":
            trial.watch(context.host, request["seconds"])
        elif request["step"] == "unwatch":
            trial.unwatch(context.host)
        else:
            reply["kept"] = trial.keep(context.host)


def _turn(context: Context, request: Message, reply: Message) -> None:
    host = context.host
    with lock(host):
        if request["step"] == "line_up":
            known = state.load_document(host, state.AHEAD, "Delete it.", {"hosts": list}) or {"hosts": []}
            reply["ahead_before"] = known["hosts"]
            state.save_document(host, state.AHEAD, {"hosts": sorted({*known["hosts"], *request["ahead"]})}, 0o600)
        elif request["step"] == "begin":
            host.replace(state.IN_TURN, "")
        else:
            host.remove(state.IN_TURN)
            host.remove_if_empty(ORIGINALS)


def _metrics(context: Context, request: Message, _reply: Message) -> None:
    """Recorded like any file of ours, so that revert takes it away."""
    with lock(context.host):
        setting = Setting("file", request["path"], "", "publish the last result", "rt_prometheus_dir")
        File(context, setting, Ledger(context.host, "metrics").record(setting)).put(request["text"])
        converge.tidy(context.host)


def _guests(context: Context, request: Message, reply: Message) -> None:
    from . import guests

    if request["step"] == "list":
        reply["running"] = guests.running(context)
    else:
        {"stop": guests.stop, "start": guests.start}[request["step"]](context)


def _measure(context: Context, request: Message, reply: Message) -> None:
    from .._measure import job

    reply.update(job.answer(context.host, request))


def _watch(context: Context, request: Message, reply: Message) -> None:
    from .._measure.watch import watch

    reply.update(watch(context.host, request["cpus"], request["housekeeping"], request["seconds"]))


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

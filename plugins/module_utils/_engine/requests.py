"""Answers the controller's requests, one in each module run. Those that change the host are in writers.py.

The engine is compiled from its checked source at every run, so what a no-change tune does not need is imported late.
"""

from __future__ import annotations

import os
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from .._domain.presence import has_guests_to_restart, is_present
from .._errors import UNEXPECTED, RtError
from .._machine.fixture import open_host
from .._machine.folders import EXPERIMENT, ORIGINALS
from .._machine.kernel import boot_id
from .._settings.model import Context
from .core import converge
from .core.documents import IN_TURN, TRIAL, UNDO, fingerprint, load_set_at_boot, unexpected
from .core.held_secrets import held_secrets
from .core.ledger import recorded_concerns
from .core.plans import load_plans
from .description import describe

if TYPE_CHECKING:
    from .messages import Description, Reply, Request

_BALLAST_BYTES = 32 * 1024


def answer(request: Request, program: bytes) -> Reply:
    """Carry out one request of the controller, and return the reply. `program` is the engine's own archive."""
    reply: Reply = {}
    try:
        host = open_host(request.get("root"))
        if request.get("only_in_container") and not host.surely_in_container:
            raise RtError(
                "rt_sysroot is set, and this is no container. On a real host, only plan, audit and rt_verify_from "
                "work on a dump. Unset it to reach the host."
            )
        set_at_boot = load_set_at_boot(host) if request["rebooted"] else {}
        context = Context(host, program=program, set_at_boot=set_at_boot, **request["context"])
        reply.update({"started": context.started, "libvirt": is_present(host), "in_turn": host.exists(IN_TURN)})
        reply["secrets"] = held_secrets(host)
        if request["do"] in READERS:
            READERS[request["do"]](context, request, reply)
        else:
            from .writers import answer_writing_request

            answer_writing_request(context, request, reply)
        reply["guests_to_restart"] = has_guests_to_restart(host)
        reply["has_kubelet"] = host.exists(f"{ORIGINALS}/kubelet.json")
        if reply.get("unconfirmed"):
            # A choked link still lets its first few packets out. The controller confirms once it has all of these.
            reply["ballast"] = os.urandom(_BALLAST_BYTES).hex()
        if host.exists(EXPERIMENT):
            reply["experiment_boot"] = boot_id(host)
        if host.exists(TRIAL):
            from .trial.standing import describe_trial

            reply.update(describe_trial(host))
    except RtError as error:
        reply["error"] = str(error)
    except PermissionError as error:
        reply["error"] = f"{error.filename}: {error.strerror}. Run as root (become: true)."
    except OSError as error:
        reply["error"] = f"{error}. Fix that, then run again."
    except UNEXPECTED as error:
        reply["error"] = unexpected(open_host(request.get("root")), error)
    return reply


def _survey(context: Context, request: Request, reply: Reply) -> None:
    """Describe the machine in the reply, and compare its stored plans, which spares a run if they are current."""
    stored = load_plans(context.host)
    # An objection to the stored plan may not hold against the wanted one.
    with suppress(RtError):
        reply["rows"] = converge.compare(context, {concern: stored.get(concern) for concern in request["concerns"]})
    # After the comparison, whose readings it shares.
    cast("Description", reply).update(describe(context, request["describe"]))
    reply["unconfirmed"] = context.host.exists(UNDO)
    reply["stored"] = {concern: fingerprint(plan) for concern, plan in stored.items()}
    reply["recorded"] = recorded_concerns(context.host)
    if has_guests_to_restart(context.host):
        from .._domain.power import left_down
        from .._settings.guests.domain_access import connect

        reply["left_down"] = left_down(context.host, connect(context))
    reply["machine_kind"] = next((plan["machine_kind"] for plan in stored.values() if plan["machine_kind"]), "")


def _compare(context: Context, request: Request, reply: Reply) -> None:
    """Compare the request's plans, or else the stored plans, with the machine, and put the rows in the reply."""
    reply["rows"] = converge.compare(context, request.get("plans") or load_plans(context.host))


def _watch(context: Context, request: Request, reply: Reply) -> None:
    """Watch for a while what disturbs the requested CPUs, and put the result in the reply."""
    from .._measure.watch import watch

    reply["measurement"] = watch(context.host, request["cpus"], request["housekeeping"], request["seconds"])


def _assess(context: Context, request: Request, reply: Reply) -> None:
    """Put the machine's description, and what it is running, in the reply. Neither needs root."""
    from .survey.below_kernel import read_below_kernel
    from .survey.running import onlooker_of, read_running

    looking = Context(onlooker_of(context.host), "audit")
    has_domains = looking.host.exists("/etc/libvirt/qemu")
    cast("Description", reply).update(describe(looking, {**request["describe"], "domains": has_domains}))
    reply["readings"] = read_running(looking, request["patterns"])
    reply["below_kernel"] = read_below_kernel(context.host, reply["machine"])


READERS = {"survey": _survey, "compare": _compare, "watch": _watch, "assess": _assess}

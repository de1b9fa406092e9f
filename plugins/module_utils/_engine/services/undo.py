"""A network change undoes itself, unless the controller gets through afterwards to confirm it."""

from __future__ import annotations

import json
import os
import time
from contextlib import suppress
from typing import Any

from ..._errors import RtError
from ..._machine.detach import detach, engine_words
from ..._machine.folders import RUN
from ..._machine.host import Host
from ..._machine.locking import BusyError, lock
from ..._settings.model import Context
from ..core import converge
from ..core.documents import FORMAT_VERSION, UNDO, Types, load_document
from ..core.items import work_for
from ..core.plans import load_plan, save_plan

_PROGRAM = f"{RUN}/undo.pyz"


def _read_record(host: Host) -> dict[str, Any]:
    """Return the record of the unconfirmed network change: its token, and the plan to go back to. Empty if none."""
    types: Types = {"token": str, "plan": (dict, type(None))}
    return load_document(host, UNDO, remedy="Delete it, and run tune again.", types=types) or {}


def arm(host: Host, program: bytes, seconds: int) -> None:
    """Start the timer that undoes a network change. Call it under the lock, before the first write."""
    token = os.urandom(8).hex()
    # After several changes with no confirmation, the oldest plan holds.
    record = {"format_version": FORMAT_VERSION, "plan": load_plan(host, "network"), **_read_record(host)}
    host.replace(UNDO, json.dumps({**record, "token": token}), 0o600)
    host.replace(_PROGRAM, program, 0o600)
    argv = engine_words(host, _PROGRAM, "undo", f"--token={token}", f"--seconds={seconds}")
    detach(host, f"undo-{token}", argv=argv, log=f"{RUN}/undo.log")


def confirm(host: Host) -> bool:
    """Keep the network change, and return False if it has already been undone."""
    with lock(host):
        in_time = host.exists(UNDO)
        for path in (UNDO, _PROGRAM):
            host.remove(path)
    return in_time


def wait_and_undo(host: Host, token: str, seconds: int) -> None:
    """Undo the network change unless it is confirmed within `seconds` of the end of the run that made it."""
    deadline = None
    while _read_record(host).get("token") == token:
        with suppress(BusyError), lock(host):
            deadline = deadline or time.monotonic() + seconds
            if time.monotonic() >= deadline and _read_record(host).get("token") == token:
                undo(host)
        time.sleep(1)


def undo(host: Host) -> None:
    """Go back to the network plan from before the unconfirmed change. The caller holds the lock."""
    # A disruptive change that had consent is taken back without asking again.
    context = Context(host, allow_disruption=True)
    plan = _read_record(host)["plan"]
    save_plan(host, "network", plan)
    for item in work_for(context, {"network": plan}).items:
        try:
            converge.converge(context, item)
        except (RtError, OSError) as error:
            print(f"{item.setting.target}: {error}")
    host.remove(UNDO)
    context.reload_units()
    converge.tidy(host)
    print("undid a network change that was not confirmed")

"""Decides whether to keep a trial boot that no play is watching. quietcore-trial-keeper.service runs this."""

from __future__ import annotations

import time

from ..._errors import RtError
from ..._machine.folders import RUN
from ..._machine.host import Host
from ..._machine.locking import lock
from ..._settings.model import DRIFT, Context
from ..core.concerns import BOOT_CONCERNS, CONCERNS
from ..core.items import work_for
from ..core.plans import load_plans
from .events import Event, handle, keep_if_live
from .network import network_fault
from .state import State, edits_at_the_menu, read_record, read_state

# A boot has to last this long to be kept.
STEADY_SECONDS = 60
# A boot that is still not in order by then is not kept.
LONGEST_SECONDS = 240
_PAUSE_SECONDS = 10
# The last look found the trial in order.
_IN_ORDER = f"{RUN}/trial-in-order"


def _is_unwatched_trial_boot(host: Host) -> bool:
    return read_state(host) is State.UNWATCHED


def _tuning_fault(host: Host) -> str:
    """Describe the first setting that this boot should have made live and has not, or return an empty text."""
    plans = load_plans(host, [name for name, traits in CONCERNS.items() if traits.is_checked_in_trial])
    for item in work_for(Context(host, "audit", allow_uboot_env=True), plans).items:
        if item.wanted and (item.kind.at_boot or item.concern in BOOT_CONCERNS):
            found = item.compare()
            if found.state == DRIFT or found.conflict or found.needs == "reboot":
                reason = found.note or f"it is {found.running}, not {found.wanted}"
                return f"{item.setting.target} is not live ({reason})"
    return ""


def _fault(host: Host) -> str:
    """Return why this trial boot must not be kept, or an empty text if it is in order."""
    network = read_record(host).get("network")
    if edits := edits_at_the_menu(host):
        return f"its line differs from the new entry's by {' '.join(edits)}, so that entry is still untried"
    try:
        return (network_fault(host, network) if network else "") or _tuning_fault(host)
    except (RtError, OSError) as error:
        return str(error)


def _decide(host: Host, fault: str) -> None:
    """Keep the trial boot if there is no fault, and else record the fault. The caller holds the lock."""
    if not fault and keep_if_live(Context(host, "event")):
        print("kept this trial boot: it is now the default")
        return
    fault = fault or "its boot arguments or its kernel are not live"
    handle(Context(host, "event"), Event.FAILED, fault=fault)
    print(f"this trial boot is NOT kept, and the next boot returns to the old entry: {fault}")


def watch(host: Host) -> None:
    """Watch a trial boot from its start, and keep it once it has been in order for long enough, or give it up."""
    with lock(host):
        handle(Context(host, "event"), Event.KEEPER_STARTED)
    started = time.monotonic()
    while _is_unwatched_trial_boot(host):
        with lock(host):
            if not _is_unwatched_trial_boot(host):
                return
            fault = _fault(host)
            if time.monotonic() - started >= (LONGEST_SECONDS if fault else STEADY_SECONDS):
                host.remove(_IN_ORDER)
                _decide(host, fault)
                return
            if fault:
                host.remove(_IN_ORDER)
            elif not host.exists(_IN_ORDER):
                host.replace(_IN_ORDER, "")
        time.sleep(_PAUSE_SECONDS)


def at_shutdown(host: Host) -> None:
    """At an orderly shutdown, keep an unwatched trial boot that is in order, however short it was."""
    # A revert stops the unit too, and holds the lock meanwhile.
    if (
        not _is_unwatched_trial_boot(host)
        or "stopping" not in host.run("systemctl", "is-system-running", check=False).stdout
    ):
        return
    with lock(host):
        if _is_unwatched_trial_boot(host):
            _decide(host, "" if host.exists(_IN_ORDER) else _fault(host))

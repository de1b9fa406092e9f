"""What becomes of a trial boot that no play is watching. quietcore-trial-keeper.service runs this."""

from __future__ import annotations

import time

from ..._errors import RtError
from ..._machine.folders import RUN
from ..._machine.host import Host
from ..._machine.locking import lock
from ..._settings.model import DRIFT, Context
from ..core import state
from ..core.items import work_for
from .events import Event, handle, keeps
from .network import network_fault
from .state import State, edits_at_the_menu, read_record, read_state

# A boot has to last this long. One that is still not in order by the second figure is not kept.
STEADY_SECONDS = 60
LONGEST_SECONDS = 240
_PAUSE_SECONDS = 10
# The last look found the trial in order.
_IN_ORDER = f"{RUN}/trial-in-order"
_UNCHECKED_IN_TRIAL = ("metrics", "tuned", "runtime", "kvm", "domain")


def _is_due(host: Host) -> bool:
    return read_state(host) is State.UNWATCHED


def _tuning_fault(host: Host) -> str:
    """Describe the first setting that a boot should have made live and has not. Empty where all are live."""
    plans = state.load_plans(host, [name for name in state.CONCERNS if name not in _UNCHECKED_IN_TRIAL])
    for item in work_for(Context(host, "audit", allow_uboot_env=True), plans).items:
        if item.wanted and (item.kind.at_boot or item.concern in state.BOOTING):
            found = item.compare()
            if found.state == DRIFT or found.conflict or found.needs == "reboot":
                return (
                    f"{item.setting.target} is not live ({found.note or f'it is {found.running}, not {found.wanted}'})"
                )
    return ""


def _fault(host: Host) -> str:
    network = read_record(host).get("network")
    if edits := edits_at_the_menu(host):
        return f"its line differs from the new entry's by {' '.join(edits)}, so that entry is still untried"
    try:
        return (network_fault(host, network) if network else "") or _tuning_fault(host)
    except (RtError, OSError) as error:
        return str(error)


def _decide(host: Host, fault: str) -> None:
    """Keep the trial, or note why not. Under the lock."""
    if not fault and keeps(Context(host, "event")):
        print("kept this trial boot: it is now the default")
        return
    fault = fault or "its boot arguments or its kernel are not live"
    handle(Context(host, "event"), Event.FAILED, fault=fault)
    print(f"this trial boot is NOT kept, and the next boot returns to the old entry: {fault}")


def watch(host: Host) -> None:
    """Keep the trial once it has been in order for long enough. Runs from the start of a boot."""
    with lock(host):
        handle(Context(host, "event"), Event.KEEPER_STARTED)
    started = time.monotonic()
    while _is_due(host):
        with lock(host):
            if not _is_due(host):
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
    """A trial that is in order, and is ended in an orderly way, is kept however short it was."""
    # A revert stops the unit too, and holds the lock meanwhile.
    if not _is_due(host) or "stopping" not in host.run("systemctl", "is-system-running", check=False).stdout:
        return
    with lock(host):
        if _is_due(host):
            _decide(host, "" if host.exists(_IN_ORDER) else _fault(host))

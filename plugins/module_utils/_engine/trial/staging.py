"""The actions that put a trial's entries into the boot loader.

The loader's own configuration holds the change from the start. Until it is kept, an entry of ours, made from the boot
that was running, overrides that default.
"""

from __future__ import annotations

from ..._machine.kernel import boot_id, read_kernel
from ..._settings.loaders.base import Loader
from ..._settings.loaders.detect import no_trial
from ..core.documents import TRIAL, save_document
from . import fallback, removed_kernels
from .ending import PANIC, end_trial, install_timer, stop_timer
from .network import read_network
from .planned import boot_findings, planned_loader, trial_additions, trial_loader
from .state import EventStep, State, add_to_record, loader_of, read_record, read_wanted

# In these states the running boot is no trial, and so is known to be good.
_KNOWN_TO_BOOT = (State.NONE, State.RETURNED, State.INTERRUPTED)
# The fields of a record that describe one attempt, and go with the next change.
_OF_ONE_ATTEMPT = ("wanted", "watched", "fault")


def _hold(step: EventStep, loader: Loader) -> None:
    """Record the last good boot with its plans, and make its entry the loader's default."""
    host = step.host
    record = {name: value for name, value in read_record(host).items() if name not in _OF_ONE_ATTEMPT}
    record["plans"] = record.get("plans") or fallback.stored_plans(host)
    is_first_boot = record.setdefault("began_in", boot_id(host)) == boot_id(host)
    if is_first_boot:
        record["plans"].update(fallback.replaced_plans(host, step.plans.get("boot")))
    if step.state in _KNOWN_TO_BOOT or record.get("loader") != loader.name:
        kernel = read_kernel(host)
        record["known"] = str(loader.entry_like(kernel["release"] or "", kernel["cmdline"]))
        record["panic"] = host.value(PANIC)
    if step.state in _KNOWN_TO_BOOT or is_first_boot or "network" not in record:
        record["network"] = read_network(host)
    record.update(
        loader=loader.name,
        options={"variable": loader.options.get("variable", "")},
        boot_id=boot_id(host),
        armed=False,
    )
    save_document(host, TRIAL, document=record, mode=0o600)
    loader.stage(record["known"], None)


def _arm(step: EventStep, loader: Loader, deadline: int | None = None) -> None:
    """Make the next boot the trial. A `deadline` in seconds means that a play waits for that boot."""
    host = step.host
    _hold(step, loader)
    removed_kernels.install_hook(host)
    loader.stage(read_record(host)["known"], trial_additions(loader, deadline))
    add_to_record(host, armed=True, watched=deadline is not None, wanted=read_wanted(loader))


def hold(step: EventStep) -> None:
    """Make the last good boot the loader's default before a change, so that half a change is never booted."""
    if loader := trial_loader(step.host, step.plans):
        _hold(step, loader)
    elif step.state is not State.NONE:
        # This run ends the trial, but only after its last write. A revert has by then removed the trial's kernel.
        record = read_record(step.host)
        loader = loader_of(step.host, record)
        if step.state in (State.STAGED, State.TIMED) and loader.can_unstage() and not no_trial(loader):
            _hold(step, loader)
        # The trial's hook goes first, so that the hook for kernel updates can remove the folders that they share.
        removed_kernels.remove_hook(step.host, record)


def offer(step: EventStep) -> None:
    """Make the next boot a trial of the written change, with no timer since no play waits, or end a needless trial."""
    if (loader := trial_loader(step.host, {})) is None:
        end_trial(step)
        return
    waiting, wrong = boot_findings(step.host)
    if waiting and not wrong:
        _arm(step, loader)
    elif not wrong:
        end_trial(step)


def renew(step: EventStep) -> None:
    """Stage a trial boot again if an earlier release has staged it, with arguments that would harm kdump."""
    if "wanted" not in read_record(step.host):
        arm_unwatched(step)


def set_deadline(step: EventStep) -> None:
    """Make the next boot a trial that ends by itself unless the play reaches it."""
    host = step.host
    if (loader := trial_loader(host, {})) and (step.state is not State.NONE or boot_findings(host)[0]):
        _hold(step, loader)
        install_timer(host, step.seconds)
        _arm(step, loader, step.seconds)


def arm_unwatched(step: EventStep) -> None:
    """Stage the trial boot again without its reboot timer, which nobody would stop."""
    if loader := trial_loader(step.host, {}):
        _arm(step, loader)
    stop_timer(step)


def mend(step: EventStep) -> None:
    """Rewrite the trial's boot entries if either names a kernel that was removed."""
    host = step.host
    record = read_record(host)
    known = removed_kernels.replacement_for_known(host, record)
    if not (known or removed_kernels.has_lost_the_trials_kernel(host, record)):
        return
    is_staged = step.state in (State.STAGED, State.TIMED)
    known = known or record["known"]
    # The record comes second, so that this is done again after a power cut.
    loader_of(host, record).stage(known, None)
    add_to_record(host, known=known, **({"armed": False, "wanted": None} if is_staged else {}))
    if is_staged and (loader := planned_loader(host, {})) and boot_findings(host) == (True, False):
        _arm(step, loader)

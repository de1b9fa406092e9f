"""The actions that put a trial's entries into the loader, and take them out again.

The loader's own configuration holds the change from the start. Until it is kept, an entry of ours, made from the boot
that was running, overrides that default.
"""

from __future__ import annotations

from ..._machine import systemd
from ..._machine.folders import ORIGINALS
from ..._machine.host import Host
from ..._machine.kernel import CRASH_DUMP, boot_id, read_kernel
from ..._settings.boot.boot_files import BootFileOwner
from ..._settings.file import HEADER
from ..._settings.loaders.base import TRIAL_TIMER, Loader, Trial, trial_arguments
from ..._settings.loaders.detect import loader_class, no_trial
from ..._settings.loaders.table import LOADERS
from ..._settings.model import DRIFT, Context, out_of_reach
from ..core import converge, state
from ..core.items import Item
from . import archive, fallback, removed_kernels, watchdog
from .network import read_network
from .panic import PANIC, restore_panic
from .state import TIMER_PATH, State, add_to_record, loader_of, read_record, read_wanted
from .step import Step

_SERVICE_PATH = "/etc/systemd/system/quietcore-trial.service"
# A crash kernel has the trial's arguments, and must not be rebooted while it saves the dump.
_UNIT = f"""[Unit]
Description=Leave an unreached trial boot
DefaultDependencies=no
IgnoreOnIsolate=yes
ConditionPathExists=!{CRASH_DUMP}
"""
# How long the initrd of a trial may take where no play has set a deadline.
_UNWATCHED_SECONDS = 900
# In these, the running boot is no trial, and so is known to be good.
_KNOWN_TO_BOOT = (State.NONE, State.RETURNED, State.INTERRUPTED)
# The fields of a record that describe one attempt, and go with the next change.
_OF_ONE_ATTEMPT = ("wanted", "watched", "fault")


def _planned_loader(host: Host, plans: fallback.Plans) -> Loader | None:
    """Return the loader for which the stored plans, with `plans` laid over them, ask for a trial."""
    current = {**state.load_plans(host, state.BOOTING), **plans}
    settings = [one for concern in state.BOOTING if (plan := current.get(concern)) for one in plan["settings"]]
    options = [one["options"] for one in settings if "trial" in one["options"]]
    if host.in_container or not options or not all(one["trial"] and one["loader"] in LOADERS for one in options):
        return None
    return loader_class(options[-1]["loader"])(host, options[-1])


def trial_loader(host: Host, plans: fallback.Plans) -> Loader | None:
    """Return the loader, where a trial is both planned and possible."""
    loader = _planned_loader(host, plans)
    return None if loader is None or no_trial(loader) else loader


def _hold(step: Step, loader: Loader) -> None:
    """Record the known boot with its plans, and make it the default."""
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
    state.save_document(host, state.TRIAL, document=record, mode=0o600)
    loader.stage(record["known"], None)


def _trial(loader: Loader, deadline: int | None) -> Trial:
    """Return what the trial adds to the default entry, and install the watchdog's unit if it has one."""
    host = loader.host
    entry = loader.default_entry()
    has_dracut = bool(host.which("dracut"))
    takes_archive = loader.takes_another_initrd()
    watched = deadline is not None
    timed = watched and systemd.is_running(host)
    arguments = trial_arguments(watched=watched, timed=timed, for_dracut=has_dracut and not takes_archive)
    if not (entry and takes_archive):
        return Trial(arguments)
    seconds = deadline or _UNWATCHED_SECONDS
    if loader.options.get("watchdog") and (files := watchdog.initrd_files(host, entry.release, seconds)):
        watchdog.install_unit(host)
        return Trial(f"{arguments} {watchdog.ARGUMENTS}", archive.pack(files, watchdog.COMMAND))
    return Trial(arguments, archive.pack({}) if has_dracut else b"")


def _arm(step: Step, loader: Loader, deadline: int | None = None) -> None:
    """Make the next boot the trial. With a deadline, a play is watching."""
    host = step.host
    _hold(step, loader)
    removed_kernels.install_hook(host)
    loader.stage(read_record(host)["known"], _trial(loader, deadline))
    add_to_record(host, armed=True, watched=deadline is not None, wanted=read_wanted(loader))


def _findings(host: Host) -> tuple[bool, bool]:
    """Whether the stored boot plan waits for a reboot, and whether anything else is wrong with it."""
    rows = converge.compare(Context(host, "audit", allow_uboot_env=True), state.load_plans(host, state.BOOTING))
    return any(row["needs"] == "reboot" for row in rows), any(row["state"] == DRIFT or row["conflict"] for row in rows)


def changes_the_loader(differing: list[Item]) -> bool:
    """Whether these settings change the kernel or its arguments. A new hook or unit beside them calls for no trial."""
    return any(isinstance(item.kind, BootFileOwner) for item in differing)


def hold(step: Step) -> None:
    """Make the known boot the default, so that half a change is never booted."""
    if loader := trial_loader(step.host, step.plans):
        _hold(step, loader)
    elif step.state is not State.NONE:
        # This run ends the trial, but only after its last write. A revert has by then removed the trial's kernel.
        record = read_record(step.host)
        loader = loader_of(step.host, record)
        if step.state in (State.STAGED, State.TIMED) and loader.can_unstage() and not no_trial(loader):
            _hold(step, loader)
        # The folders that it shares with the hook for updates then go with that hook.
        removed_kernels.remove_hook(step.host, record)


def offer(step: Step) -> None:
    """Make the next boot a trial of a change that is whole. It has no timer, since no play waits for it."""
    if (loader := trial_loader(step.host, {})) is None:
        _clear(step)
        return
    waiting, wrong = _findings(step.host)
    if waiting and not wrong:
        _arm(step, loader)
    elif not wrong:
        _clear(step)


def renew(step: Step) -> None:
    """Stage again a trial that an earlier release has staged, whose arguments would harm kdump."""
    if "wanted" not in read_record(step.host):
        arm_unwatched(step)


def clear_if_needless(step: Step) -> None:
    """End the trial where the plans no longer ask for one, or it has become impossible."""
    if trial_loader(step.host, {}) is None:
        _clear(step)


def set_deadline(step: Step) -> None:
    """Make the next boot a trial that ends by itself unless the play reaches it."""
    host = step.host
    if (loader := trial_loader(host, {})) and (step.state is not State.NONE or _findings(host)[0]):
        _hold(step, loader)
        if systemd.is_running(host):
            host.replace(TIMER_PATH, f"{HEADER}{_UNIT}[Timer]\nOnBootSec={step.seconds}\nAccuracySec=1\n")
            service = "SuccessAction=reboot\n[Service]\nType=oneshot\nExecStart=true\n"
            host.replace(_SERVICE_PATH, HEADER + _UNIT + service)
        _arm(step, loader, step.seconds)


def arm_unwatched(step: Step) -> None:
    """Stage the trial again without a timer, which nobody would stop."""
    if loader := trial_loader(step.host, {}):
        _arm(step, loader)
    stop_timer(step)


def stop_timer(step: Step) -> None:
    """Stop the timer and remove its units, so that no kernel which gets this boot's line starts it again."""
    host = step.host
    if host.exists(TIMER_PATH):
        # Only a watched trial is sure to have started it.
        host.run("systemctl", "stop", TRIAL_TIMER, check=step.state is State.WATCHED)
    for path in (TIMER_PATH, _SERVICE_PATH):
        host.remove(path)


def mend(step: Step) -> None:
    """Rewrite the trial's entries where one of them names a kernel that was removed."""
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
    if is_staged and (loader := _planned_loader(host, {})) and _findings(host) == (True, False):
        _arm(step, loader)


def spend(step: Step) -> None:
    """Keep a trial that someone has passed over in the loader's menu from starting at some later boot."""
    loader_of(step.host, read_record(step.host)).spend_trial()


def keep(step: Step) -> None:
    """Make the running boot the default, if it has the planned kernel and arguments."""
    if not any(_findings(step.host)):
        _clear(step)


def refuse(step: Step) -> None:
    """Note why this boot is not kept, and leave it running."""
    add_to_record(step.host, fault=step.fault)
    watchdog.disarm(step.host)


def _clear(step: Step) -> None:
    """Take all of the trial away. The record goes last, so that a run which is cut short can be repeated."""
    host = step.host
    record = read_record(host)
    stop_timer(step)
    loader = loader_of(host, record)
    # Our entry and our mark are on the loader's partition, which may not be mounted.
    if not loader.can_unstage():
        problem = f"the {record['loader']} configuration, which holds a trial boot, cannot be read"
        raise out_of_reach(problem, "Mount /boot and the EFI partition")
    loader.remove_copied_trial()
    loader.unstage()
    watchdog.remove_unit(host)
    removed_kernels.remove_hook(host, record)
    restore_panic(host, record.get("panic"))
    host.remove(state.TRIAL)
    host.remove_if_empty(ORIGINALS)

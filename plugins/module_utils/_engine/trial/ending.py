"""The actions that end a trial boot: by keeping it, by giving up on it, or because it is no longer needed."""

from __future__ import annotations

from ..._machine.folders import ORIGINALS
from ..._settings.model import out_of_reach
from ..core.markers import TRIAL
from . import removed_kernels, watchdog
from .panic import restore_panic
from .planned import boot_findings, trial_loader
from .state import add_to_record, loader_of, read_record
from .step import Step
from .timer import stop_timer


def clear_if_needless(step: Step) -> None:
    """End the trial boot if the plans no longer ask for it, or it has become impossible."""
    if trial_loader(step.host, {}) is None:
        end_trial(step)


def spend(step: Step) -> None:
    """Use up the trial's one boot, so that a trial passed over in the loader's menu cannot start at a later boot."""
    loader_of(step.host, read_record(step.host)).spend_trial()


def keep(step: Step) -> None:
    """Make the running boot the default, if it has the planned kernel and arguments."""
    if not any(boot_findings(step.host)):
        end_trial(step)


def refuse(step: Step) -> None:
    """Record why this trial boot is not kept, and disarm its watchdog. The boot goes on running."""
    add_to_record(step.host, fault=step.fault)
    watchdog.disarm(step.host)


def end_trial(step: Step) -> None:
    """Remove the trial's boot entries, units, hook and record.

    The record goes last, so that a run which is cut short can be repeated.
    """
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
    host.remove(TRIAL)
    host.remove_if_empty(ORIGINALS)

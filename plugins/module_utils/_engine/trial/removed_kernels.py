"""Deals with a kernel that is removed while one of the trial's two boot entries names it."""

from __future__ import annotations

import os

from ..._machine import systemd
from ..._machine.host import Host
from ..._machine.kernel import boot_id, installed_releases, read_kernel
from ..._settings.file import HEADER
from ..._settings.loaders.base import Loader
from ..core.ledger import Ledger
from .state import TrialRecord, add_to_record, loader_of, read_record

# Each sorts after the hook that updates the loader's own entries.
_INSTALL_HOOK = "/etc/kernel/install.d/99-quietcore-trial.install"
_DEBIAN_HOOK = "/etc/kernel/postrm.d/zzz-quietcore-trial"
# The keeper mends the entries as it starts. The hook must not wait for that, since a run of ours may hold the lock.
_HOOK = f"#!/bin/sh\n{HEADER}systemctl restart --no-block quietcore-trial-keeper.service 2> /dev/null || true\n"


def _kernel_removal_hook_path(record: TrialRecord) -> str:
    return _INSTALL_HOOK if record["loader"] in ("bls", "systemd-boot") else _DEBIAN_HOOK


def install_hook(host: Host) -> None:
    """Install a hook by which the package manager tells the trial's keeper of a removed kernel."""
    record = read_record(host)
    path = _kernel_removal_hook_path(record)
    if systemd.is_running(host) and not host.exists(path):
        # The hook for kernel updates may have made the folders. Whichever hook goes last removes them.
        ledger = Ledger(host, "kernel")
        hooks = (one for one in ledger.settings() if one.kind == "file" and one.target.startswith("/etc/kernel/"))
        shared = [folder for hook in hooks for folder in ledger.record(hook).original(hook.target)["folders"]]
        add_to_record(host, hook_folders=[*host.missing_folders(os.path.dirname(path)), *shared])
        host.replace(path, _HOOK, 0o755)


def remove_hook(host: Host, record: TrialRecord) -> None:
    """Remove the trial's kernel-removal hook, and the folders that were made for it."""
    host.remove(_kernel_removal_hook_path(record))
    for folder in record.get("hook_folders", ()):
        host.remove_if_empty(folder)
    host.remove_emptied_folders()


def _is_gone(loader: Loader, release: str) -> bool:
    """Return whether the kernel of that release was removed. With no kernel at all, /boot is just not mounted."""
    return bool(release) and not loader.has_kernel(release) and bool(_kernels_left(loader))


def _kernels_left(loader: Loader) -> list[str]:
    """Return the releases that the loader can start: the running one first, then the newest."""
    releases = [read_kernel(loader.host)["release"] or "", *reversed(installed_releases(loader.host))]
    return [release for release in releases if loader.has_kernel(release)]


def replacement_for_known(host: Host, record: TrialRecord) -> str | None:
    """Return a boot entry with the last good arguments and another kernel, if the last good kernel was removed."""
    loader = loader_of(host, record)
    known = loader.read_entry(record["known"])
    if not _is_gone(loader, known.release):
        return None
    return next(filter(None, (loader.entry_like(release, known.arguments) for release in _kernels_left(loader))), None)


def has_lost_the_trials_kernel(host: Host, record: TrialRecord) -> bool:
    """Return whether the next boot is a trial of a kernel that was removed."""
    wanted = record.get("wanted") if record["boot_id"] == boot_id(host) else None
    return bool(wanted and _is_gone(loader_of(host, record), wanted["release"]))

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

from ..._errors import RtError
from ..._machine.cpus import format_cpus, kernel_cpus
from ..._machine.devices import resctrl
from ..._machine.devices.resctrl import RESCTRL
from ..._machine.locking import wait_for_lock
from ..model import BLOCKED, DRIFT, KEPT, OK, Finding, Kind
from .cache_division import GROUP, Divider, Division, Masks, Wish, read_masks

_FOLDER = f"{RESCTRL}/{GROUP}"
# The record's other keys are GROUP, and each cache of which we have shrunk the default group.
_MOUNT = "mount"


def _schemata(masks: Masks) -> str:
    """Return masks as the kernel takes them, a line such as L3:0=7f0;1=7f0 for each level."""
    lines: dict[str, list[str]] = {}
    for cache, mask in masks.items():
        lines.setdefault(cache[:3], []).append(f"{cache[3:]}={mask:x}")
    return "\n".join(level + ";".join(parts) for level, parts in lines.items())


class CacheShare(Kind):
    """Mount resctrl, and take ways of the caches from its default group, for the isolated CPUs and the guests."""

    at_boot = True
    kernel_wide = True
    self_contained = True

    @property
    def _wish(self) -> Wish:
        return cast("Wish", self.setting.options)

    def _all_ways(self, cache: str) -> int:
        return int(self.host.value(f"{RESCTRL}/info/{cache[:2]}/cbm_mask") or "0", 16)

    def _is_ours(self, cache: str, mask: int) -> bool:
        """Return whether the default group's ways of a cache are as the kernel or we have set them."""
        return mask == self._all_ways(cache) or (cache in self.record.keys and mask in self.record.written(cache))

    def _division(self) -> Division:
        """Return the wanted masks. A cache that we have divided, and no longer need, is whole again."""
        division = Divider(self.host, self._wish).divide(self._is_ours)
        return Division({**self._undivided(), **division.default}, division.isolated)

    def _undivided(self) -> Masks:
        """Return all ways of each cache of which the default group has what we have left it."""
        found = read_masks(self.host, "")
        return {one: self._all_ways(one) for one in found if one in self.record.keys and self._is_ours(one, found[one])}

    def _differing(self, group: str, wanted: Masks) -> Masks:
        found = read_masks(self.host, group)
        return {cache: mask for cache, mask in wanted.items() if found.get(cache) != mask}

    def _cpus(self) -> tuple[set[int], set[int]]:
        """Return the CPUs that our group has, and those that it should have. A protected CPU stays in it."""
        found = kernel_cpus(self.host.value(f"{_FOLDER}/cpus_list"))
        return found, kernel_cpus(self._wish.get("cpus")) | (found & self.context.still_protected)

    def compare(self) -> Finding:
        wanted = self.setting.value
        if not resctrl.is_mounted(self.host):
            return Finding(DRIFT, wanted, "not mounted")
        running = f"the default group has {_schemata(read_masks(self.host, ''))}"
        cpus, wanted_cpus = self._cpus()
        if has_group := self.host.exists(f"{_FOLDER}/schemata"):
            running = f"CPU {format_cpus(cpus) or 'none'} has {_schemata(read_masks(self.host, GROUP))}, {running}"
        running = running.replace("\n", " ")
        try:
            division = self._division()
        except RtError as error:
            # A guest that lacks room is refused by its own setting, after any tasks of the user's that may make some.
            refuses = "share" in self._wish or has_group
            return Finding(DRIFT if refuses else BLOCKED, wanted, running, note=str(error), conflict=True)
        is_right = has_group == bool(division.isolated) and (not has_group or cpus == wanted_cpus)
        if not is_right or self._differing("", division.default) or self._differing(GROUP, division.isolated):
            return Finding(DRIFT, wanted, running)
        in_use = int(self.host.value(f"{RESCTRL}/info/L3/shareable_bits") or "0", 16)
        overlaps = any(division.isolated[cache] & in_use for cache in self._wish.get("shared_caches", ()))
        return Finding(OK, wanted, running, note=f"devices may also fill the ways {in_use:x}" if overlaps else "")

    def check(self) -> None:
        """Refuse a division that the caches or other people's groups do not allow."""
        with self._explaining():
            if resctrl.is_mounted(self.host):
                self._division()
            else:
                self.host.locate("mount")
        self.context.makes_cache_room = True

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """Name the variable in a refusal, and add the kernel's own reason to a failed write."""
        name = f"rt_cache_share={self._wish['share']}" if "share" in self._wish else "rt_domains[].cachetune"
        try:
            yield
        except RtError as error:
            raise RtError(f"{name}: {str(error).rstrip('.')}.") from error
        except OSError as error:
            reason = self.host.value(f"{RESCTRL}/info/last_cmd_status")
            reason = error.strerror if reason in (None, "ok") else reason
            raise RtError(f"{name}: the kernel refuses a change in {RESCTRL}: {reason}. Check its groups.") from error

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Hold the lock on resctrl's folder, which libvirt and other writers take too."""
        descriptor = os.open(self.host.path(RESCTRL), os.O_RDONLY | os.O_DIRECTORY)
        try:
            wait_for_lock(descriptor, f"another program has been changing {RESCTRL}")
            yield
        finally:
            os.close(descriptor)

    def apply(self) -> None:
        """Mount resctrl if need be, and write the masks and CPUs that differ. Each write interrupts some CPUs once."""
        with self._explaining():
            if not resctrl.is_mounted(self.host):
                self._mount()
            with self._locked():
                division = self._division()
                if division.isolated:
                    self.record.remember({GROUP: (False, True)})
                    if not self.host.exists(_FOLDER):
                        os.mkdir(self.host.path(_FOLDER))
                    self._write(GROUP, division.isolated)
                    found, wanted = self._cpus()
                    if found != wanted:
                        self.host.set_value(f"{_FOLDER}/cpus_list", format_cpus(wanted))
                else:
                    self._remove_group()
                changes = self._differing("", division.default)
                self.record.remember({cache: (self._all_ways(cache), mask) for cache, mask in changes.items()})
                self._write("", changes)

    def _mount(self) -> None:
        """Mount resctrl. Only then does the kernel show its real limits, so unmount it again if those do not do."""
        self.record.remember({_MOUNT: (False, True)})
        self.host.run("mount", "-t", "resctrl", "resctrl", self.host.path(RESCTRL))
        try:
            self._division()
        except RtError:
            self.host.run("umount", self.host.path(RESCTRL))
            self.record.forget([_MOUNT])
            raise

    def _write(self, group: str, wanted: Masks) -> None:
        if changes := self._differing(group, wanted):
            self.host.set_value(os.path.join(RESCTRL, group, "schemata"), _schemata(changes))

    def _remove_group(self) -> None:
        """Remove our group. The kernel gives its CPUs back to the default group."""
        if self.host.exists(_FOLDER):
            os.rmdir(self.host.path(_FOLDER))

    def recognise(self, was_planned: bool) -> Mapping[str, tuple[Any, Any]]:
        """Rebuild the record from our group, which shows that the default group's ways are our work too."""
        if not (was_planned and self.host.exists(_FOLDER)):
            return {}
        found = read_masks(self.host, "")
        shrunk = {one: (self._all_ways(one), found[one]) for one in self._wish.get("shared_caches", ()) if one in found}
        return {GROUP: (False, True), **shrunk}

    def revert(self) -> Finding:
        """Remove our group, give the default group its ways back, and unmount what we mounted if nobody uses it."""
        if not resctrl.is_mounted(self.host):
            return Finding(OK)
        with self._explaining(), self._locked():
            self._remove_group()
            self._write("", self._undivided())
            theirs = {one: mask for one, mask in read_masks(self.host, "").items() if mask != self._all_ways(one)}
            users = [*resctrl.group_names(self.host), *self.host.names(f"{RESCTRL}/mon_groups")]
        if theirs.keys() & self.record.keys:
            return Finding(KEPT, note=f"someone else has since set the default group to {_schemata(theirs)}")
        # Unmounting would remove every group, and fails while a program has one of the files open.
        is_unused = _MOUNT in self.record.keys and not users and not theirs
        if is_unused and not self.host.run("umount", self.host.path(RESCTRL), check=False).returncode:
            return Finding(OK)
        return Finding(OK, note="resctrl stays mounted, since it is in use" if _MOUNT in self.record.keys else "")

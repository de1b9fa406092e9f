from __future__ import annotations

import os

from .._machine.kernel_modules import is_loaded, modules_folder
from .file import File
from .model import DRIFT, KEPT, OK, UNSUPPORTED, Finding


class ModuleFile(File):
    """Write a file in modules-load.d, and load its module now. Option: `module`, its path among a kernel's modules.

    A kernel that has the module built in, lacks it or refuses it is no fault.
    """

    _is_left_to_boot = False

    @property
    def _name(self) -> str:
        return os.path.basename(str(self.setting.options["module"]))

    def _is_missing(self) -> bool:
        """Return whether the running kernel could load the module, and has not. A capture shows no modules."""
        if not self.host.is_live or self.host.in_container or is_loaded(self.host, self._name):
            return False
        folder = modules_folder(self.host, self.host.value("/proc/sys/kernel/osrelease") or "")
        return bool(self.host.glob(f"{folder}/{self.setting.options['module']}.ko*"))

    def compare(self) -> Finding:
        finding = super().compare()
        if finding.state != OK or not self._is_missing():
            return finding
        if self._is_left_to_boot:
            return Finding(UNSUPPORTED, "loaded", note="it loads at the next boot, so as not to pause a polling thread")
        # An audit cannot try it, and a module that the administrator has blacklisted must not fail every audit.
        if self.context.mode == "audit" or self.context.refusal(self.setting, self._name, "loaded"):
            return Finding(UNSUPPORTED, "loaded", note=f"the module {self._name} is not loaded")
        return Finding(DRIFT, "loaded", "not loaded")

    def waits_for_every_cpu(self) -> bool:
        """Return whether the module will be loaded or unloaded, which has a kernel thread run on each CPU."""
        return self._is_ours_to_unload() or self._is_missing()

    def leave_wait_to_boot(self) -> bool:
        self._is_left_to_boot = True
        return True

    def _is_ours_to_unload(self) -> bool:
        return self._name in self.record.keys and is_loaded(self.host, self._name)

    def apply(self) -> None:
        # Also where only the next kernel has it, since our file then loads it.
        if self.path not in self.record.keys and not is_loaded(self.host, self._name):
            self.record.remember({self._name: ("", "loaded")})
        self.put_if_different(self.setting.value)
        if self._is_missing() and not self._is_left_to_boot:
            self._modprobe("--use-blacklist")
            if self._is_missing():
                self.context.note_refusal(self.setting, self._name, "loaded", "it does not load")

    def _modprobe(self, option: str) -> None:
        if self.host.which("modprobe"):
            self.host.run("modprobe", option, "--", self._name, check=False)

    def revert(self) -> Finding:
        finding = super().revert()
        if finding.state == OK and self._is_ours_to_unload() and not self.host.in_container:
            self._modprobe("--remove")
            if is_loaded(self.host, self._name):
                return Finding(KEPT, note=f"the module {self._name} is in use, so it stays until the next boot")
        return finding

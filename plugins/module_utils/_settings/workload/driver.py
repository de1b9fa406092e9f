from __future__ import annotations

from dataclasses import replace

from ..._errors import RtError
from ..._machine.devices.drivers import vital_modules
from ..file import HEADER, FileOwner, text_diff
from ..model import BLOCKED, DRIFT, KEPT, OK, PENDING, Finding


class Driver(FileOwner):
    """Unload the value's kernel module, and blacklist it. An initramfs may still load it, so each boot unloads it."""

    at_boot = True

    @property
    def path(self) -> str:
        return f"/etc/modprobe.d/quietcore-no-{self.setting.value}.conf"

    @property
    def text(self) -> str:
        return f"{HEADER}blacklist {self.setting.value}\ninstall {self.setting.value} /bin/false\n"

    def _is_loaded(self) -> bool:
        return not self.host.in_container and self.host.exists(f"/sys/module/{self.setting.value}")

    def _is_built_in(self) -> bool:
        return self._is_loaded() and not self.host.exists(f"/sys/module/{self.setting.value}/initstate")

    def compare(self) -> Finding:
        is_loaded = self._is_loaded()
        found = Finding(
            OK, "off", "loaded" if is_loaded else "off", "off", activity="running" if is_loaded else "stopped"
        )
        if (actual := self.host.read(self.path)) != self.text:
            return replace(found, state=DRIFT, stored="allowed", diff=text_diff(self.path, actual, self.text))
        if not is_loaded:
            return found
        if self._is_built_in():
            note = "it is built into the kernel. Name its init function in initcall_blacklist=, by rt_boot_extra_args"
            return replace(found, state=BLOCKED, note=note, conflict=True)
        if reason := self.context.refusal(self.setting, "unload", "off"):
            return replace(found, state=BLOCKED, note=reason, conflict=True)
        if self.context.may_disrupt():
            return replace(found, state=DRIFT)
        note = "unloaded at the next boot, or now with rt_allow_disruption"
        return replace(found, state=PENDING, note=note, needs="reboot")

    def check(self) -> None:
        """Refuse to unload a module that the host depends on."""
        vital = {} if self.host.in_container else self.context.once("vital", lambda: vital_modules(self.host))
        if user := vital.get(self.setting.value):
            raise RtError(f"{self.setting.variable}={self.setting.value!r}: {user} needs it. Take it off this list.")
        super().check()

    def waits_for_every_cpu(self) -> bool:
        """Return whether a revert loads the module, which can block on every CPU. Unloading needs consent anyway."""
        return "module" in self.record.keys

    def apply(self) -> None:
        self.put_if_different(self.text)
        if self._is_loaded() and not self._is_built_in() and self.context.may_disrupt():
            self.record.remember({"module": ("loaded", "off")})
            # modprobe would also unload what the module needs, such as irdma's ice: a NIC in use does not hold that.
            needs_others = self.host.glob(f"/sys/module/*/holders/{self.setting.value}")
            unload = ["rmmod"] if needs_others else ["modprobe", "--remove"]
            if self.host.run(*unload, "--", self.setting.value, check=False).returncode:
                users = ", ".join(self.host.names(f"/sys/module/{self.setting.value}/holders")) or "a program"
                reason = f"it is in use by {users}. Switch that off first"
                self.context.note_refusal(self.setting, "unload", "off", reason)

    def revert(self) -> Finding:
        if not self.take_back():
            return Finding(KEPT, stored="edited by someone else")
        if "module" in self.record.keys:
            self.host.run("modprobe", "--", self.setting.value, check=False)
        return Finding(OK)

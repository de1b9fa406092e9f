"""Read-only checks that boot arguments took effect, which their presence in /proc/cmdline does not prove."""

from __future__ import annotations

from ..._machine.cpus import format_cpus, kernel_cpus
from ..._machine.kernel import live_arguments
from ..model import BLOCKED, OK, PENDING, UNSUPPORTED, Finding, Kind


class Effect(Kind):
    """Check that the boot `argument`, which needs the kernel `config`, has filled the target file's CPU list."""

    kernel_wide = True

    def compare(self) -> Finding:
        wanted = self.setting.value
        argument = self.setting.options["argument"]
        text = self.host.value(self.setting.target)
        running = format_cpus(kernel_cpus(text)) or "none"
        if argument not in live_arguments(self.host):
            # The boot arguments' own finding says what this waits for.
            return Finding(OK if running == wanted else PENDING, wanted, running)
        if text is None:
            note = f"{argument} is not in effect: the kernel lacks {self.setting.options['config']}"
            return Finding(UNSUPPORTED, wanted, note=note)
        if running != wanted:
            note = f"{argument} is on the command line but not in effect. See dmesg"
            return Finding(BLOCKED, wanted, running, note=note, conflict=True)
        return Finding(OK, wanted, running)


class FairServer(Kind):
    kernel_wide = True

    def compare(self) -> Finding:
        try:
            runtime = self.host.value(self.setting.target)
        except PermissionError:
            note = "lockdown hides the fair server, so from Linux 6.12 it can still pause FIFO tasks for 50 ms"
            return Finding(OK, "reported", "hidden", note=note)
        return Finding(OK, "reported", "absent or off" if runtime in (None, "0") else "on")


class Clocksource(Kind):
    """Check that a guest's clocksource is in the value's list. Any other exits to the host at each reading."""

    kernel_wide = True

    def compare(self) -> Finding:
        wanted = " or ".join(self.setting.value)
        running = self.host.value(self.setting.target)
        if running is None:
            return Finding(UNSUPPORTED, wanted, note="not applicable on this machine")
        # The TSC has this name until the kernel has refined its calibration.
        if running.removesuffix("-early") in self.setting.value:
            return Finding(OK, wanted, running)
        if running == "kvm-clock":
            note = "kvm-clock stays until its hypervisor restarts this guest"
            return Finding(PENDING, wanted, running, note=note, needs="user")
        note = f"the clocksource is {running}, which is slow. Keep kvmclock, or set rt_boot_tsc: reliable"
        return Finding(BLOCKED, wanted, running, note=note, conflict=True)

from __future__ import annotations

import errno
import json
import os
import time
from collections.abc import Mapping
from typing import Any

from ..._errors import RtError
from ..._machine.devices.network import is_up
from ..._machine.devices.pci import DEVICES
from ..._machine.devices.sriov import Port, find_port, in_use, read_ports
from ..model import BLOCKED, DRIFT, KEPT, OK, PENDING, Context, Finding, Kind
from ..values import Values

# The keys of a record: the VFs that we have made, and those that were there before we had made any.
_COUNT = "count"
_FOUND = "found"
_ATTEMPTS = 10
# What drivers answer for a VF that is in its reset: i40e the first, and ice the other two.
_IN_RESET = (errno.EAGAIN, errno.EBUSY, errno.EINVAL)


def ports_of(context: Context) -> list[Port]:
    """Return the host's SR-IOV ports, read once for all settings."""
    return context.once("ports", lambda: read_ports(context.host))


def shown_function(context: Context, interface: str, number: int) -> dict[str, Any]:
    """Return what `ip link` shows of a port's VF, such as its MAC address and its flags."""
    shown = context.once(
        f"VFs of {interface}", lambda: context.host.run("ip", "-json", "link", "show", "dev", interface).stdout
    )
    return next((one for one in json.loads(shown)[0].get("vfinfo_list", ()) if one["vf"] == number), {})


class OnPort(Kind):
    """The base of settings of one SR-IOV port, which the option `pf` names."""

    at_boot = True
    on_event = True
    kernel_wide = True

    @property
    def port(self) -> Port:
        absent = Port(address="", interface="", names=[], mac="", most_functions=0, functions=[], offset=0, stride=0)
        return find_port(ports_of(self.context), self.setting.options["pf"]) or absent

    def _is_planned_under_another_name(self) -> bool:
        """Return whether a planned setting does the same to the same port, which leaves nothing to put back."""
        return any(
            one.kind == self.setting.kind
            and all(one.options.get(key) == self.setting.options.get(key) for key in ("number", "flag"))
            and find_port(ports_of(self.context), one.options["pf"]) == self.port
            for one in self.context.planned
        )


class FunctionCount(OnPort):
    """Give a port at least this many virtual functions (VFs), and bring its link up, or no VF gets a carrier.

    The kernel changes a count only by way of 0, and takes the VFs from running guests for that. So we never do. VFs
    that we have never made are left to the script or rule that makes them. Where there is none, we make as many as we
    found.
    """

    # Making VFs can reset the link, which blocks until each CPU has flushed its backlog.
    always_waits_for_every_cpu = True

    def recognise(self, was_planned: bool) -> Mapping[str, tuple[Any, Any]]:
        """Record how many VFs the port had before we made any."""
        count = len(self.port["functions"])
        return {_FOUND: (count, count)} if count else {}

    def makers(self) -> list[str]:
        """Return the lines of someone else's scripts and rules that make this port's VFs, unless we have made them."""
        if _COUNT in self.record.keys:
            return []
        from ..._machine.devices.function_makers import makers_of, read_makers

        makers = self.context.once("makers of VFs", lambda: read_makers(self.host))
        return makers_of(self.port, makers, had_functions=_FOUND in self.record.keys)

    def _has_the_count_we_set(self) -> bool:
        return _COUNT in self.record.keys and len(self.port["functions"]) in self.record.written(_COUNT)

    def _is_unattended(self) -> bool:
        """Return whether systemd started this run without consent. The unit that runs before libvirt has consent."""
        return self.context.mode in ("boot", "event") and not self.context.allow_disruption

    def _may_create(self) -> bool:
        """Return whether this run may create the port's VFs, which can reset its link."""
        # VFs that we have never made may be someone else's, who is about to make them in this boot.
        if self._is_unattended():
            return _COUNT in self.record.keys
        return self.context.allow_disruption or not is_up(self.host, self.port["interface"])

    def compare(self) -> Finding:
        wanted = str(self.setting.value)
        count = len(self.port["functions"])
        if not self.port["interface"]:
            return Finding(PENDING, wanted, "absent", note="they are made when the port appears", needs="user")
        if count >= self.setting.value:
            if is_up(self.host, self.port["interface"]) or self._is_unattended():
                return Finding(OK, wanted, wanted)
            return Finding(DRIFT, wanted, f"{count}, on a link that is down")
        if reason := self.context.refusal(self.setting, _COUNT, wanted):
            note = f"the kernel refuses: {reason}. See dmesg, and enable SR-IOV in the firmware"
            return Finding(BLOCKED, wanted, str(count), note=note, conflict=True)
        if count and self._has_the_count_we_set():
            note = "a new count takes the VFs from their guests, so it is set at the next boot"
            return Finding(PENDING, wanted, str(count), note=note, needs="reboot")
        if not count and not self._is_unattended() and (makers := self.makers()):
            note = f"{makers[0]} makes them, and has not done so in this boot. Run that, or remove it"
            return Finding(PENDING, wanted, "0", note=note, needs="user")
        if not count and not self._may_create():
            note = "making them can reset the link, so that waits for the next boot, or for rt_allow_disruption"
            return Finding(PENDING, wanted, "0", note=note, needs="reboot")
        return Finding(DRIFT, wanted, str(count))

    def check(self) -> None:
        """Refuse a port that has too few VFs made by someone else, since raising the count would remove them."""
        if 0 < (count := len(self.port["functions"])) < self.setting.value:
            where = next((f"in {line}" for line in self.makers()), "where they are made")
            raise RtError(
                f"rt_sriov: {self.port['interface']} has {count} VF(s) that something else has made, and needs "
                f"{self.setting.value}. Raise the count {where}, or remove them."
            )

    def _set_count(self, count: int) -> None:
        self.host.set_value(f"{DEVICES}/{self.port['address']}/sriov_numvfs", str(count))

    def _reload_network_rules(self) -> None:
        """Have udev and systemd-networkd read the files that keep new VFs unmanaged, which may be a moment old."""
        if self.host.which("udevadm"):
            self.host.run("udevadm", "control", "--reload", check=False)
        if self.host.exists("/run/systemd/netif/state") and self.host.which("networkctl"):
            self.host.run("networkctl", "reload", check=False)

    def apply(self) -> None:
        # Some drivers make no VFs on a link that is down.
        if not is_up(self.host, self.port["interface"]):
            self.host.run("ip", "link", "set", "dev", self.port["interface"], "up")
        if not self.port["functions"]:
            # A maker that we do not know of can then still write its own count, which the kernel takes as no change.
            count = max(self.setting.value, self.record.original(_FOUND) if _FOUND in self.record.keys else 0)
            self.record.remember({_COUNT: (0, count)})
            if self.context.mode == "tune":
                self._reload_network_rules()
            try:
                self._set_count(count)
            except OSError as error:
                self.context.note_refusal(self.setting, _COUNT, str(self.setting.value), str(error.strerror))

    def revert(self) -> Finding:
        """Remove the VFs that we made, unless any is in use. The link stays up, since someone may rely on it."""
        functions = self.port["functions"]
        if not functions or _COUNT not in self.record.keys or self._is_planned_under_another_name():
            return Finding(OK)
        if not self._has_the_count_we_set():
            return Finding(KEPT, running=str(len(functions)))
        if used := [str(functions.index(address)) for address in in_use(self.host, functions)]:
            note = f"VF {', '.join(used)} is in use, so they stay until that ends, or until the next boot"
            return Finding(PENDING, "0", str(len(functions)), note=note, needs="reboot")
        if is_up(self.host, self.port["interface"]) and not self.context.may_disrupt():
            note = "removing them can reset the link, so that waits for the next boot, or for rt_allow_disruption"
            return Finding(PENDING, "0", str(len(functions)), note=note, needs="reboot")
        self._set_count(0)
        return Finding(OK)


class FunctionFlag(OnPort, Values):
    """Switch a VF's trust or spoofchk on or off. Many drivers reset the VF for that. Options: `flag`, `number`."""

    def wanted(self) -> dict[str, str]:
        return {self.setting.options["flag"]: self.setting.value}

    def _function_address(self) -> str:
        """Return the PCI address of the setting's VF, or "" while the VF does not exist."""
        functions, number = self.port["functions"], int(self.setting.options["number"])
        return functions[number] if number < len(functions) else ""

    def read(self, key: str) -> str | None:
        if not self._function_address() or not (interface := self.port["interface"]):
            return None
        shown = shown_function(self.context, interface, self.setting.options["number"])
        return {True: "on", False: "off"}.get(shown.get(key, ""))

    def write(self, key: str, value: str) -> None:
        """Set a VF's flag with `ip link`, and try again while the VF is in a reset."""
        words = ("dev", self.port["interface"], "vf", str(self.setting.options["number"]), key, value)
        for _attempt in range(_ATTEMPTS):
            done = self.host.run("ip", "link", "set", *words, check=False)
            # A VF that was just made is still in its reset.
            if not any(os.strerror(code) in done.stderr for code in _IN_RESET):
                break
            time.sleep(1)
        self.context.changed()
        if done.returncode:
            raise OSError(errno.EINVAL, done.stderr)

    def must_wait(self) -> bool:
        """Return whether the VF is in use, so that a change waits for consent or for the next boot."""
        return bool(in_use(self.host, [self._function_address()])) and not self.context.may_disrupt()

    def compare(self) -> Finding:
        # The finding of the count says what this waits for.
        return super().compare() if self._function_address() else Finding(PENDING, self.setting.value, "absent")

    def revert(self) -> Finding:
        if self._is_planned_under_another_name():
            return Finding(OK)
        if self.must_wait():
            return Finding(PENDING, "as it was found", note="its VF is in use", needs="reboot")
        return super().revert()

"""The virtual functions (VFs) of a NIC's port: how many it has, and what each may do."""

from __future__ import annotations

import errno
import json
import os
import time

from ..._errors import RtError
from ..._machine.network import is_up
from ..._machine.pci import DEVICES
from ..._machine.sriov import Port, find_port, is_in_use, read_ports
from ..model import BLOCKED, DRIFT, KEPT, OK, PENDING, Context, Finding, Kind
from ..values import Values

_COUNT = "count"
_ATTEMPTS = 10
# What drivers answer for a VF that is in its reset: i40e the first, and ice the other two.
_IN_RESET = (errno.EAGAIN, errno.EBUSY, errno.EINVAL)


def ports_of(context: Context) -> list[Port]:
    return context.once("ports", lambda: read_ports(context.host))


class OnPort(Kind):
    """A setting of the port that the option `pf` names."""

    at_boot = True
    on_event = True
    kernel_wide = True

    @property
    def port(self) -> Port:
        """One that is absent has no interface and no VFs."""
        absent = Port(address="", interface="", names=[], most_functions=0, functions=[])
        return find_port(ports_of(self.context), self.setting.options["pf"]) or absent


class FunctionCount(OnPort):
    """The least number of VFs that a port has. Its link is up too, since no VF gets a carrier otherwise.

    The kernel changes a count only by way of 0, and takes the VFs from running guests for that. So we never do.
    """

    def _are_ours(self) -> bool:
        return bool(self.record.keys) and len(self.port["functions"]) in self.record.written(_COUNT)

    def _is_unattended(self) -> bool:
        """The unit that runs before libvirt has consent, and acts as `tune` does."""
        return self.context.mode in ("boot", "event") and not self.context.allow_disruption

    def _may_create(self) -> bool:
        # VFs that we have never made may be someone else's, who is about to make them in this boot.
        if self._is_unattended():
            return bool(self.record.keys)
        return self.context.allow_disruption or not is_up(self.host, self.port["interface"])

    def compare(self) -> Finding:
        wanted = str(self.setting.value)
        count = len(self.port["functions"])
        if not self.port["interface"]:
            return Finding(PENDING, wanted, "absent", note="they are made when the port appears", needs="user")
        if count >= self.setting.value:
            is_down = not is_up(self.host, self.port["interface"]) and not self._is_unattended()
            return (
                Finding(DRIFT, wanted, f"{count}, on a link that is down") if is_down else Finding(OK, wanted, wanted)
            )
        value, reason = self.context.refusals.get(self.setting.id, {}).get(_COUNT, ("", ""))
        if value == wanted:
            note = f"the kernel refuses: {reason}. See dmesg, and enable SR-IOV in the firmware"
            return Finding(BLOCKED, wanted, str(count), note=note, conflict=True)
        if count and self._are_ours():
            note = "a new count takes the VFs from their guests, so it is set at the next boot"
            return Finding(PENDING, wanted, str(count), note=note, needs="reboot")
        if not count and not self._may_create():
            note = "making them can reset the link, so that waits for the next boot, or for rt_allow_disruption"
            return Finding(PENDING, wanted, "0", note=note, needs="reboot")
        return Finding(DRIFT, wanted, str(count))

    def check(self) -> None:
        if 0 < (count := len(self.port["functions"])) < self.setting.value:
            raise RtError(
                f"rt_sriov: {self.port['interface']} has {count} VF(s) that something else has made, and needs "
                f"{self.setting.value}. Raise the count where they are made, or remove them."
            )

    def waits_for_every_cpu(self) -> bool:
        """A link that is reset flushes each CPU's backlog."""
        return True

    def _set_count(self, count: int) -> None:
        self.host.set_value(f"{DEVICES}/{self.port['address']}/sriov_numvfs", str(count))

    def apply(self) -> None:
        # Some drivers make no VFs on a link that is down.
        if not is_up(self.host, self.port["interface"]):
            self.host.run("ip", "link", "set", "dev", self.port["interface"], "up")
        if not self.port["functions"]:
            self.record.remember({_COUNT: (0, self.setting.value)})
            try:
                self._set_count(self.setting.value)
            except OSError as error:
                self.context.refusals[self.setting.id] = {_COUNT: [str(self.setting.value), str(error.strerror)]}

    def revert(self) -> Finding:
        """The link stays up, since someone may have come to use it."""
        functions = self.port["functions"]
        if not functions:
            return Finding(OK)
        if not self._are_ours():
            return Finding(KEPT, running=str(len(functions)))
        if used := [str(number) for number, address in enumerate(functions) if is_in_use(self.host, address)]:
            note = f"VF {', '.join(used)} is in use, so they stay until that ends, or until the next boot"
            return Finding(PENDING, "0", str(len(functions)), note=note, needs="reboot")
        if is_up(self.host, self.port["interface"]) and not self.context.may_disrupt():
            note = "removing them can reset the link, so that waits for the next boot, or for rt_allow_disruption"
            return Finding(PENDING, "0", str(len(functions)), note=note, needs="reboot")
        self._set_count(0)
        return Finding(OK)


class FunctionFlag(OnPort, Values):
    """The `flag` trust or spoofchk of the VF with the option `number`. Many drivers reset a VF for a change."""

    def wanted(self) -> dict[str, str]:
        return {self.setting.options["flag"]: self.setting.value}

    def _address(self) -> str:
        return "".join(self.port["functions"][self.setting.options["number"] :][:1])

    def read(self, key: str) -> str | None:
        if not self._address() or not (interface := self.port["interface"]):
            return None
        shown = self.context.once(
            f"VFs of {interface}", lambda: self.host.run("ip", "-json", "link", "show", "dev", interface).stdout
        )
        flags = {one["vf"]: one.get(key) for one in json.loads(shown)[0].get("vfinfo_list", ())}
        return {True: "on", False: "off"}.get(flags.get(self.setting.options["number"], ""))

    def write(self, key: str, value: str) -> None:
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
        return bool(self._address()) and is_in_use(self.host, self._address()) and not self.context.may_disrupt()

    def compare(self) -> Finding:
        # The finding of the count says what this waits for.
        return super().compare() if self._address() else Finding(PENDING, self.setting.value, "absent")

    def revert(self) -> Finding:
        if self.must_wait():
            return Finding(PENDING, "as it was found", note="its VF is in use", needs="reboot")
        return super().revert()

"""A hypervisor that is in use: a fake machine with guests, an SR-IOV port, and boots that run its units."""

import re
import shutil
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from unittest import mock
from xml.etree import ElementTree

from fake import libvirt, loaders, sriov

from . import checkpoint, menu, units
from .inventory import Inventory

LOADERS = ["grub", "systemd-boot", "grub without trials"]
CONSENTS = ("reboot", "guest_restart", "disruption")
# With these two, nothing has to stay pending.
TO_RESTART = CONSENTS[:2]
KEEPER = "quietcore-trial-keeper.service"
_PORT = f"sys/bus/pci/devices/{sriov.PORT}"


@dataclass(frozen=True)
class Facts:
    """What the test knows of a server, beside its files and its domains."""

    inventory: Inventory
    # The system's own network configuration brings the port up in every boot.
    port_is_configured: bool = False
    keeper_is_active: bool = False
    # The guests whose last start in this boot has failed.
    failed_guests: frozenset = frozenset()
    # The kernels that its administrator has installed or removed.
    touched_kernels: frozenset = frozenset()


@dataclass(frozen=True)
class Checkpoint:
    files: dict
    domains: dict
    facts: Facts


def devices_of(xml):
    """Return the PCI address of each host device in a domain's XML."""
    addresses = (one.attrib for one in ElementTree.fromstring(xml).iterfind("devices/*/source/address"))
    parts = ([int(one[key], 0) for key in ("domain", "bus", "slot", "function")] for one in addresses)
    return ["{:04x}:{:02x}:{:02x}.{:x}".format(*one) for one in parts]


class Server:
    def __init__(self, rt, virt, monkeypatch):
        self.rt, self.virt, self.machine = rt, virt, rt.machine
        self.facts = Facts(Inventory())
        self.boots = 0
        self._connection = {name: value for name, value in rt.variables.items() if name != "rt_isolated_cpus"}
        self._blank = self.save()
        # The server as it was before the first step.
        self.found = self._blank
        monkeypatch.setattr(rt, "reboot", self.reboot)
        self._give_guests_their_devices(monkeypatch)

    def install(self, loader, port_is_configured):
        """Start afresh, as a server that was never tuned. Guest a runs and starts by itself, and b is shut off."""
        self.restore(self._blank)
        self.note(port_is_configured=port_is_configured)
        if loader != "grub without trials":
            self.machine.use_loader(loader)
        sriov.add_port(self.machine)
        self.virt.define("a").setAutostart(True)
        self.virt.define("b")
        self.power_on()
        self.found = self.save()

    def note(self, **facts):
        self.facts = replace(self.facts, **facts)

    def save(self):
        return Checkpoint(checkpoint.read_files(self.machine.root), checkpoint.read_domains(self.virt), self.facts)

    def contents(self):
        """Return the domains, and all files but the stand-ins' own and those under /run."""
        saved = self.save()
        return saved.domains, {path: one for path, one in saved.files.items() if not path.startswith(("stubs", "run"))}

    def is_as(self, saved):
        """Return whether nothing has changed since a checkpoint, but for the log of commands."""
        now = self.save()
        differing = {path for path, _file in now.files.items() ^ saved.files.items()}
        return differing <= {"stubs/calls.log"} and (now.domains, now.facts) == (saved.domains, saved.facts)

    def restore(self, saved):
        checkpoint.restore_files(self.machine.root, saved.files)
        checkpoint.restore_domains(self.virt, saved.domains)
        self.facts = saved.facts

    @contextmanager
    def aside(self):
        """Undo all that the block does to the server."""
        saved = self.save()
        try:
            yield saved
        finally:
            self.restore(saved)

    def _begin_run(self, consents, variables):
        shutil.rmtree(self.rt.folder, ignore_errors=True)
        self.rt.variables = {**self._connection, **variables, **{f"rt_allow_{name}": True for name in consents}}

    def tune(self, consents=CONSENTS):
        self._begin_run(consents, self.facts.inventory.variables())
        with units.quick_clock():
            return self.rt.walk("rt_host", "tune")

    def audit(self):
        self._begin_run((), self.facts.inventory.variables())
        return self.rt.step("audit")

    def revert(self, consents=CONSENTS):
        self._begin_run(consents, {"rt_revert_confirm": True})
        with units.quick_clock():
            return self.rt.walk("rt_host", "revert")

    def reboot(self, line=None, stays_up=True):
        """Shut down in an orderly way, and start again."""
        if self.facts.keeper_is_active and f"etc/systemd/system/{KEEPER}" in self.machine:
            self.machine.update(system="stopping")
            units.run(self.machine, KEEPER, "ExecStop")
        self.power_on(line, stays_up)

    def power_on(self, line=None, stays_up=True):
        """Boot the default entry, or this line. Unless it `stays_up`, the next step comes within a minute."""
        self.boots += 1
        self.note(failed_guests=frozenset())
        for name in self.virt.running():
            self.virt[name].destroy()
        sriov.set_count(self.machine, 0)
        self.machine[f"sys/class/net/{self.port_name}/flags"] = "0x1003" if self.facts.port_is_configured else "0x1002"
        self.machine.update(system="running")
        if line:
            menu.show(self.machine)
        with mock.patch.object(self.machine, "next_line", return_value=line or self.machine.next_line(booting=True)):
            self.machine.boot()
        for unit in filter(self._starts_at_boot, ("quietcore.service", "quietcore-sriov.service")):
            units.run(self.machine, unit)
        for name, domain in checkpoint.read_domains(self.virt).items():
            with suppress(libvirt.binding().libvirtError):
                if domain.autostart:
                    self.virt[name].create()
        self.note(keeper_is_active=self._starts_at_boot(KEEPER))
        if self.facts.keeper_is_active:
            units.run(self.machine, KEEPER, is_patient=stays_up)

    def _starts_at_boot(self, unit):
        return units.can_start(self.machine, unit) and self.machine.state["units"].get(unit, [""])[0] == "enabled"

    @property
    def kernels(self):
        return loaders.releases(self.machine)

    @property
    def running_kernel(self):
        return self.machine["proc/sys/kernel/osrelease"]

    def change_kernel(self, release, is_wanted):
        """Install or purge a kernel's package, with the hooks that it runs."""
        self.note(touched_kernels=self.facts.touched_kernels | {release})
        if is_wanted:
            self.machine.install_kernel(release)
        else:
            self.machine.command("dpkg", "--purge", "--", f"linux-image-{release}")
        folders = ("postinst.d" if is_wanted else "postrm.d", "install.d")
        hooks = "".join(hook.read_text() for one in folders for hook in self.machine.root.glob(f"etc/kernel/{one}/*"))
        for unit in re.findall(r"systemctl .*?(quietcore\S*\.service)", hooks):
            if units.can_start(self.machine, unit):
                units.run(self.machine, unit)

    @property
    def port_name(self):
        return next((self.machine.root / _PORT / "net").iterdir()).name

    def _give_guests_their_devices(self, monkeypatch):
        """Add what libvirt's test driver leaves out: a guest needs its devices, and has them on vfio while it runs."""
        binding = libvirt.binding()
        create, shutdown, state = binding.virDomain.create, binding.virDomain.shutdown, binding.virDomain.state

        def bind(addresses, driver):
            for address in addresses:
                if f"sys/bus/pci/devices/{address}" in self.machine:
                    sriov.bind(self.machine, int(re.search(r"\d$", address)[0]), driver)

        def start(domain):
            wanted = devices_of(domain.XMLDesc())
            held = [one for name in self.virt.running() for one in devices_of(self.virt[name].XMLDesc())]
            for address in wanted:
                if address in held or f"sys/bus/pci/devices/{address}" not in self.machine:
                    error = binding.libvirtError("")
                    error.args = (f"PCI device {address} is {'in use' if address in held else 'not found'}",)
                    self.note(failed_guests=self.facts.failed_guests | {domain.name()})
                    raise error
            create(domain)
            self.note(failed_guests=self.facts.failed_guests - {domain.name()})
            bind(wanted, "vfio-pci")

        def stop(domain):
            held = devices_of(domain.XMLDesc())
            shutdown(domain)
            bind(held, "iavf")

        def state_and_reason(domain):
            has_failed = domain.name() in self.facts.failed_guests and not domain.isActive()
            return [binding.VIR_DOMAIN_SHUTOFF, binding.VIR_DOMAIN_SHUTOFF_FAILED] if has_failed else state(domain)

        monkeypatch.setattr(binding.virDomain, "state", state_and_reason)
        monkeypatch.setattr(binding.virDomain, "create", start)
        monkeypatch.setattr(binding.virDomain, "shutdown", stop)
        # The test driver moves a running vCPU only when it is given no flags.
        monkeypatch.setattr(
            binding.virDomain, "pinVcpuFlags", lambda domain, vcpu, cpus, _live: domain.pinVcpu(vcpu, cpus)
        )

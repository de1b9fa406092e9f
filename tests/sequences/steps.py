"""What can happen to a server. Each step takes the server first."""

from dataclasses import replace

from fake import sriov

from . import invariants, menu, power
from .server import CONSENTS

INTERRUPTIBLE = {
    "tune": lambda server: server.tune(),
    "reboot": lambda server: server.reboot(),
    "revert": lambda server: server.revert(),
}


def install(server, loader="grub", port_is_configured=False, guests=None):
    """Begin with a server that was never tuned, and an inventory with these guests."""
    server.install(loader, port_is_configured)
    edit(server, guests=guests or {})


def edit(server, **changes):
    """Change the inventory. Whoever edits it also puts the port's present name in."""
    server.note(inventory=replace(server.facts.inventory, port_name=server.port_name, **changes))


def tune(server, consents=CONSENTS):
    """Run `tune`. A second run with the same consents must find nothing to do."""
    if invariants.tune_ends_well(server, consents):
        with server.aside():
            invariants.tune_does_nothing(server, consents)


def audit(server):
    before = server.contents()
    server.audit()
    assert server.contents() == before, "audit has changed the server"


def revert(server, consents=CONSENTS):
    ran = server.revert(consents)
    assert not ran.error, f"revert fails: {ran.error}"


def reboot(server, stays_up=True):
    server.reboot(stays_up=stays_up)


def choose_entry(server, number):
    """Reboot, and choose an entry in the loader's menu."""
    lines = menu.lines(server.machine)
    server.reboot(line=lines[number % len(lines)])


def cut_power(server, during=None, percent=0):
    """Cut the power of an idle server, or after this share of the writes of a run. Then switch it on again."""
    if during:
        with server.aside(), power.counting_writes(server.machine) as writes:
            INTERRUPTIBLE[during](server)
        with power.counting_writes(server.machine, cut_at=len(writes) * percent // 100):
            INTERRUPTIBLE[during](server)
    invariants.default_entry_can_boot(server)
    server.power_on()


def install_kernel(server, release):
    if release not in server.kernels:
        server.change_kernel(release, is_wanted=True)


def remove_kernel(server, number):
    """Purge a kernel other than the running one, which the package manager protects."""
    if spare := [release for release in server.kernels if release != server.running_kernel]:
        server.change_kernel(spare[number % len(spare)], is_wanted=False)


def rename_port(server):
    """Reboot, and have udev give the port its other name."""
    sriov.rename(server.machine, server.port_name, "fh1" if server.port_name == "fh0" else "fh0")
    server.reboot()

"""A KVM guest inside a counted hypervisor."""

import shlex
import subprocess
from contextlib import contextmanager
from dataclasses import replace

from lab import apparmor, counted, vms
from lab.places import RUN
from lab.recipes import GUEST_MAC

from ..latency import machine
from .setups import GUEST_CPUS

IMAGE = "/var/lib/libvirt/images/prepared.qcow2"
ENTRY = {"name": "guest", "cpus": GUEST_CPUS, "memory": "512M", "image": IMAGE, "linked": True, "autostart": False}
# Under two layers of emulation, the console's lines, needless drivers and a user's own systemd take minutes of a boot.
QUICK_BOOT = """sed -i 's/loglevel=6/quiet/' /etc/default/grub; update-grub; systemctl mask user@.service
printf 'blacklist %s\\n' ata_piix ata_generic ahci floppy i2c_piix4 i2c_i801 kvm_amd ppdev > /etc/modprobe.d/lab.conf
"""
# The first use of tracing waits for a worker on each CPU, which gets no turn beside a polling vCPU.
EARLY_TRACE_BUFFERS = "echo 4096 > /sys/kernel/tracing/buffer_size_kb"


def inventory(hypervisor, guest):
    domain = {**ENTRY, "host": guest, "nics": [{"bridge": "br0", "mac": GUEST_MAC}]}
    return {
        "all": {"vars": {"ansible_python_interpreter": machine.COMMON["ansible_python_interpreter"]}},
        "rt_hypervisors": {"hosts": {hypervisor: {"rt_isolated_cpus": GUEST_CPUS, "rt_domains": [domain]}}},
        "rt_guests": {"hosts": {guest: {"rt_isolated_cpus": "1"}}},
    }


def play(playbook, name, *arguments, **variables):
    machine.play(playbook, name, *arguments, inventory=inventory(name, f"{name}-guest"), **variables)


def guest_disk(name, setup):
    """Return the guest's disk, set up in a machine of its own: under two layers of emulation that takes far longer."""
    alone = f"latency-{name}"
    with machine.prepared(alone, replace(setup, script=QUICK_BOOT + setup.script), inventory(name, alone)):
        return (RUN / f"{alone}.qcow2").read_bytes()


def prepare(name, pair):
    """Set up the disks of a hypervisor and its guest. Nothing is measured in these boots, so they are not counted."""
    disk = guest_disk(name, pair.guest)
    vms.new_disk(name)
    vms.start(name)
    subprocess.run(["ssh", "-F", vms.SSH_CONFIG, name, f"sudo dd status=none of={IMAGE}"], input=disk, check=True)
    vms.sh(name, f"qemu-img rebase -u -F raw -b /dev/vdb {IMAGE}; systemctl mask user@.service")
    if pair.domain:
        vms.sh(name, f"printf %s {shlex.quote(pair.domain)} | virsh define /dev/stdin\n{pair.hypervisor.script}")
    else:
        play("tune", name, "--limit", name, rt_allow_reboot=True, **pair.hypervisor.variables)
        vms.sh(name, "virsh destroy guest")
    vms.sh(name, "sync")
    vms.cut_power(name)


@contextmanager
def running(name, pair, seed=1):
    """Boot a hypervisor and its guest, prove that both are as they were set up, and yield the emulator's monitor."""
    guest = f"{name}-guest"
    with counted.running(name, seed, pair.hypervisor.proof, keeps_writes=False) as monitor:
        vms.share_connections(name)
        vms.sh(name, f"{EARLY_TRACE_BUFFERS}; virsh start guest")
        vms.wait_for_ssh(guest)
        vms.sh(guest, f"systemctl is-system-running --wait || true\n{pair.guest.proof}")
        apparmor.assert_confined(name, "guest")
        yield monitor

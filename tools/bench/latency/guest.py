"""A KVM guest inside a counted hypervisor, which bears the load: both untuned, or both tuned by the collection."""

import shlex
import subprocess
from pathlib import Path

from lab import counted, vms
from lab.places import RUN

from . import machine

DISK = "/var/lib/libvirt/images/guest.qcow2"
DEFINE = f"printf %s {shlex.quote((Path(__file__).parent / 'files/guest.xml').read_text())} | virsh define /dev/stdin"
# Each load on a hypervisor takes a `verify` of its own, of some minutes. This one is the worst for a tuned host.
LOAD = {"rt_verify_scenarios": ["cpu"], "rt_verify_load_on": "hypervisor"}
TITLES = {"guest-untuned": "KVM guest, untuned", "guest-tuned": "KVM guest, both tuned"}
TUNING = {"rt_allow_reboot": True, "rt_boot_trial": False}


def play(playbook, name, host, **variables):
    domain = {"name": "guest", "host": f"{name}-guest", "cpus": "1-2"}
    inventory = {
        "all": {"vars": machine.COMMON},
        "rt_hypervisors": {"hosts": {name: {"rt_isolated_cpus": "1-2", "rt_domains": [domain]}}},
        "rt_guests": {"hosts": {f"{name}-guest": {}}},
    }
    machine.play(playbook, name, "--limit", host, inventory=inventory, **variables)


def tuned_guest_disk():
    """Under two layers of emulation a `tune` takes many minutes, so it runs before the disk moves into its place."""
    name = "latency-guest-disk"
    try:
        vms.new_disk(name)
        vms.start(name)
        machine.play("tune", name, inventory={"rt_guests": {"hosts": {name: machine.COMMON}}}, **TUNING)
        vms.sh(name, "sync")
        vms.cut_power(name)
        return (RUN / f"{name}.qcow2").read_bytes()
    finally:
        vms.destroy(name)


def prepare_tuned(name):
    """Nothing is measured in these boots, so they need not be counted."""
    disk = tuned_guest_disk()
    vms.start(name)
    subprocess.run(["ssh", "-F", vms.SSH_CONFIG, name, f"sudo dd status=none of={DISK}"], input=disk, check=True)
    vms.sh(name, f"qemu-img rebase -u -F raw -b /dev/vdb {DISK}; {DEFINE}")
    play("tune", name, name, **TUNING)
    vms.sh(name, "sync")
    vms.cut_power(name)


def measure(name, is_tuned, seed):
    """The runs of one fresh boot."""
    guest = f"{name}-guest"
    with counted.running(name, seed):
        if not is_tuned:
            vms.sh(name, f"qemu-img create -q -f qcow2 -F raw -b /dev/vdb {DISK}; {DEFINE}")
        vms.sh(name, "virsh start guest")
        vms.wait_for_ssh(guest)
        vms.sh(guest, counted.READY)
        play("verify", name, guest, **LOAD, rt_boot_trial=False, rt_verify_gate=False)
        return machine.runs_of(name, guest, is_tuned)


def measure_all(label, seed=1):
    """As `machine.measure_all`, with one seed."""
    name = f"kvm-{label.removeprefix('guest-')}"
    is_tuned = label == "guest-tuned"
    try:
        vms.new_disk(name)
        if is_tuned:
            prepare_tuned(name)
        return {label: [measure(name, is_tuned, seed)]}
    finally:
        vms.destroy(name)

"""Disposable virtual machines with no way out: they are reached by SSH on a loopback port."""

import contextlib
import os
import select
import shlex
import shutil
import signal
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from . import board
from .images import image
from .places import RUN, SSH_KEY, run, say
from .qemu import accelerator, emulator, x2apic
from .recipes import RECIPES

SSH_CONFIG = RUN / "ssh_config"
SSH_DEFAULTS = f"""Include "{RUN}/*.ssh"
Host *
  User lab
  IdentityFile "{SSH_KEY}"
  IdentitiesOnly yes
  StrictHostKeyChecking no
  UserKnownHostsFile /dev/null
  LogLevel ERROR
  ConnectTimeout 60
  ServerAliveInterval 30
"""


@dataclass(frozen=True)
class Machine:
    image: str
    memory_mib: int = 2048
    cpus: int = 4
    # Further NICs with a queue for each CPU, on links that lead nowhere.
    multiqueue_nics: int = 0
    # Those links are one.
    looped: bool = False
    # The machine at the other end of one more such NIC, which comes and goes with this one.
    peer: str = ""
    # An image offered read-only as /dev/vdb, for a nested guest that is reached through this machine.
    guest_image: str = ""
    # For a board: U-Boot runs a script from its environment, and not extlinux.conf.
    by_environment: bool = False
    has_watchdog: bool = False
    # An IOMMU, and two igb ports with SR-IOV, joined by a cable.
    has_sriov: bool = False
    # QEMU's teaching device, which raises an interrupt when it is told to.
    has_edu: bool = False
    # What its emulated CPU has beyond the plainest one.
    cpu_features: str = ""


FOR_1G_PAGES_AND_DPDK = ",+pdpe1gb,+ssse3,+sse4.1,+sse4.2,+popcnt"
# A scenario starts the machine of its own name, and owns those whose names begin with it.
MACHINES = {
    "demo": Machine("counted", memory_mib=1024, cpus=2),
    "compare": Machine("counted", memory_mib=1024, cpus=2),
    "latency": Machine("counted", memory_mib=1024, cpus=2),
    "kvm": Machine("counted-hypervisor", cpus=3, guest_image="counted"),
    "trixie": Machine("counted-13", memory_mib=1024, cpus=2),
    "vm": Machine("plain-13" if os.environ.get("DEBIAN") == "13" else "plain"),
    "kubernetes": Machine("node-13" if os.environ.get("DEBIAN") == "13" else "node", cpus=5),
    "fleet": Machine("plain", multiqueue_nics=1),
    "upgrade": Machine("plain"),
    "assess": Machine("assess"),
    "measure": Machine("measure"),
    "network": Machine("network", multiqueue_nics=2, peer="network-peer"),
    "network-peer": Machine("network", memory_mib=768, cpus=1, peer="network"),
    "nested": Machine("hypervisor", memory_mib=6144, guest_image="guest", cpu_features=FOR_1G_PAGES_AND_DPDK),
    "server": Machine("server", memory_mib=3072, cpus=3, guest_image="lean-guest", has_watchdog=True),
    "sriov": Machine("sriov", memory_mib=3072, cpus=3, guest_image="lean-guest", has_sriov=True),
    "busybox": Machine("busybox", memory_mib=768, cpus=2),
    "noise": Machine("noise", cpus=5, multiqueue_nics=2, looped=True),
    "causes": Machine(
        "causes" if os.environ.get("DEBIAN") == "12" else "causes-13", cpus=3, guest_image="causes-guest", has_edu=True
    ),
    "trial": Machine("trial", memory_mib=1024, cpus=2, has_watchdog=True),
    "trial-uefi": Machine("uefi", memory_mib=1024, cpus=2, has_watchdog=True),
    "trial-secure": Machine("secure", memory_mib=1024, cpus=2, has_watchdog=True),
    "bls": Machine("bls", memory_mib=1024, cpus=2, has_watchdog=True),
    "board": Machine("board", memory_mib=512, cpus=2),
    "board-env": Machine("board", memory_mib=512, cpus=2, by_environment=True),
}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def ssh(name, command, **options):
    argv = ["ssh", "-F", str(SSH_CONFIG), name, command]
    return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False, **options)


def wait_for_ssh(name, condition="true", seconds=900):
    started = time.monotonic()
    while ssh(name, condition).returncode:
        if not process_id(machine := name.removesuffix("-guest")):
            raise ProcessLookupError(f"QEMU has ended: see {RUN / machine}.qemu.log, and {machine}.log for the console")
        if time.monotonic() - started > seconds:
            raise TimeoutError(f"{name} did not come up; its console is in {RUN / name}.log")
        time.sleep(3)
    say(f"{name} answers after {time.monotonic() - started:.0f} s")


def reboot(name):
    """A plain reboot, with no Ansible."""
    before = boot_id(name)
    ssh(name, "sudo systemctl reboot")
    wait_for_ssh(name, f"! grep -q {before} /proc/sys/kernel/random/boot_id")
    ssh(name, "systemctl is-system-running --wait")


def boot_id(name):
    return sh(name, "cat /proc/sys/kernel/random/boot_id")


def sh(name, script):
    """Run a script as root, and give its output."""
    done = ssh(name, f"sudo sh -ec {shlex.quote(script)}")
    assert done.returncode == 0, f"{script}: exit {done.returncode}: {done.stdout}{done.stderr}"
    return done.stdout.strip()


def family(name):
    return [one for one in MACHINES if name in (one, one.partition("-")[0])]


def build_images(name):
    for one in family(name):
        for recipe in filter(None, (MACHINES[one].image, MACHINES[one].guest_image)):
            image(recipe)


def with_peer(name):
    return list(filter(None, (name, MACHINES[name].peer)))


def machine_of(name):
    """A benchmark names its many machines after the one that they are like."""
    return MACHINES.get(name) or MACHINES[name.partition("-")[0]]


def new_disk(name):
    RUN.mkdir(exist_ok=True)
    base = image(machine_of(name).image)
    run("qemu-img", "create", "-q", "-f", "qcow2", "-F", "raw", "-b", base, RUN / f"{name}.qcow2")


def _survives_first_boot(name):
    """The emulator now and then ends, or leaves a CPU without timer interrupts, in the first seconds of a boot."""
    for _look in range(20):
        if not process_id(name) or "detected stalls" in console(name):
            return False
        with contextlib.suppress(subprocess.TimeoutExpired):
            if not ssh(name, "true", timeout=10).returncode:
                break
        time.sleep(1)
    return True


def create(name):
    """Nothing of ours is on a new disk, so a first boot that fails says nothing about us, and is tried again."""
    for _attempt in range(3):
        destroy(name)
        for one in with_peer(name):
            new_disk(one)
            power_on(one)
        if all(map(_survives_first_boot, with_peer(name))):
            break
        say(f"the emulator failed in the first boot of {name}")
    for one in with_peer(name):
        wait_for_ssh(one)


def start(name):
    power_on(name)
    wait_for_ssh(name)


def platform(machine, stem):
    firmware = RECIPES[machine.image].firmware
    # With a thread for each emulated CPU, OVMF now and then spins for ever after a reset, before any loader starts.
    threads = "single" if firmware in ("uefi", "secure") else "multi"
    pc = [*emulator(), *accelerator(threads, machine.cpu_features), "-M", "q35"]
    pc += ["-device", "i6300esb"] if machine.has_watchdog else []
    pc += ["-device", "edu"] if machine.has_edu else []
    pc += x2apic(translates=machine.has_sriov)
    if firmware == "u-boot":
        return [*board.QEMU, *board.flash(stem, machine.by_environment)]
    if firmware == "secure":
        pc += ["-M", "smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on"]
    if firmware in ("uefi", "secure"):
        # The first has Secure Boot on, with Microsoft's keys.
        build = "4M.ms" if firmware == "secure" else "4M"
        shutil.copy(f"/usr/share/OVMF/OVMF_VARS_{build}.fd", f"{stem}.variables")
        flashes = (f"/usr/share/OVMF/OVMF_CODE_{build}.fd,readonly=on", f"{stem}.variables")
        return [*pc, *(word for one in flashes for word in ("-drive", f"if=pflash,format=raw,file={one}"))]
    return pc


def power_on(name, own_platform=None):
    machine, port, stem = machine_of(name), free_port(), RUN / name
    devices, hosts = [], f"Host {name}\n  HostName 127.0.0.1\n  Port {port}\n"
    if machine.peer:
        ends = f"local.type=unix,local.path={stem}.link,remote.type=unix,remote.path={RUN / machine.peer}.link"
        mac = f"52:54:00:00:02:0{1 + (name > machine.peer)}"
        devices += ["-netdev", f"dgram,id=peer,{ends}", "-device", f"vmxnet3,netdev=peer,romfile=,mac={mac}"]
    for number in range(1, machine.multiqueue_nics + 1):
        devices += ["-netdev", f"hubport,id=n{number},hubid={1 if machine.looped else number}"]
        devices += ["-device", f"vmxnet3,netdev=n{number},romfile=,mac=52:54:00:00:01:0{number}"]
    for number in (1, 2) if machine.has_sriov else ():
        devices += ["-device", f"pcie-root-port,id=slot{number},chassis={number}"]
        devices += ["-netdev", f"hubport,id=cable{number},hubid=0"]
        devices += ["-device", f"igb,bus=slot{number},netdev=cable{number},romfile=,mac=52:54:00:00:04:0{number}"]
    if machine.guest_image:
        devices += ["-drive", f"file={image(machine.guest_image)},format=raw,if=virtio,readonly=on"]
        hosts += f"Host {name}-guest\n  HostName 192.0.2.2\n  ProxyJump {name}\n  ConnectTimeout 180\n"
    SSH_CONFIG.write_text(SSH_DEFAULTS)
    Path(f"{stem}.ssh").write_text(hosts)
    say(f"starting {name}")
    argv = [
        *(own_platform or platform(machine, stem)),
        *["-m", machine.memory_mib, "-smp", machine.cpus, "-name", "debug-threads=on"],
        *["-display", "none", "-vga", "none", "-daemonize", "-pidfile", f"{stem}.pid", "-serial", f"file:{stem}.log"],
        # A daemon has no other place to say why it ends.
        *["-D", f"{stem}.qemu.log"],
        *["-drive", f"file={stem}.qcow2,if=virtio,cache=writeback", "-device", "virtio-rng-pci"],
        *["-netdev", f"user,id=n0,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:{port}-:22"],
        *["-device", "virtio-net-pci,netdev=n0,romfile=", *devices],
    ]
    started = subprocess.run(list(map(str, argv)), stderr=subprocess.PIPE, text=True, check=False)
    assert started.returncode == 0, started.stderr or Path(f"{stem}.qemu.log").read_text()


def share_connections(name):
    """Keep SSH connections to a machine and its guest open, since a new one takes seconds. No reboot may follow."""
    with open(RUN / f"{name}.ssh", "a") as settings:
        settings.write(
            f'Host {name} {name}-guest\n  ControlMaster auto\n  ControlPersist yes\n  ControlPath "{RUN}/%n.shared"\n'
        )


def process_id(name):
    """The id of this machine's QEMU, checked against its command line: ids are reused."""
    try:
        pid = int((RUN / f"{name}.pid").read_text())
        return pid if f"{RUN / name}.pid" in Path(f"/proc/{pid}/cmdline").read_text() else None
    except OSError:
        return None


def cut_power(name):
    if pid := process_id(name):
        # Its command line vanishes before its locks on the disk do, so wait for the end itself.
        with open(os.pidfd_open(pid)) as process:
            os.kill(pid, signal.SIGKILL)
            select.select([process], [], [])


def destroy(name):
    for one in family(name) or [name]:
        cut_power(one)
        for suffix in ("qcow2", "pid", "ssh", "link", "u-boot", "variables", "monitor", "wishes"):
            (RUN / f"{one}.{suffix}").unlink(missing_ok=True)


def only(name):
    """Have this machine running, and no other of its scenario."""
    if not process_id(name):
        destroy(name.partition("-")[0])
        create(name)
    ssh(name, "systemctl is-system-running --wait")
    return name


def console(name):
    return (RUN / f"{name}.log").read_text(errors="replace")

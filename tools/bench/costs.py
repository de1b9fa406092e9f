"""What a command or a play costs. The CPU time is that of the whole process tree, so it includes the hosts' side."""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from fake import kubelet
from fake.machine import FakeMachine

WORK = Path(tempfile.mkdtemp())
HERE = Path(__file__).parent
ENVIRONMENT = {
    "PATH": "/opt/ansible/bin:/usr/bin:/bin",
    "LC_ALL": "C.UTF-8",
    "HOME": str(WORK),
    "ANSIBLE_COLLECTIONS_PATH": "/project/.collections",
    "ANSIBLE_PIPELINING": "true",
    "ANSIBLE_FORKS": "5",
}
TUNE = "quietcore.linux.tune"
LOCAL = {"ansible_connection": "local"}
# The container has no network but its loopback, on which each host has an address, and so a connection, of its own.
SSH = {
    "ansible_connection": "ssh",
    "ansible_ssh_private_key_file": str(WORK / "key"),
    "ansible_ssh_args": "-o ControlMaster=auto -o ControlPersist=2s -o StrictHostKeyChecking=no "
    "-o UserKnownHostsFile=/dev/null -o KexAlgorithms=curve25519-sha256",
}
WITH_SERVER = f"""mkdir -p /run/sshd; [ -e key ] || ssh-keygen -q -t ed25519 -N '' -f key
/usr/sbin/sshd -D -f /dev/null -h {WORK}/key -o AuthorizedKeysFile={WORK}/key.pub -o StrictModes=no & server=$!
"$@"; status=$?; kill $server; exit $status"""


class Cost(NamedTuple):
    cpu: float
    wall: float
    largest_mb: float
    output: str


def cost(*argv, **environment):
    started = time.monotonic()
    done = subprocess.run(
        ["python3", "-IS", HERE / "meter.py", *argv],
        cwd=WORK,
        env={**ENVIRONMENT, **environment},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if done.returncode:
        sys.exit(done.stdout[-3000:])
    cpu, largest_mb = map(float, done.stdout.split()[-2:])
    return Cost(cpu, time.monotonic() - started, largest_mb, done.stdout)


def play_on(playbook, machines, *, connection=LOCAL, variables=(), **environment):
    """Run a playbook with one host for each of the fake machines, and return its cost."""
    shared = {
        **connection,
        "ansible_become": False,
        "ansible_python_interpreter": "/usr/bin/python3",
        "rt_isolated_cpus": "4-N",
        **dict(variables),
    }
    members = {
        f"host{number}": {"ansible_host": f"127.0.1.{number + 1}", "rt_fixture_root": str(machine.root)}
        for number, machine in enumerate(machines)
    }
    (WORK / "hosts.json").write_text(json.dumps({"rt_hosts": {"hosts": members, "vars": shared}}))
    server = ["sh", "-c", WITH_SERVER, "sh"] if connection is SSH else []
    return cost(*server, "ansible-playbook", "-i", "hosts.json", str(playbook), **environment)


def play(playbook, machine, hosts=1, *, connection=LOCAL, may_change=False, **environment):
    """A run that changes nothing writes nothing, so all its hosts can share one fake machine."""
    spent = play_on(playbook, [machine] * hosts, connection=connection, **environment)
    if not may_change:
        recap = re.findall(r" changed=(\d+) +unreachable=0 +failed=0", spent.output)
        assert recap == ["0"] * hosts, spent.output[-3000:]
        what = f"{Path(playbook).name:<22} {machine.root.name:<8} {connection['ansible_connection']:<5} {hosts:>3}"
        print(f"{what} host(s): {spent.cpu:7.2f} CPU-s {spent.wall:7.2f} s {spent.largest_mb:4.0f} MB", flush=True)
    return spent


def each_further(playbook, machine, few, many, connection=LOCAL, **options):
    """The CPU seconds for each further host, and the two runs that gave them."""
    first, second = (play(playbook, machine, hosts, connection=connection, **options) for hosts in (few, many))
    return (second.cpu - first.cpu) / (many - few), first, second


def queue_interrupts(count):
    """Return the names of that many NIC queues' interrupts, by their numbers."""
    return {number: f"lan{number // 64}-rx-{number % 64}" for number in range(count)}


def untuned(name, *, cpus, irqs):
    """Return a new fake machine that has an RT kernel, and no file of ours."""
    machine = FakeMachine(WORK / name).create(cpus=cpus, irqs=queue_interrupts(irqs), realtime=True)
    set_priorities(machine)
    return machine


def isolate_by_hand(machine):
    """Boot a fake machine with all but four CPUs isolated, and its IRQs left on them, so that assess finds faults."""
    cpus = f"4-{machine.state['cpus'] - 1}"
    machine["etc/default/grub"] += f'\nGRUB_CMDLINE_LINUX="isolcpus={cpus} nohz_full={cpus}"'
    machine.command("update-grub")
    machine.boot()
    assert machine["sys/devices/system/cpu/isolated"] == cpus
    return machine


def settled(name, playbook, *, cpus, irqs, without_units=(), **environment):
    """A fake machine that this playbook has nothing left to change on."""
    machine = untuned(name, cpus=cpus, irqs=irqs)
    for unit in without_units:
        del machine[f"usr/lib/systemd/system/{unit}"]
    play(playbook, machine, may_change=True, **environment)
    machine.boot()
    set_priorities(machine)
    play(playbook, machine, may_change=True, **environment)
    return machine


def settled_node(name, *, cpus, irqs):
    """Return a tuned fake machine whose kubelet runs with our drop-in, and has a pod on CPUs of its own."""
    machine = untuned(name, cpus=cpus, irqs=irqs)
    kubelet.install(machine)
    play(TUNE, machine, may_change=True)
    reboot(machine)
    play(TUNE, machine, may_change=True)
    kubelet.start(machine)
    kubelet.run_pod(machine, "rt", 7_000_000, "4-5", exclusive=f"0-3,6-{cpus - 1}")
    play("quietcore.linux.audit", machine)
    return machine


def reboot(machine):
    """Boot a tuned fake machine, and return the cost of its boot-time run."""
    machine.boot()
    set_priorities(machine)
    return cost(*re.search(r"ExecStart=(.*)", machine["etc/systemd/system/quietcore.service"])[1].split())


def set_priorities(machine):
    """Beforehand, since each would start a stand-in for chrt where a real host makes one system call."""
    for cpu in range(4, machine.state["cpus"]):
        machine.add_thread(5_000_000 + 2 * cpu, f"ksoftirqd/{cpu}", cpu, priority=2)
        machine.add_thread(5_000_001 + 2 * cpu, f"rcuc/{cpu}", cpu, priority=3)

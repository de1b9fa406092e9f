"""The benchmarks. A figure's CPU time is that of the whole process tree, so it includes the hosts' side."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from ansible_collections.quietcore.linux.plugins.plugin_utils._report.page import render_page
from fake.machine import FakeMachine
from fake.reports import write_result

from . import growth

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
TARGETS = {
    "speedup_vs_tasks": (15, float("inf")),
    "cost_in_pings": (0, 3),
    "growth_10x_hosts": (0, 11),
    "growth_10x_machine": (0, 11),
    "largest_process_mb": (0, 300),
    "boot_cpu_s": (0, 1),
    "boot_mb": (0, 40),
    "report_time_growth_10x": (0, 12),
    "report_size_growth_10x": (0, 11),
    **{
        f"growth_10x_{name}": (0, 12)
        for name in ("pins_tune", "pins_boot", "sysctls_tune", "sysctls_revert", "domains_revert", "blank_lines")
    },
}


class Cost(NamedTuple):
    cpu: float
    wall: float
    largest_mb: float
    output: str


# A child inherits its parent's peak memory, so a small process stands in between.
METER = """import os, sys
_pid, status, usage = os.wait4(os.spawnvp(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print("\\n", usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(bool(status))"""


def cost(*argv):
    started = time.monotonic()
    done = subprocess.run(
        ["python3", "-ISc", METER, *argv],
        cwd=WORK,
        env=ENVIRONMENT,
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


def play(playbook, machine, hosts=1, may_change=False):
    """A run that changes nothing writes nothing, so all its hosts can share one fake machine."""
    variables = {
        "ansible_connection": "local",
        "ansible_become": False,
        "ansible_python_interpreter": "/usr/bin/python3",
        "rt_fixture_root": str(machine.root),
        "rt_isolated_cpus": "4-N",
    }
    inventory = {"rt_hosts": {"hosts": {f"host{number}": None for number in range(hosts)}, "vars": variables}}
    (WORK / "hosts.json").write_text(json.dumps(inventory))
    spent = cost("ansible-playbook", "-i", "hosts.json", str(playbook))
    if not may_change:
        assert re.findall(r" changed=(\d+) +unreachable=0 +failed=0", spent.output) == ["0"] * hosts, spent.output[
            -3000:
        ]
        print(
            (
                f"{Path(playbook).name:<22} {machine.root.name:<9} {hosts:>3} host(s): "
                f"{spent.cpu:7.2f} CPU-s {spent.wall:7.2f} s {spent.largest_mb:4.0f} MB"
            ),
            flush=True,
        )
    return spent


def settled(name, playbook, cpus, irqs):
    machine = FakeMachine(WORK / name).create(
        cpus=cpus, irqs={number: f"lan{number // 64}-rx-{number % 64}" for number in range(irqs)}, realtime=True
    )
    play(playbook, machine, may_change=True)
    machine.command("reboot")
    play(playbook, machine, may_change=True)
    return machine


def kernel_state(machine):
    state = machine.snapshot("etc", "var", "usr", "boot", "proc/sys/kernel/random")
    return {path: content and content.strip() for path, content in state.items()}


def each_further(playbook, machine, few, many):
    first, second = play(playbook, machine, few), play(playbook, machine, many)
    return (second.cpu - first.cpu) / (many - few), second


def fleet():
    small, classic = settled("small", TUNE, 32, 300), settled("classic", HERE / "baseline.yml", 32, 300)
    unequal = {path for path, _content in kernel_state(small).items() ^ kernel_state(classic).items()}
    assert not unequal, f"the baseline does not reach the same state: {sorted(unequal)[:10]}"
    baseline, _five = each_further(HERE / "baseline.yml", classic, 1, 5)
    ping, _twenty = each_further(HERE / "ping.yml", small, 1, 20)
    ours, twenty = each_further(TUNE, small, 1, 20)
    many, large = play(TUNE, small, 200), settled("large", TUNE, 320, 3000)
    grown = play(TUNE, large, 20)
    large.boot()
    # The priorities are set first, since each would start a stand-in for chrt where a real host makes one system call.
    for cpu in range(4, 320):
        large.add_thread(5_000_000 + 2 * cpu, f"ksoftirqd/{cpu}", cpu, priority=2)
        large.add_thread(5_000_001 + 2 * cpu, f"rcuc/{cpu}", cpu, priority=3)
    boot = cost(*re.search(r"ExecStart=(.*)", large["etc/systemd/system/quietcore.service"])[1].split())
    assert large["proc/irq/2999/smp_affinity_list"] == "0-3"
    return {
        "speedup_vs_tasks": baseline / ours,
        "cost_in_pings": ours / ping,
        "growth_10x_hosts": many.cpu / twenty.cpu,
        "growth_10x_hosts_wall": many.wall / twenty.wall,
        "growth_10x_machine": grown.cpu / twenty.cpu,
        "largest_process_mb": max(many.largest_mb, grown.largest_mb),
        "boot_cpu_s": boot.cpu,
        "boot_mb": boot.largest_mb,
        "tune_cpu_s_per_host": ours,
        "baseline_cpu_s_per_host": baseline,
        "ping_cpu_s_per_host": ping,
    }


def report(hosts):
    folder = WORK / f"report{hosts}"
    for number in range(hosts):
        write_result(folder, f"host{number}", 20 + number % 60)

    def once():
        started = time.process_time()
        size = len(render_page(folder, {f"host{number}": "" for number in range(hosts)}).encode())
        return time.process_time() - started, size

    seconds, size = min(once() for _attempt in range(3))
    print(f"report.html for {hosts:>3} hosts: {seconds:.2f} CPU-s, {size / 2**20:.2f} MB", flush=True)
    return seconds, size


def reports():
    (few_seconds, few_bytes), (seconds, size) = report(50), report(500)
    return {"report_time_growth_10x": seconds / few_seconds, "report_size_growth_10x": size / few_bytes}


def main():
    figures = {name: round(value, 2) for name, value in {**fleet(), **reports(), **growth.ratios()}.items()}
    missed = [name for name, (low, high) in TARGETS.items() if not low <= figures[name] <= high]
    print(json.dumps({**figures, "missed": missed}))
    shutil.rmtree(WORK)
    sys.exit(bool(missed))


main()

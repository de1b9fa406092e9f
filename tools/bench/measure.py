"""The benchmarks, and their limits."""

import json
import shutil
import sys
from statistics import median

from ansible_collections.quietcore.linux.plugins.plugin_utils._report.page import render_page
from fake.reports import write_result
from releases.history import unpack_release

from . import growth, playbooks
from .costs import HERE, SSH, TUNE, WORK, each_further, play, reboot, settled, settled_node

# 1.0.0 cannot mask a unit in a fake machine, and no boot-time run looks at one.
LARGE = {"cpus": 320, "irqs": 3000, "without_units": ["swap.target"]}
TARGETS = {
    "speedup_vs_tasks": (30, float("inf")),
    **dict.fromkeys(("cost_in_pings", "audit_cost_in_pings", "ssh_cost_in_pings", "node_cost_in_pings"), (0, 1.25)),
    "assess_cost_in_pings": (0, 1.5),
    "assess_growth_10x_hosts": (0, 12),
    **{f"growth_10x_{what}_{size}": (0, 12) for what in ("assess", "page") for size in ("cpus", "irqs")},
    "growth_10x_page_hosts": (0, 12),
    "ssh_growth_10x_hosts": (0, 11),
    "growth_10x_hosts": (0, 11),
    "growth_10x_machine": (0, 11),
    "largest_process_mb": (0, 300),
    # The goal is 0.5. docs/performance.md says how far the ratio moves between runs.
    "boot_cpu_vs_1_0_0": (0, 0.55),
    "boot_mb": (0, 40),
    "report_time_growth_10x": (0, 12),
    "report_size_growth_10x": (0, 11),
    "growth_10x_exported_script": (0, 12),
    "growth_10x_trace": (0, 12),
    **{
        f"growth_10x_{name}": (0, 12)
        for name in ("pins_tune", "pins_boot", "sysctls_tune", "sysctls_revert", "domains_revert", "blank_lines")
    },
}


def kernel_state(machine):
    state = machine.snapshot("etc", "var", "usr", "boot", "proc/sys/kernel/random")
    return {path: content and content.strip() for path, content in state.items()}


def fleet():
    small = settled("small", TUNE, cpus=32, irqs=300)
    classic = settled("classic", HERE / "baseline.yml", cpus=32, irqs=300)
    unequal = {path for path, _content in kernel_state(small).items() ^ kernel_state(classic).items()}
    assert not unequal, f"the baseline does not reach the same state: {sorted(unequal)[:10]}"
    plays = [(HERE / "ping.yml", small, 1, 40), ("quietcore.linux.audit", small, 1, 40), (TUNE, small, 1, 40)]
    plays += [(HERE / "baseline.yml", classic, 1, 3), (TUNE, settled_node("node", cpus=32, irqs=300), 1, 40)]
    # One run moves by more than a ping and a tune differ, so the plays take turns, and each counts its median.
    rounds = [[each_further(*one)[0] for one in plays] for _round in range(3)]
    ping, audit, ours, baseline, node = map(median, zip(*rounds, strict=True))
    assess = playbooks.assess(ping)
    _slope, twenty, many = each_further(TUNE, small, 20, 200)
    # Ansible's own cost for a host grows with the inventory, so both sides of a ratio get the same hosts.
    ssh_ping, *_runs = each_further(HERE / "ping.yml", small, 20, 200, SSH)
    ssh, ssh_twenty, ssh_many = each_further(TUNE, small, 20, 200, SSH)
    large = settled("large", TUNE, **LARGE)
    grown = play(TUNE, large, 20)
    return {
        "speedup_vs_tasks": baseline / ours,
        "cost_in_pings": ours / ping,
        "node_cost_in_pings": node / ping,
        "audit_cost_in_pings": audit / ping,
        "ssh_cost_in_pings": ssh / ssh_ping,
        "growth_10x_hosts": many.cpu / twenty.cpu,
        "growth_10x_hosts_wall": many.wall / twenty.wall,
        "ssh_growth_10x_hosts": ssh_many.cpu / ssh_twenty.cpu,
        "growth_10x_machine": grown.cpu / twenty.cpu,
        "largest_process_mb": max(many.largest_mb, grown.largest_mb),
        "tune_cpu_s_per_host": ours,
        "baseline_cpu_s_per_host": baseline,
        "ping_cpu_s_per_host": ping,
        **boots(large),
        **assess,
        **playbooks.table(ping),
    }


def boot_run(machine):
    spent = reboot(machine)
    assert machine["proc/irq/2999/smp_affinity_list"] == "0-3"
    return spent


def boots(large):
    """Beside the first release's, in turns, so that a slow minute hits both."""
    old = settled("old", TUNE, **LARGE, ANSIBLE_COLLECTIONS_PATH=str(unpack_release("1.0.0", WORK / "first")))
    pairs = [(boot_run(large), boot_run(old)) for _attempt in range(9)]
    return {
        "boot_cpu_s": median(now.cpu for now, _before in pairs),
        "boot_cpu_vs_1_0_0": median(now.cpu / before.cpu for now, before in pairs),
        "boot_mb": max(now.largest_mb for now, _before in pairs),
    }


def report(hosts):
    folder = WORK / f"report{hosts}"
    for number in range(hosts):
        write_result(folder, f"host{number}", 20 + number % 60)

    faults = {f"host{number}": "" for number in range(hosts)}
    size = len(render_page(folder, faults).encode())
    seconds = min(growth.seconds(lambda: render_page(folder, faults)) for _attempt in range(growth.ATTEMPTS))
    print(f"report.html for {hosts:>3} hosts: {seconds:.2f} CPU-s, {size / 2**20:.2f} MB", flush=True)
    return seconds, size


def reports():
    (few_seconds, few_bytes), (seconds, size) = report(50), report(500)
    return {"report_time_growth_10x": seconds / few_seconds, "report_size_growth_10x": size / few_bytes}


def main():
    figures = {name: round(value, 2) for name, value in {**fleet(), **reports(), **growth.ratios()}.items()}
    playbooks.print_assess_rows(figures)
    missed = [name for name, (low, high) in TARGETS.items() if not low <= figures[name] <= high]
    print(json.dumps({**figures, "missed": missed}))
    shutil.rmtree(WORK)
    sys.exit(bool(missed))


main()

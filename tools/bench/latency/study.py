"""`make bench-settings`: what each default buys. One at a time is left out of `standard`, or another is added.

The collection tunes the machine, and its `verify` gives the commands. They are then run by hand, which is far quicker.
Arguments choose rows by their titles, as in `python -m bench.latency.study "without tsc" "without psi"`.
"""

import json
import shlex
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from lab import counted, vms
from lab.places import RUN, say

from . import machine, paths
from .figures import summarise, thread_of
from .setups import SETUPS

NAME = "latency-study"
GRUB = "/boot/grub/grub.cfg"
LEFT_OUT = ("nohz_full", "isolcpus", "irqaffinity", "skew_tick", "psi", "mce", "tsc")
ADDED = ("rcu_nocb_poll", "rcutree.kthread_prio=11", "rcupdate.rcu_normal_after_boot=0")
# Each is an edit of the kernel's command line.
BOOTS = {
    **{f"without {name}": rf"s/ {name}=[^ ]*//" for name in LEFT_OUT},
    "without nohz_full and rcu_nocbs": r"s/ (nohz_full|rcu_nocbs)=[^ ]*//g",
    **{f"with {argument}": f"s/ isolcpus=/ {argument}&/" for argument in ADDED},
}
# Each undoes a run-time setting, until the boot-time run has set it again.
KNOBS = {
    "standard": "true",
    "standard again": "true",
    "with lockup detectors": "sysctl -q kernel.watchdog=1",
    "with RT throttling": "sysctl -q kernel.sched_rt_runtime_us=950000",
    "with timer migration": "sysctl -q kernel.timer_migration=1",
    "with vm.stat_interval=1": "sysctl -q vm.stat_interval=1",
    "with workqueues everywhere": "cd /sys/devices/virtual/workqueue; echo 3 | tee cpumask writeback/cpumask",
    "with the kernel's thread priorities": "pgrep '^(ktimers/1|rcuc/1|irq_work/1|rcub/)' | xargs -n1 chrt -f -p 1; "
    "chrt -o -p 0 $(pgrep ksoftirqd/1)",
}


def by_hand(runs, first):
    """A script that prints a line of JSON for each run."""
    # A load that is killed leaves a folder behind, whose name the same load can want again after a reboot.
    lines = [f"({first}) > /dev/null", "cd $(mktemp -d -p /var/tmp)"]
    for run in runs:
        tool = [word for word in run["command"] if not word.startswith("--json")]
        lines += [
            f"setsid taskset -c 0 {shlex.join(run['load'])} > /dev/null 2>&1 & load=$!",
            f"taskset -c 0-1 setsid -w {shlex.join(tool)} --json=/run/result > /dev/null",
            "kill -9 -$load; tr -d ' \\n' < /run/result; echo",
        ]
    return "\n".join(lines)


def measure(name, title, runs, first="true", then="true"):
    printed = vms.sh(name, f"{by_hand(runs, first)}\n{then}")
    threads = [thread_of(json.loads(line)) for line in printed.splitlines()]
    assert len(threads) == len(runs)
    say(f"{title}: {(figures := summarise([{'threads': threads}]))}")
    return figures


def trace(name, runs):
    """Straight after a boot, which is when the maxima come. Tracing makes every path a little longer."""
    printed = vms.sh(name, f"{by_hand(runs[:1], paths.START)}\n{paths.STOP}")
    (RUN / f"{name}.trace").write_text(printed)
    say(f"traced: {json.dumps(paths.longest(printed))}")


def chain(name, runs, knobs, boots):
    """Each boot ends by preparing the next."""

    def prepare(title):
        return f"sed -E {shlex.quote(BOOTS[title])} /root/grub > {GRUB}; ! cmp -s /root/grub {GRUB} || exit 1; sync"

    results = {}
    with counted.running(name):
        if name == NAME:
            trace(name, runs)
        for title in knobs:
            results[title] = measure(name, title, runs, KNOBS[title], "systemctl start quietcore.service")
        vms.sh(name, f"cp {GRUB} /root/grub; {prepare(boots[0]) if boots else ''}")
    for title, following in pairwise([*boots, None]):
        with counted.running(name):
            results[title] = measure(name, title, runs, then=prepare(following) if following else "true")
    return results


def main(only):
    knobs, boots = ([title for title in titles if title in only or not only] for titles in (KNOBS, BOOTS))
    names, standard = (NAME, f"{NAME}2"), SETUPS["standard"]
    try:
        with machine.prepared(NAME, standard), ThreadPoolExecutor(len(names)) as pool:
            shutil.copy(RUN / f"{NAME}.qcow2", RUN / f"{names[1]}.qcow2")
            runs = machine.measure(NAME, standard, seed=1)["standard"]
            say(f"by verify: {summarise(runs)}")
            shares = ((name, runs, knobs[half::2], boots[half::2]) for half, name in enumerate(names))
            results = {
                title: one for part in pool.map(lambda share: chain(*share), shares) for title, one in part.items()
            }
    finally:
        vms.destroy(names[1])
    print("| Counted µs | Mean | 99% | 99.9% | Maximum |\n|---|---|---|---|---|")
    for title in (*knobs, *boots):
        print(f"| {title} | {' | '.join(str(results[title][name]) for name in ('mean', 'p99', 'p99.9', 'max'))} |")
    print(counted.CAVEAT)
    print(json.dumps(results))


if __name__ == "__main__":
    main(sys.argv[1:])

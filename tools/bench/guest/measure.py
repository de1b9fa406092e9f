"""Latency in a running guest, and the exits of its real-time vCPU, beside a load on each side."""

import json
import re
import shlex
import subprocess
from collections import Counter
from contextlib import contextmanager

from lab import vms

from ..latency.figures import thread_of
from ..latency.instructions import cyclictest, start

# Longer than any usual wake-up, and prime, so that the wake-ups meet every phase of the tick.
INTERVAL_US = 997
SAMPLES = 3400
HISTOGRAM_END = 20_000
# Two of `verify`'s loads, each on CPU 0: one that switches tasks, and one that faults pages in.
HYPERVISOR_LOAD = "hackbench --groups 1 --loops 2000000000"
GUEST_LOAD = "stress-ng --vm 2 --vm-bytes 20%"
CYCLICTEST = cyclictest(INTERVAL_US)
WORKLOADS = {
    # Two brief tasks first start the tick, as kernel workers do now and then.
    "idle": """sh -c 'taskset -c 1 sh -c ": & :"; exec sleep infinity'""",
    "periodic": CYCLICTEST,
    "polling": "chrt --fifo 1 taskset -c 1 sh -c 'while :; do :; done'",
}
# Counted seconds. The shortest period of a known nuisance is one second.
EXITS_SECONDS = {"idle": 3, "periodic": 1, "polling": 3}
_WATCH_EXITS = """cd /sys/kernel/tracing; echo 0 > tracing_on; echo mono > trace_clock
vcpu=$(grep -lx 'CPU 1/KVM' /proc/$(cat /run/libvirt/qemu/guest.pid)/task/*/comm | cut -d/ -f5)
for event in kvm_exit kvm_msr; do echo "common_pid == $vcpu" > events/kvm/$event/filter; done
echo kvm:kvm_exit kvm:kvm_msr > set_event"""
_COUNT_EXITS = """cd /sys/kernel/tracing; echo > trace; sleep 0.3
echo 1 > tracing_on; echo start > trace_marker; sleep {seconds}; echo end > trace_marker; echo 0 > tracing_on
cat trace"""
_MSRS = {"3b": "TSC_ADJUST", "6e0": "TSC deadline", "80b": "end of interrupt", "830": "IPI", "832": "timer mode"}


@contextmanager
def loads(name):
    """Keep a load running on a hypervisor and in its guest. A load that has not lasted fails at the end."""
    guest = f"{name}-guest"
    in_guest = start(guest, GUEST_LOAD)
    # As a unit, its 40 tasks have one share of the CPU together, and do not starve the commands that measure.
    vms.sh(name, f"systemd-run --unit=load --property=CPUWeight=100 taskset -c 0 {HYPERVISOR_LOAD}")
    yield
    vms.sh(name, "systemctl is-active load; systemctl kill --signal=KILL load")
    vms.sh(guest, f"kill -9 -{in_guest}")


def latency(name, monitor):
    """Return one run of cyclictest in the guest. The metronome is quick, which is dear, only while it runs."""
    tool = f"taskset -c 0-1 {CYCLICTEST} --loops={SAMPLES} --histogram={HISTOGRAM_END} --json=/run/result"
    script = f"echo ready; read -r _; chrt --fifo 1 {tool} > /dev/null; echo done; cat /run/result"
    argv = ["ssh", "-F", vms.SSH_CONFIG, f"{name}-guest", f"sudo sh -ec {shlex.quote(script)}"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as shell:
        assert shell.stdout.readline() == "ready\n"
        monitor.set_turns("quick")
        print(file=shell.stdin, flush=True)
        assert shell.stdout.readline() == "done\n"
        monitor.set_turns("slow")
        return {"threads": [thread_of(json.load(shell.stdout))]}


def exits_in(trace):
    """Return the seconds between a trace's two marks, and the exits in them by reason, with each MSR by itself."""
    kept, written = re.search(r"entries-in-buffer/entries-written: (\d+)/(\d+)", trace).groups()
    assert kept == written, "the trace has lost events"
    start_mark, end_mark = re.finditer(r"([\d.]+): tracing_mark_write: ", trace)
    reasons = []
    between = trace[start_mark.end() : end_mark.start()]
    for reason, access, number in re.findall(r"kvm_exit: vcpu \d+ reason (\S+)|kvm_msr: msr_(\w+) (\w+)", between):
        if reason:
            reasons.append(reason)
        elif reasons[-1:] == ["msr"]:
            reasons[-1] = f"{access} {_MSRS.get(number, f'MSR 0x{number}')}"
    seconds = float(end_mark[1]) - float(start_mark[1])
    return {"seconds": round(seconds, 4), "by_reason": dict(Counter(reasons).most_common())}


def exits(name):
    """Return the real-time vCPU's exits under each workload. Tracing makes exits longer, so latency comes first."""
    guest, counted = f"{name}-guest", {}
    vms.sh(name, _WATCH_EXITS)
    for title, command in WORKLOADS.items():
        group = start(guest, command)
        counted[title] = exits_in(vms.sh(name, _COUNT_EXITS.format(seconds=EXITS_SECONDS[title])))
        # A workload that has not lasted fails here.
        vms.sh(guest, f"kill -9 -{group}")
    vms.sh(name, "echo > /sys/kernel/tracing/set_event")
    return counted

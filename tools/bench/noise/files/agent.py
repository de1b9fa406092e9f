"""Runs in the VM, on a connection that stays open, so that counting needs no login. It uses none of the collection.

Each line that it reads is a JSON list of a function's name and its arguments, and it answers with one line.
"""

import json
import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

CPUS = {"poller": 2, "periodic": 3, "vcpu": 4}
TRACE = Path("/sys/kernel/tracing/instances/noise")
CAUSES = TRACE.with_name("causes")
# Linux 6.1 has no event that says what an IPI asked for, so the usual errands get a probe each.
ERRANDS = [
    "do_sync_core",
    "do_kernel_range_flush",
    "do_flush_tlb_all",
    "do_nothing",
    "__cpa_flush_tlb",
    "__cpa_flush_all",
    "invalidate_bh_lru",
    "hardware_enable_nolock",
    "hardware_disable_nolock",
    "retrigger_next_event",
    "rcu_exp_handler",
    "ipi_mb",
    "trigger_rx_softirq",
    "nohz_full_kick_func",
    "rcu_iw_handler",
    "rcu_preempt_deferred_qs_handler",
    "rto_push_irq_work_func",
    "wake_up_klogd_work_func",
]
LOOK_SECONDS, MOST_SECONDS = 8, 200
threads = {}


def run(script):
    """The output goes to a file, since a command that hangs in the kernel would keep a pipe open."""
    with open("/run/noise.out", "w") as output:
        command = subprocess.Popen(["sh", "-ec", script], stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    hung, before, deadline = [], set(), time.monotonic() + MOST_SECONDS
    while command.poll() is None:
        try:
            command.wait(LOOK_SECONDS)
        except subprocess.TimeoutExpired:
            now = waiting()
            if stuck := {thread for thread, _switches in before & now}:
                hung += [Path(f"{thread}/stack").read_text().split()[1:16:2] for thread in stuck]
            elif time.monotonic() > deadline:
                hung.append([f"no end after {MOST_SECONDS} s"])
            if hung:
                with_probes_stopped(command.wait)
            before = now
    return {"status": command.returncode, "hung": hung, "output": Path("/run/noise.out").read_text().strip()}


def waiting():
    """While a probe's CPU has a kworker ready: each thread that waits for one, and how often it has slept."""
    found, starved = set(), False
    for thread in Path("/proc").glob("[0-9]*/task/*"):
        with suppress(OSError):
            stat = (thread / "stat").read_text()
            starved |= bool(re.search(r"\(kworker/[2-4]:.*\) R ", stat))
            if ") D " in stat and "flush_work" in (thread / "stack").read_text():
                found.add((thread, (thread / "status").read_text().partition("voluntary")[2]))
    return found if starved else set()


def with_probes_stopped(wait):
    for thread in threads.values():
        os.kill(thread, signal.SIGSTOP)
    wait()
    for thread in threads.values():
        os.kill(thread, signal.SIGCONT)


def find():
    for name in ("poller", "periodic"):
        threads[name] = int(run(f"systemctl show -P MainPID {name}")["output"])
    tasks = Path(f"/proc/{Path('/run/libvirt/qemu/busy.pid').read_text()}/task").iterdir()
    threads["vcpu"] = next(int(task.name) for task in tasks if (task / "comm").read_text() == "CPU 0/KVM\n")


def trace_timers(instance, cpus):
    """Has the kernel record each timer that fires on those CPUs, except those that wake a sleeper."""
    own = re.search(r"^(\w+) t hrtimer_wakeup$", Path("/proc/kallsyms").read_text(), re.MULTILINE)[1]
    instance.mkdir(exist_ok=True)
    (instance / "tracing_cpumask").write_text(f"{sum(1 << cpu for cpu in cpus):x}")
    (instance / "events/timer/hrtimer_expire_entry/filter").write_text(f"function != 0x{own}")
    (instance / "events/timer/hrtimer_expire_entry/enable").write_text("1")


def start_tracing():
    trace_timers(TRACE, [CPUS["periodic"]])
    trace_timers(CAUSES, CPUS.values())
    (CAUSES / "buffer_size_kb").write_text("32")
    (CAUSES / "events/sched/sched_wakeup/filter").write_text('comm != "python3"')
    (CAUSES / "events/timer/tick_stop/filter").write_text("success == 0")
    with open(os.open(TRACE.parents[1] / "kprobe_events", os.O_WRONLY), "wb", buffering=0) as probes:
        for name in ERRANDS:
            with suppress(FileNotFoundError):
                probes.write(f"p:errand/{name} {name}\n".encode())
    for event in ("errand", "timer/tick_stop", "sched/sched_wakeup", "workqueue/workqueue_execute_start"):
        (CAUSES / "events" / event / "enable").write_text("1")


def causes():
    """What the kernel has done on the probes' CPUs since the last call, up to the last thousand events of each."""
    pattern = r"\[0*(\d+)\].*?\d: (\w+):(?:.*?(?:function|comm|dependency)[= ](\S+))?"
    found = Counter(" ".join(filter(None, one)) for one in re.findall(pattern, (CAUSES / "trace").read_text()))
    (CAUSES / "trace").write_text("")
    return dict(found)


def counts():
    """Probe → source → count. A device's source is its IRQ's number."""
    rows = [line.split() for line in Path("/proc/interrupts").read_text().splitlines()[1:]]
    found = {
        name: {row[0].rstrip(":"): int(row[1 + cpu]) for row in rows if len(row) > 6} for name, cpu in CPUS.items()
    }
    stats = (TRACE / f"per_cpu/cpu{CPUS['periodic']}/stats").read_text()
    found["periodic"]["LOC"] = sum(map(int, re.findall(r"^(?:entries|overrun): (\d+)", stats, re.MULTILINE)))
    for name, thread in threads.items():
        found[name]["pre-empted"] = int(
            Path(f"/proc/{thread}/status").read_text().rpartition("switches:")[2].split()[0]
        )
    return found


def repin():
    """Names the probes that had lost their CPU."""
    lost = [name for name, thread in threads.items() if os.sched_getaffinity(thread) != {CPUS[name]}]
    for name in lost:
        os.sched_setaffinity(threads[name], {CPUS[name]})
    return lost


os.sched_setaffinity(0, {0, 1})
for line in sys.stdin:
    function, *arguments = json.loads(line)
    print(json.dumps(globals()[function](*arguments)), flush=True)

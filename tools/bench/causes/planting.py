"""Plant a fault in the lab's machine or its guest, and take it out again."""

import os
import signal
import threading
import time
from contextlib import ExitStack, contextmanager

from lab import vms

from .faults import ISOLATED
from .machine import DISTURB, GUEST, GUEST_CPU, HOST

NEED_MODULE = ("irq", "ipi", "irqs-off", "preempt-off", "softirq", "both")
FAIR_SERVER = "/sys/kernel/debug/sched/fair_server"


@contextmanager
def _between(host, before, after):
    vms.sh(host, before)
    try:
        yield
    finally:
        vms.sh(host, after)


def _disturbing(host, way, name, cpu, drawn):
    """Return a context in which files/disturb.py runs in a unit."""
    unit, ready = f"{name}-main", f"/run/disturbing-{name}"
    command = f"python3 -IS {DISTURB} {way} {name} {cpu} {drawn.us} {drawn.period_us}"
    start = f"""systemd-run --quiet --collect --unit={unit} {command}
    until [ -e {ready} ]; do sleep 1; systemctl is-active {unit}; done"""
    # The stop fails if the fault has ended by itself.
    return _between(host, start, f"systemctl is-active {unit}; systemctl stop {unit}; rm {ready}")


def _throttled(drawn):
    """Return a context in which real-time threads lose their CPU for a part of each period."""
    if vms.sh(HOST, f"test -d {FAIR_SERVER} || echo absent"):
        limit = "sysctl kernel.sched_rt_period_us={} kernel.sched_rt_runtime_us={}"
        restore = "sysctl kernel.sched_rt_runtime_us=950000 kernel.sched_rt_period_us=1000000"
        return _between(HOST, limit.format(drawn.period_us, drawn.period_us - drawn.us), restore)
    # On an isolated CPU the kernel can refuse to lower the share, so the runtime grows first, and it is not put back.
    # No other fault starves a normal thread for long enough to start the server.
    share = f"echo {drawn.us * 1000} > runtime; echo {drawn.period_us * 1000} > period"
    return _between(HOST, f"cd {FAIR_SERVER}/cpu{drawn.cpu}; {share}", "true")


@contextmanager
def _stopped_now_and_then(drawn):
    pid, done = vms.process_id(HOST), threading.Event()

    def keep_stopping():
        while not done.wait((drawn.period_us - drawn.us) / 1e6):
            os.kill(pid, signal.SIGSTOP)
            time.sleep(drawn.us / 1e6)
            os.kill(pid, signal.SIGCONT)

    thread = threading.Thread(target=keep_stopping)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextmanager
def planted(drawn):
    fault = drawn.fault
    with ExitStack() as stack:
        if fault.stage == "guest":
            (other,) = set(ISOLATED) - {drawn.cpu}
            vms.sh(HOST, f"virsh 'vcpupin guest {GUEST_CPU} {drawn.cpu}; vcpupin guest 0 {other}'")
        if fault.way in NEED_MODULE:
            load = f"modprobe lab_fault name={drawn.device} cpu={drawn.cpu} us={drawn.module_us}"
            stack.enter_context(_between(HOST, f"modprobe -r lab_fault; {load}", "modprobe -r lab_fault"))
        if fault.way == "stop":
            stack.enter_context(_stopped_now_and_then(drawn))
        elif fault.way == "throttling":
            stack.enter_context(_throttled(drawn))
            # The fair server only runs for a normal thread that waits.
            stack.enter_context(_disturbing(HOST, "batch", drawn.device, drawn.cpu, drawn))
            stack.enter_context(_disturbing(HOST, "poller", drawn.name, drawn.cpu, drawn))
        elif fault.stage == "guest" and fault.kind != "hypervisor":
            stack.enter_context(_disturbing(GUEST, fault.way, drawn.name, GUEST_CPU, drawn))
        elif fault.kind:
            stack.enter_context(_disturbing(HOST, fault.way, drawn.name, drawn.cpu, drawn))
        yield

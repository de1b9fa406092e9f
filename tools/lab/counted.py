"""Machines whose clock counts instructions, so that latency is the length of the kernel's paths.

The vCPUs take turns, and a metronome ends each turn. A quick one is dear, so the guest's cyclictest asks for it
over a serial line, and waits for the answer.
"""

import shlex
import socket
import threading
from contextlib import contextmanager

from . import vms
from .places import RUN
from .qemu import EMULATED_CPU, emulator

CAVEAT = "These are counted instructions, with no caches, SMIs or idle states, and not hardware latency."
# The length of a turn, in counted microseconds. Both are prime, so that they keep no step with the tool's interval.
TURNS = {"quick": 7, "slow": 199}
# Stands before the real tool on the PATH. A session's leader must not open the line, which its end would hang up.
QUICKEN = """#!/bin/bash
if [[ $* = *--duration=* ]]; then
    # The load gets going, and does not hold up the tool's start.
    chrt --fifo --pid 1 $$
    sleep 1
    (exec <> /dev/ttyS1 >&0; stty -echo; echo quick; read -r)
    # That pipe closes when the tool ends. Its reader must outlive the tool's process group.
    exec 9> >(exec setsid taskset -c 0 sh -c 'read -r _; echo slow > /dev/ttyS1' > /dev/null 2>&1)
fi
exec /usr/bin/cyclictest "$@"
"""
READY = f"""systemctl is-system-running --wait || true
printf %s {shlex.quote(QUICKEN)} > /usr/local/bin/cyclictest
chmod +x /usr/local/bin/cyclictest
"""


def platform(stem, seed):
    return [
        *[*emulator(), "-M", "q35,sata=off", "-cpu", EMULATED_CPU],
        # Each instruction takes 4 ns, and an idle machine skips ahead.
        *["-accel", "tcg,thread=single", "-icount", "shift=2,sleep=off", "-rtc", "clock=vm", "-seed", seed],
        *["-netdev", "hubport,id=beat,hubid=9"],
        *["-object", f"filter-buffer,id=metronome,netdev=beat,interval={TURNS['slow']}"],
        *["-monitor", f"unix:{stem}.monitor,server=on,wait=off"],
        *["-chardev", f"socket,id=wishes,path={stem}.wishes,server=on,wait=off"],
        *["-device", "isa-serial,chardev=wishes,index=1"],
    ]


def _connect(path):
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(str(path))
        return link.makefile("rw", encoding="utf-8")


class Monitor:
    """QEMU's monitor, which takes one client for all threads."""

    def __init__(self, path):
        self._link, self._lock = _connect(path), threading.Lock()

    def order(self, *commands):
        with self._lock:
            # The last command's answer shows that the others are done.
            print(*commands, "info status", sep="\n", file=self._link, flush=True)
            answer = next(line for line in self._link if line.startswith(("VM status", "Error")))
            assert answer.startswith("VM status"), answer

    def set_turns(self, pace):
        self.order(f"qom-set /objects/metronome interval {TURNS[pace]}")


def _keep_time(wishes, monitor):
    with wishes:
        for wish in filter(TURNS.__contains__, map(str.strip, wishes)):
            monitor.set_turns(wish)
            if wish == "quick":
                print(file=wishes, flush=True)


@contextmanager
def running(name, seed=1, proof="", keeps_writes=True):
    """Boot a machine whose disk is there, and yield its monitor.

    The seed is that of its randomness, and the proof a script that must pass.
    """
    stem = RUN / name
    try:
        vms.power_on(name, platform(stem, seed) + ([] if keeps_writes else ["-snapshot"]))
        wishes, monitor = _connect(f"{stem}.wishes"), Monitor(f"{stem}.monitor")
        threading.Thread(target=_keep_time, args=(wishes, monitor), daemon=True).start()
        vms.wait_for_ssh(name)
        vms.sh(name, READY + proof)
        yield monitor
    finally:
        vms.cut_power(name)

"""The emulator and the CPU that the lab's PCs get."""

import fcntl
import os
import re
import subprocess
from pathlib import Path

from .places import CACHE, SUDO, run, say

# KVM on an RT kernel insists on a constant TSC, which the emulator only offers when forced.
EMULATED_CPU = "qemu64,+svm,+npt,+invtsc,x-force-features=on"
# In helper_vmrun, the store to exception_index, and what follows it up to the call of do_interrupt_x86_hardirq.
_STALE_STORE = re.compile(
    rb"\x89\xb3..\xff\xff(?=\xc7\x83.{4}\0{4}\x48\xc7\x83.{4}\xff{4}\xf6\x05.{5}\x0f\x85.{4}\xba\x01\0{3})", re.DOTALL
)


def _inject_interrupts_once(program):
    """QEMU 10 delivers a nested guest's interrupt, but also leaves its number behind as a pending exception.

    If the vCPU's turn ends before its next exception, it comes again, even inside its own handler, and the guest
    hangs or resets. The store has no other use, so in our own copy it becomes a no-op.
    """
    code, count = _STALE_STORE.subn(b"\x90" * 6, program.read_bytes())
    if count == 1:
        run(*SUDO, "tee", program, input=code, stdout=subprocess.DEVNULL)
    else:
        say("this build of QEMU is not the expected one, so nested guests may hang: see tools/lab/qemu.py")


def emulator():
    """Debian 13's QEMU 10, unpacked into the cache.

    Debian 12's 7.2 can hang when a kernel patches its own code, and under -icount it never starts a second vCPU.
    """
    root = CACHE / "qemu-10-patched"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "qemu-10.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.exists():
            say("unpacking QEMU 10, once")
            partial = root.with_suffix(".partial")
            run(*SUDO, "rm", "-rf", partial)
            unpack = ["mmdebstrap", "--quiet", "--mode=root", "--variant=extract", "--include=qemu-system-x86"]
            run(*SUDO, *unpack, "trixie", partial, stdin=subprocess.DEVNULL)
            _inject_interrupts_once(partial / "usr/bin/qemu-system-x86_64")
            run(*SUDO, "mv", partial, root)
    libraries = root / "usr/lib/x86_64-linux-gnu"
    return [
        *["env", f"QEMU_MODULE_DIR={libraries}/qemu", libraries / "ld-linux-x86-64.so.2", "--library-path", libraries],
        *[root / "usr/bin/qemu-system-x86_64", "-L", root / "usr/share/qemu", "-L", root / "usr/share/seabios"],
    ]


def accelerator(threads="multi", features=""):
    """KVM where the CPU has it and we may use it, else emulation that can itself run KVM guests."""
    if re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text()) and os.access("/dev/kvm", os.R_OK | os.W_OK):
        return ["-accel", "kvm", "-cpu", "host,+invtsc"]
    return ["-accel", f"tcg,thread={threads}", "-cpu", EMULATED_CPU + features]


def x2apic(translates):
    """Return the options that give a PC an x2APIC, and an IOMMU that remaps interrupts and perhaps translates DMA.

    The emulator can lose a CPU's end-of-interrupt write, and that CPU then never gets a timer interrupt again.
    An x2APIC needs no such write to memory, but Linux uses one only with an IOMMU.
    """
    dma = "caching-mode=on" if translates else "dma-translation=off"
    return [
        *["-M", "kernel-irqchip=split", "-global", "x86_64-cpu.x2apic=on"],
        *["-device", f"intel-iommu,intremap=on,eim=on,{dma}"],
    ]

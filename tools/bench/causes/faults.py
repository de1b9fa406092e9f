"""The faults, and how each one is drawn from a seed."""

import random
from dataclasses import dataclass

# Far above the stalls of the emulator itself, which last some tens of milliseconds.
LIMIT_US = 150_000
ISOLATED = (1, 2)


@dataclass(frozen=True)
class Fault:
    title: str
    # The kind of cause that is right, or None where nothing is planted.
    kind: str | None
    # An argument of files/disturb.py, or else a way that planting.py knows.
    way: str
    # What is measured: the machine on its "rt" or its "ordinary" kernel, or its "guest".
    stage: str = "rt"


# In the order that needs the fewest boots.
FAULTS = {
    "quiet": Fault("Nothing: the control", None, "nothing"),
    "thread": Fault("A lasting thread", "thread", "thread"),
    "brief": Fault("A brief process, in a unit that ends with it", "thread", "brief"),
    "irq": Fault("A device's interrupt", "irq", "irq"),
    "ipi": Fault("Calls from another CPU", "ipi", "ipi"),
    "irqs-off": Fault("A kernel section with interrupts off", "kernel", "irqs-off"),
    "preempt-off": Fault("A kernel section with pre-emption off", "kernel", "preempt-off"),
    "throttling": Fault("RT throttling, or the fair server", "throttling", "throttling"),
    "stopped": Fault("The machine is stopped from outside", "stall", "stop"),
    "two": Fault("A thread and an interrupt in one spike", "thread", "both"),
    "vcpu": Fault("A vCPU is pre-empted on its hypervisor", "hypervisor", "thread", "guest"),
    "guest-thread": Fault("A thread inside the guest", "thread", "thread", "guest"),
    "ordinary": Fault("The ordinary kernel under a load of long system calls", "kernel", "system-call", "ordinary"),
    "softirq": Fault("A softirq on the ordinary kernel", "softirq", "softirq", "ordinary"),
}


@dataclass(frozen=True)
class Drawn:
    label: str
    fault: Fault
    # Of the process, and of the device's interrupt.
    name: str
    device: str
    cpu: int
    us: int
    # How long the kernel module holds the CPU. It differs from `us` only where both are in one spike.
    module_us: int
    period_us: int


def draw(label, seed):
    """Return a fault with its names, CPU, length and period, which do not depend on the other faults of the run."""
    chance, fault = random.Random(f"{seed} {label}"), FAULTS[label]
    name, device = ("".join(chance.choice("bdfgklmnprstvz") + chance.choice("aeiou") for _ in range(4)) for _ in "12")
    us = module_us = chance.randrange(250, 451) * 1000
    if fault.way == "both":
        us, module_us = chance.sample([us, us // 2], 2)
    return Drawn(
        label, fault, name, device, chance.choice(ISOLATED), us, module_us, chance.randrange(1300, 2001) * 1000
    )

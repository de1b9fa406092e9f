"""Every kind of setting, by the name that plans use."""

from __future__ import annotations

from collections.abc import Callable

from .boot_arguments import BootArguments
from .effect import Clocksource, Effect, FairServer
from .file import File, Program
from .hugepages import HugePages
from .idle import IdleLatency
from .irq import Irq
from .irq_thread import IrqThread
from .irqbalance import Irqbalance, IrqbalanceExemptions
from .ksm import Ksm
from .model import Context, Kind, Record, Setting
from .module_option import ModuleOption
from .packages import Packages
from .rt_kernel import RtKernel
from .swap import Fstab, Swap
from .sysctl import Sysctl
from .sysfs import Sysfs
from .systemd_affinity import SystemdAffinity
from .thread import KernelThread
from .tuned import Tuned
from .unit import Unit
from .unlisted_threads import UnlistedThreads


def _domain(context: Context, setting: Setting, record: Record) -> Kind:
    from .domain import Domain

    return Domain(context, setting, record)


def _network(context: Context, setting: Setting, record: Record) -> Kind:
    from .network.kinds import KINDS

    return KINDS[setting.kind](context, setting, record)


def _workload(context: Context, setting: Setting, record: Record) -> Kind:
    from .workload.kinds import KINDS

    return KINDS[setting.kind](context, setting, record)


KINDS: dict[str, Callable[[Context, Setting, Record], Kind]] = {
    **dict.fromkeys(("ethtool", "marks", "qdisc", "receive_filter", "steering"), _network),
    **dict.fromkeys(("cpuset", "cpuset_controller", "driver", "service"), _workload),
    "boot": BootArguments,
    "clocksource": Clocksource,
    "domain": _domain,
    "effect": Effect,
    "fair_server": FairServer,
    "file": File,
    "fstab": Fstab,
    "hugepages": HugePages,
    "idle_latency": IdleLatency,
    "irq": Irq,
    "irqbalance": Irqbalance,
    "irqbalance_exemptions": IrqbalanceExemptions,
    "irq_thread": IrqThread,
    "kernel": RtKernel,
    "ksm": Ksm,
    "module_option": ModuleOption,
    "packages": Packages,
    "program": Program,
    "strangers": UnlistedThreads,
    "swap": Swap,
    "sysctl": Sysctl,
    "sysfs": Sysfs,
    "systemd_affinity": SystemdAffinity,
    "thread": KernelThread,
    "tuned": Tuned,
    "unit": Unit,
}
# These prove or report something, and write nothing of their own.
ONLY_READ = ("effect", "fair_server", "clocksource", "module_option", "strangers", "systemd_affinity")

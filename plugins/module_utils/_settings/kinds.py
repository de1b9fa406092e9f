"""Every kind of setting, by the name that plans use."""

from __future__ import annotations

from importlib import import_module

from .model import Context, Kind, KindName, Record, Setting

# Each one's module and class. The engine is compiled at every run, so a module is loaded only when a plan needs it.
KINDS: dict[KindName, tuple[str, str]] = {
    "added_lines": ("added_lines", "AddedLines"),
    "boot": ("boot.boot_arguments", "BootArguments"),
    "clocksource": ("boot.effect", "Clocksource"),
    "cpuset": ("workload.cpuset", "Cpuset"),
    "cpuset_controller": ("workload.controller", "CpusetController"),
    "domain": ("guests.domain", "Domain"),
    "driver": ("workload.driver", "Driver"),
    "effect": ("boot.effect", "Effect"),
    "ethtool": ("network.ethtool", "Ethtool"),
    "fair_server": ("boot.effect", "FairServer"),
    "file": ("file", "File"),
    "fstab": ("knobs.swap", "Fstab"),
    "function_count": ("network.functions", "FunctionCount"),
    "function_flag": ("network.functions", "FunctionFlag"),
    "host_clock": ("guests.host_clock", "HostClock"),
    "hugepages": ("knobs.hugepages", "HugePages"),
    "idle_latency": ("knobs.idle", "IdleLatency"),
    "irq": ("irq.affinity", "Irq"),
    "irq_thread": ("irq.irq_thread", "IrqThread"),
    "irqbalance": ("irq.irqbalance", "Irqbalance"),
    "irqbalance_exemptions": ("irq.irqbalance", "IrqbalanceExemptions"),
    "kernel": ("boot.rt_kernel", "RtKernel"),
    "ksm": ("knobs.ksm", "Ksm"),
    "marks": ("network.marks", "Marks"),
    "module_option": ("knobs.module_option", "ModuleOption"),
    "packages": ("packages", "Packages"),
    "poll_threads": ("threads.poll_threads", "PollThreads"),
    "program": ("file", "Program"),
    "qdisc": ("network.qdisc", "Qdisc"),
    "receive_filter": ("network.ethtool", "ReceiveFilter"),
    "receive_spread": ("network.ethtool", "ReceiveSpread"),
    "repository": ("boot.repository", "Repository"),
    "service": ("workload.service", "Service"),
    "steering": ("network.steering", "Steering"),
    "strangers": ("threads.unlisted_threads", "UnlistedThreads"),
    "swap": ("knobs.swap", "Swap"),
    "sysctl": ("knobs.sysctl", "Sysctl"),
    "sysfs": ("knobs.sysfs", "Sysfs"),
    "systemd_affinity": ("threads.systemd_affinity", "SystemdAffinity"),
    "thread": ("threads.thread", "KernelThread"),
    "tuned": ("tuned", "Tuned"),
    "unit": ("unit", "Unit"),
}
# These prove or report something, and write nothing of their own.
ONLY_READ = (
    "boot.effect",
    "fair_server",
    "clocksource",
    "module_option",
    "poll_threads",
    "strangers",
    "systemd_affinity",
)
# A boot or a device event leaves nothing of these to set again.
OUTLAST_A_BOOT = (*ONLY_READ, "added_lines", "file", "fstab", "program", "unit")


def kind_for(context: Context, setting: Setting, record: Record) -> Kind:
    module, name = KINDS[setting.kind]
    kind: type[Kind] = getattr(import_module(f".{module}", __package__), name)
    return kind(context, setting, record)

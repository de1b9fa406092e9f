"""Every kind of setting, by the name that plans use."""

from __future__ import annotations

from importlib import import_module
from typing import Literal, NamedTuple

from .model import Context, Kind, KindName, Record, Setting


class KindEntry(NamedTuple):
    """Where a kind's class is, and how long its changes last."""

    # The engine is compiled at every run, so a module is imported only when a plan needs it.
    module: str
    class_name: str
    # read_only: it proves or reports something, and writes nothing of its own.
    # persistent: a boot or a device event leaves nothing of it to set again.
    # volatile: they may, so the runs that systemd starts load its class and look at `at_boot` and `on_event`.
    lifetime: Literal["read_only", "persistent", "volatile"] = "volatile"


KINDS: dict[KindName, KindEntry] = {
    "added_lines": KindEntry("added_lines", "AddedLines", "persistent"),
    "boot": KindEntry("boot.boot_arguments", "BootArguments"),
    "cache_share": KindEntry("knobs.cache", "CacheShare"),
    "clocksource": KindEntry("boot.effect", "Clocksource", "read_only"),
    "cpuset": KindEntry("workload.cpuset", "Cpuset"),
    "cpuset_controller": KindEntry("workload.controller", "CpusetController"),
    "domain": KindEntry("guests.domain", "Domain"),
    "driver": KindEntry("workload.driver", "Driver"),
    "effect": KindEntry("boot.effect", "Effect", "read_only"),
    "energy_bias": KindEntry("knobs.speed", "EnergyBias"),
    "ethtool": KindEntry("network.ethtool", "Ethtool"),
    "fair_server": KindEntry("boot.effect", "FairServer", "read_only"),
    "file": KindEntry("file", "File", "persistent"),
    "frequency": KindEntry("knobs.speed", "Frequency"),
    "fstab": KindEntry("knobs.swap", "Fstab", "persistent"),
    "function_count": KindEntry("network.functions", "FunctionCount"),
    "function_flag": KindEntry("network.functions", "FunctionFlag"),
    "host_clock": KindEntry("guests.host_clock", "HostClock"),
    "hugepages": KindEntry("knobs.hugepages", "HugePages"),
    "idle_latency": KindEntry("knobs.idle", "IdleLatency"),
    "irq": KindEntry("irq.affinity", "Irq"),
    "irq_thread": KindEntry("irq.irq_thread", "IrqThread"),
    "irqbalance": KindEntry("irq.irqbalance", "Irqbalance"),
    "irqbalance_exemptions": KindEntry("irq.irqbalance", "IrqbalanceExemptions"),
    "kernel": KindEntry("boot.rt_kernel", "RtKernel"),
    "ksm": KindEntry("knobs.ksm", "Ksm"),
    "kubelet": KindEntry("containers.kubelet", "KubeletFiles", "persistent"),
    "marks": KindEntry("network.marks", "Marks"),
    "module_option": KindEntry("knobs.sysfs", "ModuleOption", "read_only"),
    "packages": KindEntry("packages", "Packages"),
    "poll_threads": KindEntry("threads.poll_threads", "PollThreads", "read_only"),
    "program": KindEntry("file", "Program", "persistent"),
    "qdisc": KindEntry("network.qdisc", "Qdisc"),
    "receive_filter": KindEntry("network.ethtool", "ReceiveFilter"),
    "receive_spread": KindEntry("network.ethtool", "ReceiveSpread"),
    "repository": KindEntry("boot.repository", "Repository"),
    "service": KindEntry("workload.service", "Service"),
    "steering": KindEntry("network.steering", "Steering"),
    "strangers": KindEntry("threads.unlisted_threads", "UnlistedThreads", "read_only"),
    "swap": KindEntry("knobs.swap", "Swap"),
    "sysctl": KindEntry("knobs.sysctl", "Sysctl"),
    "sysfs": KindEntry("knobs.sysfs", "Sysfs"),
    "system_slices": KindEntry("containers.slices", "SystemSlices"),
    "systemd_affinity": KindEntry("threads.systemd_affinity", "SystemdAffinity", "read_only"),
    "thread": KindEntry("threads.thread", "KernelThread"),
    "tuned": KindEntry("tuned", "Tuned"),
    "uncore": KindEntry("knobs.speed", "Uncore"),
    "unit": KindEntry("unit", "Unit", "persistent"),
}
# It is stored as a file, so that the engine of any release can still keep it and take it back.
_MODULE_FILE = KindEntry("module_file", "ModuleFile", "persistent")
READ_ONLY_KINDS = tuple(name for name, entry in KINDS.items() if entry.lifetime == "read_only")
PERSISTENT_KINDS = tuple(name for name, entry in KINDS.items() if entry.lifetime != "volatile")


def kind_for(context: Context, setting: Setting, record: Record) -> Kind:
    """Return the object that compares, applies and reverts a setting, of the class that its kind names."""
    entry = _MODULE_FILE if setting.kind == "file" and "module" in setting.options else KINDS[setting.kind]
    kind: type[Kind] = getattr(import_module(f".{entry.module}", __package__), entry.class_name)
    return kind(context, setting, record)

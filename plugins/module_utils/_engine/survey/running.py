"""Reads what a machine is running, for an assessment. It writes nothing, and starts no command or daemon."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from subprocess import CompletedProcess
from typing import Any, TypedDict

from ..._errors import RtError
from ..._machine import cgroups
from ..._machine.containers.kubelet import read_kubelet
from ..._machine.containers.pods import is_placed_pod
from ..._machine.cpus import format_cpus, kernel_cpus
from ..._machine.fixture import FixtureHost
from ..._machine.host import Host
from ..._machine.kernel import isolated_by_kernel
from ..._machine.threads import all_threads, allowed_cpus
from ..._machine.topology import CPU, online_cpus
from ..._settings.irq.affinity import Irq
from ..._settings.model import Context, Record, Setting
from ..._settings.tuned import Tuned
from ..core.documents import load_refusals
from ..core.plans import load_plans, settings_of
from ..core.protection import isolated_by_plans

DMA_LATENCY = "/dev/cpu_dma_latency"
# The stored settings that tell what is deliberate. The others can be large, or hold a user's text.
_TELLING_KINDS = (
    *("sysctl", "sysfs", "idle_latency", "swap", "ksm", "irq"),
    *("kernel", "effect", "strangers", "systemd_affinity"),
)


class Running(TypedDict):
    """What a machine is running, whoever has set it."""

    isolated: list[int]
    # The CPUs that the scheduler, or the affinity that services inherit, keeps ordinary tasks off.
    shielded: list[int]
    shows_affinity: bool
    # The text of each file that was asked for and exists, and the paths that could not be read.
    files: dict[str, str]
    closed: list[str]
    is_root: bool
    # The settings of our stored plans, by concern.
    stored: dict[str, list[dict[str, Any]]]
    # The movable interrupts that may use an isolated CPU: number, name, cpus and effective. None if they are hidden.
    irqs: list[dict[str, str]] | None
    # The programs' threads on isolated CPUs: the fields of Thread, process, cpus and groups. None if they are hidden.
    threads: list[dict[str, Any]] | None
    # Which of irqbalance and tuned run. None if that is hidden.
    daemons: list[str] | None
    # A start-up script sets the affinity of interrupts; TuneD runs a profile that isolates CPUs.
    script_pins_irqs: bool
    tuned_isolates: bool


class Onlooker(Host):
    """The running machine, read like a copy of it. A path that cannot be read counts as absent, and is in `closed`."""

    is_live = False
    closed: set[str]

    def read_bytes(self, path: str, limit: int = -1) -> bytes | None:
        try:
            return super().read_bytes(path, limit)
        except OSError:
            self.closed.add(path)
            return None

    def names(self, folder: str) -> list[str]:
        try:
            return super().names(folder)
        except PermissionError:
            self.closed.add(folder)
            return []

    def run(self, *argv: str, check: bool = True, timeout: int = 3600) -> CompletedProcess[str]:
        raise RtError(f"{argv[0]} is not run for an assessment.")


class FolderOnlooker(Onlooker, FixtureHost):
    """An Onlooker for a folder that stands for the machine."""


def onlooker_of(host: Host) -> Onlooker:
    """Return an Onlooker for the machine, and move this process off the CPUs that its kernel isolates."""
    onlooker = FolderOnlooker(host.root) if host.root else Onlooker()
    onlooker.closed = set()
    quiet = isolated_by_kernel(host) | kernel_cpus(host.value(f"{CPU}/nohz_full"))
    host.place_this_process(allowed_cpus(host, "/proc/self") - quiet if quiet else ())
    return onlooker


def _isolation(host: Host, stored: list[Setting]) -> tuple[set[int], set[int]]:
    """Return the CPUs that are set aside for real-time work, and those that ordinary tasks are kept off."""
    online = online_cpus(host)
    hard = kernel_cpus(host.value(f"{CPU}/isolated")) | cgroups.partition_cpus(host)
    hard |= kernel_cpus(host.value(f"{cgroups.ROOT}/cpuset.cpus.isolated"))
    if any(one.options.get("isolation") == "affinity" for one in stored):
        hard |= isolated_by_plans(host)
    # Every service inherits this affinity, which is how TuneD's cpu-partitioning isolates.
    unused = set() if host.in_container else online - (allowed_cpus(host, "/proc/1") or online)
    tickless = kernel_cpus(host.value(f"{CPU}/nohz_full"))
    return online & (hard | (tickless & unused) or tickless or unused), hard | unused


def _files(host: Host, patterns: list[str], isolated: set[int]) -> dict[str, str]:
    """Read the files that the patterns name. {cpu} stands for each CPU, and {isolated} for each isolated one."""
    online = online_cpus(host)
    paths: list[str] = []
    for pattern in patterns:
        cpus = online if "{cpu}" in pattern else isolated or online if "{isolated}" in pattern else {0}
        for path in (pattern.format(cpu=cpu, isolated=cpu) for cpu in sorted(cpus)):
            paths += host.glob(path) if "*" in path else [path]
    files = {path: text for path in paths if (text := host.read(path)) is not None}
    # This gives the least wake-up latency that any program has asked for. Only a write would ask for one.
    if held := host.read_bytes(DMA_LATENCY, 4):
        files[DMA_LATENCY] = str(int.from_bytes(held, sys.byteorder, signed=True))
    return files


def _stray_interrupts(context: Context, isolated: set[int], stored: list[Setting]) -> Iterator[dict[str, str]]:
    """Yield each movable interrupt that may use an isolated CPU, and that no stored pin has put there."""
    host = context.host
    pins = [one.options["only"] for one in stored if one.kind == "irq" and "only" in one.options]
    setting = Setting("irq", "interrupts", format_cpus(online_cpus(host) - isolated), "", "", {"but": pins})
    context.refusals = load_refusals(host)
    kind = Irq(context, setting, Record({}, save=lambda: None))
    for name, cpus in kind.survey().wrong.items():
        number = kind.numbers()[name]
        effective = host.value(f"/proc/irq/{number}/effective_affinity_list") or ""
        yield {"number": number, "name": re.sub(r"#\d+$", "", name), "cpus": cpus, "effective": effective}


def _threads(host: Host, isolated: set[int]) -> tuple[list[dict[str, Any]] | None, set[str]]:
    """Return the programs' threads that may use an isolated CPU, or None if hidden, and the processes' names."""
    found, names = [], set()
    sees_kernel, kubelet = False, read_kubelet(host, asks_version=False)
    for process, folder, thread in all_threads(host):
        sees_kernel |= thread.in_kernel
        if thread.in_kernel or thread.state == "Z" or process == os.getpid():
            continue
        names.add(thread.name)
        cpus = allowed_cpus(host, folder) if isolated else set()
        if cpus & isolated and not is_placed_pod(host, kubelet, folder, cpus, if_unknown=kubelet["is_in_use"]):
            groups = re.split(r"[/\n]", host.read(f"{folder}/cgroup") or "") if cpus <= isolated else []
            found.append({**thread._asdict(), "process": process, "cpus": format_cpus(cpus), "groups": groups})
    # A container, or /proc with hidepid, shows no thread of the kernel, and only some of the others.
    return found if sees_kernel else None, names


def read_running(context: Context, patterns: list[str]) -> Running:
    """Read the machine's isolation, interrupts and threads, and the files that `patterns` name."""
    host = context.host
    plans = {name: settings_of(plan) for name, plan in load_plans(host).items()}
    stored = [one for settings in plans.values() for one in settings]
    isolated, shielded = _isolation(host, stored)
    irqs = list(_stray_interrupts(context, isolated, stored)) if isolated else []
    threads, names = _threads(host, isolated)
    script_pins_irqs = False
    if any(kernel_cpus(one["cpus"]) <= isolated for one in irqs):
        from ..._machine.hand_tuning import read_other_writers

        with suppress(PermissionError):
            script_pins_irqs = any("/smp_affinity" in one["what"] for one in read_other_writers(host, ()))
    tuned = Tuned(context, Setting("tuned", "TuneD", None, "", ""), Record({}, save=lambda: None))
    closed = host.closed if isinstance(host, Onlooker) else set()
    hides_irqs = any(path.startswith(("/proc/irq", "/proc/interrupts")) for path in closed)
    return Running(
        isolated=sorted(isolated),
        shielded=sorted(shielded),
        shows_affinity=not host.in_container and bool(allowed_cpus(host, "/proc/1")),
        files=_files(host, patterns, isolated),
        closed=sorted(closed),
        is_root=host.is_stand_in or os.geteuid() == 0,
        stored={name: [vars(one) for one in part if one.kind in _TELLING_KINDS] for name, part in plans.items()},
        irqs=irqs if any(map(str.isdigit, host.names("/proc/irq"))) and not hides_irqs else None,
        threads=threads,
        daemons=None if threads is None else sorted(names & {"irqbalance", "tuned"}),
        script_pins_irqs=script_pins_irqs,
        tuned_isolates=tuned.has_isolating_profile(),
    )

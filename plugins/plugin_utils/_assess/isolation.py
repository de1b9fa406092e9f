"""Checks that a machine's isolation agrees with itself: its boot arguments, cores, interrupts and threads."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any

from ...module_utils._errors import RtError
from ...module_utils._machine.cpus import format_cpus, from_mask, kernel_cpus, parse_cpus
from ...module_utils._machine.devices.interrupts import handlers_in
from ...module_utils._machine.kernel import argument_key
from ...module_utils._machine.topology import CPU
from ...module_utils._settings.values import summarise
from .._plan.resolve.command_line import boot_arguments
from .model import Checked, Fault, Fine, NotChecked, Severity
from .snapshot import NOT_IN_COPY, Snapshot, allowing, checked

_IRQBALANCE_FILES = ("/etc/default/irqbalance", "/etc/sysconfig/irqbalance")
FILES = [f"{CPU}/isolated", f"{CPU}/nohz_full", *_IRQBALANCE_FILES]
_ISOLATED = "rt_isolated_cpus"
_REBOOT = "tune writes the arguments so that they agree, and a reboot applies them"
# Thousands of interrupts and threads share a few lists.
_cpus = cache(kernel_cpus)


def unless_empty(name: str, severity: Severity, found: str, what: str, *rest: Any) -> Checked:
    """Return Fine if nothing was found, and otherwise a Fault whose `what` names it. `rest` are its further fields."""
    return Fault(name, severity, what.format(found), *rest) if found else Fine(name)


def _values_of(seen: Snapshot, key: str) -> list[str]:
    """Return each value that the running kernel's command line gives an argument."""
    return [one.partition("=")[2] for one in seen.inputs.machine["kernel"]["cmdline"] if argument_key(one) == key]


def _check_any_isolated(seen: Snapshot) -> Checked:
    if seen.isolated:
        return Fine("no-isolation")
    if not (seen.inputs.machine["kernel"]["cmdline"] or seen.exists(f"{CPU}/isolated")):
        return NotChecked("no-isolation", "isolated CPUs", NOT_IN_COPY.format("/proc/cmdline"))
    what = "No CPU is isolated" + "".join(f", in spite of isolcpus={one}" for one in _values_of(seen, "isolcpus")[:1])
    why = "Real-time tasks share their CPUs with every other task, interrupt and kernel thread"
    if len(seen.inputs.cpus.cores) == 1:
        return Fault("no-isolation", "medium", what, why, "Give the machine a second core, which can be isolated")
    fault = Fault("no-isolation", "high", what, why, f"Set {_ISOLATED}, run tune, and reboot", _ISOLATED)
    return allowing(fault, seen.leaves_interrupts)


def _check_arguments(seen: Snapshot) -> Iterator[Checked]:
    """Check isolcpus, nohz_full and rcu_nocbs against each other, and look for the arguments that spare jitter."""
    machine = seen.inputs.machine
    tickless = kernel_cpus(seen.running["files"].get(f"{CPU}/nohz_full")).intersection(machine["online_cpus"])
    offloaded = set(tickless)
    last = max(machine["present_cpus"])
    for value in _values_of(seen, "rcu_nocbs"):
        # The kernel ignores a list that it cannot read.
        with suppress(RtError):
            offloaded.update(parse_cpus(value.replace("all", "0-N"), last))
    ignored = ", in spite of nohz_full, which this kernel ignores" if _values_of(seen, "nohz_full") else ""
    ticking = unless_empty(
        "nohz-full-missing", "medium" if tickless else "low", format_cpus(seen.isolated - tickless),
        "Isolated CPU {} keeps its tick" + (f": nohz_full is {format_cpus(tickless)}" if tickless else ignored),
        "The tick interrupts a busy task hundreds of times a second. A task that mostly sleeps loses little",
        f"Give nohz_full the isolated CPUs: {_REBOOT}", "rt_boot_nohz_full",
    )  # fmt: skip
    yield allowing(ticking, seen.leaves_out("boot", lambda one: one.target == f"{CPU}/nohz_full"))
    exposed = unless_empty(
        "nohz-full-not-isolated", "medium", format_cpus(tickless.difference(seen.running["shielded"])),
        "CPU {} is in nohz_full, and not in isolcpus",
        "Ordinary tasks still run there, which brings the tick back, and their system calls cost more",
        f"Give isolcpus and nohz_full the same CPUs: {_REBOOT}", _ISOLATED,
    )  # fmt: skip
    is_hidden = seen.inputs.offline or seen.running["threads"] is None
    if isinstance(exposed, Fault) and is_hidden and not seen.running["shows_affinity"]:
        exposed = NotChecked(exposed.id, "the CPUs of services", _why_hidden(seen, "the affinity of PID 1"))
    yield exposed
    yield unless_empty(
        "rcu-nocbs-missing", "medium", format_cpus(seen.isolated - offloaded),
        "Isolated CPU {} is in neither rcu_nocbs nor nohz_full", "It runs its own RCU callbacks, in bursts",
        f"Give rcu_nocbs the isolated CPUs: {_REBOOT}", _ISOLATED,
    )  # fmt: skip
    ours = boot_arguments(seen.inputs)[0]
    lacking = [one for one in ours if (key := argument_key(one)) in ("skew_tick", "tsc") and not _values_of(seen, key)]
    given = _values_of(seen, "isolcpus")
    if given and "managed_irq" in " ".join(ours) and "managed_irq" not in " ".join(given):
        lacking.append("isolcpus' flag managed_irq")
    yield unless_empty(
        "boot-arguments", "low", ", ".join(lacking), "The kernel's command line lacks {}",
        "Ticks that coincide, the clock's watchdog and the queues of disks each disturb isolated CPUs a little",
        "Run tune, which adds them, and reboot", _ISOLATED,
    )  # fmt: skip


def _check_cores(seen: Snapshot) -> Checked:
    if not seen.inputs.machine["shows_layout"] and seen.inputs.offline:
        return NotChecked("split-smt-core", "SMT siblings", NOT_IN_COPY.format("the cores"))
    return unless_empty(
        "split-smt-core", "medium", format_cpus(seen.inputs.cpus.with_siblings(seen.isolated) - seen.isolated),
        "Housekeeping CPU {} shares an SMT core with an isolated CPU",
        "Whatever runs on one half of a core slows the other half, and evicts its caches",
        f"Give {_ISOLATED} whole cores, or set rt_power_smt: false", _ISOLATED,
    )  # fmt: skip


def _why_hidden(seen: Snapshot, what: str = "programs") -> str:
    hidden = f"/proc hides {what}. Run as root (-b), and outside any container"
    return NOT_IN_COPY.format(what) if seen.inputs.offline else hidden


def _check_irqbalance(seen: Snapshot) -> Checked:
    if not seen.may_run("irqbalance"):
        return Fine("irqbalance")
    if seen.running["daemons"] is None:
        return NotChecked("irqbalance", "irqbalance", _why_hidden(seen))
    text = "\n".join(seen.read(path) or "" for path in _IRQBALANCE_FILES)
    bans = dict(re.findall(r"""(?m)^\s*IRQBALANCE_BANNED_(CPUS|CPULIST)=["']?([\da-fA-F,-]*)""", text))
    # With no ban of its own, irqbalance spares the CPUs of isolcpus and nohz_full.
    banned = kernel_cpus(bans.get("CPULIST") or " ".join(seen.running["files"].get(path, "") for path in FILES[:2]))
    if re.fullmatch(r"\w[\w,]*", bans.get("CPUS", "")):
        banned = from_mask(bans["CPUS"])
    return unless_empty(
        "irqbalance", "high", format_cpus(seen.isolated - banned), "irqbalance may move interrupts to isolated CPU {}",
        "It undoes any affinity within seconds", "Run tune, which bans the isolated CPUs in it", "rt_irq_balance",
    )  # fmt: skip


def _irq_names(irqs: Iterable[dict[str, str]]) -> str:
    return summarise(f"IRQ {one['number']} ({one['name']}) on CPU {one['cpus']}" for one in irqs)


def _check_interrupts(seen: Snapshot) -> Iterator[Checked]:
    """Check the movable interrupts. One is taken for a pin if a script or a real-time thread suggests that."""
    if (irqs := seen.running["irqs"]) is None:
        yield NotChecked("irqs-on-isolated-cpus", "interrupts on isolated CPUs", _why_hidden(seen, "interrupts"))
        return
    threads = seen.running["threads"] or ()
    realtime = {one["cpu"] for one in threads if one["priority"] and _cpus(one["cpus"]) <= seen.isolated}
    meant = set() if "irq" in seen.stored else seen.isolated if seen.running["script_pins_irqs"] else realtime
    pinned = [one for one in irqs if _cpus(one["cpus"]) <= meant]
    stray = [one for one in irqs if not _cpus(one["cpus"]) <= meant]
    is_hit = any(_cpus(one["effective"] or one["cpus"]) & seen.isolated for one in stray)
    result = unless_empty(
        "irqs-on-isolated-cpus", "high" if is_hit else "medium", _irq_names(stray),
        "Movable interrupts may use isolated CPUs: {}", "Each one that fires there pre-empts the real-time task",
        "Run tune, which moves them. Name any that belong there in rt_irq_pins", _ISOLATED,
    )  # fmt: skip
    yield allowing(result, seen.leaves_interrupts)
    if pinned:
        pins = {handlers_in(one["name"])[0]: one["cpus"] for one in pinned}
        yield Fault(
            "irqs-pinned-to-isolated-cpus", "low", f"Interrupts are pinned to isolated CPUs: {_irq_names(pinned)}",
            "That suits a real-time task's own device, and disturbs any other task",
            "suggested.yml keeps these pins. Take out any that is not meant", "rt_irq_pins",
            {"rt_irq_pins": [{"name": name, "cpus": cpus} for name, cpus in pins.items()]},
        )  # fmt: skip


def _thread_names(threads: Iterable[dict[str, Any]]) -> str:
    return summarise(f"{one['name']} (thread {one['id']}) on CPU {one['cpus']}" for one in threads)


def _check_threads(seen: Snapshot) -> Iterator[Checked]:
    """Check the programs' threads on isolated CPUs: those that roam, and ordinary ones that nothing accounts for."""
    if (threads := seen.running["threads"]) is None or seen.inputs.offline:
        yield NotChecked("threads-on-isolated-cpus", "threads on isolated CPUs", _why_hidden(seen))
        return
    vcpus = {one["process"] for one in threads if re.fullmatch(r"CPU \d+/KVM", one["name"])}
    # The scheduler moves no thread onto a CPU of isolcpus, whatever its affinity allows.
    balanced = seen.isolated - kernel_cpus(seen.running["files"].get(f"{CPU}/isolated"))
    wide = [one for one in threads if not _cpus(one["cpus"]) <= seen.isolated and one["process"] not in vcpus]
    roaming = [one for one in wide if one["cpu"] in seen.isolated or _cpus(one["cpus"]) & balanced]
    yield unless_empty(
        "threads-on-isolated-cpus", "medium", _thread_names(roaming),
        "Threads may run both on isolated CPUs and elsewhere: {}", "They take time and cache from real-time tasks",
        "Pin them with taskset or CPUAffinity=. After tune and a reboot, services start on the housekeeping CPUs",
        "rt_scheduler_systemd_affinity",
    )  # fmt: skip
    planned = next((one.options for one in seen.stored.get("workload", ()) if one.kind == "strangers"), {})
    free = kernel_cpus(planned.get("cpus")) if "workload" in seen.stored else seen.isolated
    expected = vcpus | {one["process"] for one in threads if one["priority"] or one["policy"] == "deadline"}
    units = set(planned.get("units", ()))
    pinned = [one for one in threads if _cpus(one["cpus"]) <= free and one["process"] not in expected]
    unlisted = (one for one in pinned if units.isdisjoint(one["groups"]))
    yield unless_empty(
        "ordinary-threads-on-isolated-cpus", "low", _thread_names(unlisted),
        "Programs with no real-time thread are pinned to isolated CPUs: {}",
        "That suits one that polls, as DPDK does. Any other disturbs the real-time tasks there, or is starved by them",
        "Move them, or name them in rt_workload_services, or their CPUs in rt_reserved",
    )  # fmt: skip


def check_isolation(seen: Snapshot) -> Iterator[Checked]:
    """Yield a result for each way in which the isolation can be absent, or can contradict itself."""
    yield checked("no-isolation", "isolated CPUs", partial(_check_any_isolated, seen))
    if not seen.isolated:
        return
    if seen.inputs.machine["kernel"]["cmdline"]:
        wants_none = seen.leaves_out("boot", lambda one: one.target == f"{CPU}/isolated")
        yield from (allowing(one, wants_none) for one in _check_arguments(seen))
    else:
        yield NotChecked("boot-arguments", "boot arguments", NOT_IN_COPY.format("/proc/cmdline"))
    yield _check_cores(seen)
    yield checked("irqbalance", "irqbalance", partial(_check_irqbalance, seen))
    yield from _check_interrupts(seen)
    yield from _check_threads(seen)

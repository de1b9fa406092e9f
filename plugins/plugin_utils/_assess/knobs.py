"""Checks the kernel, and the running values of the knobs that we tune. The planners say what each should be."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, takewhile
from typing import NamedTuple

from ...module_utils._engine.survey.running import DMA_LATENCY
from ...module_utils._machine.cpus import format_cpus, from_mask, kernel_cpus
from ...module_utils._machine.kernel import version_key
from ...module_utils._machine.topology import CPU
from ...module_utils._settings.kinds import kind_for
from ...module_utils._settings.model import DRIFT, Context, Record, Setting
from ...module_utils._settings.values import Values
from .._plan.build import CONCERNS
from .model import Checked, Fault, Fine, Severity
from .snapshot import NOT_IN_COPY, Snapshot, UnreadError, allowing, checked

_WATCHED_CPUS = "/proc/sys/kernel/watchdog_cpumask"
_PERIOD = "/proc/sys/kernel/sched_rt_period_us"
_IDLE_DRIVER = f"{CPU}/cpuidle/current_driver"
_FAIR_SERVER = "/sys/kernel/debug/sched/fair_server/cpu{cpu}/runtime"
_GOVERNOR = f"{CPU}/cpu{{cpu}}/cpufreq/scaling_governor"
_IDLE_LIMIT = f"{CPU}/cpu{{cpu}}/power/pm_qos_resume_latency_us"
_THP = "/sys/kernel/mm/transparent_hugepage/enabled"
_WORKQUEUES = "/sys/devices/virtual/workqueue/cpumask"
_NEW_IRQS = "/proc/irq/default_smp_affinity"
_SYSCTLS = ("watchdog", "soft_watchdog", "nmi_watchdog", "sched_rt_runtime_us", "timer_migration", "numa_balancing")
# What the kinds and the rules below read.
FILES = [
    *(f"/proc/sys/kernel/{name}" for name in _SYSCTLS),
    *("/proc/sys/vm/stat_interval", _PERIOD, "/proc/swaps", "/sys/kernel/mm/ksm/run"),
    *("/sys/kernel/mm/ksm/pages_shared", _WATCHED_CPUS, _IDLE_DRIVER, _GOVERNOR, _THP, _WORKQUEUES, _NEW_IRQS),
    *(path.replace("{cpu}", "{isolated}") for path in (_FAIR_SERVER, _IDLE_LIMIT)),
    *(f"{CPU}/cpu{{isolated}}/cpuidle/{name}" for name in ("state0/name", "state*/latency", "state*/disable")),
]
# A kernel without one of the other knobs lacks its feature too. Where one of these is absent, it is only hidden.
_ALWAYS_THERE = ("kernel.sched_rt_runtime_us", "vm.stat_interval", _FAIR_SERVER, _WORKQUEUES, _NEW_IRQS)


def _spares_isolated(seen: Snapshot, _path: str, mask: str, _wanted: str) -> bool:
    return seen.isolated.isdisjoint(from_mask(mask))


def _watches_no_isolated(seen: Snapshot, _path: str, _value: str, _wanted: str) -> bool:
    """Return whether both lockup detectors are off, or neither runs on an isolated CPU."""
    files = seen.running["files"]
    if all(files.get(f"/proc/sys/kernel/{name}_watchdog", "").strip() == "0" for name in ("soft", "nmi")):
        return True
    return bool(seen.isolated and _WATCHED_CPUS in files) and seen.isolated.isdisjoint(
        kernel_cpus(files[_WATCHED_CPUS])
    )


def _stays_awake(seen: Snapshot, path: str, limit: str, wanted: str) -> bool:
    """Return whether something else keeps a CPU out of deep idle states: no driver, disabled states, or a program."""
    if (
        limit == "n/a"
        or "cpuidle.off=1" in seen.inputs.machine["kernel"]["cmdline"]
        or seen.value(_IDLE_DRIVER) == "none"
    ):
        return True
    files = seen.running["files"]
    folder = path.partition("/power/")[0]
    states = takewhile(lambda state: f"{state}/latency" in files, (f"{folder}/cpuidle/state{one}" for one in count()))
    latencies = {state: int(seen.value(f"{state}/latency") or 0) for state in states}
    if not latencies:
        return False
    shallow = int(wanted) if wanted.isdigit() else min(latencies.values())
    deep = [us for state, us in latencies.items() if us > shallow and files.get(f"{state}/disable", "0").strip() == "0"]
    if not deep or 0 < int(limit) < min(deep):
        return True
    # TuneD's profiles hold this device open. No copy of a machine can show it.
    if seen.inputs.offline and not seen.may_run("tuned"):
        return False
    return int(seen.value(DMA_LATENCY) or min(deep)) < min(deep)


class KnobRule(NamedTuple):
    """How to judge one planned setting. `what` may name the {value} that was found, and its {cpus}."""

    id: str
    severity: Severity
    what: str
    why: str
    # Whether a key's value does as well as the planned one, given the key, its value and the planned value.
    accepts: Callable[[Snapshot, str, str, str], bool] = lambda _seen, _key, _value, _wanted: False


# By the setting's target.
_RULES = {
    "kernel.sched_rt_runtime_us": KnobRule(
        "rt-throttling", "high", "RT throttling is on: kernel.sched_rt_runtime_us is {value}",
        "The kernel pauses a busy real-time task in every second, by default for 50 ms",
        lambda seen, _key, value, _wanted: value == seen.running["files"].get(_PERIOD, "").strip(),
    ),
    _FAIR_SERVER: KnobRule(
        "fair-server", "medium", "The fair server may take {value} ns a second on CPU {cpus}",
        "It pauses a busy real-time task for that long whenever an ordinary task is starved",
        lambda _seen, _key, value, wanted: int(value) <= int(wanted),
    ),
    "kernel.watchdog": KnobRule(
        "lockup-detectors", "medium", "The kernel's lockup detectors are on",
        "Their timers and NMIs interrupt each CPU that they watch", _watches_no_isolated,
    ),
    "kernel.timer_migration": KnobRule(
        "timer-migration", "low", "Timer migration is on",
        "Another CPU may handle a periodic task's timer, which delays its wake-up. It suits a polling task",
        lambda seen, *_values: seen.inputs.is_node,
    ),
    "kernel.numa_balancing": KnobRule(
        "numa-balancing", "medium", "Automatic NUMA balancing is on", "Its scans make running tasks take page faults"
    ),
    _WORKQUEUES: KnobRule(
        "workqueues", "medium", "Unbound workqueues may run on isolated CPU {cpus}",
        "Deferred kernel work then competes with real-time tasks", _spares_isolated,
    ),
    _NEW_IRQS: KnobRule(
        "default-irq-affinity", "medium", "New interrupts may start on isolated CPU {cpus}",
        "A device that appears, or a link that comes up, then interrupts real-time tasks", _spares_isolated,
    ),
    _GOVERNOR: KnobRule(
        "governor", "medium", "The frequency governor of CPU {cpus} is {value}",
        "A CPU that has slowed down answers late, and a change of speed stalls it",
    ),
    _IDLE_LIMIT: KnobRule(
        "idle-states", "high", "CPU {cpus} may enter deep idle states",
        "Waking from one takes tens to hundreds of microseconds", _stays_awake,
    ),
    "swap": KnobRule(
        "swap", "medium", "Swap is on: {value}", "A task whose memory is not locked can wait for the disk"
    ),
    "ksm": KnobRule(
        "ksm", "medium", "Kernel samepage merging is on, or has left merged pages",
        "A write to a merged page faults, and merging interrupts the CPUs that use the page",
    ),
    _THP: KnobRule(
        "transparent-huge-pages", "medium", "Transparent huge pages are set to {value}",
        "A page fault can stall while the kernel compacts memory",
        lambda _seen, _key, value, _wanted: value == "madvise",
    ),
    "vm.stat_interval": KnobRule(
        "vm-stat-interval", "low", "Memory statistics are gathered every {value} s",
        "Each round can wake a kernel worker on every CPU", lambda _seen, _key, value, wanted: int(value) > int(wanted),
    ),
}  # fmt: skip


def _wrong_values(seen: Snapshot, setting: Setting, rule: KnobRule) -> dict[str, str]:
    """Return the running value of each of a setting's keys that is neither as planned nor as good."""
    kind = kind_for(Context(seen, "audit"), setting, Record({}, save=lambda: None))
    if not isinstance(kind, Values):
        finding = kind.compare()
        return {setting.target: str(finding.running)} if finding.state == DRIFT else {}
    values = [(key, kind.read(key), wanted) for key, wanted in kind.wanted().items()]
    if setting.target in _ALWAYS_THERE and not any(value for _key, value, _wanted in values):
        name = setting.target.replace("{cpu}", "*")
        raise UnreadError(f"{name} is absent. Mount /proc, /sys and debugfs, and run outside any container")
    return {
        key: value
        for key, value, wanted in values
        if value and not kind.matches(key, value, wanted) and not rule.accepts(seen, key, value, wanted)
    }


def _check_knob(seen: Snapshot, concern: str, setting: Setting) -> Checked:
    rule = _RULES[setting.target]
    if not (wrong := _wrong_values(seen, setting, rule)):
        return Fine(rule.id)
    cpus = {int(cpu) for key in wrong for cpu in re.findall(r"/cpu(\d+)/", key)}
    if setting.options.get("mask"):
        cpus = from_mask(wrong[setting.target]) & seen.isolated
    what = rule.what.format(value=", ".join(sorted(set(wrong.values()))), cpus=format_cpus(cpus))
    if setting.target == _IDLE_LIMIT and seen.inputs.offline:
        what += f", unless a program holds {DMA_LATENCY}, which a capture cannot show"
    severity = "low" if cpus and seen.isolated and seen.isolated.isdisjoint(cpus) else rule.severity
    value = "the first idle state's latency, or n/a" if setting.target == _IDLE_LIMIT else setting.value
    fix = f"Set {setting.target.replace('{cpu}', '*')} to {value}, as tune does"
    fault = Fault(rule.id, severity, what, rule.why, fix, setting.variable)
    return allowing(fault, seen.leaves_out(concern, lambda one: (one.id, one.value) == (setting.id, setting.value)))


def _check_kernel(seen: Snapshot) -> Checked:
    kernel = seen.inputs.machine["kernel"]
    if kernel["realtime"] is None:
        raise UnreadError(NOT_IN_COPY.format("/proc/version"))
    if kernel["realtime"]:
        return Fine("preempt-rt")
    what = f"The kernel {kernel['release']} is not PREEMPT_RT"
    why = "Much of it cannot be pre-empted, so a wake-up can wait for milliseconds"
    fix = "Boot a PREEMPT_RT kernel. Where the distribution has one, tune installs it"
    fault = Fault("preempt-rt", "high", what, why, fix, "rt_kernel_install")
    return allowing(fault, seen.leaves_out("kernel", lambda one: one.kind == "kernel"))


def check_knobs(seen: Snapshot) -> Iterator[Checked]:
    """Yield a result for the kernel, and for each planned setting that has a rule."""
    yield checked("preempt-rt", "PREEMPT_RT", partial(_check_kernel, seen))
    has_fair_server = version_key(seen.inputs.machine["kernel"]["release"] or "") >= [6, 12]
    for concern in ("scheduler", "power", "irq", "memory"):
        for one in CONCERNS[concern].planner(seen.inputs):
            if isinstance(one, Setting) and one.target in _RULES and (has_fair_server or one.target != _FAIR_SERVER):
                name = _RULES[one.target].id
                yield checked(name, name.replace("-", " "), partial(_check_knob, seen, concern, one))

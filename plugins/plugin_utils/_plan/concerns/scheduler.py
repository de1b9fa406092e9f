"""Throttling, watchdogs, timers, kernel threads and workqueues."""

from __future__ import annotations

from collections.abc import Iterator

from ....module_utils._machine.cpus import to_mask
from ....module_utils._settings.model import Setting
from ..._options import within
from ..model import Concern, Inputs, Planned
from ..resolve.engine import engine_command, late_mounts
from ..resolve.knobs import users_knob_named
from ..resolve.next_kernel import next_kernel
from ..resolve.runtimes import container_settings
from ..resolve.services import thread_priorities
from ..settings import file, listening_unit, own_unit, setting, sysctl, sysfs

_WHY_REPORTED = "say what can still pause them"
_FAIR_SERVER = "/sys/kernel/debug/sched/fair_server/cpu{cpu}/runtime"


def _brief_fair_server(inputs: Inputs) -> Iterator[Setting]:
    """Yield the settings that shorten the fair server's turn for starved normal tasks on the isolated CPUs."""
    variable = "rt_scheduler_fair_server_runtime_us"
    runtime_ns = within(variable, inputs.options[variable], low=10, high=950_000) * 1000
    why = "give starved normal tasks a brief turn, where the kernel would pause real-time threads for 50 ms"
    yield sysfs(_FAIR_SERVER, runtime_ns, variable=variable, why=why, cpus=inputs.isolated, unless_hidden=True)
    path = _FAIR_SERVER.format(cpu=min(inputs.cpus.isolated))
    yield setting("fair_server", path, "reported", variable="rt_scheduler_fair_server", why=_WHY_REPORTED)


def _throttling(inputs: Inputs) -> Iterator[Setting]:
    """Yield the settings that switch RT throttling off, and that shorten or stop the fair server."""
    throttling = inputs.options["rt_scheduler_throttling"]
    # On an ordinary kernel, throttling is all that saves a CPU from a runaway FIFO task.
    is_realtime = inputs.machine["kernel"]["realtime"] or next_kernel(inputs).is_realtime
    if throttling is False or (throttling is None and is_realtime):
        yield sysctl(
            "kernel.sched_rt_runtime_us",
            -1,
            variable="rt_scheduler_throttling",
            why="switch RT throttling off",
            realtime_only=throttling is None,
        )
        if inputs.options["rt_scheduler_fair_server"] and inputs.cpus.isolated:
            yield from _brief_fair_server(inputs)
    if not inputs.options["rt_scheduler_fair_server"] and inputs.cpus.isolated:
        why = "never pause real-time threads for starved normal ones"
        yield sysfs(_FAIR_SERVER, 0, variable="rt_scheduler_fair_server", why=why, cpus=inputs.isolated)


def _wants_cpuset_controller(inputs: Inputs) -> bool:
    """Return whether to switch the cpuset cgroup controller on at boot.

    It widens the affinity of later services, which only isolated CPUs can afford. No probe tells kernels apart.
    """
    if (chosen := inputs.options["rt_scheduler_hold_cpusets"]) is not None:
        return bool(chosen) and inputs.systemd
    forgetful = next_kernel(inputs).version < [6, 2]
    pinned = bool(inputs.services or inputs.options["rt_domains"])
    return forgetful and pinned and inputs.systemd and inputs.options["rt_isolation"] == "boot"


def _timer_migration(inputs: Inputs) -> Setting:
    for_pods = inputs.options["rt_isolation"] == "kubernetes"
    migration = int(inputs.chosen("rt_scheduler_timer_migration", for_pods, for_pods))
    why = "let timers leave the isolated CPUs" if migration else "keep a task's wake-up on its own CPU"
    return sysctl("kernel.timer_migration", migration, variable="rt_scheduler_timer_migration", why=why)


def _console_loglevel(level: int) -> Setting:
    variable = "rt_scheduler_console_loglevel"
    why = "print less to the console, which holds up the CPU that prints"
    return sysctl("kernel.printk", within(variable, level, low=1, high=8), variable, why, first_number=True)


def _rare_machine_check_polls(inputs: Inputs) -> Iterator[Setting]:
    """Yield the setting that makes a guest look for corrected errors weekly. Its hypervisor sees the real ones.

    Stopping the poll would leave the CPU with no timer at all, and Linux would then switch the timer's hardware off
    and on around each wake-up, at the price of further exits.
    """
    is_off = inputs.chosen("rt_boot_mce", "keep", "off") != "keep"
    if is_off or users_knob_named(inputs.options, "check_interval", concern="scheduler"):
        return
    path = "/sys/devices/system/machinecheck/machinecheck0/check_interval"
    why = "poll for corrected errors once a week, where each vCPU would exit some 20 times every five minutes"
    yield sysfs(path, 7 * 24 * 3600, variable="rt_scheduler_guest_mce_polls", why=why)


def _hold_cpusets(inputs: Inputs) -> Setting:
    """Return the setting that keeps the cpuset cgroup controller switched on from boot."""
    variable = "rt_scheduler_hold_cpusets"
    why = "keep a later unit from unpinning every thread"
    return setting("cpuset_controller", "cpuset controller", "on", variable=variable, why=why, cpus=inputs.housekeeping)


def _cpuset_partition(inputs: Inputs) -> Setting:
    why = "keep all other cgroups and the load balancer off the isolated CPUs"
    return setting("cpuset", "cpuset partition", inputs.isolated, variable="rt_isolation", why=why, cpu_bound=True)


def _kernel_thread_priority(inputs: Inputs, name: str, priority: int) -> Setting:
    variable = "rt_scheduler_thread_priorities"
    why = "keep real-time tasks and vCPUs from starving the kernel's threads"
    return setting("thread", name, f"fifo {priority}", variable=variable, why=why, cpus=inputs.isolated)


def _workqueues_on_housekeeping(inputs: Inputs) -> Iterator[Setting]:
    why = "run deferred kernel work on the housekeeping CPUs"
    for path in ("/sys/devices/virtual/workqueue/cpumask", "/sys/bus/workqueue/devices/writeback/cpumask"):
        yield sysfs(path, to_mask(inputs.cpus.housekeeping), variable="rt_scheduler_workqueues", why=why, mask=True)


def _services_on_housekeeping(inputs: Inputs) -> Iterator[Setting]:
    variable = "rt_scheduler_systemd_affinity"
    why = "start services on the housekeeping CPUs"
    text = f"[Manager]\nCPUAffinity=\nCPUAffinity={inputs.housekeeping}\n"
    yield file("/etc/systemd/system.conf.d/quietcore.conf", text, variable=variable, why=why)
    options = {"cpu_bound": True, "isolation": inputs.options["rt_isolation"].replace("kubernetes", "boot")}
    yield setting("systemd_affinity", "CPUs of services", inputs.housekeeping, variable=variable, why=why, **options)


def _hold_timestamping(inputs: Inputs) -> Iterator[Setting]:
    """Yield the service that holds a timestamping socket open."""
    description = "Hold a timestamping socket open, so that others do not interrupt every CPU"
    text = listening_unit(description, engine_command(inputs, "hold"), after_boot_run=bool(late_mounts(inputs)))
    why = "keep ping and the like from interrupting every CPU"
    yield from own_unit("quietcore-hold.service", text, state="on", variable="rt_scheduler_hold_timestamping", why=why)


def plan_scheduler(inputs: Inputs) -> Planned:
    options = inputs.options
    if not options["rt_scheduler_watchdog"]:
        # In this order: switching the first off takes the second with it, and its original would be lost.
        yield sysctl("kernel.nmi_watchdog", 0, variable="rt_scheduler_watchdog", why="stop the lockup detectors")
        yield sysctl("kernel.watchdog", 0, variable="rt_scheduler_watchdog", why="stop the lockup detectors")
    # After the watchdogs, since stopping those needs a turn on every CPU.
    yield from _throttling(inputs)
    yield _timer_migration(inputs)
    if not options["rt_scheduler_numa_balancing"]:
        why = "stop the NUMA scans, which make running tasks fault"
        yield sysctl("kernel.numa_balancing", 0, variable="rt_scheduler_numa_balancing", why=why)
    if (level := options["rt_scheduler_console_loglevel"]) is not None:
        yield _console_loglevel(level)
    # Read first, so that a bad priority is refused on a host without isolated CPUs too.
    priorities = thread_priorities(inputs)
    if not inputs.cpus.isolated:
        return
    if inputs.kind == "guest" and inputs.x86 and not options["rt_scheduler_guest_mce_polls"]:
        yield from _rare_machine_check_polls(inputs)
    if _wants_cpuset_controller(inputs):
        yield _hold_cpusets(inputs)
    if options["rt_isolation"] == "cpuset":
        yield _cpuset_partition(inputs)
    for name, priority in priorities.items():
        yield _kernel_thread_priority(inputs, name, priority)
    if options["rt_scheduler_workqueues"]:
        yield from _workqueues_on_housekeeping(inputs)
    if options["rt_scheduler_systemd_affinity"] and inputs.systemd:
        yield from _services_on_housekeeping(inputs)
        yield from container_settings(inputs)
    if options["rt_scheduler_hold_timestamping"] and inputs.systemd:
        yield from _hold_timestamping(inputs)


CONCERN = Concern(plan_scheduler, roles=("rt_scheduler",))

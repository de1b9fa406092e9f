"""Throttling, watchdogs, timers, kernel threads and workqueues."""

from __future__ import annotations

from collections.abc import Iterator

from ....module_utils._machine.cpus import to_mask
from ....module_utils._settings.model import Setting
from ..._options import within
from ..model import Inputs, Planned
from ..resolve.engine import engine_command, late_mounts
from ..resolve.next_kernel import next_kernel
from ..resolve.priorities import thread_priorities
from ..settings import file, own_unit, sysctl, sysfs

_FAIR_SERVER = "/sys/kernel/debug/sched/fair_server/cpu{cpu}/runtime"
_HOLD_UNIT = """\
[Unit]
Description=Hold a timestamping socket open, so that others do not interrupt every CPU
{order}ConditionKernelCommandLine=!quietcore.off

[Service]
ExecStart={command}
Restart=on-failure

[Install]
WantedBy=multi-user.target
"""


def _brief_fair_server(inputs: Inputs) -> Iterator[Setting]:
    variable = "rt_scheduler_fair_server_runtime_us"
    runtime_ns = within(variable, inputs.options[variable], low=10, high=950_000) * 1000
    why = "give starved normal tasks a brief turn, where the kernel would pause real-time threads for 50 ms"
    yield sysfs(_FAIR_SERVER, runtime_ns, variable=variable, why=why, cpus=inputs.isolated, unless_hidden=True)
    path = _FAIR_SERVER.format(cpu=min(inputs.cpus.isolated))
    yield Setting(
        kind="fair_server",
        target=path,
        value="reported",
        why="say what can still pause them",
        variable="rt_scheduler_fair_server",
    )


def _throttling(inputs: Inputs) -> Iterator[Setting]:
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


def _holds_cpusets(inputs: Inputs) -> bool:
    """Whether to switch the cpuset controller on at boot.

    It widens the affinity of later services, which only isolated CPUs can afford. No probe tells kernels apart.
    """
    if (chosen := inputs.options["rt_scheduler_hold_cpusets"]) is not None:
        return bool(chosen) and inputs.systemd
    forgetful = next_kernel(inputs).version < [6, 2]
    pinned = bool(inputs.services or inputs.options["rt_domains"])
    return forgetful and pinned and inputs.systemd and inputs.options["rt_isolation"] == "boot"


def plan_scheduler(inputs: Inputs) -> Planned:
    options = inputs.options
    if not options["rt_scheduler_watchdog"]:
        # In this order: switching the first off takes the second with it, and its original would be lost.
        yield sysctl("kernel.nmi_watchdog", 0, variable="rt_scheduler_watchdog", why="stop the lockup detectors")
        yield sysctl("kernel.watchdog", 0, variable="rt_scheduler_watchdog", why="stop the lockup detectors")
    # After the watchdogs, since stopping those needs a turn on every CPU.
    yield from _throttling(inputs)
    migration = int(options["rt_scheduler_timer_migration"])
    why = "let timers leave the isolated CPUs" if migration else "keep a task's wake-up on its own CPU"
    yield sysctl("kernel.timer_migration", migration, variable="rt_scheduler_timer_migration", why=why)
    if not options["rt_scheduler_numa_balancing"]:
        yield sysctl(
            "kernel.numa_balancing",
            0,
            variable="rt_scheduler_numa_balancing",
            why="stop the NUMA scans, which make running tasks fault",
        )
    variable = "rt_scheduler_console_loglevel"
    if (level := options[variable]) is not None:
        why = "print less to the console, which holds up the CPU that prints"
        yield sysctl(
            "kernel.printk", within(variable, level, low=1, high=8), variable=variable, why=why, first_number=True
        )
    priorities = thread_priorities(inputs)
    if not inputs.cpus.isolated:
        return
    if _holds_cpusets(inputs):
        why = "keep a later unit from unpinning every thread"
        cpus = {"cpus": inputs.housekeeping}
        yield Setting(
            kind="cpuset_controller",
            target="cpuset controller",
            value="on",
            why=why,
            variable="rt_scheduler_hold_cpusets",
            options=cpus,
        )
    if options["rt_isolation"] == "cpuset":
        why = "keep all other cgroups and the load balancer off the isolated CPUs"
        yield Setting(
            kind="cpuset",
            target="cpuset partition",
            value=inputs.isolated,
            why=why,
            variable="rt_isolation",
            options={"cpu_bound": True},
        )
    for name, priority in priorities.items():
        why = "keep FIFO vCPUs from starving the kernel's threads"
        yield Setting(
            kind="thread",
            target=name,
            value=f"fifo {priority}",
            why=why,
            variable="rt_scheduler_thread_priorities",
            options={"cpus": inputs.isolated},
        )
    if options["rt_scheduler_workqueues"]:
        for path in ("/sys/devices/virtual/workqueue/cpumask", "/sys/bus/workqueue/devices/writeback/cpumask"):
            why = "run deferred kernel work on the housekeeping CPUs"
            yield sysfs(path, to_mask(inputs.cpus.housekeeping), variable="rt_scheduler_workqueues", why=why, mask=True)
    if options["rt_scheduler_systemd_affinity"] and inputs.systemd:
        text = f"[Manager]\nCPUAffinity=\nCPUAffinity={inputs.housekeeping}\n"
        why = "start services on the housekeeping CPUs"
        variable = "rt_scheduler_systemd_affinity"
        yield file("/etc/systemd/system.conf.d/quietcore.conf", text, variable=variable, why=why)
        about = {"cpu_bound": True, "isolation": options["rt_isolation"]}
        yield Setting(
            kind="systemd_affinity",
            target="CPUs of services",
            value=inputs.housekeeping,
            why=why,
            variable=variable,
            options=about,
        )
    if options["rt_scheduler_hold_timestamping"] and inputs.systemd:
        order = "After=quietcore.service\n" if late_mounts(inputs) else ""
        text = _HOLD_UNIT.format(command=engine_command(inputs, "hold"), order=order)
        why = "keep ping and the like from interrupting every CPU"
        yield from own_unit(
            "quietcore-hold.service", text, state="on", variable="rt_scheduler_hold_timestamping", why=why
        )

"""A trace instance of our own, with its own events and ring buffer, so that a user's tracing stays as it is."""

from __future__ import annotations

import errno
import os
from collections.abc import Collection
from contextlib import suppress

from ..._errors import RtError
from ..._machine.cpus import format_cpus, kernel_cpus
from ..._machine.relief import relieving
from ..._machine.topology import CPU
from ..folder import Folder
from .events import FOR_ANOTHER_CPU, TraceEvent, parse

TRACEFS = "/sys/kernel/tracing"
# What held a watched CPU. A kernel that lacks one of these is traced without it.
_ON_WATCHED_CPUS = (
    "sched/sched_switch irq/irq_handler_e* irq/softirq_e* irq_vectors/*_entry irq_vectors/*_exit "
    "ipi/ipi_e* csd/csd_function_e* nmi/nmi_handler power/cpu_idle"
)
_TIMERS = "timer/hrtimer_start timer/hrtimer_expire_e*"
# The interrupts that wake a thread. Their stack shows the code that they came upon, or had to wait for.
_WITH_STACK = ("timer/hrtimer_expire_entry", "irq_vectors/reschedule_entry", "irq_vectors/call_function_single_entry")
_TIMER_MIGRATION = "/proc/sys/kernel/timer_migration"
# Where a thread or an IPI came from. Each has the field that names the watched CPU, if it has one.
_ON_ALL_CPUS = {
    **{f"sched/{name}": field for name, field in FOR_ANOTHER_CPU.items()},
    "csd/csd_queue_cpu": "cpu",
    "ipi/ipi_send_cpu": "cpu",
    "ipi/ipi_send_cpumask": "",
    "ipi/ipi_raise": "",
    "sched/sched_process_fork": "",
    "sched/sched_process_exit": "",
    "cgroup/cgroup_attach_task": "",
    "cgroup/cgroup_notify_populated": "",
}
# An instance inherits the options of the user's own tracing, and these decide how it prints.
_OPTIONS_ON = "context-info irq-info overwrite record-cmd record-tgid"
_OPTIONS_OFF = "bin fields hex latency-format raw stacktrace sym-addr sym-offset userstacktrace verbose"
_MOST_BYTES_AT_ONCE = 4 * 2**20
# The kernel's default size of one CPU's buffer.
_BUFFER_KIB = 1408


def _among(field: str, cpus: Collection[int]) -> str:
    """Return an event filter that is true where a field holds one of these CPUs."""
    spans = [span.split("-") for span in format_cpus(cpus).split(",")]
    return "||".join(f"({field}>={one[0]}&&{field}<={one[1]})" if one[1:] else f"{field}=={one[0]}" for one in spans)


class Instance:
    """The trace instance of one job."""

    def __init__(self, folder: Folder) -> None:
        self.host = folder.host
        self.name = f"quietcore-{folder.slot}"
        self._path = f"{TRACEFS}/instances/{self.name}"

    def start(self, cpus: Collection[int], with_timers: bool = True, until_end_of: str = "") -> None:
        """Trace these CPUs, until a thread of this name ends. Raises with the reason where the kernel refuses."""
        host = self.host
        try:
            if not host.exists(f"{TRACEFS}/instances"):
                is_locked = "[confidentiality]" in (host.value("/sys/kernel/security/lockdown") or "")
                raise RtError("the kernel's lockdown forbids tracing" if is_locked else f"{TRACEFS} is not mounted")
            self._require_memory()
            self.remove()
            # The first event of a boot enlarges the main buffer, which waits for a worker on every CPU. For the same
            # reason our own buffer keeps its default size.
            with relieving(host, []):
                os.makedirs(host.path(self._path), exist_ok=True)
                self._set_up(cpus, with_timers, until_end_of)
        except OSError as error:
            self.remove()
            hint = ", as it does under lockdown" if error.errno == errno.EPERM else ""
            raise RtError(f"the kernel refuses to trace{hint}: {error.strerror}") from error

    def _require_memory(self) -> None:
        needed = _BUFFER_KIB * len(self.host.names(f"{TRACEFS}/per_cpu"))
        free = next((line.split()[1] for line in self.host.lines("/proc/meminfo") if "MemAvailable" in line), "0")
        if 4 * needed > int(free):
            raise RtError(f"a trace takes {needed // 1024} MiB, which is over a quarter of the free memory")

    def _set_up(self, cpus: Collection[int], with_timers: bool, until_end_of: str) -> None:
        self.stop()
        # The timers' expiry is on this clock.
        self._write("trace_clock", "mono")
        for value, options in (("1", _OPTIONS_ON), ("0", _OPTIONS_OFF)):
            for option in options.split():
                with suppress(FileNotFoundError):
                    self._write(f"options/{option}", value)
        tickless = kernel_cpus(self.host.value(f"{CPU}/nohz_full"))
        # The timers of a tickless CPU can go to any other CPU, and be held up there.
        do_timers_move = with_timers and tickless & set(cpus) and self.host.value(_TIMER_MIGRATION) == "1"
        here = _among("CPU", {*cpus, *(set(self.cpus()) - tickless if do_timers_move else ())})
        filters = dict.fromkeys([*_ON_WATCHED_CPUS.split(), *(_TIMERS.split() if with_timers else ())], here)
        filters.update({pattern: field and _among(field, cpus) for pattern, field in _ON_ALL_CPUS.items()})
        for pattern, condition in filters.items():
            for folder in self.host.glob(f"{self._path}/events/{pattern}"):
                if with_timers or "local_timer" not in folder:
                    self.host.set_value(f"{folder}/filter", condition or "0")
                    self.host.set_value(f"{folder}/enable", "1")
        if self.host.value(f"{self._path}/events/sched/sched_switch/enable") != "1":
            raise RtError("this kernel was built without the scheduler's trace events")
        if with_timers:
            for event in _WITH_STACK:
                with suppress(FileNotFoundError):
                    self._write(f"events/{event}/trigger", f"stacktrace if common_pid!=0&&({here})")
        if until_end_of:
            self._write("events/sched/sched_process_exit/trigger", f'traceoff if comm=="{until_end_of}"')
        self.go_on()

    def _write(self, name: str, value: str) -> None:
        self.host.set_value(f"{self._path}/{name}", value)

    def go_on(self) -> None:
        """Record again, if there is an instance. The end of a wrapper's subshell stops it, as the tool's end does."""
        with suppress(FileNotFoundError):
            self._write("tracing_on", "1")

    def stop(self) -> None:
        with suppress(FileNotFoundError):
            self._write("tracing_on", "0")

    def cpus(self) -> list[int]:
        return [int(name.removeprefix("cpu")) for name in self.host.names(f"{self._path}/per_cpu")]

    def recorded(self, cpu: int) -> list[TraceEvent]:
        """Return the events that a CPU's buffer holds, and leave them there."""
        return parse(self.host.read_bytes(f"{self._path}/per_cpu/cpu{cpu}/trace") or b"")

    def take(self) -> list[TraceEvent]:
        """Return the oldest events of all CPUs in order of time, and take them out of the buffers."""
        data = bytearray()
        with open(os.open(self.host.path(f"{self._path}/trace_pipe"), os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as pipe:
            # The kernel hands over whole lines, and a read that it has nothing for gives None.
            while len(data) < _MOST_BYTES_AT_ONCE and (more := pipe.read(65536)):
                data += more
        return parse(bytes(data))

    def remove(self) -> None:
        """Remove the instance with all that it has switched on. Safe to call at any time, and from any process."""
        if self.host.exists(self._path):
            with relieving(self.host, []):
                # If someone has one of its files open, it cannot go, and is at least switched off.
                for name in ("tracing_on", "events/enable"):
                    with suppress(OSError):
                        self._write(name, "0")
                self.host.remove_if_empty(self._path)

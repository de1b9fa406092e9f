"""A kernel trace in a ring buffer, kept only if the run ends at a spike."""

from __future__ import annotations

import shutil

from .._errors import RtError
from .._machine.cpus import to_mask
from .._machine.kernel import boot_id
from .folder import Folder
from .tools.result import ToolRun
from .trace.instance import TRACEFS, Instance

_SESSION = "quietcore"
_MASK = f"{TRACEFS}/tracing_cpumask"
_TRACER = f"{TRACEFS}/current_tracer"


def start(folder: Folder, run: ToolRun) -> None:
    """Start tracing scheduler, IRQ and timer events into a ring buffer, with ftrace or LTTng."""
    host = folder.host
    try:
        # LTTng's format is not read here, so beside it our own instance finds the cause.
        Instance(folder).start(run["cpus"], until_end_of=run["tool"])
    except RtError as error:
        if run["trace"] == "ftrace":
            raise RtError(f"rt_verify_trace: {error}") from error
    if run["trace"] == "lttng":
        folder.save("tracer", {"kind": run["trace"], "boot_id": boot_id(host)})
        in_session = ("--kernel", f"--session={_SESSION}")
        host.run("lttng", "create", _SESSION, "--snapshot", f"--output={host.path(folder.path)}/ctf")
        host.run("lttng", "enable-channel", *in_session, "--subbuf-size=2M", "--num-subbuf=4", "ring")
        host.run("lttng", "enable-event", *in_session, "--channel=ring", "sched_*,irq_*,timer_*")
        host.run("lttng", "start", _SESSION)


def confine(folder: Folder, tracer: str, cpus: list[int]) -> None:
    """Limit the kernel tracer that a tool is about to select to `cpus`, and save the old mask for `tidy`."""
    host = folder.host
    if (mask := host.value(_MASK)) is None:
        raise RtError(f"the {tracer} tracer needs {TRACEFS}. Mount tracefs there")
    if (current := host.value(_TRACER)) != "nop":
        raise RtError(f"the {tracer} tracer cannot run while something else uses {current}. End that")
    folder.save("tracer", {"kind": tracer, "boot_id": boot_id(host), "mask": mask})
    host.set_value(_MASK, to_mask(cpus))


def reserve_instances(folder: Folder, names: tuple[str, ...]) -> None:
    """Save for `tidy` which trace instances a tool is about to make. Raises if the tool would take someone's over."""
    paths = [f"{TRACEFS}/instances/{name}" for name in names]
    if taken := next(filter(folder.host.exists, paths), None):
        raise RtError(f"{taken} is in use by someone else. End that tracing, or remove the instance with rmdir")
    if paths:
        folder.save("tracer", {"instances": paths, "boot_id": boot_id(folder.host)})


def keep(folder: Folder, run: ToolRun) -> str:
    """Stop the kernel trace, save it in the job's folder, and return the file's name."""
    host = folder.host
    place = folder.host.path(folder.path)
    if run["trace"] == "ftrace":
        host.run("trace-cmd", "extract", "-B", Instance(folder).name, "-o", f"{place}/trace.dat")
        return "trace.dat"
    host.run("lttng", "stop", _SESSION)
    host.run("lttng", "snapshot", "record", f"--session={_SESSION}")
    shutil.make_archive(f"{place}/ctf", "gztar", place, "ctf")
    return "ctf.tar.gz"


def tidy(folder: Folder) -> None:
    """Stop any tracing that a run has started. Safe to call at any time, and from any process."""
    Instance(folder).remove()
    tracer = folder.load("tracer")
    is_of_this_boot = tracer.get("boot_id") == boot_id(folder.host)
    if is_of_this_boot and "mask" in tracer:
        # A tool that has crashed leaves its tracer selected.
        folder.host.set_value(_TRACER, "nop")
        folder.host.set_value(_MASK, tracer["mask"])
    elif is_of_this_boot and "instances" in tracer:
        for path in tracer["instances"]:
            folder.host.remove_if_empty(path)
    elif is_of_this_boot:
        command = ("trace-cmd", "reset") if tracer["kind"] == "ftrace" else ("lttng", "destroy", _SESSION)
        folder.host.run(*command, check=False)
    if tracer:
        folder.host.remove(f"{folder.path}/tracer.json")


def tidy_after_runner(folder: Folder) -> None:
    """Stop the tracing that an ended runner has left, unless the search that follows it has already begun."""
    if not folder.is_running():
        tidy(folder)

"""Findings that belong to no setting: an open trial boot, a guest left shut down, a stray container mark."""

from __future__ import annotations

from ....module_utils._engine.core.rows import Row, row_of
from ....module_utils._engine.messages import Reply
from ....module_utils._machine.facts import Machine
from ....module_utils._machine.host import DOCKER_MARK
from ....module_utils._settings.model import PENDING, Finding, Setting

STRAY_MARK = (
    f"{DOCKER_MARK} says that this is a container, so kernel-wide settings are skipped. But the kernel's own threads "
    "can be seen, as on a real machine. If it is one, delete that file"
)
IN_EXPERIMENT = (
    "it is in an experiment that compare has not ended, and may have a candidate's tuning. "
    "Run compare to go on, or tune to put it back"
)


def _pending_row(concern: str, target: str, variable: str, wanted: str, note: str) -> Row:
    """Return a row that waits for the user, about something that is no setting of the plan."""
    setting = Setting(kind="host", target=target, value=wanted, why="", variable=variable)
    return row_of(concern, setting, Finding(PENDING, wanted, note=note, needs="user"))


def abandoned_trial_note(seen: Reply) -> str:
    """Return the message that an earlier trial boot was not kept, with the reason and the ways out."""
    why = f" ({seen['trial_fault']})" if seen["trial_fault"] else ""
    return (
        f"an earlier trial boot was not kept{why}, so the host is on its old entry and stays there. "
        "Run tune with -e rt_allow_reboot=true to try again, or with -e rt_boot_trial=false to do without a trial"
    )


def trial_rows(seen: Reply) -> list[Row]:
    """Return a row if a trial boot was abandoned, unfinished or not yet kept. A reboot would undo what is live."""
    if seen.get("trial_lacks_kernel"):
        note = "its entry names a kernel that was removed, so the next boot may fail. Run tune before any reboot"
    elif seen.get("trial") == "returned":
        note = f"it was abandoned: {abandoned_trial_note(seen)}"
    elif seen.get("trial") == "held":
        note = "a change to the boot loader was not finished, so the next boot starts the old entry. Run tune"
    elif seen.get("trial") != "running":
        return []
    elif seen["trial_fault"]:
        note = f"this boot has not kept itself, because {seen['trial_fault']}. The next one returns to the old entry"
    elif seen["trial_watched"]:
        note = "this boot is on trial, and the next one returns to the old entry. Run tune to keep it"
    else:
        note = "this boot is on trial. It keeps itself within five minutes, or at once when you run tune"
    return [_pending_row("boot", "trial boot", variable="rt_boot_trial", wanted="kept", note=note)]


def guest_rows(seen: Reply) -> list[Row]:
    """Return a pending row for each guest that an interrupted run has left shut down."""
    note = "an interrupted run left it shut down, or kept from starting at boot. Run tune, which starts it"
    return [
        _pending_row("domain", f"guest {name}", variable="rt_allow_guest_restart", wanted="running", note=note)
        for name in seen.get("left_down", ())
    ]


def experiment_rows(seen: Reply) -> list[Row]:
    """Return a pending row if the host has the mark of an experiment."""
    if "experiment_boot" not in seen:
        return []
    return [_pending_row("runtime", "experiment", variable="rt_compare", wanted="ended", note=IN_EXPERIMENT)]


def container_rows(machine: Machine) -> list[Row]:
    """Return a pending row if a real machine has the file that marks a container."""
    if not machine["stray_container_mark"]:
        return []
    return [_pending_row("runtime", DOCKER_MARK, variable="rt_isolated_cpus", wanted="absent", note=STRAY_MARK)]

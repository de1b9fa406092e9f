"""Every step that a task can run, with its rules. `Step` says what each column means."""

from __future__ import annotations

from functools import partial
from typing import Literal

from .compare import candidates, runs, schedule
from .plan import assess, audit, capture, preview
from .session.session import REVERT_VARIABLES, Step
from .summary import beginning, ending, pages, publishing
from .tune import revert, rollout, tuning
from .verify import attempt, collect, explain, helpers, hypervisor, prepare

StepName = Literal[
    "begin", "note_failure", "report", "publish", "summary", "verdict", "page", "rebuild_page", "capture", "plan",
    "audit", "tune", "tune_domains", "revert", "pending", "queue", "line_up", "take_turn", "before_reboot",
    "after_reboot", "end_turn", "abort_turn", "announce", "prepare_measuring", "start_helper", "start_measuring",
    "wait", "stop_helper", "judge", "hold", "release", "assess", "check_helper", "start_search", "wait_search",
    "start_watch", "read_counts", "read_waits", "stop_watch", "check_candidates", "join", "schedule", "enter",
    "switch", "note_run", "restore", "conclude", "restart_kubelet",
]  # fmt: skip

_METRICS_VARIABLES = ("rt_prometheus_dir", "rt_fixture_root", "rt_sysroot")
_CAPTURE_VARIABLES = ("rt_fixture_root", "rt_sysctl", "rt_sysfs", "rt_boot_uboot_variable")

_always = partial(Step, runs_after_failure=True, stores_outcome=False)
_measuring = partial(Step, afterwards=attempt.after_step)
# Its failure leaves the host's verdict as it is.
_aside = partial(Step, stores_outcome=False)

STEPS: dict[StepName, Step] = {
    "begin": _always(beginning.begin, fails="run"),
    "note_failure": Step(ending.note_failure, proves_usable=False),
    "report": _always(ending.report),
    "publish": _always(publishing.publish, variables=_METRICS_VARIABLES),
    "summary": _always(ending.summary, fails="run", raises_in_lookup=True),
    "verdict": _always(ending.verdict, fails="as summed up"),
    "page": _always(pages.page),
    "rebuild_page": _always(pages.rebuild_page, fails="run"),
    "capture": Step(capture.capture, starts_afresh=True, variables=_CAPTURE_VARIABLES),
    "assess": Step(assess.assess, starts_afresh=True, only_looks=True, variables=assess.VARIABLES),
    "plan": Step(preview.plan, starts_afresh=True, only_looks=True, finds_other_writers=True),
    "audit": Step(audit.audit, starts_afresh=True, checks_earlier_roles=True),
    "tune": Step(tuning.tune, starts_afresh=True),
    "tune_domains": Step(tuning.tune_domains),
    "revert": Step(revert.revert, starts_afresh=True, variables=REVERT_VARIABLES),
    "pending": Step(tuning.pending, starts_afresh=True),
    "queue": _always(rollout.queue),
    "line_up": Step(rollout.line_up),
    "take_turn": Step(rollout.take_turn),
    "before_reboot": Step(rollout.before_reboot),
    "after_reboot": Step(rollout.after_reboot, finds_other_writers=True),
    "restart_kubelet": Step(rollout.restart_kubelet),
    "end_turn": Step(rollout.end_turn),
    "abort_turn": Step(rollout.abort_turn, runs_after_failure=True),
    "announce": _always(attempt.announce, raises_in_lookup=True),
    "prepare_measuring": _measuring(
        prepare.prepare, starts_afresh=True, serves_as_gate=True, checks_earlier_roles=True
    ),
    "start_helper": _measuring(helpers.start),
    "start_measuring": _measuring(prepare.start),
    "wait": _measuring(explain.wait_and_plan),
    "check_helper": _aside(helpers.check),
    "start_search": _aside(explain.start),
    "wait_search": _aside(explain.wait),
    "start_watch": _aside(hypervisor.begin),
    "read_counts": _aside(hypervisor.read_counts),
    "read_waits": _aside(hypervisor.read_waits),
    "stop_watch": _always(hypervisor.abandon),
    "stop_helper": _always(helpers.stop),
    "judge": Step(collect.judge, afterwards=partial(attempt.after_step, has_new_verdict=True)),
    "hold": _measuring(attempt.hold),
    "release": _measuring(attempt.release),
    "check_candidates": Step(candidates.check, starts_afresh=True),
    "join": Step(candidates.join),
    "schedule": Step(schedule.schedule),
    "enter": Step(schedule.enter),
    "switch": Step(runs.switch, runs_after_failure=True),
    "note_run": _always(runs.note_run),
    "restore": Step(runs.restore, runs_after_failure=True),
    "conclude": Step(runs.conclude, runs_after_failure=True),
}

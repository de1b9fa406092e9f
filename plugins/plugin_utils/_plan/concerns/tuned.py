"""Living beside TuneD."""

from __future__ import annotations

from ....module_utils._settings.model import Setting
from ..model import Inputs, Planned


def plan_tuned(_inputs: Inputs) -> Planned:
    # rt_tuned is consent, and no part of the plan: were it, the next run without it would bring TuneD back.
    yield Setting(
        kind="tuned",
        target="TuneD",
        value="no isolating profile",
        why="keep TuneD from fighting over the same knobs",
        variable="rt_tuned",
    )

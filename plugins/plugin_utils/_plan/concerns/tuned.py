"""Living beside TuneD."""

from __future__ import annotations

from ..model import Concern, Inputs, Planned
from ..settings import setting


def plan_tuned(_inputs: Inputs) -> Planned:
    """Yield the setting that requires TuneD to run no profile that isolates CPUs."""
    # rt_tuned is consent, and no part of the plan: were it, the next run without it would bring TuneD back.
    why = "keep TuneD from fighting over the same knobs"
    yield setting("tuned", "TuneD", "no isolating profile", variable="rt_tuned", why=why)


CONCERN = Concern(plan_tuned)

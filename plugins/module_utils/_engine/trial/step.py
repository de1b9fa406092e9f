"""The argument that each action of the trial boot takes."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..._machine.host import Host
from ..._settings.model import Context
from ..core.state import Plans
from .state import State


@dataclass
class Step:
    """One event of the trial boot: its details, the state in which it found the trial, and its results."""

    context: Context
    state: State
    # The plans that a run is about to apply.
    plans: Plans = field(default_factory=dict)
    # How long a play waits for the reboot.
    seconds: int = 0
    # Why the keeper does not keep this boot.
    fault: str = ""
    # Set by the boot's actions: the plans that hold in place of the stored ones, and what could not be restored.
    in_force: Plans | None = None
    unrestored: list[str] = field(default_factory=list)

    @property
    def host(self) -> Host:
        return self.context.host

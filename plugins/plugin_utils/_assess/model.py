"""What a check of a running machine yields: one result for each thing that it looks at.

An `id` is lower case with hyphens, is the same on every host, and stays from release to release.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Union

REPORT = "assessment.json"
SUGGESTION = "suggested.yml"
Severity = Literal["high", "medium", "low"]
SEVERITIES: tuple[Severity, ...] = ("high", "medium", "low")  # Worst first.


@dataclass(frozen=True)
class Fine:
    """Something that was read, and is as it should be."""

    id: str


@dataclass(frozen=True)
class NotChecked:
    """Something that could not be read. `why` gives the cause, and how to get it checked."""

    id: str
    what: str
    why: str


@dataclass(frozen=True)
class Fault:
    """Something that costs latency. `suggestion` has the inventory variables that go into suggested.yml."""

    id: str
    severity: Severity
    what: str
    why: str
    fix: str
    variable: str | None = None
    suggestion: Mapping[str, Any] | None = None


Checked = Union[Fine, NotChecked, Fault]

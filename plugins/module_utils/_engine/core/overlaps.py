"""Two settings can reach one knob, by a pattern or a link. Only one of them may write it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

from ..._errors import RtError
from ..._settings.model import Kind
from ..._settings.values import Values


class _KnobWriter(NamedTuple):
    concern: str
    kind: Values
    key: str


def _shared_knobs(kinds: list[tuple[str, Kind]]) -> Iterator[tuple[str, _KnobWriter, _KnobWriter]]:
    """Yield each kernel file that two settings write, with the earlier and the later setting."""
    if not any(kind.setting.variable == "rt_sysfs" for _concern, kind in kinds):
        return
    latest: dict[str, _KnobWriter] = {}
    for concern, kind in kinds:
        if isinstance(kind, Values):
            for key, path in kind.knob_files().items():
                real = kind.host.resolve(path)
                use = _KnobWriter(concern, kind, key)
                if real in latest and latest[real].kind is not kind:
                    yield real, latest[real], use
                latest[real] = use


def give_way(kinds: list[tuple[str, Kind]]) -> None:
    """Where two settings of a concern write one kernel file, make the earlier skip it: the user's come last."""
    for _path, earlier, later in _shared_knobs(kinds):
        if earlier.concern == later.concern:
            earlier.kind.overridden |= {earlier.key}


def hand_over(kinds: list[tuple[str, Kind]]) -> None:
    """Move the original idle limit of a CPU that has changed sides to the setting that now writes it."""
    limits = [kind for _concern, kind in kinds if kind.setting.kind == "idle_latency" and isinstance(kind, Values)]
    for former, present in permutations(limits, 2):
        for key in former.record.keys.keys() & present.wanted().keys():
            present.record.keys[key] = former.record.keys.pop(key)


def refuse_overlaps(kinds: list[tuple[str, Kind]]) -> None:
    """Refuse a knob that two concerns set to different values. They are applied apart, so neither can give way."""
    for path, earlier, later in _shared_knobs(kinds):
        users, ours = sorted((earlier.kind, later.kind), key=lambda kind: kind.setting.variable != "rt_sysfs")
        if earlier.concern != later.concern and users.setting.value != ours.setting.value:
            raise RtError(
                f"rt_sysfs[{users.setting.target}]: {ours.setting.variable} also sets {path}. "
                f"Use that variable, narrow this path, or add {ours.setting.target} to rt_skip."
            )

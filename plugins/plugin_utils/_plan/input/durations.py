"""Durations as people write them."""

from __future__ import annotations

import re

from ..._options import Options, refuse

_SECONDS = {
    "": 1,
    "s": 1,
    "sec": 1,
    "second": 1,
    "m": 60,
    "min": 60,
    "minute": 60,
    "h": 3600,
    "hr": 3600,
    "hour": 3600,
    "d": 86400,
    "day": 86400,
}
_DAY = _SECONDS["day"]
# The fewest and the most seconds of the variables that every run reads.
_RANGES = {
    "rt_reboot_timeout": (1, _DAY),
    "rt_domain_shutdown_timeout": (1, _DAY),
    "rt_domain_boot_timeout": (1, _DAY),
    "rt_network_undo_timeout": (5, 3600),
    "rt_memory_stat_interval": (1, _DAY),
}


def parse_duration(variable: str, value: object, shortest: int = 1, longest: int = 30 * _DAY) -> int:
    text = re.sub(r"(?<=[a-z]{2})s\b", "", str(value).lower()).strip()
    term = r"(\d{1,9}(?:\.\d+)?) *([a-z]*) *"
    parts = (
        re.findall(term, text)
        if len(text) < 60 and re.fullmatch(r"[\d. a-z]+", text) and not re.sub(term, "", text)
        else []
    )
    if not parts or any(unit not in _SECONDS or (not unit and len(parts) > 1) for _count, unit in parts):
        raise refuse(variable, value, "this is not a duration. Write one such as 90, 10m, 1h30m or 3d.")
    seconds = round(sum(float(count) * _SECONDS[unit] for count, unit in parts))
    if not shortest <= seconds <= longest:
        raise refuse(variable, value, f"it is out of range. Choose from {shortest}s to {_written(longest)}.")
    return seconds


def _written(seconds: int) -> str:
    unit = next(unit for unit in "dhms" if not seconds % _SECONDS[unit])
    return f"{seconds // _SECONDS[unit]}{unit}"


def in_seconds(options: Options) -> Options:
    return {**options, **{name: parse_duration(name, options[name], *limits) for name, limits in _RANGES.items()}}

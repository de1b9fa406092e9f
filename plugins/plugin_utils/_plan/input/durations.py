"""Durations as people write them."""

from __future__ import annotations

import re

from ..._options import Options, refuse

_SECONDS = {
    **dict.fromkeys(("", "s", "sec", "second"), 1),
    **dict.fromkeys(("m", "min", "minute"), 60),
    **dict.fromkeys(("h", "hr", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 86400),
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
    """Return the seconds in a duration such as 90, 10m or 1h30m, and refuse one that is out of range."""
    text = re.sub(r"(?<=[a-z]{2})s\b", "", str(value).lower()).strip()
    term = r"(\d{1,9}(?:\.\d+)?) *([a-z]*) *"
    is_only_terms = len(text) < 60 and re.fullmatch(r"[\d. a-z]+", text) and not re.sub(term, "", text)
    parts = re.findall(term, text) if is_only_terms else []
    if not parts or any(unit not in _SECONDS or (not unit and len(parts) > 1) for _count, unit in parts):
        raise refuse(variable, value, "this is not a duration. Write one such as 90, 10m, 1h30m or 3d.")
    seconds = round(sum(float(count) * _SECONDS[unit] for count, unit in parts))
    if not shortest <= seconds <= longest:
        raise refuse(variable, value, f"it is out of range. Choose from {shortest}s to {_in_largest_unit(longest)}.")
    return seconds


def _in_largest_unit(seconds: int) -> str:
    """Format seconds in the largest unit that divides them, such as 2h."""
    unit = next(unit for unit in "dhms" if not seconds % _SECONDS[unit])
    return f"{seconds // _SECONDS[unit]}{unit}"


def in_seconds(options: Options) -> Options:
    """Return the variables with their timeouts and intervals parsed into seconds."""
    return {**options, **{name: parse_duration(name, options[name], *limits) for name, limits in _RANGES.items()}}

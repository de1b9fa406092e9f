"""Sizes of memory and bit rates as people write them."""

from __future__ import annotations

import re

from ..._options import refuse
from .cpu_lists import is_word


def size_kib(variable: str, value: object) -> int:
    """Parse a size of memory into KiB. Units are binary, however they are spelt. A bare number is MiB."""
    match = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) *(?:([kmgt])i?b?)?", str(value).strip().lower(), re.ASCII)
    if not match or float(match[1]) == 0:
        raise refuse(variable, value, "this is not a size. Write one such as 512M or 4G.")
    return int(float(match[1]) * 1024 ** "kmgt".index(match[2] or "m"))


def page_kib(variable: str, value: object) -> int:
    """Parse the size of a huge page into KiB. Return 0 for no huge pages."""
    if value is False or any(is_word(value, word) for word in ("none", "false", "no", "off")):
        return 0
    size = 2048 if value is True else size_kib(variable, value)
    if size & (size - 1) or str(value).strip().isdigit():
        raise refuse(variable, value, "this is not a size of huge page. Write 2M, 1G or none.")
    return size


def spare_kib(total_kib: int) -> int:
    """Return how much memory may be set aside, leaving the system a quarter, or 1 GiB if that is less."""
    return total_kib - min(total_kib // 4, 1024**2)


def bit_rate(variable: str, value: object) -> int:
    """Parse a rate such as 100Mbit into bits a second.

    Units are decimal. To tc, mbps means megabytes, and to most people megabits, so it is refused.
    """
    match = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) *(?:([kmg])(?:bits?(?:/s)?)?|bits?(?:/s)?)", str(value).strip().lower())
    rate = round(float(match[1]) * 1000 ** " kmg".index(match[2] or " ")) if match else 0
    if not 8 <= rate <= 10**12:
        problem = "this is not a rate, or may mean bytes as well as bits. Write one such as 100Mbit."
        raise refuse(variable, value, problem)
    return rate

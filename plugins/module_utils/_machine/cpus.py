"""CPU lists as people type them, and as the kernel prints them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from .._errors import RtError
from .._sizes import require_bounded

MAX_CPUS = 8192
# libvirt writes "any CPU" as a list that ends here.
_LIBVIRT_MAX_CPUS = 16384
_MAX_CHARACTERS = 65536
_MAX_WORK = 16 * MAX_CPUS
_NUMBER = r"(\d{1,9}|n)"
_TERM = re.compile(rf"{_NUMBER}(?:-{_NUMBER}(?::{_NUMBER}/{_NUMBER})?)?", re.ASCII)
_EXAMPLE = 'Write a CPU list such as "2-5,8".'


def parse_cpus(value: object, last: int | None = None) -> list[int]:
    """Parse a user's CPU list, keeping its order and repeats. `last` is the CPU that `N` and `all` end at."""
    if not isinstance(value, str):
        require_bounded(value)
    text = ",".join(_flatten_to_strings(value))
    if len(text) > _MAX_CHARACTERS:
        raise RtError(
            f"the list is longer than {_MAX_CHARACTERS} characters. Use ranges; the limit is {MAX_CPUS} CPUs."
        )
    text = re.sub(r" ?([-:/]) ?", r"\1", " ".join(text.lower().split()))
    # The kernel and libvirt exclude with ^, and TuneD with !.
    text = text.replace("!", "^").replace("^ ", "^")
    included: list[int] = []
    excluded: list[int] = []
    for term in re.findall(r"""[^,; \[\]()"']+""", text):
        (excluded if term.startswith("^") else included).extend(_expand_term(term.removeprefix("^"), last))
        if len(included) + len(excluded) > _MAX_WORK:
            raise RtError(f"the list repeats itself far beyond the limit of {MAX_CPUS} CPUs. Name each CPU once.")
    if excluded and not included:
        raise RtError('the list only excludes CPUs. Say from what, as in "2-7,^4".')
    unwanted = set(excluded)
    return [cpu for cpu in included if cpu not in unwanted]


def _flatten_to_strings(value: object) -> Iterator[str]:
    if isinstance(value, (list, tuple, range)):
        if len(value) > MAX_CPUS:
            raise RtError(f"the list has more than {MAX_CPUS} entries, which is the limit.")
        for item in value:
            yield from _flatten_to_strings(item)
    elif isinstance(value, bool):
        raise RtError(f"a boolean is not a CPU list. {_EXAMPLE}")
    elif isinstance(value, float):
        raise RtError(f"a decimal number is not a CPU list; separate CPUs by commas. {_EXAMPLE}")
    elif isinstance(value, (int, str)):
        yield str(value)
    else:
        raise RtError(f"this is not a CPU list. {_EXAMPLE}")


def _expand_term(term: str, last: int | None) -> Iterable[int]:
    """Return the CPUs of one term of a CPU list, such as "3", "2-5" or "8-15:2/4"."""
    if re.fullmatch(r"0x[0-9a-f]+|0[0-9a-f]{4,}", term):
        raise RtError(f'"{term}" looks like a mask. {_EXAMPLE}')
    match = _TERM.fullmatch(re.sub(r"^all\b", "0-n", term))
    if not match:
        raise RtError(f'"{term}" is neither a CPU number nor a range. {_EXAMPLE}')
    if last is None and "n" in match.groups():
        raise RtError(f'"{term}" depends on the last CPU, which is not known here. Use numbers, or give the last CPU.')
    first, final, used, group = (
        int(str(last) if word == "n" else word)
        for word in (match[1], match[2] or match[1], match[3] or "1", match[4] or "1")
    )
    if max(first, final) >= MAX_CPUS:
        raise RtError(f'"{term}" goes beyond the limit of {MAX_CPUS} CPUs, which are numbered from 0.')
    if first > final:
        raise RtError(f"the range {first}-{final} is reversed. Put the lower CPU first.")
    if not 0 < used <= group:
        raise RtError(f'"{term}" uses {used} CPUs of every {group}. Write a stride as in "8-15:2/4".')
    return (cpu for cpu in range(first, final + 1) if (cpu - first) % group < used)


def kernel_cpus(text: str | None) -> set[int]:
    """Parse a CPU list that the kernel printed. An unset list reads "(null)" or nothing, and gives no CPUs."""
    cpus: set[int] = set()
    work = 0
    for first, final in re.findall(r"(\d{1,18})(?:-(\d{1,18}))?", text or ""):
        span = range(int(first), int(final or first) + 1)
        work += len(span) + 1
        if span.stop > _LIBVIRT_MAX_CPUS or work > _MAX_WORK:
            raise RtError(f"the CPU list {text!r:.60} goes beyond the limit of {MAX_CPUS} CPUs.")
        cpus.update(span)
    return cpus


def format_cpus(cpus: Iterable[int]) -> str:
    runs = groupby(enumerate(sorted(set(cpus))), lambda pair: pair[1] - pair[0])
    spans = ([cpu for _index, cpu in run] for _offset, run in runs)
    return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)


def to_mask(cpus: Iterable[int]) -> str:
    bits = sum(1 << cpu for cpu in set(cpus))
    shifts = reversed(range(0, max(bits.bit_length(), 1), 32))
    return ",".join(f"{bits >> shift & 0xFFFFFFFF:08x}" for shift in shifts)


def from_mask(text: str) -> set[int]:
    if len(text) > MAX_CPUS:
        raise RtError(f"the CPU mask {text!r:.60} goes beyond the limit of {MAX_CPUS} CPUs.")
    bits = int("".join(group.zfill(8) for group in text.split(",")), 16)
    return {cpu for cpu in range(bits.bit_length()) if bits >> cpu & 1}

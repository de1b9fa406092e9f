"""Which of the installed RT kernels are meant, by their names."""

from __future__ import annotations

import re
from collections.abc import Sequence

# Builds with lock checking, or with another page size.
_VARIANTS = {"debug", "dbg", "16k", "64k"}
# These say which version of Debian a kernel was built for.
_ORIGINS = {"bpo", "deb"}


def _words(name: str) -> set[str]:
    return set(re.findall(r"\d+k\b|[a-z]+", name)) - _ORIGINS


def is_same_family(release: str, other: str) -> bool:
    """The order of the words does not count, since RHEL 9.3 moved "rt" from the middle to the end."""
    return _words(release) == _words(other)


def without_unasked_variants(releases: Sequence[str], running: str, packages: Sequence[str]) -> list[str]:
    """Leave out each variant that neither runs nor is named. Those that are built as asked come last."""
    asked = _VARIANTS & _words(" ".join([running, *packages]))
    allowed = [release for release in releases if _words(release) & _VARIANTS <= asked]
    return sorted(allowed, key=lambda release: len(_words(release) & asked))

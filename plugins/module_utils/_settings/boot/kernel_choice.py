"""Which of the installed RT kernels are meant, by their names."""

from __future__ import annotations

import re
from collections.abc import Sequence

# Builds with lock checking, or with another page size.
_VARIANTS = {"debug", "dbg", "16k", "64k"}
# These say which version of Debian a kernel was built for.
_ORIGINS = {"bpo", "deb"}


def _words(name: str) -> set[str]:
    """Return the words of a kernel's or a package's name that tell its flavour, such as "rt" or "64k"."""
    return set(re.findall(r"\d+k\b|[a-z]+", name)) - _ORIGINS


def is_same_family(release: str, other: str) -> bool:
    """Whether two kernel releases are of one flavour. Word order is ignored: RHEL 9.3 moved "rt" to the end."""
    return _words(release) == _words(other)


def without_unasked_variants(releases: Sequence[str], running: str, packages: Sequence[str]) -> list[str]:
    """Drop debug and page-size variants that neither run nor are named in `packages`. The best match is last."""
    asked = _VARIANTS & _words(" ".join([running, *packages]))
    allowed = [release for release in releases if _words(release) & _VARIANTS <= asked]
    return sorted(allowed, key=lambda release: len(_words(release) & asked))

"""A capture's manifest: its host, its time, what it looked for, and its checksum."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypedDict, cast

from ...module_utils._errors import RtError
from .._report.files import is_time
from .._report.shape import Table, flaw_in, json_in
from .scripts import Tree

# The archive's first entry. A capture by 2.0.0 has none.
MANIFEST = "/capture.json"
FORMAT_VERSION = 1
_FIELD_SHAPES = {
    **{"format_version": int, "host": str, "time": str, "looked": [[str]], "unreadable": Table(".*", str)},
    **{"daemons": [str], "sealed": Table(".*", [str]), "checksum": str},
}
_FURTHER_TESTS: dict[str, Callable[[Any], bool]] = {
    "format_version": lambda version: version == FORMAT_VERSION,
    "time": is_time,
    "looked": lambda looks: all(len(look) == 2 for look in looks),
}


class Manifest(TypedDict):
    format_version: int
    # The host's name in the inventory.
    host: str
    time: str
    # The fields of a Tree.
    looked: list[list[str]]
    unreadable: dict[str, str]
    daemons: list[str]
    # Path → the digests of the secrets that were taken out of that file.
    sealed: dict[str, list[str]]
    # The SHA-256 of the fields above and of every other entry, so it also shows that the archive has its end.
    checksum: str


def manifest_of(tree: Tree, host: str, time: str, sealed: dict[str, list[str]]) -> Manifest:
    """Return the manifest for a tree of captured files. `archive.pack` fills in the checksum."""
    return Manifest(
        format_version=FORMAT_VERSION,
        host=host,
        time=time,
        looked=sorted(map(list, tree.looked)),
        unreadable=tree.unreadable,
        daemons=sorted(tree.daemons),
        sealed=sealed,
        checksum="",
    )


def read_manifest(content: bytes) -> Manifest:
    """Parse a capture's manifest. Raise RtError if it is damaged, or from a newer release."""
    found = json_in(content)
    if not isinstance(found, dict):
        raise RtError(f"its file {MANIFEST} is damaged: it holds no JSON object.")
    if isinstance(version := found.get("format_version"), int) and version > FORMAT_VERSION:
        raise RtError("a newer quietcore.linux has made it. Upgrade the collection.")
    for name, shape in _FIELD_SHAPES.items():
        if flaw_in(found.get(name), shape) or (name in _FURTHER_TESTS and not _FURTHER_TESTS[name](found[name])):
            raise RtError(f"its file {MANIFEST} is damaged: it has no valid {name}.")
    return cast("Manifest", found)

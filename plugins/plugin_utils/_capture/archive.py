"""Packs a machine's captured files into a tar.gz archive, and unpacks an archive safely."""

from __future__ import annotations

import errno
import gzip
import hashlib
import io
import json
import os
import tarfile
import zlib
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import IO, NamedTuple, cast

from ...module_utils._errors import RtError
from .._report.files import writing_in
from .checked_dump import check_shape
from .manifest import MANIFEST, Manifest, read_manifest
from .scripts import Tree

_MOST_ENTRIES = 200_000
_MOST_MIB = 256
_TOO_LARGE = f"it is beyond the limits of {_MOST_ENTRIES} entries and {_MOST_MIB} MiB."
# The headers that only give the next entry a long name or the like.
_EXTENSIONS = b"xgXLK"
_CHUNK = 2**18
_BLOCK = tarfile.BLOCKSIZE


class ArchiveEntry(NamedTuple):
    # One of tarfile's types.
    type: bytes
    # A file's content, or a link's target.
    content: bytes


# Absolute path on the machine → entry.
Entries = Mapping[str, ArchiveEntry]
_FOLDER = ArchiveEntry(tarfile.DIRTYPE, b"")


def entries_of(tree: Tree) -> dict[str, ArchiveEntry]:
    """Return a tree's files, folders and links as the entries of an archive. Every link is relative."""
    entries = {path: ArchiveEntry(tarfile.REGTYPE, text.encode(errors="replace")) for path, text in tree.files.items()}
    entries.update(dict.fromkeys(tree.folders - {"", "/"}, _FOLDER))
    for path, target in tree.links.items():
        relative = os.path.relpath(target or "/", os.path.dirname(path))
        entries[path] = ArchiveEntry(tarfile.SYMTYPE, os.fsencode(relative))
    return entries


def _checksum(manifest: Manifest, entries: Entries) -> str:
    digest = hashlib.sha256(json.dumps({**manifest, "checksum": ""}, sort_keys=True).encode())
    for path in sorted(entries.keys() - {MANIFEST}):
        kind, content = entries[path]
        digest.update(b"%s\0%s%d\0%s" % (os.fsencode(path), kind, len(content), content))
    return digest.hexdigest()


def pack(tree: Tree, manifest: Manifest) -> bytes:
    """Return a tar.gz archive of the captured files and their manifest, and set the manifest's checksum."""
    entries = entries_of(tree)
    manifest["checksum"] = _checksum(manifest, entries)
    first = ArchiveEntry(tarfile.REGTYPE, json.dumps(manifest, indent=1).encode())
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", mtime=0) as zipped, tarfile.open(fileobj=zipped, mode="w") as archive:
        for path, (kind, content) in [(MANIFEST, first), *sorted(entries.items())]:
            header = tarfile.TarInfo(path.lstrip("/"))
            header.type = kind
            if kind == tarfile.SYMTYPE:
                header.linkname = os.fsdecode(content)
            elif kind == tarfile.DIRTYPE:
                header.mode = 0o755
            else:
                header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return packed.getvalue()


@lru_cache(maxsize=1024)
def _size_and_step(field: bytes) -> tuple[int, int]:
    """Return the size in a tar header's field, and the distance from that header to the next."""
    digits = field.strip(b" \0") or b"0"
    # From 8 GiB on, the field is binary.
    if digits[0] == 0x80:
        raise RtError(_TOO_LARGE)
    if digits.strip(b"01234567"):
        raise RtError("it is damaged: an entry has no valid size.")
    size = int(digits, 8)
    return size, _BLOCK + size + -size % _BLOCK


def _check_limits_and_end(stream: IO[bytes]) -> None:
    """Refuse a tar stream that is too large or has no end. Reading it all also has gzip check its CRC.

    This steps from header to header by itself, since tarfile takes many seconds over the most entries that we allow.
    """
    room = _MOST_MIB * 2**20
    counts = {"entries": 0, "extensions": 0}
    data, at = b"", 0
    while True:
        while at + _BLOCK > len(data):
            if not (chunk := stream.read(_CHUNK)):
                raise RtError("it is cut short.")
            data, at = data[at:] + chunk, max(at - len(data), 0)
        if not data[at]:
            break
        size, step = _size_and_step(data[at + 124 : at + 136])
        counted = "extensions" if data[at + 156] in _EXTENSIONS else "entries"
        counts[counted] += 1
        room -= size
        if room < 0 or counts[counted] > _MOST_ENTRIES:
            raise RtError(_TOO_LARGE)
        at += step
    while chunk := stream.read(_CHUNK):
        if (room := room - len(chunk)) < -_CHUNK:
            raise RtError(_TOO_LARGE)


def _read_entries(archive: tarfile.TarFile) -> dict[str, ArchiveEntry]:
    """Return the files, folders and links of an archive. Refuse a path that would lead out of the target folder."""
    entries = {}
    room = _MOST_MIB * 2**20
    for header in archive:
        if header.name.startswith("/") or ".." in header.name.split("/") or header.linkname.startswith("/"):
            raise RtError(f"its entry {header.name!r:.80} leads out of it.")
        if "\0" in header.name + header.linkname:
            raise RtError(f"its entry {header.name!r:.80} has no valid name.")
        # A sparse file is larger than its header says.
        if (room := room - header.size) < 0:
            raise RtError(_TOO_LARGE)
        path = os.path.normpath(f"/{header.name}")
        if header.isdir():
            entries[path] = _FOLDER
        elif header.issym():
            entries[path] = ArchiveEntry(tarfile.SYMTYPE, os.fsencode(header.linkname))
        elif header.isfile() and (content := archive.extractfile(header)):
            entries[path] = ArchiveEntry(tarfile.REGTYPE, content.read())
    entries.pop("/", None)
    return entries


def write_entries(entries: Entries, folder: Path, present: Entries) -> None:
    """Make a folder that holds `present` hold `entries`. Refuse to write through a link, and refuse a loop of links."""
    links = {path: content for path, (kind, content) in entries.items() if kind == tarfile.SYMTYPE}
    folders = {path if kind == tarfile.DIRTYPE else os.path.dirname(path) for path, (kind, _content) in entries.items()}
    above = folders
    while above := set(map(os.path.dirname, above)) - folders:
        folders |= above
    if crossed := links.keys() & folders:
        raise RtError(f"an entry below its link {min(crossed)!r:.80} leads out of it.")
    for path, (kind, _content) in present.items() - entries.items():
        if kind != tarfile.DIRTYPE:
            os.unlink(f"{folder}{path}")
    for path in sorted(folders):
        if not os.path.isdir(f"{folder}{path}"):
            os.mkdir(f"{folder}{path}")
    for path, (kind, content) in entries.items() - present.items():
        if kind == tarfile.REGTYPE:
            Path(f"{folder}{path}").write_bytes(content)
        elif kind == tarfile.SYMTYPE:
            os.symlink(os.fsdecode(content), f"{folder}{path}")
    for path in links:
        try:
            os.stat(f"{folder}{path}")
        except OSError as error:
            if error.errno == errno.ELOOP:
                raise RtError(f"its link {path!r:.80} is part of a loop of links.") from error


def unpack(path: Path, folder: Path) -> None:
    """Check an archive, and write its files into a folder. A capture by 2.0.0 has only gzip's checksum."""
    try:
        with writing_in(folder), tarfile.open(path) as archive:
            stream = cast("IO[bytes]", archive.fileobj)
            position = stream.tell()
            stream.seek(0)
            _check_limits_and_end(stream)
            stream.seek(position)
            entries = _read_entries(archive)
            if MANIFEST in entries:
                manifest = read_manifest(entries[MANIFEST].content)
                if manifest["checksum"] != _checksum(manifest, entries):
                    raise RtError("it does not match its checksum, so it is damaged or was edited.")
            for name, (kind, content) in entries.items():
                if kind == tarfile.REGTYPE:
                    check_shape(name, content)
            write_entries(entries, folder, present={})
    except (tarfile.TarError, EOFError, zlib.error, OSError) as error:
        cause = str(error).splitlines()[0].rstrip(":").replace(str(folder), "")
        raise RtError(f"it is no archive that can be read, or is damaged ({cause}).") from error

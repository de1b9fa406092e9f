"""A machine's files as one archive, and back."""

from __future__ import annotations

import gzip
import io
import os
import tarfile
from pathlib import Path, PurePosixPath

from ...module_utils._errors import RtError
from .._report.files import writing_in
from .records import Tree

_MOST_ENTRIES = 200_000
_MOST_MIB = 256


def pack(tree: Tree) -> bytes:
    """Every link in it is relative."""
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", mtime=0) as zipped, tarfile.open(fileobj=zipped, mode="w") as archive:
        for path in sorted({*tree.files, *tree.folders, *tree.links} - {""}):
            entry = tarfile.TarInfo(path.lstrip("/"))
            content = tree.files.get(path, "").encode(errors="replace")
            entry.size = len(content)
            if path in tree.links:
                entry.type = tarfile.SYMTYPE
                entry.linkname = os.path.relpath(tree.links[path] or "/", os.path.dirname(path))
            elif path in tree.folders:
                entry.type = tarfile.DIRTYPE
                entry.mode = 0o755
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def _place(folder: Path, entry: tarfile.TarInfo) -> Path:
    path = folder / entry.name
    name = PurePosixPath(entry.name)
    if name.is_absolute() or ".." in name.parts or os.path.isabs(entry.linkname) or path.resolve() != path:
        raise RtError(f"its entry {entry.name!r:.80} leads out of it.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def unpack(path: Path, folder: Path) -> None:
    """Only files, folders and relative links, and nothing through a link."""
    room = _MOST_MIB * 2**20
    try:
        with writing_in(folder), tarfile.open(path) as archive:
            for count, entry in enumerate(archive):
                room -= entry.size
                if room < 0 or count >= _MOST_ENTRIES:
                    raise RtError(f"it is beyond the limits of {_MOST_ENTRIES} entries and {_MOST_MIB} MiB.")
                place = _place(folder.resolve(), entry)
                if entry.isdir():
                    place.mkdir(exist_ok=True)
                elif entry.issym():
                    place.symlink_to(entry.linkname)
                elif entry.isfile() and (content := archive.extractfile(entry)):
                    place.write_bytes(content.read())
    except (tarfile.TarError, EOFError, OSError) as error:
        raise RtError(f"it is no archive that can be read ({str(error).splitlines()[0]}).") from error

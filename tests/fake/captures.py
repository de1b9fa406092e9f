"""Looking into captures, changing them, and machines that an image has tuned."""

import io
import shutil
import tarfile


def contents(path):
    """Each entry's text, or a link's target, by its name."""
    with tarfile.open(path) as archive:
        return {one.name: archive.extractfile(one).read().decode() if one.isfile() else one.linkname for one in archive}


def repack(source, target, files=None, links=None):
    """Copy an archive with some files replaced, or with None left out, and with more links."""
    files = files or {}
    with tarfile.open(source) as old, tarfile.open(target, "w:gz") as new:
        for one in old:
            if one.name not in files:
                new.addfile(one, old.extractfile(one) if one.isfile() else None)
        for name, text in files.items():
            if text is not None:
                entry = tarfile.TarInfo(name)
                entry.size = len(text.encode())
                new.addfile(entry, io.BytesIO(text.encode()))
        for name, linked in (links or {}).items():
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, linked
            new.addfile(entry)
    return str(target)


def as_image(machine):
    """Leave a tuned machine its running values alone, as a board has them: no systemd, and none of tune's files."""
    for folder in ("run/systemd", "run/quietcore", "etc/quietcore", "var/lib/quietcore", "usr/local/lib/quietcore"):
        shutil.rmtree(machine.root / folder, ignore_errors=True)
    for path in machine.root.glob("etc/sysctl.d/99-quietcore-*"):
        path.unlink()

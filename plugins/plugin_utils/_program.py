"""The engine as one reproducible zipapp. Hosts keep a copy, for their boots and for our next run."""

from __future__ import annotations

import hashlib
import io
import json
import re
import zipfile
from pathlib import Path

from ..module_utils._machine.folders import ENGINE_FOLDER

INSTALLED = f"{ENGINE_FOLDER}/engine.pyz"
_SOURCES = Path(__file__).parents[1] / "module_utils"


def _build_engine_zipapp() -> bytes:
    files = {f"quietcore/{path.relative_to(_SOURCES)}": path.read_bytes() for path in _SOURCES.rglob("*.py")}
    files.update({"__main__.py": files.pop("quietcore/_start.py"), "quietcore/__init__.py": b""})
    archive = io.BytesIO()
    places = {}
    # Stored, not deflated: the bytes must not depend on the controller's zlib.
    with zipfile.ZipFile(archive, "w") as zipped:
        for name in sorted(files):
            zipped.writestr(zipfile.ZipInfo(name), files[name])
            places[name] = (archive.tell() - len(files[name]), archive.tell())
        # With this last line a host finds each file without zipfile, whose import is a twentieth of a run there.
        zipped.comment = f"\n{json.dumps(places)}".encode()
    return archive.getvalue()


PROGRAM = _build_engine_zipapp()
DIGEST = hashlib.sha256(PROGRAM).hexdigest()


def collection_version() -> str:
    """Return the collection's version: from MANIFEST.json where it is installed, and from galaxy.yml in a clone."""
    top = Path(__file__).parents[2]
    (path, *_others) = (top / name for name in ("MANIFEST.json", "galaxy.yml") if (top / name).exists())
    return str(re.findall(r"""(?m)^ *"?version"?: *"?([\w.+-]+)""", path.read_text())[0])

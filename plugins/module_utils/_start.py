"""The first file of the engine's archive, as its __main__.py. It makes the others importable as `quietcore`."""

from __future__ import annotations

import gc
import json
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


class ArchiveImporter:
    """Imports the engine from its archive's checked bytes. zipimport needs a file, and compiles each module twice."""

    def __init__(self, archive: bytes) -> None:
        self._archive = archive
        # Its last line says where each file begins and ends.
        self._places = json.loads(archive.rpartition(b"\n")[2])
        self._files = {
            file.removesuffix(".py").removesuffix("/__init__").replace("/", "."): file for file in self._places
        }

    def find_spec(self, name: str, _path: object = None, _target: object = None) -> ModuleSpec | None:
        """Return the import spec of a module in the engine's archive, or None for any other module."""
        if not name.startswith("quietcore") or name not in self._files:
            return None
        return ModuleSpec(name, self, is_package=self._files[name].endswith("__init__.py"))  # type: ignore[arg-type]

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        """Compile the module's source from the archive, and run it in the module."""
        file = self._files[module.__name__]
        start, end = self._places[file]
        exec(compile(self._archive[start:end], file, "exec", dont_inherit=True), vars(module))


def make_importable(archive: bytes) -> None:
    """Let Python import the package `quietcore` from the archive's bytes."""
    sys.meta_path.insert(0, ArchiveImporter(archive))


if __name__ == "__main__":
    # Loading the engine makes many objects and no garbage.
    gc.disable()
    with open(sys.argv[0], "rb") as program:
        make_importable(program.read())
    from quietcore._engine.program import main  # type: ignore[import-not-found]

    gc.freeze()
    gc.enable()
    main()

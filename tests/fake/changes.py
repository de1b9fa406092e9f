"""What has changed in a fake machine's whole tree, so that a state which another release made can be replayed."""

import os
import shutil


def tree(machine):
    """Return each path's text, None for a folder, or a link's target in a list. Any tune replaces our program."""

    def content(path):
        if path.is_symlink():
            return [os.readlink(path)]
        return None if path.is_dir() else path.read_text().replace(str(machine.root), "@ROOT@")

    paths = (path for path in machine.root.rglob("*") if path.suffix not in (".pyz", ".log"))
    return {str(path.relative_to(machine.root)): content(path) for path in paths}


def between(before, after):
    changed = {name: content for name, content in after.items() if before.get(name, False) != content}
    return {"changed": changed, "removed": sorted(before.keys() - after.keys())}


def replay(machine, changes):
    for name, content in [*dict.fromkeys(changes["removed"], False).items(), *sorted(changes["changed"].items())]:
        path = machine.root / name
        if content is False and path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif content is None:
            path.mkdir(parents=True, exist_ok=True)
        elif isinstance(content, str):
            path.write_text(content.replace("@ROOT@", str(machine.root)))
        else:
            path.unlink(missing_ok=True)
            if content:
                path.symlink_to(content[0])

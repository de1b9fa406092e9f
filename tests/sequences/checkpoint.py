"""Saves a fake machine's files and libvirt's domains, and puts them back."""

import os
import shutil
from typing import NamedTuple

FOLDER = ("folder", None, None)
_WITH_SECRETS = 1


class Domain(NamedTuple):
    stored: str
    # None while it is shut off.
    live: str
    autostart: bool


def read_files(root, folder=""):
    """Return the type, content and mode of everything under `root`, by relative path. Parents come first."""
    files = {}
    with os.scandir(f"{root}/{folder}") as entries:
        for entry in entries:
            path = folder + entry.name
            if entry.is_symlink():
                files[path] = ("link", os.readlink(entry), None)
            elif entry.is_dir():
                files[path] = FOLDER
                files.update(read_files(root, f"{path}/"))
            else:
                with open(entry, "rb", buffering=0) as file:
                    files[path] = ("file", file.read(), entry.stat().st_mode & 0o7777)
    return files


def restore_files(root, files):
    """Make `root` hold exactly these files, and write only what differs."""
    present = read_files(root)
    for path in reversed(present):
        if files.get(path) != present[path]:
            (shutil.rmtree if present[path] == FOLDER else os.unlink)(f"{root}/{path}")
    for path, (kind, content, mode) in files.items():
        if present.get(path) == files[path]:
            continue
        if kind == "folder":
            os.mkdir(f"{root}/{path}")
        elif kind == "link":
            os.symlink(content, f"{root}/{path}")
        else:
            (root / path).write_bytes(content)
            (root / path).chmod(mode)


def read_domains(virt):
    return {
        domain.name(): Domain(
            stored=virt.stored(domain.name()),
            live=domain.XMLDesc(_WITH_SECRETS) if domain.isActive() else None,
            autostart=bool(domain.autostart()),
        )
        for domain in sorted(virt.connection.listAllDomains(), key=lambda domain: domain.name())
    }


def restore_domains(virt, domains):
    """Make libvirt hold exactly these domains. One that runs may differ from its definition."""
    present = read_domains(virt)
    for name in present:
        if domains.get(name) != present[name]:
            if present[name].live:
                virt[name].destroy()
            virt[name].undefine()
    for name, domain in domains.items():
        if present.get(name) != domain:
            if domain.live:
                virt.connection.createXML(domain.live)
            virt.connection.defineXML(domain.stored).setAutostart(domain.autostart)

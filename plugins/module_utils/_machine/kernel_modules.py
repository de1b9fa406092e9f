"""The modules that an installed kernel has."""

from __future__ import annotations

import os
import re

from .host import Host


def modules_folder(host: Host, release: str) -> str:
    merged = f"/usr/lib/modules/{release}"
    return merged if host.exists(merged) else f"/lib/modules/{release}"


def _module_name(path: str) -> str:
    return os.path.basename(path).partition(".ko")[0].replace("-", "_")


def module_files(host: Host, release: str) -> dict[str, list[str]]:
    """Map each loadable module of a kernel to its file and its dependencies' files, as modules.dep has them."""
    rows = (line.replace(":", " ").split() for line in host.lines(f"{modules_folder(host, release)}/modules.dep"))
    return {_module_name(row[0]): row for row in rows if row}


def built_in(host: Host, release: str) -> set[str]:
    return {_module_name(line.strip()) for line in host.lines(f"{modules_folder(host, release)}/modules.builtin")}


def former_names(host: Host, release: str) -> set[str]:
    """Return the plain module aliases of a kernel, among which are the old names of renamed drivers."""
    aliases = host.read(f"{modules_folder(host, release)}/modules.alias") or ""
    return {_module_name(name) for name in re.findall(r"^alias ([\w-]+) ", aliases, re.MULTILINE)}


def is_loaded(host: Host, module: str) -> bool:
    return host.exists(f"/sys/module/{module}/initstate")

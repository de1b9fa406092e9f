"""The shell script that captures a machine, and the files that its output stands for."""

from __future__ import annotations

import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...module_utils._domain.document import Document
from ...module_utils._errors import RtError
from ...module_utils._machine.folders import CAPTURED_U_BOOT
from ...module_utils._machine.other_writers import sysctl_path
from ...module_utils._machine.threads import parse_thread
from ...module_utils._settings.loaders.u_boot_env import deciding_arguments
from ...module_utils._settings.loaders.u_boot_variables import variables_in
from .._options import Options
from .._plan.resolve.knobs import users_knobs

# All of a domain's XML that a plan reads.
_DOMAIN_SLOTS = (
    *("name", "memory", "vcpu", "iothreads", "os/type", "cputune", "memoryBacking", "numatune"),
    *("devices/hostdev[type=pci]", "devices/interface[type=hostdev]"),
)


class Tree(NamedTuple):
    """By absolute paths on the machine."""

    files: dict[str, str]
    folders: set[str]
    links: dict[str, str]


def script(options: Options, mark: str) -> str:
    lines = [f"mark={mark}", f"root={shlex.quote((options['rt_fixture_root'] or '').rstrip('/'))}"]
    # Dropbear takes no command of over 9,000 characters.
    text = Path(__file__).with_name("capture.sh").read_text()
    lines += [line.strip() for line in text.splitlines() if line and not line.startswith("#")]
    for knob in users_knobs(options):
        path = sysctl_path(knob.target) if knob.kind == "sysctl" else knob.target
        # The links on the way to it, and then the file.
        parents = [str(parent) for parent in Path(path).parents if len(parent.parts) > 2 and knob.kind == "sysfs"]
        lines += [shlex.join(["folders", *parents]), shlex.join(["files", path])]
    if options["rt_boot_uboot_variable"]:
        lines.append(f"begin {CAPTURED_U_BOOT}; PATH=${{root:+$root/stubs:}}$PATH:/usr/sbin:/sbin fw_printenv")
    return "\n".join([*lines, """printf '\\n%s end \\n' "$mark\""""])


def _without_secrets(path: str, text: str, u_boot_variable: str) -> str | None:
    """Only what a plan reads, of the files that hold more. None drops the file."""
    if path.startswith("/etc/libvirt/"):
        with suppress(RtError):
            whole = Document(text)
            part = Document("<domain/>")
            part.root.setAttribute("type", whole.root.getAttribute("type"))
            for slot in _DOMAIN_SLOTS:
                part.put(slot, whole.get(slot))
            return str(part)
        return None
    if path == CAPTURED_U_BOOT:
        kept = deciding_arguments(variables_in(text), u_boot_variable)
        return "".join(f"{name}={value}\n" for name, value in kept.items()) or None
    if re.fullmatch(r"/proc/\d+/stat", path):
        return text if text and parse_thread(text).in_kernel else None
    return text


def read_output(output: str, mark: str, options: Options) -> Tree:
    tree = Tree({}, set(), {})
    # A terminal, which Ansible's ssh connection asks for, ends its lines with CRLF.
    _before, *records = re.split(rf"\n{mark} ", output.replace("\r\n", "\n"))
    if not records or not records[-1].startswith("end"):
        raise RtError(f"the capture was cut short: {output[-300:].strip() or 'the host printed nothing'}")
    for record in records:
        head, _newline, text = record.partition("\n")
        kind, _space, path = head.partition(" ")
        if kind == "file" and (kept := _without_secrets(path, text, options["rt_boot_uboot_variable"])) is not None:
            tree.files[path] = kept
        elif kind == "folder":
            tree.folders.add(path)
        elif kind == "link":
            link, _arrow, target = path.partition(" -> ")
            tree.links[link] = target
    return tree

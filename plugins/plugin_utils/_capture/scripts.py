"""Builds the shell scripts that capture a machine, and parses their output."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import quote

from ...module_utils._errors import RtError
from ...module_utils._machine.folders import CAPTURED_U_BOOT
from ...module_utils._machine.systemd import UNIT_FOLDERS

# Dropbear takes no command of over 9,000 characters, and Ansible quotes a script up to three times on the way.
LONGEST_COMMAND = 8500
_QUOTINGS = 3
SYSCTL_FILE = re.compile(r"/etc/sysctl\.conf|(/etc|/run|(/usr(/local)?)?/lib)/sysctl\.d/[^/]+")
ANSWERS = "/answers"
_PATH = "PATH=${root:+$root/stubs:}$PATH:/usr/sbin:/sbin"
# Facts that are in no file, or only in a private file → the shell command that prints the fact for $1.
_QUESTIONS = {
    "digest": '[ ! -e "$root$1" ] || sha256sum <"$root$1"',
    "unit": f'{_PATH} systemctl show --property=UnitFileState,ActiveState -- "$1" | grep State=',
    "group": 'if grep -q "^$1:" "$root/etc/group" || { [ ! "$root" ] && getent group "$1" >&2; }; then echo yes; fi',
    # The same test as in Host.open_to_others.
    "open": '[ ! -e "$root$1" ] || find -H "$root$1" -prune "(" ! -user 0 ! -user "$(id -u)" -o -perm -002'
    ' -o -perm -020 ! -group 0 ! -group "$(id -g)" ")" -exec echo yes ";"',
}


class Look(NamedTuple):
    """A request to a capture script: files to read or to find, or a question about the host."""

    # "file" for the content of files, "folder" for folders, and "name" for whether anything is there.
    # Or a key of _QUESTIONS. Then `pattern` is the subject of the question, and has no wildcards.
    what: str
    # A path, with the shell's wildcards.
    pattern: str

    @property
    def answer(self) -> str:
        """Return the path at which a capture stores the answer to this question."""
        return f"{ANSWERS}/{self.what}/{quote(self.pattern, safe='')}"


@dataclass
class Tree:
    """The files, folders and links that the capture scripts have found, by their absolute paths on the machine."""

    files: dict[str, str] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)
    links: dict[str, str] = field(default_factory=dict)
    looked: set[Look] = field(default_factory=set)
    # Path → "closed" where the user lacks the permission, or "refused" where reading failed all the same.
    unreadable: dict[str, str] = field(default_factory=dict)
    # The running daemons that would undo a tuning.
    daemons: set[str] = field(default_factory=set)


def _shell_lines(name: str) -> list[str]:
    """Return the lines of a shell file in this folder, without comments and indentation."""
    lines = (line.strip() for line in Path(__file__).with_name(name).read_text().splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def _whole_script(root: str, mark: str, commands: list[str]) -> str:
    """Return a script that defines the functions of reading.sh, runs the commands, and prints an end marker."""
    lines = [f"mark={mark}", f"root={shlex.quote(root.rstrip('/'))}", *_shell_lines("reading.sh"), *commands, "say end"]
    return "\n".join(lines)


def sent_length(script: str) -> int:
    """Return the length of a script once Ansible has wrapped it for the host's shell and for sudo."""
    for _time in range(_QUOTINGS):
        script = shlex.quote(script)
    return len(script.encode())


def first_script(root: str, mark: str, *, with_u_boot: bool) -> str:
    """Return the first capture script, which prints the files that describe a machine. `mark` starts each record."""
    u_boot = f"say file {CAPTURED_U_BOOT}; {_PATH} fw_printenv"
    unit_folders = shlex.join(["set", "--", *UNIT_FOLDERS])
    reading = [*_shell_lines("capture.sh"), *_shell_lines("below_kernel.sh")]
    return _whole_script(root, mark, [unit_folders, *reading, *([u_boot] if with_u_boot else [])])


def _command_for(look: Look) -> str:
    """Return the shell command that prints the files, or the answer, that `look` asks for."""
    # In double quotes, since each single quote grows fivefold whenever Ansible quotes the script.
    escaped = re.sub(r'["$`\\]', r"\\\g<0>", look.pattern)
    if look.what in _QUESTIONS:
        return f'set -- "{escaped}" {look.answer}; say file $2; {_QUESTIONS[look.what]} || say refused $2'
    if look.what == "file" and SYSCTL_FILE.fullmatch(look.pattern):
        return f'filtered without_keys "{escaped}"'
    return f'{look.what}s "{escaped}"'


def further_scripts(root: str, mark: str, looks: Collection[Look]) -> Iterator[str]:
    """Yield scripts that capture more files, and the links on the way to them. Each script fits in one SSH command."""
    paths = (PurePosixPath(look.pattern) for look in looks if look.what not in _QUESTIONS)
    parents = {Look("folder", str(parent)) for path in paths for parent in list(path.parents)[:-1]}
    commands: list[str] = []
    room = whole_room = LONGEST_COMMAND - sent_length(_whole_script(root, mark, []))
    for command in map(_command_for, sorted({*parents, *looks})):
        length = sent_length(f"{command}\n") - sent_length("\n") + 1
        if commands and length > room:
            yield _whole_script(root, mark, commands)
            commands, room = [], whole_room
        commands.append(command)
        room -= length
    yield _whole_script(root, mark, commands)


def read_output(output: str, mark: str, tree: Tree) -> None:
    """Parse a capture script's output, and add the files, folders and links in it to `tree`."""
    # A terminal, which Ansible's ssh connection asks for, ends its lines with CRLF.
    _before, *records = re.split(rf"\n{mark} ", output.replace("\r\n", "\n"))
    if not records:
        raise RtError(f"the capture was cut short: {output[-300:].strip() or 'the host printed nothing'}")
    if not records[-1].startswith("end"):
        # Not the output itself, which may be someone's file.
        last = records[-1].partition("\n")[0]
        raise RtError(f"the capture was cut short, at its record {last!r:.200}. Check the connection.")
    for record in records:
        head, _newline, text = record.partition("\n")
        kind, _space, path = head.partition(" ")
        if kind == "file":
            tree.files[path] = text
        elif kind == "name":
            tree.files.setdefault(path, "")
        elif kind in ("closed", "refused"):
            tree.unreadable[path] = kind
            tree.files.pop(path, None)
            # A pattern must still find a knob. Any other file would be taken for a damaged one.
            if path.startswith(("/sys/", "/proc/")) and path not in tree.folders:
                tree.files[path] = ""
        elif kind == "folder":
            tree.folders.add(path)
        elif kind == "link":
            link, _arrow, target = path.partition(" -> ")
            tree.links[link] = target
        elif kind == "looked":
            tree.looked.add(Look(*path.split(" ", 1)))
        elif kind == "daemon":
            tree.daemons.add(path)

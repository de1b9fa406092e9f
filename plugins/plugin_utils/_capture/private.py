"""Keeping other people's lines, credentials and vault values out of a capture."""

from __future__ import annotations

import glob
import hashlib
import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import filter as filter_names
from fnmatch import fnmatchcase
from functools import cache

from ...module_utils._credentials import MASK
from ...module_utils._domain.document import Document, children, parse
from ...module_utils._errors import RtError
from ...module_utils._machine import apparmor
from ...module_utils._machine.folders import CAPTURED_U_BOOT, PLANS
from ...module_utils._machine.kernel import split_arguments
from ...module_utils._machine.other_writers import sysctl_path
from ...module_utils._machine.systemd import UNIT_FOLDERS
from ...module_utils._machine.threads import parse_thread
from ...module_utils._settings.loaders.u_boot_env import deciding_arguments
from ...module_utils._settings.loaders.u_boot_variables import variables_in
from ...module_utils._settings.model import Setting
from .._secrets import Secrets, hide, hide_in_report
from .records import ANSWERS, SYSCTL_FILE, Tree
from .shapes import STAT, is_thread, json_in

COMMAND_LINE = "/proc/cmdline"
_DOMAIN_PLAN = f"{PLANS}/domain.json"
_EXPORT_RECORD = f"{PLANS}/export.json"
# All of a domain's XML, and of a network's, that a plan reads.
_DOMAIN_SLOTS = (
    *("name", "memory", "vcpu", "iothreads", "os/type", "cputune", "memoryBacking", "numatune"),
    *("devices/hostdev[type=pci]", "devices/interface[type=hostdev]"),
)
_NETWORK_SLOTS = ("name", "forward")
# All of a stored guest's options that a plan reads. The others say what the guest was created from.
_GUEST_OPTIONS = ("guest", "layout", "autostart")
_NEEDED_LINES = {"/etc/os-release": r"(?:ID|VERSION_ID)=", "/etc/selinux/config": r"(?i:SELINUX)="}
# Other programs' files, by their paths, and the start of each line in them that a plan or a setting reads.
CONFIGURATION = {
    r".*/systemd/system/quietcore\.service": r"ExecStart=/[\w./+@-]*python[\d.]* ",
    r".*/systemd/.*/irqbalance\.service(\.d/[^/]+)?": r"EnvironmentFile=\S+|ExecStart=.*\$\{?\w+",
    r"/etc/(default/|sysconfig/)?irqbalance[^/]*": r"\w*(IRQBALANCE|OPT|ARG)\w*=.*|# (BEGIN|END) quietcore.*",
    r".*/systemd/system\.conf(\.d/[^/]+)?": r"[ \t]*CPUAffinity[ \t]*=.*",
    r"/etc/yum\.repos\.d/[^/]+\.repo": r"\[[^]]*\]|enabled[ \t]*=[ \t]*\w+",
    r"/etc/tuned/active_profile": r".*",
    r"/(etc|usr/lib)/tuned/.+/tuned\.conf": r"[ \t]*include\s*=.*|[^#]*\b(isolated_cores|isolcpus)\b",
}
# Twice what ansible-vault spends on a password.
_ROUNDS = 20_000


@cache
def seal(key: str, text: str) -> str:
    """Return a digest by which an audit recognises a secret. It tells nothing without the key."""
    return hashlib.pbkdf2_hmac("sha256", " ".join(text.split()).encode(errors="replace"), key.encode(), _ROUNDS).hex()


def _needed_xml(path: str, text: str) -> str | None:
    with suppress(RtError):
        if "/networks/" in path:
            parts = (node.toxml() for node in children(parse(text)) if node.tagName in _NETWORK_SLOTS)
            return f"<network>{''.join(parts)}</network>"
        whole = Document(text)
        part = Document("<domain/>")
        part.root.setAttribute("type", whole.root.getAttribute("type"))
        for slot in _DOMAIN_SLOTS:
            part.put(slot, whole.get(slot))
        return str(part)
    return None


def _needed_guests(text: str) -> dict[str, object]:
    """Return the stored plan of the domains, with only the guests' places on the host."""
    plan = found if isinstance(found := json_in(text), dict) else {}
    settings = plan.get("settings")
    if not isinstance(settings, list) or not all(
        isinstance(one, dict) and isinstance(one.get("options"), dict) for one in settings
    ):
        raise RtError(f"{_DOMAIN_PLAN} on the host is damaged. Restore it, or delete it and run tune.")
    for one in settings:
        one["options"] = {name: value for name, value in one["options"].items() if name in _GUEST_OPTIONS}
    return {name: value for name, value in plan.items() if name != "checksum"}


def _places(knob: Setting, links: Mapping[str, str]) -> set[str]:
    """Return the patterns for the files of a user's knob, with the links on the way to them followed."""
    if knob.kind == "sysctl":
        path = sysctl_path(knob.target)
        return {path, path.replace("/proc/sys/kernel/sched_", "/sys/kernel/debug/sched/")}
    places = {""}
    for name in (knob.target if "*" in knob.target else glob.escape(knob.target)).split("/")[1:]:
        places = {f"{place}/{name}" for place in places}
        places |= {glob.escape(links[link]) for place in places for link in filter_names(links, place)}
    return places


@dataclass
class Censor:
    """Decides what of a machine's files goes into its capture."""

    secrets: Secrets
    # That of `seal`.
    key: str
    u_boot_variable: str
    users_knobs: Collection[Setting]
    # The files of the sysctls that we plan.
    sysctls: Collection[str] = ()
    # Path → the digests of what was taken out of that file, for an audit.
    sealed: dict[str, list[str]] = field(default_factory=dict)
    # The files in which something that a plan reads is masked.
    masked: set[str] = field(default_factory=set)

    def censored(self, tree: Tree) -> Tree:
        """Return the tree with only what we need of each file, and with no secret."""
        kept = {path: self._needed(path, text) for path, text in tree.files.items()}
        for knob in self.users_knobs:
            for path in (path for place in _places(knob, tree.links) for path in filter_names(tree.files, place)):
                if (text := tree.files[path]) and (self._is_vaulted(knob) or self._mask(text) != text):
                    kept[path] = ""
                    self._seal_knob(path, text)
        return replace(tree, files={path: text for path, text in kept.items() if text is not None})

    def _mask(self, text: str) -> str:
        return hide(text, self.secrets)

    def _noted(self, path: str, text: str, masked: str) -> str:
        if masked != text:
            self.masked.add(path)
        return masked

    def _needed(self, path: str, text: str) -> str | None:
        """Return what a capture keeps of one file. None drops the file."""
        if STAT.fullmatch(path):
            return text if is_thread(text) and parse_thread(text).in_kernel else None
        if path == COMMAND_LINE:
            masked = self._noted(path, text, self._mask(text))
            hidden = set(split_arguments(text)) - set(split_arguments(masked))
            self.sealed[path] = sorted(seal(self.key, argument) for argument in hidden)
            return masked
        if path.startswith(("/proc/", "/sys/")):
            return text
        if SYSCTL_FILE.fullmatch(path):
            return "\n".join(map(self._sysctl_line, text.splitlines())).rstrip() + "\n"
        if path in _NEEDED_LINES:
            return "".join(re.findall(rf"^{_NEEDED_LINES[path]}[\"']?[\w.-]*[\"']?\n?", text, re.MULTILINE))
        if path == apparmor.SHIPPED_RULES:
            return "".join(f"{rule}\n" for rule in apparmor.rules_in(text))
        if path.startswith(f"{ANSWERS}/digest/"):
            return text and seal(self.key, text.partition(" ")[0])
        if needed := next((lines for paths, lines in CONFIGURATION.items() if re.fullmatch(paths, path)), None):
            kept = (found[0] if (found := re.match(needed, line)) else line and "#" for line in text.split("\n"))
            return self._mask("\n".join(kept))
        if path.startswith(UNIT_FOLDERS):
            # Only an empty unit, which is a masked one, differs from the others.
            return text and "[Unit]\n"
        return self._named_by_users(path, text)

    def _named_by_users(self, path: str, text: str) -> str | None:
        """Return what a capture keeps of the files that hold the inventory's own words."""
        if path == CAPTURED_U_BOOT:
            kept = deciding_arguments(variables_in(text), self.u_boot_variable)
            # With its name, which can be all that says that a value is a password.
            lines = [f"{name}={value}" for name, value in kept.items()]
            return "".join(f"{self._noted(path, line, self._mask(line))}\n" for line in lines) or None
        if path in (_DOMAIN_PLAN, _EXPORT_RECORD):
            document = _needed_guests(text) if path == _DOMAIN_PLAN else json_in(text)
            return self._noted(path, json.dumps(document), json.dumps(hide_in_report(document, self.secrets)))
        if path.startswith("/etc/libvirt/"):
            xml = _needed_xml(path, text)
            return xml and self._noted(path, xml, re.sub(r"(?<=<name>)[^<]*", lambda name: self._mask(name[0]), xml))
        return text

    def _is_vaulted(self, knob: Setting) -> bool:
        return any(" ".join(secret.split()) in knob.value for secret in self.secrets.get(knob.variable, ()) if secret)

    def _seal_knob(self, path: str, text: str) -> None:
        # Of `always [madvise] never`, the choice is the value.
        self.sealed[path] = [seal(self.key, form) for form in (text, *re.findall(r"\[([\w+-]+)\]", text)[:1])]
        self.masked.add(path)

    def _sysctl_line(self, line: str) -> str:
        """Return a line of sysctl.d if it sets a knob that we plan. Otherwise it stays, empty, for the line numbers."""
        name, equals, value = line.strip().removeprefix("-").partition("=")
        path = sysctl_path(name.strip())
        # A line for huge pages fights a pool of ours, which is no sysctl.
        knobs = [one for one in (*self.sysctls, "/proc/sys/vm/nr_hugepages") if fnmatchcase(one, path)]
        if not (equals and knobs):
            return ""
        is_vaulted = any(self._is_vaulted(one) for one in self.users_knobs if sysctl_path(one.target) in knobs)
        return f"{name.strip()} = {MASK if is_vaulted else self._mask(value.strip())}"

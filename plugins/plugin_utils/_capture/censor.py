"""Keeps credentials, vault values, and the lines that no plan reads out of a capture."""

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
from .._report.shape import flaw_in, json_in
from .._secrets import Secrets, hide, hide_in_report
from .checked_dump import THREAD_STAT, is_thread_stat
from .scripts import ANSWERS, SYSCTL_FILE, Tree

COMMAND_LINE = "/proc/cmdline"
_DOMAIN_PLAN = f"{PLANS}/domain.json"
_EXPORT_RECORD = f"{PLANS}/export.json"
# The elements of a domain's XML, and of a network's, that a plan or `assess` reads.
_DOMAIN_SLOTS = (
    *("name", "memory", "vcpu", "iothreads", "os/type", "cputune", "memoryBacking", "numatune"),
    *("devices/hostdev[type=pci]", "devices/interface[type=hostdev]"),
    *("cpu", "clock/timer[name=hpet]", "features/vmport", "devices/rng/backend[model=random]"),
    *("devices/controller[type=usb]", "devices/hostdev[type=usb]", "devices/disk/target[bus=usb]"),
)
_NETWORK_SLOTS = ("name", "forward")
# The options of a stored guest that a plan reads. The others say what the guest was created from.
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
    """Return a keyed hash of a secret, so that an audit can recognise the secret without storing it."""
    return hashlib.pbkdf2_hmac("sha256", " ".join(text.split()).encode(errors="replace"), key.encode(), _ROUNDS).hex()


def _needed_xml(path: str, text: str) -> str | None:
    """Reduce libvirt's XML of a domain or network to the elements that a plan reads. None if it is invalid."""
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
    """Parse the host's stored plan of the domains, and drop the guests' options that planning does not read."""
    plan = json_in(text)
    if flaw_in(plan, {"settings": [{"options": dict}]}):
        raise RtError(f"{_DOMAIN_PLAN} on the host is damaged. Restore it, or delete it and run tune.")
    for setting in plan["settings"]:
        setting["options"] = {name: value for name, value in setting["options"].items() if name in _GUEST_OPTIONS}
    return {name: value for name, value in plan.items() if name != "checksum"}


def _knob_patterns(knob: Setting, links: Mapping[str, str]) -> set[str]:
    """Return glob patterns for the files of a sysctl or sysfs setting, with symbolic links followed."""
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
    """Removes secrets and unneeded content from a machine's files before they go into its capture."""

    secrets: Secrets
    # The key for `seal`.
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
        """Return a copy of the captured files without secrets, and with only the content that plans and audits read."""
        kept = {path: self._kept_content(path, text) for path, text in tree.files.items()}
        for knob in self.users_knobs:
            for path in (
                path for place in _knob_patterns(knob, tree.links) for path in filter_names(tree.files, place)
            ):
                if (text := tree.files[path]) and (self._value_is_from_vault(knob) or hide(text, self.secrets) != text):
                    kept[path] = ""
                    # Of `always [madvise] never`, the choice in brackets is the value.
                    forms = (text, *re.findall(r"\[([\w+-]+)\]", text)[:1])
                    self.sealed[path] = [seal(self.key, form) for form in forms]
                    self.masked.add(path)
        return replace(tree, files={path: text for path, text in kept.items() if text is not None})

    def _note_if_masked(self, path: str, text: str, masked: str) -> str:
        """Return `masked`. If it differs from `text`, add the path to the files in which something is masked."""
        if masked != text:
            self.masked.add(path)
        return masked

    def _kept_content(self, path: str, text: str) -> str | None:
        """Return the part of a file's text that may go into the capture, or None to drop the file."""
        if THREAD_STAT.fullmatch(path):
            return text if is_thread_stat(text) and parse_thread(text).in_kernel else None
        if path == COMMAND_LINE:
            masked = self._note_if_masked(path, text, hide(text, self.secrets))
            hidden = set(split_arguments(text)) - set(split_arguments(masked))
            self.sealed[path] = sorted(seal(self.key, argument) for argument in hidden)
            return masked
        if path.startswith(("/proc/", "/sys/")):
            return text
        if SYSCTL_FILE.fullmatch(path):
            return "\n".join(map(self._kept_sysctl_line, text.splitlines())).rstrip() + "\n"
        if path in _NEEDED_LINES:
            return "".join(re.findall(rf"^{_NEEDED_LINES[path]}[\"']?[\w.-]*[\"']?\n?", text, re.MULTILINE))
        if path == apparmor.SHIPPED_RULES:
            return "".join(f"{rule}\n" for rule in apparmor.rules_in(text))
        if path.startswith(f"{ANSWERS}/digest/"):
            return text and seal(self.key, text.partition(" ")[0])
        if needed := next((lines for paths, lines in CONFIGURATION.items() if re.fullmatch(paths, path)), None):
            kept = (found[0] if (found := re.match(needed, line)) else line and "#" for line in text.split("\n"))
            return hide("\n".join(kept), self.secrets)
        if path.startswith(UNIT_FOLDERS):
            # Only an empty unit, which is a masked one, differs from the others.
            return text and "[Unit]\n"
        return self._kept_user_content(path, text)

    def _kept_user_content(self, path: str, text: str) -> str | None:
        """Reduce and mask a file that can hold text from the inventory: U-Boot's variables, our JSON, libvirt's XML."""
        if path == CAPTURED_U_BOOT:
            kept = deciding_arguments(variables_in(text), self.u_boot_variable)
            # With its name, which can be all that says that a value is a password.
            lines = [f"{name}={value}" for name, value in kept.items()]
            return "".join(f"{self._note_if_masked(path, line, hide(line, self.secrets))}\n" for line in lines) or None
        if path in (_DOMAIN_PLAN, _EXPORT_RECORD):
            document = _needed_guests(text) if path == _DOMAIN_PLAN else json_in(text)
            return self._note_if_masked(path, json.dumps(document), json.dumps(hide_in_report(document, self.secrets)))
        if path.startswith("/etc/libvirt/"):
            xml = _needed_xml(path, text)
            masked = re.sub(r"(?<=<name>)[^<]*", lambda name: hide(name[0], self.secrets), xml or "")
            return xml and self._note_if_masked(path, xml, masked)
        return text

    def _value_is_from_vault(self, knob: Setting) -> bool:
        return any(" ".join(secret.split()) in knob.value for secret in self.secrets.get(knob.variable, ()) if secret)

    def _kept_sysctl_line(self, line: str) -> str:
        """Return a sysctl.d line, masked, if it sets a knob that we plan. Otherwise "", to keep the line numbers."""
        name, equals, value = line.strip().removeprefix("-").partition("=")
        path = sysctl_path(name.strip())
        # A line for huge pages fights a pool of ours, which is no sysctl.
        knobs = [one for one in (*self.sysctls, "/proc/sys/vm/nr_hugepages") if fnmatchcase(one, path)]
        if not (equals and knobs):
            return ""
        is_vaulted = any(self._value_is_from_vault(one) for one in self.users_knobs if sysctl_path(one.target) in knobs)
        return f"{name.strip()} = {MASK if is_vaulted else hide(value.strip(), self.secrets)}"

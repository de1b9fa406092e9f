"""Compares settings with a capture. The step capture runs this too, to learn what the audit will look for."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from subprocess import CompletedProcess

from ...module_utils._credentials import MASK
from ...module_utils._machine.folders import ORIGINALS
from ...module_utils._machine.kernel import join_arguments, split_arguments
from ...module_utils._machine.systemd import UNIT_FOLDERS
from ...module_utils._settings.file import FileOwner, digest
from ...module_utils._settings.kinds import kind_for
from ...module_utils._settings.loaders.detect import MANUAL
from ...module_utils._settings.model import UNKNOWN, Context, Finding, Record, Setting
from .._export.script import KINDS
from .._program import PROGRAM
from .censor import COMMAND_LINE, CONFIGURATION, seal
from .checked_dump import CheckedDump
from .manifest import Manifest
from .scripts import SYSCTL_FILE, Look

# The kinds that can be compared by reading the kernel's files alone.
_KERNEL_KINDS = (*KINDS, "boot", "effect", "fair_server", "clocksource", "module_option", "cache_share")
# The further kinds that are compared on a host that tune has set up, as opposed to an exported image.
_TUNED_HOST_KINDS = (
    *("file", "program", "unit", "fstab", "tuned", "systemd_affinity"),
    *("irqbalance", "irqbalance_exemptions", "cpuset", "cpuset_controller", "repository", "system_slices"),
)
# The files that a further script may be asked for. Anything else, such as a process's environment, may be private.
_MAY_BE_READ = re.compile(
    "|".join([r"/sys/.+|/proc/(?!\d|self|thread-self).+|/run/quietcore/.+", SYSCTL_FILE.pattern, *CONFIGURATION])
)
_CPU_NODE_OR_IRQ_NUMBER = re.compile(r"(?:(?<=/cpu)|(?<=/node)|(?<=^/proc/irq/))\d+(?=/)")
# A plan from a capture takes the boot loader for GRUB. Others have the same hook in another place.
_HOOKS = {"/etc/kernel/postinst.d/zzz-quietcore": "/etc/kernel/install.d/99-quietcore.install"}
_NOT_LOOKED = "the capture did not look for {}. Run capture again, with the same variables"
_WILDCARD = re.compile(r"[*?[]")


class AuditedCapture(CheckedDump):
    """A captured machine that tells an absent file from one that nobody looked for, and records the latter."""

    # A capture stands for the kernel that it shows.
    in_container = False

    def __init__(self, root: str, manifest: Manifest, key: str, planned: list[Setting]) -> None:
        """Open the unpacked capture in `root`. `key` serves to recognise the secrets of `planned` by their digests."""
        super().__init__(root)
        self._manifest = manifest
        self._key = key
        self._planned = planned
        self._looked = {Look(*one) for one in manifest["looked"]}
        # By the depth of the pattern and its last name, which is "" where that has a wildcard.
        self._looked_by_end: dict[tuple[int, str], list[Look]] = {}
        for look in sorted(self._looked):
            name = os.path.basename(look.pattern)
            end = (look.pattern.count("/"), "" if _WILDCARD.search(name) else name)
            self._looked_by_end.setdefault(end, []).append(look)
        # What another script would have to look for.
        self.missed: set[Look] = set()
        # Why the reads for the setting that is being compared have no evidence.
        self.doubts: list[str] = []
        # The setting that is being compared does not apply where the kernel hides its files.
        self.may_be_hidden = False
        # Path → content, for the file that the setting being compared wholly owns. The capture has only its digest.
        self.owned: dict[str, bytes] = {}
        # Only tune keeps originals.
        self.is_image = not super().exists(ORIGINALS) and ORIGINALS not in manifest["unreadable"]

    def _captured_answer(self, what: str, subject: str) -> str:
        """Return the captured answer to a question about the host. If there is none, record a doubt and return ""."""
        look = Look(what, subject)
        answer = super().read_bytes(look.answer)
        if look.answer in self._manifest["unreadable"]:
            self.doubts.append(
                f"the capture could not examine {subject}. Run capture as root, or audit the host itself"
            )
        elif answer is None:
            self.missed.add(look)
            self.doubts.append(_NOT_LOOKED.format(subject))
        return os.fsdecode(answer or b"").strip()

    def run(self, *argv: str, check: bool = True, timeout: int = 3600) -> CompletedProcess[str]:
        """Answer `systemctl show` from the captured unit states, and pass any other command to the base class."""
        if argv[:4] != ("systemctl", "show", "--property=UnitFileState,ActiveState", "--"):
            return super().run(*argv)
        return CompletedProcess(
            argv, 0, "\n\n".join(self._captured_answer("unit", unit) or "ActiveState=" for unit in argv[4:])
        )

    def open_to_others(self, path: str) -> str | None:
        """Return the path, or its nearest parent folder, that another user could change. None if there is none."""
        if path == "/":
            return None
        return path if self._captured_answer("open", path) else self.open_to_others(os.path.dirname(path))

    def _matching_looks(self, path: str) -> Iterator[Look]:
        """Yield the capture's requests whose glob pattern matches a path."""
        parts = path.split("/")
        for name in (parts[-1], ""):
            for look in self._looked_by_end.get((len(parts) - 1, name), ()):
                if all(map(fnmatchcase, parts, look.pattern.split("/"))):
                    yield look

    def _note_missed(self, what: str, pattern: str, path: str) -> None:
        """Record a doubt about a path that was not captured, and ask for its pattern unless it may be private."""
        if _MAY_BE_READ.fullmatch(pattern) or (what == "name" and pattern.startswith(UNIT_FOLDERS)):
            self.missed.add(Look(what, pattern))
        self.doubts.append(_NOT_LOOKED.format(path))

    def _doubt_if_not_looked_for(self, what: str, path: str) -> None:
        """Record a doubt if no script has looked for a path, and ask for the same file of every CPU, node or IRQ."""
        if not any(look.what in (what, "file") for look in self._matching_looks(path)):
            looks = self._matching_looks(path)
            # A file that a setting has found by a pattern comes with the pattern's other matches.
            found_by = (look.pattern for look in looks if look.what == "name" and not look.pattern.endswith("/*"))
            self._note_missed(what, next(found_by, _CPU_NODE_OR_IRQ_NUMBER.sub("[0-9]*", glob.escape(path))), path)

    def _doubt_if_unreadable(self, path: str) -> None:
        """Record a doubt if the capture could not read a path, or a folder above it."""
        place = self.resolve(path) if self._manifest["unreadable"] else "/"
        while place != "/":
            why = self._manifest["unreadable"].get(place)
            if why == "refused" and self.may_be_hidden:
                raise PermissionError(path)
            if why:
                remedy = "Run capture as root" if why == "closed" else "Audit the host itself"
                self.doubts.append(f"the capture could not read {place}. {remedy}")
            place = os.path.dirname(place)

    def _doubt_if_not_listed(self, pattern: str) -> None:
        """Record a doubt if the capture did not list a glob pattern's matches, or could not read their folders."""
        if Look("name", pattern) not in self._looked:
            self._note_missed("name", pattern, pattern)
        if self._manifest["unreadable"]:
            for above in PurePosixPath(pattern).parents:
                for folder in super().glob(str(above)):
                    self._doubt_if_unreadable(folder)

    def exists(self, path: str) -> bool:
        if super().exists(path):
            return True
        self._doubt_if_not_looked_for("name", path)
        self._doubt_if_unreadable(path)
        return False

    def names(self, folder: str) -> list[str]:
        names = super().names(folder)
        if folder != "/proc":
            self._doubt_if_not_listed(f"{glob.escape(folder)}/*")
        elif not any(map(str.isdigit, names)):
            self.doubts.append("the capture shows none of the kernel's threads. Run capture as root")
        return names

    def glob(self, pattern: str) -> list[str]:
        self._doubt_if_not_listed(pattern)
        return super().glob(pattern)

    def lines(self, path: str) -> Iterator[str]:
        """Return the lines of a captured file. /etc/group is made up from the answers about the planned groups."""
        if path == "/etc/group":
            groups = {name for one in self._planned if one.kind == "file" for name in one.options.get("groups", ())}
            return iter([f"{name}:" for name in groups if self._captured_answer("group", name)])
        return iter((self.read(path) or "").splitlines(keepends=True))

    def read_bytes(self, path: str, limit: int = -1) -> bytes | None:
        """Return a captured file's content, with the planned text put back where the capture has only its digest."""
        if path in self.owned:
            if not (found := self._captured_answer("digest", path)):
                return None
            return self.owned[path] if found == seal(self._key, str(digest(self.owned[path]))) else b"(not captured)\n"
        self._doubt_if_not_looked_for("file", path)
        self._doubt_if_unreadable(path)
        content = super().read_bytes(path, limit)
        if not self._manifest["sealed"].get(place := self.resolve(path)):
            return content
        if place == COMMAND_LINE:
            return os.fsencode(self._unmasked_line(os.fsdecode(content or b"")))
        planned = (one.value for one in self._planned if one.variable in ("rt_sysctl", "rt_sysfs"))
        if not (values := self._matching_secrets(place, planned)):
            self.doubts.append(f"{path} holds a secret, which differs from the planned text")
        return os.fsencode(values[0]) if values else None

    def _matching_secrets(self, path: str, texts: Iterable[str]) -> list[str]:
        """Return the texts whose digest matches a secret that the capture removed from the file at `path`."""
        return [text for text in texts if seal(self._key, text) in self._manifest["sealed"][path]]

    def _unmasked_line(self, line: str) -> str:
        """Return the kernel's command line, with each masked argument put back that the plan has too."""
        boots = [one for one in self._planned if one.kind == "boot"]
        known = self._matching_secrets(
            COMMAND_LINE, (word for one in boots for word in (*one.value, *one.options["remove"]))
        )
        arguments = split_arguments(line)
        masked = {
            index: ".*".join(map(re.escape, one.split(MASK))) for index, one in enumerate(arguments) if MASK in one
        }
        for word in known:
            # Where two arguments are masked alike, the capture does not show which came last. Assume the worst.
            if (index := next((at for at, shape in masked.items() if re.fullmatch(shape, word)), None)) is not None:
                arguments[index] = word
                del masked[index]
        return join_arguments(arguments)


def compare(evidence: AuditedCapture, planned: list[Setting], without: Container[str] = ()) -> dict[str, Finding]:
    """Return the findings, by setting id, for the kinds that a capture shows. Missing evidence is an unknown fault."""
    context = Context(evidence, "audit", planned=planned)
    findings = {}
    kinds = _KERNEL_KINDS if evidence.is_image else (*_KERNEL_KINDS, *_TUNED_HOST_KINDS)
    for setting in (one for one in planned if one.kind in kinds and one.id not in without):
        evidence.doubts.clear()
        evidence.may_be_hidden = setting.kind == "fair_server" or bool(setting.options.get("unless_hidden"))
        # A capture has the running kernel's arguments, and not the loader's files.
        as_running = replace(setting, options={**setting.options, "loader": MANUAL, "advice": "Boot it with ours"})
        if (hook := _HOOKS.get(setting.target)) and evidence.exists(hook):
            as_running = replace(as_running, target=hook)
        # This record only serves a revert, and a capture has no records.
        record = Record({"confined": {}} if setting.kind == "systemd_affinity" else {}, save=lambda: None)
        kind = kind_for(context, as_running, record)
        content = PROGRAM if setting.kind == "program" else getattr(kind, "text", setting.value)
        evidence.owned = {kind.path: os.fsencode(content)} if isinstance(kind, FileOwner) else {}
        finding = kind.compare()
        if evidence.doubts:
            finding = Finding(UNKNOWN, finding.wanted, note=evidence.doubts[0], conflict=True)
            # The next setting must not share a reading with holes in it.
            context.changed()
        findings[setting.id] = finding
    return findings

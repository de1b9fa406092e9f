"""The script that sets a plan's run-time knobs in an image: apply.sh's functions, and then a call for each setting."""

from __future__ import annotations

import re
import shlex
import string
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import Path

from ...module_utils._machine.cpus import kernel_cpus
from ...module_utils._machine.devices.interrupts import handlers_in
from ...module_utils._machine.other_writers import sysctl_path
from ...module_utils._settings.irq.irq_choice import PerInterrupt, Selector
from ...module_utils._settings.kinds import kind_for
from ...module_utils._settings.knobs.idle import FIRST_STATE
from ...module_utils._settings.knobs.sysctl import moved_to_debugfs
from ...module_utils._settings.model import Context, Record, Setting
from ...module_utils._settings.values import Values

# The kinds that the script sets, and an audit of a capture compares.
KINDS = (
    *("sysctl", "sysfs", "ksm", "idle_latency", "hugepages", "swap", "thread", "irq", "irq_thread"),
    *("energy_bias", "frequency", "uncore"),
)
_IRQ_KINDS = ("irq", "irq_thread")
# As fnmatch reads a pattern: a star, a question mark, or a set in brackets.
_WILDCARD = re.compile(r"([*?]|\[(?:!|(?!!)).[^]]*\])")
_PRINTABLE = string.ascii_letters + string.digits + string.punctuation + " "


def _characters_in_set(brackets: str) -> list[str]:
    """Return the characters that a set such as [!0-3] stands for. Shells and awks each read such sets differently."""
    return [character for character in _PRINTABLE if fnmatchcase(character, brackets)]


def _glob_as_shell_word(pattern: str) -> str:
    """Quote a glob pattern for the shell, so that only its wildcards keep a special meaning."""
    parts = _WILDCARD.split(pattern)
    parts[::2] = [text and shlex.quote(text) for text in parts[::2]]
    for index in range(1, len(parts), 2):
        if parts[index].startswith("["):
            members = (one if one.isalnum() else f"\\{one}" for one in _characters_in_set(parts[index]) if one != "/")
            parts[index] = f"[{''.join(members)}]"
    return "".join(parts)


def _escape_for_awk(text: str) -> str:
    return re.sub(r"[][\\.^$*+?(){}|]", r"\\\g<0>", text)


def _glob_as_awk_regex(pattern: str) -> str:
    """Translate a glob pattern into a regular expression for awk. Return "" if it has no wildcard."""
    if len(parts := _WILDCARD.split(pattern)) == 1:
        return ""
    parts[::2] = map(_escape_for_awk, parts[::2])
    # No name holds a tab, so that stands for a set with no member.
    parts[1::2] = [
        {"*": ".*", "?": "."}.get(one)
        or "({})".format("|".join(map(_escape_for_awk, _characters_in_set(one))) or r"\t")
        for one in parts[1::2]
    ]
    return f"^{''.join(parts)}$"


def _shell_paths(kind: Values) -> str:
    """Return the quoted paths of a setting's files. The image's kernel decides which exist, not the capture's."""
    setting = kind.setting
    if setting.kind == "sysctl":
        path = sysctl_path(setting.target)
        words = [shlex.quote(one) for one in dict.fromkeys([path, moved_to_debugfs(path)])]
    elif setting.kind == "frequency":
        words = [shlex.quote(path.replace("*", end)) for path in kind.wanted() for end in ("min", "max")]
    elif "*" in setting.target and "cpus" not in setting.options:
        words = [_glob_as_shell_word(setting.target)]
    else:
        words = [shlex.quote(path) for path in kind.wanted()]
    return " ".join(f'"$root"{word}' for word in words)


def _knob_commands(kind: Values) -> Iterator[str]:
    """Yield the shell commands that write a setting's value to its files in /proc or /sys."""
    options = kind.setting.options
    paths = _shell_paths(kind)
    arguments = f"{shlex.quote(kind.setting.value)} {paths}"
    if options.get("asked"):
        other = f' "$root"{shlex.quote(options["or_else"])}' if "or_else" in options else ""
        yield f"needs {paths}{other}"
    if kind.setting.kind == "hugepages":
        yield f"huge_pages {arguments}"
    elif kind.setting.kind == "energy_bias":
        yield f"registers {arguments}"
    elif kind.setting.kind == "uncore":
        yield f"uncore {'knobs' if options.get('asked') else 'try_knob'} {paths}"
    elif "if_denied" in options:
        yield f"try_knob {arguments}"
        if options.get("asked"):
            yield f"knobs {arguments}"
    elif options.get("only_if"):
        conditions = (f'holds "$root"{shlex.join(pair)}' for pair in options["only_if"].items())
        yield f"! {{ {' && '.join(conditions)}; }} || knobs {arguments}"
    elif "also" in options:
        yield f"reads {paths} {shlex.join(options['also'])} || knobs {arguments}"
    else:
        yield f"{'is_realtime && ' if options.get('realtime_only') else ''}knobs {arguments}"


def _setting_commands(context: Context, setting: Setting) -> Iterator[str]:
    """Yield the shell commands that apply a setting. Interrupts are left to `_irq_rules`."""
    kind = kind_for(context, setting, Record({}, save=lambda: None))
    if setting.kind == "idle_latency":
        yield "load_idle_driver"
    if setting.kind in ("swap", "ksm"):
        yield f"{setting.kind}_off"
    elif setting.kind == "idle_latency" and setting.value == FIRST_STATE:
        yield shlex.join(["first_idle_state", *map(str, sorted(kernel_cpus(setting.options["cpus"])))])
    elif setting.kind == "thread" and isinstance(kind, Values):
        names = ["rcub/"] if setting.target == "rcub" else kind.wanted()
        yield shlex.join(["threads", setting.value.split()[1], *names])
    elif isinstance(kind, Values):
        yield from _knob_commands(kind)


def _pinned_names(kind: PerInterrupt, selector: Selector, device: str) -> list[tuple[str, str]]:
    """Return the interrupt names that an IRQ pin matches, each with its regular expression for awk."""
    if not selector["queues"]:
        name = selector["name"] or ""
        return [(name, _glob_as_awk_regex(name))] if name.isprintable() else []
    # The script cannot tell a queue from a name, so a pin of queues goes by the names that the capture shows.
    shared = (handlers_in(key.partition("#")[0]) for key in kind.select(selector))
    own = (min(handlers, key=lambda handler: device not in handler) for handlers in shared)
    return [(name, "") for name in dict.fromkeys(own)]


def _irq_rules(context: Context, settings: list[Setting]) -> tuple[list[str], list[Setting]]:
    """Return the shell lines that place interrupts, and the IRQ settings that the capture shows too little for."""
    kind = PerInterrupt(context, settings[0], Record({}, save=lambda: None))
    general = [one for one in settings if "only" not in one.options]
    # rt_skip can take out a pin's CPUs, its priority, or both. A pin that keeps its CPUs outranks one that does not.
    pins: dict[str, tuple[Selector, dict[str, Setting]]] = {
        repr(selector): (selector, {}) for one in general for selector in one.options["but"]
    }
    for setting in (one for one in settings if "only" in one.options):
        pins.setdefault(repr(setting.options["only"]), (setting.options["only"], {}))[1][setting.kind] = setting
    devices = {}
    rules = []
    left_out: list[Setting] = []
    for selector, halves in sorted(pins.values(), key=lambda pin: ("irq" in pin[1], bool(pin[1]))):
        device = kind.device_of(selector)
        if device is None or not (names := _pinned_names(kind, selector, device)):
            left_out += halves.values()
            continue
        cpus = halves["irq"].value if "irq" in halves else ""
        priority = halves["irq_thread"].value.split()[1] if "irq_thread" in halves else ""
        # A guest's interrupts exist only while it runs.
        title = halves["irq"].target if cpus and not selector.get("of_guest") else ""
        devices[device] = shlex.join(["device", device])
        rules += [shlex.join(["pin", cpus, priority, device, name, pattern, title]) for name, pattern in names]
    lookups = [line for device, line in devices.items() if device]
    return [*(f"others {one.value}" for one in general), *lookups, *rules], left_out


def script_for(context: Context) -> tuple[str, list[Setting]]:
    """Return the init script that applies the planned run-time settings, and the settings that it cannot apply."""
    settings = [setting for setting in context.planned if setting.kind in KINDS]
    of_irqs = [setting for setting in settings if setting.kind in _IRQ_KINDS]
    rules, left_out = _irq_rules(context, of_irqs) if of_irqs else ([], [])
    steps = []
    for setting in settings:
        if setting.kind not in _IRQ_KINDS:
            steps += [(setting.why, command) for command in _setting_commands(context, setting)]
        elif setting is of_irqs[0] and rules:
            block = ["irq_rules() {", *(f"    {rule}" for rule in rules), "}", "place_irqs"]
            steps += [(setting.why, line) for line in block]
    lines = [Path(__file__).with_name("apply.sh").read_text()]
    for why, alike in groupby(steps, key=lambda step: step[0]):
        lines += [f"# {why}", *(command for _why, command in alike), ""]
    return "\n".join([*lines, "exit $failed\n"]), left_out

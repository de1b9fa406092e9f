"""Settings, findings, and what every kind of setting can do."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Final, Literal, TypedDict, TypeVar

from .._errors import RtError
from .._machine import systemd
from .._machine.host import Host

if TYPE_CHECKING:
    from .._domain.hypervisor import Hypervisor

OK: Final = "ok"
DRIFT: Final = "drift"
PENDING: Final = "pending"
UNSUPPORTED: Final = "unsupported"
BLOCKED: Final = "blocked"
# Only in a revert: someone else has changed the value since we set it.
KEPT: Final = "kept"
# It was not compared, as in an offline plan.
UNKNOWN: Final = "unknown"
State = Literal["ok", "drift", "pending", "unsupported", "blocked", "kept", "unknown"]
# What a pending or kept setting waits for. The restart is that of a guest.
Need = Literal["", "reboot", "restart", "user"]
# Whether a guest or a kernel module runs. "should_run" is a guest that is shut off, though it starts with its host.
# A kernel or boot arguments run too. "outdated" is a kernel that runs with other arguments of ours than the wanted.
Activity = Literal["", "absent", "stopped", "should_run", "running", "outdated"]
# An audit only reads, so it cannot try a write to learn the answer. systemd starts the "boot" and "event" runs.
Mode = Literal["tune", "audit", "boot", "event"]
# Stored plans hold these names. kinds.py has a row for each but "host", which marks a finding about the whole host.
KindName = Literal[
    "boot", "clocksource", "cpuset", "cpuset_controller", "domain", "driver", "effect", "ethtool", "fair_server",
    "file", "fstab", "function_count", "function_flag", "host_clock", "hugepages", "idle_latency", "irq", "irq_thread",
    "irqbalance", "irqbalance_exemptions", "kernel", "ksm", "marks", "module_option", "packages", "poll_threads",
    "program", "qdisc", "receive_filter", "receive_spread", "repository", "service", "steering", "strangers", "swap",
    "sysctl", "sysfs", "systemd_affinity", "thread", "tuned", "unit", "added_lines", "cache_share", "host",
    "energy_bias", "frequency", "uncore", "kubelet", "system_slices",
]  # fmt: skip

T = TypeVar("T")


@dataclass(frozen=True)
class Setting:
    """One thing that a plan wants of a host, as plain data. `variable` is the inventory variable that decides it."""

    kind: KindName
    target: str
    value: Any
    why: str
    variable: str
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def id(self) -> str:
        """Return the setting's unique name, `kind:target`."""
        return f"{self.kind}:{self.target}"


def domain_name(target: str) -> str:
    """Return the name of the domain in a domain setting's target, which is how stored plans hold it."""
    return target.removeprefix("domain ")


class Diff(TypedDict):
    """A text before and after a change, in the form that Ansible's --diff takes."""

    before_header: str
    after_header: str
    before: str
    after: str


@dataclass
class Finding:
    """The result of comparing a setting with a machine: its state, and the wanted, running and stored values."""

    state: State
    wanted: str = ""
    running: str | None = None
    stored: str | None = None
    note: str = ""
    needs: Need = ""
    # Something that we do not own defeats the setting, so applying it again will not help.
    conflict: bool = False
    diff: Diff | None = None
    # The texts above are for people. Code decides by these fields.
    activity: Activity = ""
    # How far a guest's clock is ahead of its hypervisor's.
    clock_offset_us: float | None = None


class Record:
    """What one setting's keys held before we first changed them, and the last values that we wrote."""

    def __init__(self, keys: dict[str, dict[str, Any]], save: Callable[[], None]) -> None:
        self.keys = keys
        self.save = save

    def original(self, key: str) -> Any:
        return self.keys[key]["original"]

    def written(self, key: str) -> list[Any]:
        """Return the last few values that we wrote to a key, oldest first."""
        return list(self.keys[key]["written"])

    def remember(self, changes: Mapping[str, tuple[Any, Any]]) -> None:
        """Save each key's pair of (value found, value about to be written). A first original is never overwritten."""
        news = {key: pair for key, pair in changes.items() if key not in self.keys or self.written(key)[-1] != pair[1]}
        for key, (found, wanted) in news.items():
            entry = self.keys.setdefault(key, {"original": found, "written": []})
            # After a crash the key holds either the new value or whichever of ours it held before.
            entry["written"] = [*(value for value in entry["written"][-7:] if value != wanted), wanted]
        if news:
            self.save()

    def forget(self, keys: list[str]) -> None:
        for key in keys:
            del self.keys[key]
        if keys:
            self.save()


@dataclass
class Context:
    """What the settings of one run share: the host, the user's consents, and cached readings."""

    host: Host
    mode: Mode = "tune"
    allow_disruption: bool = False
    allow_guest_restart: bool = False
    allow_uboot_env: bool = False
    replace_tuned: bool = False
    uri: str = "qemu:///system"
    shutdown_seconds: int = 300
    # The host still has to reboot, so a new guest is not started yet.
    hold_guests: bool = False
    hypervisor: Hypervisor | None = None
    # The guests that this run has started.
    started: list[str] = field(default_factory=list)
    planned: list[Setting] = field(default_factory=list)
    # The engine's own archive, which some settings install.
    program: bytes = b""
    # For the check after a reboot: setting id → its value, and the keys that held it once the boot-time run had ended.
    set_at_boot: Mapping[str, tuple[Any, frozenset[str]]] = field(default_factory=dict)
    # Large or secret values, which stay out of the stored plan.
    attachments: dict[str, str] = field(default_factory=dict)
    # Setting id → key → [the value, why the kernel refused it], for this boot.
    refusals: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    units_changed: bool = False
    # Unit → why it did not start in this run.
    failed_helpers: dict[str, str] = field(default_factory=dict)
    # CPUs that the plan gives to housekeeping, but that the running kernel or a workload still has to itself.
    still_protected: frozenset[int] = frozenset()
    # A setting that has passed its check will free ways of the caches, before any guest needs them.
    makes_cache_room: bool = False
    # The originals could not be written to disk in this boot or after this event.
    cannot_save: bool = False
    _readings: dict[str, Any] = field(default_factory=dict)

    def once(self, name: str, read: Callable[[], T]) -> T:
        """Return the result of `read`, cached under `name` for all settings until something is changed."""
        if name not in self._readings:
            self._readings[name] = read()
        reading: T = self._readings[name]
        return reading

    def may_disrupt(self, was_live: bool = False) -> bool:
        """Return whether a change may interrupt work. None runs at boot, and a device that lost a setting was reset."""
        return self.allow_disruption or self.mode == "boot" or (self.mode == "event" and was_live)

    def save_if_possible(self, record: Record) -> None:
        """Save a record, or warn of a full or read-only disk. A second try would append to a cut journal line."""
        if self.cannot_save:
            return
        try:
            record.save()
        except (RtError, OSError) as error:
            self.cannot_save = True
            print(
                f"the settings are applied, but the values that they replace are not recorded: {error}", file=sys.stderr
            )

    def changed(self) -> None:
        """Drop all cached readings, because the machine has changed."""
        self._readings.clear()

    def forget(self, name: str) -> None:
        """Drop one cached reading, so that `once` reads it again."""
        self._readings.pop(name, None)

    def refusal(self, setting: Setting, key: str, value: str) -> str | None:
        """Return why the kernel has refused this value for a setting's key in this boot, or None if it has not."""
        refused, reason = self.refusals.get(setting.id, {}).get(key, (None, None))
        return reason if refused == value else None

    def note_refusal(self, setting: Setting, key: str, value: str, reason: str) -> None:
        """Remember that the kernel has refused a value for a setting's key, so that this boot does not try again."""
        self.refusals.setdefault(setting.id, {})[key] = [value, reason]

    def reload_units(self) -> None:
        """Run systemd's daemon-reload, if any unit file has changed since the last reload."""
        if self.units_changed:
            systemd.reload(self.host)
            self.units_changed = False


class Kind:
    """How one kind of setting is compared, applied and reverted."""

    # The kernel forgets it, so the boot-time run applies it again.
    at_boot: ClassVar[bool] = False
    # A device that appears or comes up can undo it.
    on_event: ClassVar[bool] = False
    # It would reach through a container into the machine that hosts it.
    kernel_wide: ClassVar[bool] = False
    # Changing it leaves other settings' shared readings true, so a run of many need not take those again each time.
    self_contained: ClassVar[bool] = False
    # What `waits_for_every_cpu` returns, for a kind whose answer never varies.
    always_waits_for_every_cpu: ClassVar[bool] = False
    # The kernel took none of the writes of the last `apply`.
    was_turned_down = False

    def __init__(self, context: Context, setting: Setting, record: Record) -> None:
        self.context = context
        self.host = context.host
        self.setting = setting
        self.record = record
        # The next boot brings the kernel's own values back anyway, and a host without its tuning is the greater harm.
        if context.mode in ("boot", "event") and self.at_boot and self.kernel_wide:
            self.record = Record(record.keys, lambda: context.save_if_possible(record))

    def compare(self) -> Finding:
        """Return how the machine differs from the setting, without changing anything."""
        raise NotImplementedError

    def check(self) -> None:
        """Raise an error if `apply` could not succeed. Every check runs before the first write."""

    def apply(self) -> None:
        """Record the original values, and change the machine to match the setting."""
        raise NotImplementedError

    def applied_diff(self, expected: Diff) -> Diff:
        """Return the diff that `apply` really made, for kinds whose `compare` can only estimate it."""
        return expected

    def waits_for_every_cpu(self) -> bool:
        """Return whether applying or reverting the setting blocks until a kernel thread has run on each CPU."""
        return self.always_waits_for_every_cpu

    def leave_wait_to_boot(self) -> bool:
        """Leave the part of the change that waits for every CPU to the next boot. Return whether this kind can."""
        return False

    def recognise(self, was_planned: bool) -> Mapping[str, tuple[Any, Any]]:
        """Rebuild a lost record from our visible work, for `Record.remember`, lest that work pass for an original."""
        return {}

    def files(self) -> list[str]:
        """Return the paths of the files that the setting replaces, so that a killed run's drafts can be removed."""
        return []

    def check_revert(self) -> None:
        """Raise an error if `revert` could not reach what it must put back. This runs before the first write."""

    def revert(self) -> Finding:
        """Put the original values back. The record stays for as long as the returned finding `needs` something."""
        raise NotImplementedError


def out_of_reach(what: str, remedy: str) -> RtError:
    """Return the error for a setting that cannot be reverted now, with the cause and the remedy."""
    return RtError(f"{what}, so it cannot be put back. Its originals are kept. {remedy}, then run again.")

"""What a step can see and do, with no trace of Ansible's own classes."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from ....module_utils._engine.messages import (
    ContextFields,
    Description,
    Details,
    Reply,
    Request,
    RequestName,
    WantedParts,
)
from ....module_utils._errors import RtError
from ....module_utils._machine.fixture import Dump
from ..._options import SPECS, Options, read_options, refuse
from ..._plan.input.durations import in_seconds
from ..._plan.model import MachineKind
from ..._plan.resolve.loader import loader_choice
from ..._report.files import host_folder, write_report
from ..._report.outcome import Outcome
from ..._secrets import hide, hide_in_report, replaced_secrets
from . import earlier_roles, sysroot
from .scratch import RoleRun, RunState, Scratch

if TYPE_CHECKING:
    from typing_extensions import Unpack

GROUPS: dict[str, MachineKind] = {"rt_guests": "guest", "rt_hypervisors": "hypervisor", "rt_hosts": "host"}
_FOR_METRICS = ("rt_prometheus_dir", "rt_fixture_root", "rt_sysroot")
_FOR_CAPTURE = ("rt_fixture_root", "rt_sysctl", "rt_sysfs", "rt_boot_uboot_variable")
_FOR_REVERT = (
    *("rt_revert_confirm", "rt_fixture_root", "rt_sysroot", "rt_domain_uri", "rt_domain_shutdown_timeout"),
    *("rt_allow_reboot", "rt_allow_guest_restart", "rt_allow_disruption", "rt_allow_uboot_env"),
    *("rt_serial", "rt_max_reboots", "rt_reboot_timeout", "rt_reboot_drain_tasks", "rt_reboot_undrain_tasks"),
)


def report_dir_from(given: object) -> Path:
    # ansible-runner and AWX bring only their artifacts folder back from a remote worker.
    default = os.path.join(os.environ.get("AWX_ISOLATED_DATA_DIR", ""), "rt-reports")
    return Path(os.path.abspath(os.path.expanduser(str(given or default))))


class UnreachableError(RtError):
    pass


def _no_connection(_request: object) -> NoReturn:
    raise RtError("this step runs on the controller alone.")


@dataclass
class Session:
    """One task on one host."""

    # Its name in dispatch.py, and the task's arguments.
    step: str
    arguments: Mapping[str, Any]
    variables: Mapping[str, Any]
    render: Callable[[str], Any]
    # Another host's variable, or None.
    variable_of: Callable[[str, str], Any]
    find_file: Callable[[str], str]
    say: Callable[[str], None]
    scratch: Scratch
    send: Callable[[Request], Reply] = _no_connection
    # Gives what a shell script prints on the host.
    run_script: Callable[[str], str] = _no_connection
    # Another host's variable with its templates as they were written.
    raw_variable_of: Callable[[str, str], Any] = lambda _host, _name: None
    # The texts in a variable that come from a vault.
    secrets_in: Callable[[str], list[str]] = lambda _name: []
    # Raises where Ansible could not include that file.
    load_tasks: Callable[[str], None] = lambda _path: None
    # Whether --tags and --skip-tags would let a task with this tag run, in the place of ours.
    selected: Callable[[str], bool] = lambda _tag: True
    # The variables that other roles of the play declare, which are no misspellings of ours.
    foreign_names: Collection[str] = ()
    strategy: str = "linear"
    is_local: bool = False
    check_mode: bool = False
    diff_mode: bool = False
    # What the task returns.
    result: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        say = self.say
        self.say = lambda text: say(hide(text, self.secrets))

    @property
    def host(self) -> str:
        return str(self.variables["inventory_hostname"])

    @cached_property
    def options(self) -> Options:
        """The host's checked variables.

        A mistake in a variable that a step has no use for must not keep a revert or a metric from happening.
        """
        if self.step == "publish":
            only: Collection[str] = _FOR_METRICS
        elif self.step == "capture":
            only = _FOR_CAPTURE
        else:
            only = _FOR_REVERT if "revert" in (self.step, self.outcome["action"]) else SPECS
        names = (name for name in self.variables if name in SPECS or name not in self.foreign_names)
        options = in_seconds(read_options(names, self.render, only))
        if self.step in ("prepare_measuring", "audit"):
            return earlier_roles.for_checking(options, self.role_runs)
        roles = self.arguments.get("roles")
        return earlier_roles.for_tuning(options, self.role_runs, roles) if roles else options

    @cached_property
    def role_runs(self) -> list[RoleRun]:
        return [] if self.playbook else self.scratch.role_runs(self.host)

    @cached_property
    def secrets(self) -> dict[str, list[str]]:
        """The texts from a vault in this host's variables, and in those of the roles that have tuned it."""
        secrets = {name: found for name in SPECS if name in self.variables and (found := self.secrets_in(name))}
        for name, texts in (pair for run in self.role_runs for pair in run["secrets"].items()):
            secrets[name] = list(dict.fromkeys([*secrets.get(name, ()), *texts]))
        return secrets

    @cached_property
    def run(self) -> RunState:
        return self.scratch.run()

    @property
    def playbook(self) -> str:
        """The collection's playbook that is under way. Empty in a user's own play."""
        return "" if self.run["ended"] else self.run["playbook"]

    @cached_property
    def outcome(self) -> Outcome:
        return self.scratch.outcome(self.host)

    @cached_property
    def report_dir(self) -> Path:
        """The folder of reports.

        Read by itself, so that a mistake in another variable cannot keep an old report alive.
        """
        return report_dir_from(self.render("rt_report_dir") if "rt_report_dir" in self.variables else None)

    @property
    def folder(self) -> Path:
        return host_folder(self.report_dir, self.host)

    @property
    def machine_kind(self) -> MachineKind | None:
        """Whether this is a host, a hypervisor or a guest. None where neither the role nor the inventory says."""
        by_group = (kind for group, kind in GROUPS.items() if group in self.variables.get("group_names", ()))
        return self.arguments.get("machine") or next(by_group, None)

    def announce(self, text: str) -> None:
        """Say what a long step is waiting for."""
        self.say(f"{self.host}: {text}")

    def fail(self, reason: str) -> None:
        """Fail the task.

        Ansible prints a failed task's message twice, for each host. A playbook's summary gives the reason once.
        """
        if self.step in ("begin", "summary", "rebuild_page"):
            self.result.update(failed=True, msg=reason)
        elif (verdict := self.outcome["verdict"]) and self.step == "verdict" and verdict["reason"] == reason:
            self.result.update(failed=True, msg="failed, as the summary above says")
        elif self.playbook:
            self.result.update(failed=True, msg="failed, and the run goes on to its summary", reason=reason)
        else:
            self.result.update(failed=True, msg=f"{self.host}: {reason}")

    def warn(self, text: str) -> None:
        """Print a warning. At once, and again at the end."""
        self.announce(f"warning: {text}")
        self.outcome["text"]["warnings"].append(text)

    def task_file(self, variable: str) -> str:
        """The absolute path of a task file of the user's, or nothing if the variable is unset."""
        name = self.options[variable]
        path = name and os.path.abspath(self.find_file(name))
        if path and not os.path.isfile(path):
            raise refuse(
                variable,
                name,
                "the controller has no such file. Give its path from the working directory or the inventory.",
            )
        try:
            if path:
                self.load_tasks(path)
        except RtError as error:
            raise refuse(variable, name, f"Ansible cannot use this file: {error}") from error
        return str(path or "")

    def write_report(self, name: str, document: Mapping[str, object]) -> None:
        write_report(self.folder / name, hide_in_report(document, self.secrets), self.check_mode)

    def withdraw_report(self, name: str) -> None:
        if not self.check_mode:
            (self.folder / name).unlink(missing_ok=True)

    def _only_looks_or_reverts(self) -> bool:
        return self.check_mode or self.step == "plan" or self.outcome["action"] == "revert"

    def wanted_description(self) -> WantedParts:
        nears = [
            one["near"] for one in (self.options["rt_reserved"], *self.options["rt_domains"]) if one and one["near"]
        ]
        return WantedParts(
            domains=self.machine_kind == "hypervisor" or bool(self.options["rt_domains"]),
            cache_levels=sorted(
                {share["level"] for entry in self.options["rt_domains"] for share in entry["cachetune"]}
            ),
            pci_devices=bool(self.options["rt_sriov"])
            or any(":" in near for near in nears)
            or any(
                entry["xml"] or any(nic["pci"] or nic["sriov"] for nic in entry["nics"])
                for entry in self.options["rt_domains"]
            ),
            interfaces=bool(self.options["rt_network_interfaces"] or nears)
            or any(pin["device"] for pin in self.options["rt_irq_pins"]),
            other_writers=self.check_mode or self.step in ("plan", "after_reboot"),
            boot=loader_choice(self.options),
        )

    @cached_property
    def dump(self) -> Dump:
        """The machine in rt_sysroot."""
        return sysroot.open_dump(self.options["rt_sysroot"], self.find_file, self.scratch)

    def read_dump(self) -> Description:
        # The units that an audit compares name a fixture's root.
        root = (self.options["rt_fixture_root"] or "").rstrip("/") if self.step == "audit" else ""
        return sysroot.describe_dump(self.options["rt_sysroot"], self.dump, self.wanted_description(), root)

    def try_ask(self, do: RequestName, context: ContextFields | None = None, **details: Unpack[Details]) -> Reply:
        """Send one request to the host's engine. `context` overrides fields of the engine's Context."""
        options = self.options
        context = context or {}
        acting = context.get("mode") != "audit"
        shared: ContextFields = {
            "allow_disruption": acting and options["rt_allow_disruption"],
            "allow_guest_restart": acting and options["rt_allow_guest_restart"],
            # Without consent the change counts as waiting, where a run that only looks should show it.
            "allow_uboot_env": options["rt_allow_uboot_env"] or not acting or self._only_looks_or_reverts(),
            "replace_tuned": options["rt_tuned"] == "replace",
            "uri": options["rt_domain_uri"],
            "shutdown_seconds": options["rt_domain_shutdown_timeout"],
        }
        reply = self.send(
            {
                "do": do,
                "root": options["rt_fixture_root"],
                "describe": self.wanted_description(),
                "context": {**shared, **context},
                "rebooted": self.outcome["rollout"]["rebooted"],
                "only_in_container": bool(options["rt_sysroot"]),
                **details,
            }
        )
        if replaced := list(replaced_secrets(reply.get("rows", ()), self.secrets)):
            self.secrets.setdefault("replaced on the host", []).extend(replaced)
        if options["rt_sysroot"] and "machine" in reply:
            sysroot.stand_in(self.read_dump(), reply)
        if "root" not in details:
            self.outcome["host"]["has_libvirt"] |= reply.get("libvirt", False)
        if workers := sorted(set(reply.get("relieved", ()))):
            self.outcome["text"]["warnings"].append(
                f"a real-time thread was briefly interrupted for {', '.join(workers)}, or this run would have hung"
            )
        if reply.get("started"):
            self.outcome["rollout"]["started_guests"] += reply["started"]
            self.result["changed"] = True
        return reply

    def ask(self, do: RequestName, context: ContextFields | None = None, **details: Unpack[Details]) -> Reply:
        reply = self.try_ask(do, context, **details)
        if "error" in reply:
            raise RtError(reply["error"])
        return reply

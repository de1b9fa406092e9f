"""What a step can see and do, with no trace of Ansible's own classes."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ...module_utils._engine.requests import Message
from ...module_utils._errors import RtError
from .._options import SPECS, Options, read_options, refuse
from .._plan.durations import in_seconds
from .._plan.loader import loader_choice
from .._report.files import host_folder, write_report
from .._report.outcome import Outcome
from .._secrets import Secrets
from .scratch import Run, Scratch

GROUPS = {"rt_guests": "guest", "rt_hypervisors": "hypervisor", "rt_hosts": "host"}
_FOR_METRICS = ("rt_prometheus_dir", "rt_fixture_root", "rt_sysroot")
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


def _no_connection(_request: Message) -> Message:
    raise RtError("this step runs on the controller alone.")


@dataclass
class Session:
    arguments: Mapping[str, Any]
    variables: Mapping[str, Any]
    render: Callable[[str], Any]
    # Another host's variable, or None.
    variable_of: Callable[[str, str], Any]
    find_file: Callable[[str], str]
    say: Callable[[str], None]
    scratch: Scratch
    send: Callable[[Message], Message] = _no_connection
    # The same with its templates as they were written.
    raw_variable_of: Callable[[str, str], Any] = lambda _host, _name: None
    # The texts in a variable that come from a vault.
    secrets_in: Callable[[str], list[str]] = lambda _name: []
    # Raises where Ansible could not include that file.
    load_tasks: Callable[[str], None] = lambda _path: None
    tags: set[str] = field(default_factory=set)
    strategy: str = "linear"
    is_local: bool = False
    check_mode: bool = False
    diff_mode: bool = False
    # What the task returns.
    result: dict[str, Any] = field(default_factory=dict)

    @property
    def host(self) -> str:
        return str(self.variables["inventory_hostname"])

    @cached_property
    def options(self) -> Options:
        """A mistake in a variable that a step has no use for must not keep a revert or a metric from happening."""
        if self.arguments["do"] == "verdict":
            only: Collection[str] = _FOR_METRICS
        else:
            only = _FOR_REVERT if "revert" in (self.arguments["do"], self.outcome["action"]) else SPECS
        return in_seconds(read_options(self.variables, self.render, only))

    @cached_property
    def secrets(self) -> Secrets:
        return {name: found for name in SPECS if name in self.variables and (found := self.secrets_in(name))}

    @cached_property
    def run(self) -> Run:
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
        """Read by itself, so that a mistake in another variable cannot keep an old report alive."""
        return report_dir_from(self.render("rt_report_dir") if "rt_report_dir" in self.variables else None)

    @property
    def folder(self) -> Path:
        return host_folder(self.report_dir, self.host)

    @property
    def machine_kind(self) -> str:
        """Empty where neither the role nor the inventory says."""
        by_group = (kind for group, kind in GROUPS.items() if group in self.variables.get("group_names", ()))
        return str(self.arguments.get("machine") or next(by_group, ""))

    def selected(self, tag: str) -> bool:
        """Would a task with this tag, in the place of ours, be run?"""
        tags = self.tags - {"always"} | {tag, "all", "tagged"}
        return bool(tags & set(self.variables.get("ansible_run_tags", ["all"]))) and not tags & set(
            self.variables.get("ansible_skip_tags", [])
        )

    def warn(self, text: str) -> None:
        """At once, and again at the end."""
        self.say(f"{self.host}: warning: {text}")
        self.outcome["warnings"].append(text)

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
        write_report(self.folder / name, document, self.check_mode)

    def withdraw_report(self, name: str) -> None:
        if not self.check_mode:
            (self.folder / name).unlink(missing_ok=True)

    def _only_looks_or_reverts(self) -> bool:
        return self.check_mode or self.arguments.get("do") == "plan" or self.outcome["action"] == "revert"

    def try_ask(self, do: str, context: Mapping[str, Any] | None = None, **request: Any) -> Message:
        """`context` overrides fields of the engine's Context."""
        options, context = self.options, context or {}
        if options["rt_sysroot"]:
            raise refuse(
                "rt_sysroot", options["rt_sysroot"], "only plan works on a dump. Unset it to reach the real host."
            )
        acting = context.get("mode") != "audit"
        shared = {
            "allow_disruption": acting and options["rt_allow_disruption"],
            "allow_guest_restart": acting and options["rt_allow_guest_restart"],
            # Without consent the change counts as waiting, where a run that only looks should show it.
            "allow_uboot_env": options["rt_allow_uboot_env"] or not acting or self._only_looks_or_reverts(),
            "replace_tuned": options["rt_tuned"] == "replace",
            "uri": options["rt_domain_uri"],
            "shutdown_seconds": options["rt_domain_shutdown_timeout"],
        }
        with_domains = self.machine_kind == "hypervisor" or bool(options["rt_domains"])
        reply = self.send(
            {
                "do": do,
                "root": options["rt_fixture_root"],
                "describe": {
                    "with_domains": with_domains,
                    "with_interfaces": bool(options["rt_network_interfaces"]),
                    "boot": loader_choice(options),
                },
                "context": {**shared, **context},
                **request,
            }
        )
        if "root" not in request:
            self.outcome["libvirt"] |= reply.get("libvirt", False)
        if workers := sorted(set(reply.get("relieved", ()))):
            self.outcome["warnings"].append(
                f"a real-time thread was briefly interrupted for {', '.join(workers)}, or this run would have hung"
            )
        if reply.get("started"):
            self.outcome["started"] += reply["started"]
            self.result["changed"] = True
        return reply

    def ask(self, do: str, context: Mapping[str, Any] | None = None, **request: Any) -> Message:
        reply = self.try_ask(do, context, **request)
        if "error" in reply:
            raise RtError(reply["error"])
        return reply

"""A step's rules, and the session in which it runs on one host."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from ....module_utils._engine.messages import ContextFields, Description, Details, Reply, RequestName
from ....module_utils._engine.survey.virtualisation import WantedParts
from ....module_utils._errors import RtError
from ....module_utils._machine.fixture import Dump
from ..._options import SPECS, Options, read_options, refuse
from ..._plan.input.durations import in_seconds
from ..._plan.resolve.loader import loader_choice
from ..._report.files import write_report
from ..._report.outcome import Outcome, unfinished_work
from ..._secrets import hide, hide_in_refusal, hide_in_report, replaced_secrets
from . import earlier_roles, sysroot
from .scratch import ALL_HOSTS, RoleRun, RunState
from .task import HostTask

if TYPE_CHECKING:
    from typing_extensions import Unpack

_ON_THE_HOST = "on the host"
REVERT_VARIABLES = (
    *("rt_revert_confirm", "rt_fixture_root", "rt_sysroot", "rt_domain_uri", "rt_domain_shutdown_timeout"),
    *("rt_allow_reboot", "rt_allow_guest_restart", "rt_allow_disruption", "rt_allow_uboot_env"),
    *("rt_serial", "rt_max_reboots", "rt_reboot_timeout", "rt_reboot_drain_tasks", "rt_reboot_undrain_tasks"),
)


class UnreachableError(RtError):
    """The controller cannot connect to the host."""


@dataclass(frozen=True)
class Step:
    """One row of table.py: a step's function, and the rules under which it runs."""

    run: Callable[[Session], None]
    # The only variables that it reads, so that a mistake in another cannot stop it. None for all.
    variables: Collection[str] | None = None
    # It checks the host against what earlier roles of the play have tuned, and so takes over their variables.
    checks_earlier_roles: bool = False
    # It begins a role's work. In a user's own play, the host's outcome starts afresh here.
    starts_afresh: bool = False
    # It can be a rollout's gate, and then keeps the outcome so far.
    serves_as_gate: bool = False
    runs_after_failure: bool = False
    # False where it leaves the host's outcome as it is, or stores outcomes itself.
    stores_outcome: bool = True
    # False where Ansible runs it even though the host's connection variables are wrong.
    proves_usable: bool = True
    # It changes nothing, so it also shows the changes that need consent.
    only_looks: bool = False
    # It asks the host which other programs write our settings, which takes time.
    finds_other_writers: bool = False
    # Whose failure the message reports: one host's, the whole run's, or one that the summary has printed already.
    fails: Literal["host", "run", "as summed up"] = "host"
    # As a lookup, it raises its failure, where other steps return the message.
    raises_in_lookup: bool = False
    # Called after `run`, whether or not that has failed.
    afterwards: Callable[[Session], None] | None = None


@dataclass
class _WithStep:
    """Puts `step` before the fields that have defaults."""

    step: Step


@dataclass
class Session(HostTask, _WithStep):
    """One step on one host: its checked variables, the run's state, and its requests to the host's engine."""

    # What the task returns.
    result: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        say = self.say
        self.say = lambda text: say(hide(text, self.secrets))

    @cached_property
    def options(self) -> Options:
        """Return the host's checked variables: all of them, or only the ones that this step or a revert reads."""
        only = self.step.variables or (REVERT_VARIABLES if self.outcome["action"] == "revert" else SPECS)
        names = (name for name in self.variables if name in SPECS or name not in self.foreign_names)
        options = in_seconds(read_options(names, self.render, only))
        if self.step.checks_earlier_roles:
            return earlier_roles.for_checking(options, self.role_runs)
        roles = self.arguments.get("roles")
        return earlier_roles.for_tuning(options, self.role_runs, roles) if roles else options

    @cached_property
    def role_runs(self) -> list[RoleRun]:
        """Return the variables of the roles that have tuned this host earlier in a user's own play."""
        return [] if self.playbook else self.scratch.role_runs[self.host]

    @cached_property
    def secrets(self) -> dict[str, list[str]]:
        """Return the texts from a vault in this host's variables, in its earlier roles' variables, and on the host."""
        secrets = {name: found for name in SPECS if name in self.variables and (found := self.secrets_in(name))}
        for name, texts in (pair for run in self.role_runs for pair in run["secrets"].items()):
            secrets[name] = list(dict.fromkeys([*secrets.get(name, ()), *texts]))
        if held := self.scratch.host_secrets[self.host]:
            secrets[_ON_THE_HOST] = held
        return secrets

    @cached_property
    def run(self) -> RunState:
        return self.scratch.run[ALL_HOSTS]

    @property
    def playbook(self) -> str:
        """Return the name of the collection's playbook that is under way. Empty in a user's own play."""
        return "" if self.run["ended"] else self.run["playbook"]

    @cached_property
    def outcome(self) -> Outcome:
        return self.scratch.outcomes[self.host]

    def announce(self, text: str) -> None:
        """Print a line about this host at once, such as what a long step is waiting for."""
        self.say(f"{self.host}: {text}")

    def fail(self, reason: str) -> None:
        """Mark the task's result as failed.

        Ansible prints a failed task's message twice, for each host. A playbook's summary gives the reason once.
        """
        verdict = self.outcome["verdict"]
        if self.step.fails == "run":
            self.result.update(failed=True, msg=reason)
        elif self.step.fails == "as summed up" and verdict and verdict["reason"] == reason:
            self.result.update(failed=True, msg="failed, as the summary above says")
        elif self.playbook:
            self.result.update(failed=True, msg="failed, and the run goes on to its summary", reason=reason)
        else:
            self.result.update(failed=True, msg=f"{self.host}: {reason}")

    def rescued_failure(self) -> str:
        """Return the message of the failed task that Ansible is rescuing, with secrets masked."""
        failed = self.variables.get("ansible_failed_result") or {}
        doing = f"in its {work}: " if (work := unfinished_work(self.outcome)) else ""
        return doing + hide_in_refusal(str(failed.get("msg") or "a task failed"), self.secrets)

    @property
    def warnings(self) -> list[str]:
        return self.outcome["text"]["warnings"]

    def note_change(self, name: str) -> None:
        """Record a change that is no setting's, and mark the task as changed."""
        self.outcome["changed"].append(name)
        self.result["changed"] = True

    def warn(self, text: str) -> None:
        """Print a warning about this host at once, and keep it for the end of the run."""
        self.announce(f"warning: {text}")
        self.warnings.append(text)

    def task_file(self, variable: str) -> str:
        """Return the absolute path of the task file that a variable names, if any. Refuse a missing or broken file."""
        if not (name := self.options[variable]):
            return ""
        path: str = os.path.abspath(self.find_file(name))
        if not os.path.isfile(path):
            problem = "the controller has no such file. Give its path from the working directory or the inventory."
            raise refuse(variable, name, problem)
        try:
            self.load_tasks(path)
        except RtError as error:
            raise refuse(variable, name, f"Ansible cannot use this file: {error}") from error
        return path

    def wanted_description(self) -> WantedParts:
        """Return which costly parts of the machine's description the host has to read for this plan."""
        options, domains = self.options, self.options["rt_domains"]
        nears = [entry["near"] for entry in (options["rt_reserved"], *domains) if entry and entry["near"]]
        passes_pci = any(one["xml"] or any(nic["pci"] or nic["sriov"] for nic in one["nics"]) for one in domains)
        pins_devices = any(pin["device"] for pin in options["rt_irq_pins"])
        levels = {share["level"] for entry in domains for share in entry["cachetune"]}
        return WantedParts(
            domains=self.machine_kind == "hypervisor" or bool(domains),
            cache_levels=sorted(levels | ({3} if options["rt_cache_share"] is not None else set())),
            pci_devices=bool(options["rt_sriov"]) or any(":" in near for near in nears) or passes_pci,
            interfaces=bool(options["rt_network_interfaces"] or nears) or pins_devices,
            other_writers=self.check_mode or self.step.finds_other_writers,
            # For the steps that report on a host. A tune does not pay for it.
            cpu_map=self.step.only_looks or self.step.checks_earlier_roles,
            speeds=options["rt_power_frequency_mhz"] is not None,
            boot=loader_choice(options),
        )

    def write_report(self, name: str, document: Mapping[str, object]) -> None:
        """Write a JSON report into the host's folder of reports, with secrets masked."""
        write_report(self.folder / name, hide_in_report(document, self.secrets), self.check_mode)

    @cached_property
    def dump(self) -> Dump:
        """Open the copy of a machine that rt_sysroot names."""
        return sysroot.open_dump(self.options["rt_sysroot"], self.find_file, self.scratch)

    def read_dump(self) -> Description:
        """Return the description of the machine in rt_sysroot."""
        return sysroot.describe_dump(self.options["rt_sysroot"], self.dump, self.wanted_description())

    def try_ask(self, do: RequestName, context: ContextFields | None = None, **details: Unpack[Details]) -> Reply:
        """Send a request to the host's engine, and return any reply. `context` overrides the engine's Context."""
        options = self.options
        context = context or {}
        acting = context.get("mode") != "audit"
        looks_or_reverts = self.check_mode or self.step.only_looks or self.outcome["action"] == "revert"
        shared: ContextFields = {
            "allow_disruption": acting and options["rt_allow_disruption"],
            "allow_guest_restart": acting and options["rt_allow_guest_restart"],
            # Without consent the change counts as waiting, where a run that only looks should show it.
            "allow_uboot_env": options["rt_allow_uboot_env"] or not acting or looks_or_reverts,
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
        if replaced := [*replaced_secrets(reply.get("rows", ()), self.secrets), *reply.get("secrets", ())]:
            known = sorted({*self.secrets.get(_ON_THE_HOST, ()), *replaced})
            self.scratch.host_secrets[self.host] = self.secrets[_ON_THE_HOST] = known
        if options["rt_sysroot"] and "machine" in reply:
            sysroot.stand_in(self.read_dump(), reply)
        if "root" not in details:
            self.outcome["host"]["has_libvirt"] |= reply.get("libvirt", False)
            self.outcome["host"]["has_kubelet"] |= reply.get("has_kubelet", False)
        if workers := sorted(set(reply.get("relieved", ()))):
            self.warnings.append(
                f"a real-time thread was briefly interrupted for {', '.join(workers)}, or this run would have hung"
            )
        if reply.get("started"):
            self.outcome["rollout"]["started_guests"] += reply["started"]
            self.result["changed"] = True
        return reply

    def ask(self, do: RequestName, context: ContextFields | None = None, **details: Unpack[Details]) -> Reply:
        """Send a request to the host's engine, and return the reply. Raise RtError if it has an error."""
        reply = self.try_ask(do, context, **details)
        if "error" in reply:
            raise RtError(reply["error"])
        return reply

"""What Ansible gives one task on one host, with no trace of Ansible's own classes."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from ....module_utils._engine.messages import Reply, Request
from ....module_utils._errors import RtError
from ..._plan.model import MachineKind
from ..._report.files import host_folder
from .scratch import ALL_HOSTS, ExperimentRun, Scratch, Target

GROUPS: dict[str, MachineKind] = {"rt_guests": "guest", "rt_hypervisors": "hypervisor", "rt_hosts": "host"}


def report_dir_from(given: object) -> Path:
    """Return the absolute path of the folder of reports, from rt_report_dir's value or the default."""
    # ansible-runner and AWX bring only their artifacts folder back from a remote worker.
    default = os.path.join(os.environ.get("AWX_ISOLATED_DATA_DIR", ""), "rt-reports")
    return Path(os.path.abspath(os.path.expanduser(str(given or default))))


def _no_connection(_request: object) -> NoReturn:
    """Raise RtError. It stands for the host's connection in a step that has none."""
    raise RtError("this step runs on the controller alone.")


@dataclass
class HostTask:
    """One task's arguments and variables, and the functions through which it reaches Ansible and the host."""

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
    # Gives a `render` whose templates see these variables in place of the task's.
    render_with: Callable[[Mapping[str, Any]], Callable[[str], Any]] = lambda variables: variables.__getitem__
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
    # Only while compare tunes or measures the host for one of its runs.
    experiment_run: ExperimentRun | None = None

    def join_experiment_run(self) -> None:
        """Take the variables of the run that compare has put this host in, if any."""
        if self.variables.get("__rt_playbook") == "compare" and (run := self.scratch.experiment_runs[self.host]):
            self.experiment_run = run
            self.lay_over(run["variables"])

    def lay_over(self, laid: Mapping[str, Any]) -> None:
        """Put a candidate's variables above all others, also -e, and read other hosts with their own candidates."""
        variable_of, secrets_in = self.variable_of, self.secrets_in
        in_candidates = secrets_in("rt_compare") if "rt_compare" in self.variables else []
        self.variables = {**self.variables, **laid}
        render = self.render_with(self.variables)

        def with_its_candidate(host: str, name: str) -> Any:
            run = self.scratch.experiment_runs[host]
            return run["variables"][name] if run and name in run["variables"] else variable_of(host, name)

        # A candidate's values were rendered as part of rt_compare.
        self.render = lambda name: laid[name] if name in laid else render(name)
        self.secrets_in = lambda name: in_candidates if name in laid else secrets_in(name)
        self.variable_of = with_its_candidate

    @property
    def host(self) -> str:
        return str(self.variables["inventory_hostname"])

    @cached_property
    def report_dir(self) -> Path:
        """Return the folder of reports. No other variable is read, so a mistake in one cannot keep an old report."""
        return report_dir_from(self.render("rt_report_dir") if "rt_report_dir" in self.variables else None)

    @property
    def folder(self) -> Path:
        """Return this host's own folder of reports."""
        return host_folder(self.report_dir, self.host)

    @cached_property
    def target(self) -> Target | None:
        """Return the hosts that rt_target has chosen. None without it, and in a user's own play."""
        return self.scratch.target[ALL_HOSTS] if "__rt_playbook" in self.variables else None

    def hosts_in(self, group: str) -> Collection[str]:
        """Return the hosts of rt_hypervisors or rt_guests or, under rt_target, the hosts that count as such."""
        groups: Mapping[str, list[str]] = self.target["groups"] if self.target else self.variables["groups"]
        return groups.get(group, ())

    @property
    def machine_kind(self) -> MachineKind | None:
        """Return whether this is a host, a hypervisor or a guest. None where neither role nor inventory says."""
        if self.target:
            return next((kind for group, kind in GROUPS.items() if self.host in self.hosts_in(group)), "host")
        by_group = (kind for group, kind in GROUPS.items() if group in self.variables.get("group_names", ()))
        return self.arguments.get("machine") or next(by_group, None)

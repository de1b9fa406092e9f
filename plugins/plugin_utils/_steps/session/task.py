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
from .scratch import ALL_HOSTS, Scratch, Target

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

"""Works out the `hosts:` of the playbooks' plays, from rt_target or from our groups."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible import constants
from ansible.errors import AnsibleError
from ansible.inventory.manager import InventoryManager, split_host_pattern
from ansible.plugins.lookup import LookupBase

from ....module_utils._errors import RtError
from ..session.scratch import ALL_HOSTS, Scratch, Target
from .variables import Variables

_OURS = ["rt_hosts", "rt_hypervisors", "rt_guests"]
_GROUPS = {"first": _OURS, "all": _OURS, "guests": ["rt_guests"], "others": [*_OURS[:2], "!rt_guests"]}


class HostsLookup(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[Any], variables: Any = None, **_options: Any) -> list[str]:
        """Return the host pattern for the part of the run's hosts that the first term names."""
        part, groups, scratch = terms[0], variables["groups"], Scratch(constants.DEFAULT_LOCAL_TMP)
        if part == "first":
            scratch.target[ALL_HOSTS] = self._target(variables)
        if target := scratch.target[ALL_HOSTS]:
            guests = set(target["groups"].get("rt_guests", ()))
            names = [host for host in target["hosts"] if part != ("others" if host in guests else "guests")]
        else:
            names = [name for name in _GROUPS[part] if groups.get(name.lstrip("!"))]
        if part == "first":
            names.append("all" if groups["all"] else "localhost")
        # Without a comma, Ansible would split a single name at its colons and spaces.
        return [",".join(names) + "," if any(not name.startswith("!") for name in names) else "!all"]

    def _target(self, variables: Mapping[str, Any]) -> Target | None:
        """Return the hosts that rt_target or the playbook's default matches, whatever --limit says. None if unset."""
        name = "rt_target" if variables.get("rt_target") is not None else "__rt_default_target"
        if name not in variables:
            return None
        target = Target(is_given=name == "rt_target", pattern="", problem="", hosts=[], groups={})
        inventory = InventoryManager(self._loader, parse=False)
        for group, hosts in variables["groups"].items():
            inventory.add_group(group)
            for host in hosts:
                inventory.add_host(host, group=group)
        try:
            patterns = split_host_pattern(Variables(variables, self._templar).render(name))
            target["pattern"] = ",".join(patterns)
            # Ansible would take no pattern for all hosts, and has no message for a sign that stands alone.
            if patterns and all(pattern.lstrip("!&") for pattern in patterns):
                target["hosts"] = [host.name for host in inventory.get_hosts(target["pattern"] + ",")]
        except (AnsibleError, RtError) as error:
            target["problem"] = str(error)
        return target

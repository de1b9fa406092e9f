"""What a role takes over from those before it in a user's own play.

A role's parameters end with the role. But rt_verify has to judge the host by what it was tuned to, and rt_network
must not take back the pins that rt_irq was given.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ..._options import ROLES, SHARED_ROLE, SPECS, Options
from ..._plan.build import TUNING_ROLES
from ..._plan.input.durations import in_seconds
from .scratch import RoleRun

# The shared variables that shape a plan. Consent and the like never outlast their role.
_SHARED = ("rt_isolated_cpus", "rt_isolation", "rt_housekeeping_cores", "rt_profile", "rt_reserved")
_OF_SETTINGS = ("rt_sysctl", "rt_sysfs", "rt_skip")
_OF_ROLES = [name for role in TUNING_ROLES for name in ROLES[role]["options"]]
_DEFAULTS = in_seconds({name: spec.get("default") for name, spec in SPECS.items()})


def role_run(concerns: list[str], options: Options, secrets: Mapping[str, list[str]]) -> RoleRun:
    """Return the record of one role's concerns, variables and secrets, for the roles after it."""
    # These values can hold passwords, and a plan asks only whether they are set.
    seeds = ("user_data", "network_config")
    domains = [{**entry, **{key: entry[key] and "set" for key in seeds}} for entry in options["rt_domains"]]
    cleaned = {**options, "rt_domains": domains, "rt_kernel_pro_token": options["rt_kernel_pro_token"] and "set"}
    kept = {name: cleaned[name] for name in (*_SHARED, *_OF_SETTINGS, *_OF_ROLES)}
    return RoleRun(concerns=concerns, options=kept, secrets=dict(secrets))


def _fill_from_earlier_roles(options: Options, runs: list[RoleRun], names: Collection[str]) -> Options:
    """Fill the named variables that are left at their default with the last value that an earlier role gave."""
    unset = [name for name in names if options[name] == _DEFAULTS[name]]
    given = {name: run["options"][name] for run in runs for name in unset if run["options"][name] != _DEFAULTS[name]}
    return {**options, **given}


def for_tuning(options: Options, runs: list[RoleRun], roles: Collection[str]) -> Options:
    """Return the variables, with other roles' variables filled in from earlier roles. Own and shared ones stay."""
    own = {name for role in (*roles, SHARED_ROLE) for name in ROLES[role]["options"]}
    return _fill_from_earlier_roles(options, runs, [name for name in _OF_ROLES if name not in own])


def for_checking(options: Options, runs: list[RoleRun]) -> Options:
    """Return the variables for an audit or a measurement, with the unset ones filled in from earlier roles."""
    return _fill_from_earlier_roles(options, runs, (*_SHARED, *_OF_ROLES))

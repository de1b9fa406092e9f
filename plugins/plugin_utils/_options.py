"""The user's variables, checked against the roles' argument specs, which alone hold their types and defaults."""

from __future__ import annotations

import difflib
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ..module_utils._errors import RtError
from ..module_utils._sizes import require_bounded

Options = dict[str, Any]
_ROLES = Path(__file__).parents[2] / "roles"
_RULE_KEYS = ("type", "elements", "choices", "default", "required")
_SECRET = "rt_kernel_pro_token"
MOST_ENTRIES = 1000
_NOT_VARIABLES = {"rt_machine", "rt_hosts", "rt_guests", "rt_hypervisors"}

# Read on import, which Ansible does once, before it forks a worker for each host.
ROLE_SPECS: dict[str, dict[str, Any]] = {
    path.parents[1].name: yaml.safe_load(path.read_bytes())["argument_specs"]["main"]
    for path in sorted(_ROLES.glob("*/meta/argument_specs.yml"))
}
SPECS: dict[str, dict[str, Any]] = {}
for _role in sorted(ROLE_SPECS, key=lambda role: role != "rt_plan"):
    SPECS = {**ROLE_SPECS[_role].get("options", {}), **SPECS}


def refuse(variable: str, value: object, problem: object) -> RtError:
    shown = "..." if variable == _SECRET else repr(value)
    return RtError(f"{variable}={shown if len(shown) <= 80 else shown[:77] + '...'}: {problem}")


def within(variable: str, value: float, low: float, high: float) -> Any:
    if not low <= value <= high:
        raise refuse(variable, value, f"it is out of range. Choose from {low} to {high}.")
    return value


def read_options(names: Iterable[str], render: Callable[[str], Any], only: Collection[str] = SPECS) -> Options:
    """All are checked, whichever role runs, so that a later role's mistake stops an earlier role's changes.

    Those outside `only` are not even read, and have their defaults.
    """
    given = {}
    for name in names:
        if name in only:
            given[name] = bounded(name, render(name))
        elif name[:2].lower() == "rt" and name not in (*SPECS, *_NOT_VARIABLES) and (meant := _meant(name)) in only:
            _refuse_near_miss(name, render(name), str(meant))
    return validate(SPECS, given)


def bounded(variable: str, value: Any) -> Any:
    try:
        require_bounded(value)
    except RtError as error:
        raise RtError(f"{variable}: {error}") from error
    return value


def _refuse_near_miss(name: str, value: object, meant: str) -> None:
    """Unless it is a registered result, or its value shows that it is for something else."""
    spec = SPECS[meant]
    if isinstance(value, Mapping) and value.keys() & {"changed", "failed", "skipped"}:
        return
    if "dict" in (spec.get("type"), spec.get("elements")) and not isinstance(value, (Mapping, list)):
        return
    choices = [str(choice) for choice in spec.get("choices", ())]
    word = "off" if value is False else str(value).lower()
    if (
        spec.get("type") == "str"
        and choices
        and isinstance(value, (str, bool))
        and not difflib.get_close_matches(word, choices)
    ):
        return
    # It may be another role's, and a secret.
    shown = f"={value}" if isinstance(value, int) and abs(value) < 100 else ""
    raise RtError(f"{name}{shown}: there is no such variable. Did you mean {meant}? If it is your own, rename it.")


def _meant(name: str) -> str | None:
    tidy = name.lower().replace("-", "_")
    ours = tidy.startswith(tuple(f"{role}_" for role in ROLE_SPECS))
    close = difflib.get_close_matches(tidy, SPECS, n=1, cutoff=0.8 if ours else 0.84)
    return close[0] if close else None


def validate(specs: Mapping[str, Mapping[str, Any]], given: Mapping[str, Any], where: str = "") -> Options:
    """`where` leads the names in messages, for the keys of a nested value."""
    for name in set(given) - set(specs):
        close = difflib.get_close_matches(str(name), specs, n=1)
        advice = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(specs)}."
        raise RtError(f"{where}{name}: there is no such key. {advice}")
    options = {}
    for name, spec in specs.items():
        if given.get(name) is not None:
            options[name] = _convert(where + name, spec, given[name])
        elif spec.get("required"):
            raise RtError(f"{where}{name} is missing. {spec['description']}")
        else:
            options[name] = spec.get("default")
    return options


def _convert(name: str, spec: Mapping[str, Any], value: Any) -> Any:
    kind, rules = spec.get("type", "str"), {key: spec[key] for key in _RULE_KEYS if key in spec}
    if isinstance(value, bool) and kind in ("int", "float", "str", "path") and "choices" not in spec:
        raise refuse(name, value, "YAML read this as a boolean. Give a number, or put the word in quotes.")
    tidy = value.strip() if isinstance(value, str) else value
    if kind == "list" and isinstance(tidy, str):
        tidy = [item.strip() for item in tidy.split(",") if item.strip()]
    if kind == "list" and isinstance(tidy, Mapping):
        raise refuse(name, "{...}", "this must be a list. Start each entry with a dash.")
    if kind in ("list", "dict") and isinstance(tidy, (list, Mapping)) and len(tidy) > MOST_ENTRIES:
        raise RtError(f"{name}: it has {len(tidy)} entries, and the limit is {MOST_ENTRIES}.")
    if "choices" in spec and isinstance(tidy, (str, list)):
        tidy = tidy.lower() if isinstance(tidy, str) else [str(item).strip().lower() for item in tidy]
    checked = ArgumentSpecValidator({name: rules}).validate({name: tidy})
    if checked.error_messages:
        wanted = (
            f"Choose from {', '.join(map(str, spec['choices']))}."
            if "choices" in spec
            else f"Give a value of type {kind}."
        )
        raise refuse(name, "..." if "options" in spec else value, f"it cannot be used. {wanted}")
    value = checked.validated_parameters[name]
    if kind == "float" and not math.isfinite(value):
        raise refuse(name, value, "it cannot be used. Give a number.")
    if "options" not in spec:
        return value
    if kind == "dict":
        return validate(spec["options"], value, f"{name}.")
    return [validate(spec["options"], item, f"{name}[{item.get('name', index)}].") for index, item in enumerate(value)]

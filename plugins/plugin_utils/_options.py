"""The user's variables. Each role's meta/variables.yml holds the types and defaults of its own.

Ansible's validator converts each value. What is added here, it cannot do: it runs where no role does, as in the
playbooks; it forgives letter case and spaces; it notices a misspelt name; and it never shows a secret.

A variable that yields a setting has up to three keys more than an argument spec. `cost` says what its settings give up.
With `cost_is_minor`, only the manual shows that, and the console does not. `gain` says how a default's gain was
measured, in one of the terms at the top of docs/settings.md.
"""

from __future__ import annotations

import difflib
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.common.yaml import yaml_load

from ..module_utils._credentials import mask_argument, mask_credentials
from ..module_utils._errors import RtError
from ..module_utils._sizes import require_bounded

Options = dict[str, Any]
_ROLES = Path(__file__).parents[2] / "roles"
_RULE_KEYS = ("type", "elements", "choices", "default", "required")
_SECRET = "rt_kernel_pro_token"
MOST_ENTRIES = 1000
_NOT_VARIABLES = {"rt_machine", "rt_result", "rt_hosts", "rt_guests", "rt_hypervisors"}
# The role whose variables apply to every role.
SHARED_ROLE = "rt_plan"

# Read on import, which Ansible does once, before it forks a worker for each host.
ROLES: dict[str, dict[str, Any]] = {
    path.parents[1].name: yaml_load(path.read_bytes()) for path in sorted(_ROLES.glob("*/meta/variables.yml"))
}
SPECS: dict[str, dict[str, Any]] = {
    name: spec for role in (SHARED_ROLE, *ROLES) for name, spec in ROLES[role].get("options", {}).items()
}


def refuse(variable: str, value: object, problem: object) -> RtError:
    """Return the error for a variable's bad value, with the value shortened and any secret in it masked."""
    # Masked before it is cut short, which can take away what shows it to be a password.
    text = repr(mask_argument(value)) if isinstance(value, str) else mask_credentials(repr(value))
    shown = "..." if variable == _SECRET else text
    return RtError(f"{variable}={shown if len(shown) <= 80 else shown[:77] + '...'}: {problem}")


def within(variable: str, value: float, low: float, high: float) -> Any:
    """Return a variable's value if it lies from `low` to `high`, and refuse it otherwise."""
    if not low <= value <= high:
        raise refuse(variable, value, f"it is out of range. Choose from {low} to {high}.")
    return value


def read_options(names: Iterable[str], render: Callable[[str], Any], only: Collection[str] = SPECS) -> Options:
    """Read and check the host's variables.

    All are checked, whichever role runs, so that a later role's mistake stops an earlier role's changes.
    Variables outside `only` are not even read, and have their defaults.
    """
    given = {}
    for name in names:
        if name in only:
            given[name] = bounded(name, render(name))
        elif (
            name[:2].lower() == "rt"
            and name not in (*SPECS, *_NOT_VARIABLES)
            and (meant := _likely_meant(name)) in only
        ):
            value = None
            # Someone else's template may need variables that only its own role has.
            with suppress(RtError):
                value = render(name)
            if value is not None:
                _refuse_near_miss(name, value, str(meant))
    return validate(SPECS, given)


def bounded(variable: str, value: Any) -> Any:
    """Return a variable's value, and refuse one that is too large or too deeply nested."""
    try:
        require_bounded(value)
    except RtError as error:
        raise RtError(f"{variable}: {error}") from error
    return value


def _refuse_near_miss(name: str, value: object, meant: str) -> None:
    """Refuse a misspelt variable, unless its value shows that it is a registered result or is for something else."""
    spec = SPECS[meant]
    if isinstance(value, Mapping) and value.keys() & {"changed", "failed", "skipped"}:
        return
    if "dict" in (spec.get("type"), spec.get("elements")) and not isinstance(value, (Mapping, list)):
        return
    choices = [str(choice) for choice in spec.get("choices", ())]
    word = "off" if value is False else str(value).lower()
    is_one_choice = spec.get("type") == "str" and choices and isinstance(value, (str, bool))
    if is_one_choice and not difflib.get_close_matches(word, choices):
        return
    # It may be another role's, and a secret.
    shown = f"={value}" if isinstance(value, int) and abs(value) < 100 else ""
    raise RtError(f"{name}{shown}: there is no such variable. Did you mean {meant}? If it is your own, rename it.")


def _likely_meant(name: str) -> str | None:
    """Return our variable that this name is one typo away from, or lacks the unit of. Otherwise return None."""
    tidy = name.lower().replace("-", "_")
    for ours in difflib.get_close_matches(tidy, SPECS, n=1, cutoff=0.8):
        edits = difflib.SequenceMatcher(a=tidy, b=ours).get_opcodes()
        differing = sum(max(end - start, stop - begin) for edit, start, end, begin, stop in edits if edit != "equal")
        is_swap = differing == 2 and sorted(tidy) == sorted(ours)
        if differing <= 1 or is_swap or ours in (f"{tidy}_us", f"{tidy}_percent"):
            return str(ours)
    return None


def validate(specs: Mapping[str, Mapping[str, Any]], given: Mapping[str, Any], where: str = "") -> Options:
    """Check values against their specs, and fill in the defaults.

    `where` leads the names in messages, for the keys of a nested value.
    """
    if unknown := [str(name) for name in given if name not in specs]:
        close = difflib.get_close_matches(unknown[0], specs, n=1)
        advice = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(specs)}."
        raise RtError(f"{where}{unknown[0]}: there is no such key. {advice}")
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
    """Convert a variable's value to the type in its spec, with any nested options, and refuse a bad value."""
    kind = spec.get("type", "str")
    rules = {key: spec[key] for key in _RULE_KEYS if key in spec}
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
        choices = ", ".join(map(str, spec.get("choices", ())))
        wanted = f"Choose from {choices}." if choices else f"Give a value of type {kind}."
        raise refuse(name, "..." if "options" in spec else value, f"it cannot be used. {wanted}")
    value = checked.validated_parameters[name]
    if kind == "float" and not math.isfinite(value):
        raise refuse(name, value, "it cannot be used. Give a number.")
    if "options" not in spec:
        return value
    if kind == "dict":
        return validate(spec["options"], value, f"{name}.")
    return [validate(spec["options"], item, f"{name}[{item.get('name', index)}].") for index, item in enumerate(value)]

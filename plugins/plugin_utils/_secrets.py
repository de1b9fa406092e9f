"""Keeps values from a vault, and the credentials on a kernel's command line, out of what is printed and reported."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from ..module_utils._credentials import MASK, mask_argument, mask_credentials
from ..module_utils._engine.core.plans import Plan
from ..module_utils._engine.core.rows import Row
from ..module_utils._machine.kernel import argument_key, split_arguments
from ..module_utils._settings.file import HEADER
from ._options import SPECS

# Anything shorter turns up by chance, so it is hidden only in a message about its own variable.
_SHORTEST_SECRET = 4
# A whole value of this length is also hidden where it is part of a longer word.
_UNMISTAKABLE = 8
# A report's keys whose values identify the report, or are fixed words of our own.
_UNMASKED_KEYS = frozenset(("label", "tool", "scenario", "began", "files", "concern", "state", "status"))
# The variables that set a knob to any text.
_FREE_TEXT = ("rt_sysctl", "rt_sysfs")
_CPU_LIST = re.compile(r"\s*\d{1,4}(?:[,-]\d{1,4})+\s*")
# Variable → the decrypted texts in it.
Secrets = Mapping[str, list[str]]


def _choices_in_option_specs(specs: Mapping[str, Any]) -> Iterator[str]:
    for spec in specs.values():
        yield from map(str, spec.get("choices", ()))
        yield from _choices_in_option_specs(spec.get("options", {}))


# An encrypted file also holds values such as `cyclictest`. A word of our own is no secret, and later steps read it.
_OWN_WORDS = frozenset((*_choices_in_option_specs(SPECS), "running", "absent", "domain", "true", "false"))
_CPU_VARIABLES = frozenset(
    name for name, spec in SPECS.items() if any(key.endswith("cpus") for key in (name, *spec.get("options", ())))
)


@lru_cache(maxsize=8)
def _secret_pattern(values: tuple[tuple[str, str], ...], with_numbers: bool) -> re.Pattern[str] | None:
    """Compile a regex that matches secret values, their words, and the part after a word's `=`. None if empty."""
    # rt_result and the kernel's own files show these anyway, and boot arguments are of no use without them.
    cpu_lists = {value.strip() for name, value in values if name in _CPU_VARIABLES and _CPU_LIST.fullmatch(value)}
    whole = {form.strip() for _name, value in values for form in (value, mask_credentials(value))}
    words = {word for value in whole for word in value.split()}
    parts = {part.strip("\"'") for word in words for part in (word, word.partition("=")[2])}
    pieces = [
        re.escape(piece) if piece in whole and len(piece) >= _UNMISTAKABLE else rf"(?<!\w){re.escape(piece)}(?!\w)"
        for piece in sorted((whole | words | parts) - _OWN_WORDS - cpu_lists - {MASK}, key=len, reverse=True)
        if len(piece) >= _SHORTEST_SECRET and (with_numbers or not re.fullmatch(r"[\d.,-]+", piece))
    ]
    return re.compile("|".join(pieces)) if pieces else None


def _values_to_hide(secrets: Secrets) -> tuple[tuple[str, str], ...]:
    # Every report and file name shows the loads, and "idle" or "memory" is a word of many findings.
    return tuple((name, one) for name, values in secrets.items() if name != "rt_verify_scenarios" for one in values)


def _masker(secrets: Secrets, with_numbers: bool = True) -> Callable[[str], str]:
    """Return a function that masks the vault's values and the credentials in a text."""
    pattern = _secret_pattern(_values_to_hide(secrets), with_numbers)
    # Credentials go first, since a vaulted word can be the name by which one is known.
    return (lambda text: pattern.sub(MASK, mask_credentials(text))) if pattern else mask_credentials


def replaced_secrets(rows: Iterable[Row], secrets: Secrets) -> Iterator[str]:
    """Yield the former values of settings that now come from the vault, such as a password before its rotation."""
    if not (pattern := _secret_pattern(_values_to_hide(secrets), True)):
        return
    for row in rows:
        former = [text for text in (row["running"], row["stored"], row["was"]) if text and text != row["wanted"]]
        if row["kind"] == "boot":
            names = {argument_key(one) for one in split_arguments(row["wanted"]) if pattern.search(one)}
            arguments = (one for text in former for one in split_arguments(text))
            yield from (one.partition("=")[2] for one in arguments if argument_key(one) in names)
        elif row["variable"] in _FREE_TEXT and pattern.search(row["wanted"]):
            yield from former


def note_secrets(plans: Iterable[Plan], secrets: Secrets) -> None:
    """List in each boot argument's and knob's setting the vault's values that it holds, and make their files private.

    The host names those values in its replies, so they stay masked when the inventory no longer has them.
    """
    for plan in plans:
        for setting in plan["settings"]:
            is_boot = setting["kind"] == "boot"
            variable = "rt_boot_extra_args" if is_boot else setting["variable"]
            if not (variable in secrets and (is_boot or variable in _FREE_TEXT)):
                continue
            pattern = _secret_pattern(_values_to_hide({variable: secrets[variable]}), True)
            text = " ".join(setting["value"]) if is_boot else str(setting["value"]).removeprefix(HEADER)
            if found := sorted(set(pattern.findall(text))) if pattern else []:
                setting["options"] = {**setting["options"], "secrets": found}
                if setting["kind"] == "file":
                    setting["options"]["mode"] = 0o600
                    # A file that differs only in its mode would not be written again.
                    setting["value"] += "# Only root can read this file, since it has a value from a vault.\n"


def hide(text: str, secrets: Secrets) -> str:
    """Mask the vault's values and the credentials in a text."""
    return _masker(secrets)(text)


def hide_in_output(text: str, secrets: Secrets) -> str:
    """Mask the secrets in a measuring tool's output. Its figures stay, even where a vault holds the same number."""
    return _masker(secrets, with_numbers=False)(text)


def hide_in_refusal(text: str, secrets: Secrets) -> str:
    """Mask the secrets in an error message, even where they are quoted in part, escaped or in lower case."""
    text = mask_credentials(text)
    for variable in [variable for variable in secrets if variable in text]:
        words = {word.lower() for value in secrets[variable] for word in re.findall(r"\w+", value)}

        def mask_if_secret(found: re.Match[str], words: set[str] = words) -> str:
            word = found["word"].lower()
            holds_one = word in words or any(one in word for one in words if len(one) >= _SHORTEST_SECRET)
            return MASK if (holds_one or found["cut"]) and word not in SPECS else found[0]

        text = re.sub(r"(?:\\[nrt])?(?P<word>\w+)(?P<cut>\.\.\.)?", mask_if_secret, text)
    return hide(text, secrets)


def hide_in_report(value: Any, secrets: Secrets) -> Any:
    """Mask the secrets in every text of a report. Reports are passed around, as a CI job's artifacts are."""
    mask = _masker(secrets)

    def mask_recursively(item: Any, key: object = None) -> Any:
        if isinstance(item, str):
            return mask(item)
        if key == "cmdline" and isinstance(item, list):
            return [mask(mask_argument(one)) if isinstance(one, str) else one for one in item]
        if isinstance(item, (list, tuple)):
            return [mask_recursively(one) for one in item]
        if isinstance(item, Mapping):
            return {key: one if key in _UNMASKED_KEYS else mask_recursively(one, key) for key, one in item.items()}
        return item

    return mask_recursively(value)

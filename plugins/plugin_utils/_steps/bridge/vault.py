"""Finds the texts in Ansible's variables that come from a vault.

Ansible has no public way to ask. So this goes by private names, and stops the run if they no longer work.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from ansible.errors import AnsibleError
from ansible.parsing.dataloader import DataLoader
from ansible.release import __version__ as ansible_version

from ....module_utils._errors import RtError
from ..._options import bounded

# An inline !vault value before and from ansible-core 2.19, and since then its tag once it is decrypted.
_CIPHERTEXT_TYPES = ("AnsibleVaultEncryptedUnicode", "EncryptedString")
_DECRYPTED_TAG = "VaultedValue"
_HEADER = b"$ANSIBLE_VAULT"
_SAMPLE_FILE = "/quietcore-sample.yml"
_SAMPLE = "inline: !vault '$ANSIBLE_VAULT;1.1;AES256'\nplain: text\n"
# Following one of these would render the whole inventory.
_NOT_FOLLOWED = frozenset(("hostvars", "vars", "groups", "ansible_facts"))


def is_ciphertext(value: object) -> bool:
    """Return whether a value is an inline !vault that is yet to be decrypted."""
    return type(value).__name__ in _CIPHERTEXT_TYPES


def _tags(value: object) -> dict[str, Any]:
    """Return the data tags that ansible-core 2.19 and later put on a value, by their class names."""
    return {kind.__name__: tag for kind, tag in getattr(value, "_ansible_tags_mapping", {}).items()}


def _source_file(value: object) -> str | None:
    """Return the file that a value was read from. Ansible marks no value as coming from an encrypted one."""
    origin = _tags(value).get("Origin")
    path: str | None = getattr(origin, "path", None) if origin else getattr(value, "_data_source", None)
    return path


@cache
def _is_encrypted(path: str | None) -> bool:
    """Return whether a file is encrypted with Ansible Vault."""
    if not path or not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(_HEADER)) == _HEADER


@cache
def require_recognition() -> None:
    """Raise unless this Ansible marks a sample's values as we expect. Otherwise secrets would be printed in silence."""
    sample = DataLoader().load(_SAMPLE, file_name=_SAMPLE_FILE)
    if not is_ciphertext(sample["inline"]) or _source_file(sample["plain"]) != _SAMPLE_FILE:
        raise AnsibleError(
            f"quietcore.linux cannot tell which values come from a vault under ansible-core {ansible_version}, and "
            "would print them. Upgrade the collection, or use an ansible-core that its README lists."
        )


def _texts(value: Any) -> Iterator[str]:
    """Yield every string and number in a nested value, as text."""
    if isinstance(value, (Mapping, list)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)
    elif isinstance(value, (str, int, float)) and not isinstance(value, bool):
        yield str(value)


class Finder:
    """Finds a variable's values that come from a vault, also through the variables that its templates name."""

    def __init__(self, variables: Mapping[str, Any], render: Callable[[str, Any], Any]) -> None:
        self._variables = variables
        self._render = render
        self._found: dict[str, list[str]] = {}

    def secrets_in(self, name: str) -> list[str]:
        """Return a variable's texts that come from a vault. A variable named vault_… counts as encrypted."""
        if name not in self._found:
            # A template can name its own variable.
            found = self._found[name] = []
            with suppress(RtError):
                raw = bounded(name, self._variables[name])
                found += dict.fromkeys(self._secrets_of(name, raw, is_secret=name.startswith("vault")))
        # Ansible prints the names of hosts anyway.
        hosts = self._variables.get("groups", {}).get("all", ())
        return [text for text in self._found[name] if text not in hosts]

    def _secrets_of(self, name: str, raw: Any, is_secret: bool) -> Iterator[str]:
        """Yield the secret texts in a raw value. With `is_secret`, all of its texts are secrets."""
        is_secret = is_secret or is_ciphertext(raw) or _DECRYPTED_TAG in _tags(raw) or _is_encrypted(_source_file(raw))
        if isinstance(raw, (Mapping, list)):
            for item in raw.values() if isinstance(raw, Mapping) else raw:
                yield from self._secrets_of(name, item, is_secret)
            return
        if is_secret:
            yield from _texts(self._rendered(name, raw))
        if isinstance(raw, str) and "{" in raw:
            yield from self._secrets_of_template(name, raw)

    def _secrets_of_template(self, name: str, template: str) -> Iterator[str]:
        """Yield the secrets that a template names, and the words that it makes of them, as `| b64encode` does."""
        words = set(re.findall(r"\w+", template)) - _NOT_FOLLOWED
        named = [text for word in sorted(words) if word in self._variables for text in self.secrets_in(word)]
        yield from named
        # Such as another host's vault_… variable.
        if any(word.startswith(("vault_", "unvault")) and word not in self._variables for word in words):
            yield from _texts(self._rendered(name, template))
        elif named and isinstance(made := self._rendered(name, template), str):
            for word in (word for word in made.split() if word not in template):
                key, equals, value = word.partition("=")
                yield value if value and key + equals in template else word

    def _rendered(self, name: str, raw: Any) -> Any:
        """Return a raw value with its templates rendered, or None if they fail."""
        try:
            return self._render(name, raw)
        except RtError:
            # What cannot be worked out cannot be printed either.
            return None

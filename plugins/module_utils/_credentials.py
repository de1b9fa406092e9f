"""Masks the passwords, tokens and keys that a kernel command line can carry."""

from __future__ import annotations

import re

MASK = "********"

# debian-installer also takes `name?=value`.
_NAME = re.compile(r"(?<![\w./-])([\w./-]+)\??=")
# How the name of a secret ends, in lower case.
_SECRET_NAME = re.compile(
    r"(?:pass(?:word|wd|phrase|code)|(?<!by)(?<!com)pass|pw|.pwd|secret|token|psk|regcode|credentials?"
    r"|(?:api|auth|access|secret|private|activation|license|wlan|wep|wpa|join|shared|encryption)[._-]?key"
    r"|wireless_(?:wep|wpa)|talos\.config\.(?:inline|early)|network-config|user[._-]?data)"
    r"(?:[._-]?(?:again|crypted|hash|hashed|in|b64|base64|\d))?$"
)
_LONGEST_ENDING = 40
_SECRET_IN_QUERY = re.compile(r"(?:key|sig|signature|auth|authorization|code|jwt)$")
# These take `NAME:secret`.
_CREDENTIAL_SETTERS = ("systemd.set_credential", "systemd.set_credential_binary")
_CREDENTIAL_NAME = re.compile(r"[\w.@-]+:")
_VARIABLE = re.compile(r"(\w+)=")
_SWITCHES = ("", "0", "1", "y", "n", "yes", "no", "on", "off", "true", "false", "none", "disabled")

_QUOTE = re.compile(r"""\\*["']""")
_CLOSING_QUOTE = {quote: re.compile(rf"(?<!\\)(\\*){quote}|[\r\n]") for quote in "\"'"}
# The kernel keeps spaces in a value while a double quote is open, wherever in the value that began.
_BARE_VALUE = re.compile(r"""(?:"[^\s"',;)\]}][^"\r\n]*"|\S)*""")
_QUERY_VALUE = re.compile(r"[^\s&]*")
_AFTER_A_QUOTE = "\\\"',;.:)]}"
_WORD = re.compile(r"\S+")
_PORT = re.compile(r"(?:\[[^\]]*\]|[^:]*):\d*")
# cloud-init reads any YAML from `cc:` to `end_cc`, or to the end of the line.
_CLOUD_CONFIG = re.compile(r"""(?<![^\s"'])cc:([^\r\n]*?)(end_cc|(?=[\r\n])|$)""")
_SECRET_IN_YAML = re.compile(r"pass|secret|token|key", re.IGNORECASE)


def mask_credentials(text: str) -> str:
    """Mask the credentials in a kernel command line, or in any text that quotes one.

    Names, users and addresses stay. Masking twice changes nothing, and the time grows with the length of the text.
    """
    if "cc:" in text:
        text = _CLOUD_CONFIG.sub(_mask_cloud_config, text)
    if "=" in text:
        text = _mask_values(text)
    return _WORD.sub(lambda word: _mask_logins(word[0]), text) if "@" in text else text


def mask_argument(argument: str) -> str:
    """Mask one argument of a command line that was split, where no quotes show that a value has spaces."""
    return mask_credentials(f'"{argument}"')[1:-1] if " " in argument else mask_credentials(argument)


def _mask_cloud_config(found: re.Match[str]) -> str:
    """Mask the cloud-init YAML that was found in a kernel command line."""
    # Without its end mark it could be a compiler's message, so it then has to name a secret.
    return f"cc:{MASK}{found[2]}" if found[2] or _SECRET_IN_YAML.search(found[1]) else found[0]


def _is_secret_name(name: str) -> bool:
    ending = name[-_LONGEST_ENDING:].lower()
    return bool(_SECRET_NAME.search(ending)) and ending != "try-empty-password"


def _mask_values(text: str) -> str:
    """Mask the value of each `name=value` whose name says that it is a secret."""
    pieces = []
    copied = position = 0
    while found := _NAME.search(text, position):
        start, position = _secret_after(text, found) or (found.end(), found.end())
        value = text[start:position]
        if value.lower() not in _SWITCHES and value.rstrip(_AFTER_A_QUOTE) != MASK:
            pieces += [text[copied:start], MASK]
            copied = position
    return "".join([*pieces, text[copied:]])


def _secret_after(text: str, found: re.Match[str]) -> tuple[int, int] | None:
    """Return where the secret after a `name=` starts and ends, or None if the name is an ordinary one."""
    name = found[1].lower()
    before = text[max(found.start() - 4, 0) : found.start()]
    if before.endswith(("?", "&", "amp;")) and (
        _is_secret_name(name) or _SECRET_IN_QUERY.search(name[-_LONGEST_ENDING:])
    ):
        return found.end(), _end_of_bare(_QUERY_VALUE, text, found.end())
    opened = _QUOTE.match(text, found.end())
    start = opened.end() if opened else found.end()
    if name.replace("-", "_").endswith(_CREDENTIAL_SETTERS):
        start = inner.end() if (inner := _CREDENTIAL_NAME.match(text, start)) else start
    elif name.endswith("systemd.setenv") and (inner := _VARIABLE.match(text, start)):
        if not (_is_secret_name(inner[1]) or inner[1].lower().endswith("_key")):
            return None
        opened = opened or _QUOTE.match(text, inner.end())
        start = max(inner.end(), opened.end() if opened else 0)
    elif not _is_secret_name(name):
        return None
    quote = opened[0] if opened else _quote_around_argument(before)
    return start, _end_of_quoted(text, start, quote) if quote else _end_of_bare(_BARE_VALUE, text, start)


def _quote_around_argument(before: str) -> str:
    """Return the quote that opens a whole argument, as in `"name=a b"`. One after `=` opens a list of arguments."""
    found = re.search(r"""(?:^|[(\[]|(?<!:)\s)(\\?["'])$""", before)
    return found[1] if found else ""


def _end_of_quoted(text: str, start: int, quote: str) -> int:
    """Return the index at which a quoted value ends, or else its line. A quote with more backslashes is text."""
    for found in _CLOSING_QUOTE[quote[-1]].finditer(text, start):
        if found[1] is None or len(found[1]) < len(quote):
            return found.start()
    return len(text)


def _end_of_bare(pattern: re.Pattern[str], text: str, start: int) -> int:
    """Return where a value without quotes ends. A quote at its end belongs to the text around it."""
    found = pattern.match(text, start)
    value = found[0] if found else ""
    kept = len(value.rstrip(_AFTER_A_QUOTE))
    closing = _QUOTE.search(value[kept:][-8:])
    if not closing:
        return start + len(value)
    closes_own_quote = closing[0] == '"' and value.count('"', 0, kept) % 2
    return start + max(kept, len(value) - 8) + (closing.end() if closes_own_quote else closing.start())


def _mask_logins(word: str) -> str:
    """Mask the passwords before an `@`, in URLs and in dracut's `iscsi:user:password:user:password@server`."""
    if "@" not in word:
        return word
    if found := re.search(r"iscsi:(?!//)", word, re.IGNORECASE):
        login, at, server = word[found.end() :].rpartition("@")
        user, *others = login.split(":")
        masked = [MASK, others[1], MASK] if len(others) == 3 else [MASK] * bool(others)
        return word[: found.end()] + ":".join([user, *masked]) + at + server
    parts = word.split("://")
    return "://".join([parts[0], *map(_mask_url_login, parts, parts[1:])])


def _mask_url_login(before: str, address: str) -> str:
    """Mask the password in what follows a URL's `://`. Over HTTP, a user without a password is a token."""
    authority = address.partition("/")[0]
    # People leave a slash in a password unescaped, and dracut has no escapes.
    is_cut_short = ":" in authority and "@" not in authority and not _PORT.fullmatch(authority)
    has_slash = (is_cut_short and not authority.startswith("[")) or before.lower().endswith("cifs")
    login = (address if has_slash else authority).rpartition("@")[0]
    user, colon, _ = login.partition(":")
    if colon:
        return f"{user}:{MASK}{address[len(login) :]}"
    return MASK + address[len(login) :] if login and before.lower().endswith(("http", "https")) else address

"""A dnf repository that stays switched on, so that the RT kernel gets its updates. The target is its id."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..._machine.host import Host
from ..model import DRIFT, OK, UNSUPPORTED, Finding, Kind

_OFF = ("0", "no", "false", "off")
# subscription-manager writes this file anew, from what it was told.
_SUBSCRIBED = "/etc/yum.repos.d/redhat.repo"


class Definition(NamedTuple):
    path: str
    # The value of `enabled`, and where it stands in the file. A repository without that line is on.
    enabled: str = "1"
    span: tuple[int, int] = (0, 0)

    @property
    def is_on(self) -> bool:
        return self.enabled.lower() not in _OFF


def find_repository(host: Host, name: str) -> Definition | None:
    for path in host.glob("/etc/yum.repos.d/*.repo"):
        text = host.read(path) or ""
        if section := re.search(rf"^\[{re.escape(name)}\].*?(?=^\[|\Z)", text, re.MULTILINE | re.DOTALL):
            lines = list(re.compile(r"^enabled[ \t]*=[ \t]*(\w+)", re.MULTILINE).finditer(text, *section.span()))
            return Definition(path, lines[-1][1], lines[-1].span(1)) if lines else Definition(path)
    return None


class Repository(Kind):
    """Keep a dnf repository enabled. Option: `is_optional`, for a repository that some subscriptions lack."""

    kernel_wide = True

    def compare(self) -> Finding:
        if (found := find_repository(self.host, self.setting.target)) is None:
            if self.setting.options["is_optional"]:
                return Finding(OK, "on", stored="not defined")
            note = "dnf has no such repository, so no update of the RT kernel comes from it"
            return Finding(UNSUPPORTED, "on", stored="not defined", note=note)
        return Finding(OK if found.is_on else DRIFT, "on", stored="on" if found.is_on else "off")

    def check(self) -> None:
        if found := find_repository(self.host, self.setting.target):
            self.host.require_writable(found.path)

    def apply(self) -> None:
        if found := find_repository(self.host, self.setting.target):
            self.record.remember({"enabled": (found.enabled, "1")})
            self._set_enabled(found, "1")

    def revert(self) -> Finding:
        if (found := find_repository(self.host, self.setting.target)) and found.is_on and found.span[1]:
            self._set_enabled(found, self.record.original("enabled"))
        return Finding(OK)

    def _set_enabled(self, found: Definition, value: str) -> None:
        if found.path == _SUBSCRIBED and self.host.which("subscription-manager"):
            verb = "enable" if value == "1" else "disable"
            self.host.run("subscription-manager", "repos", f"--{verb}={self.setting.target}")
        else:
            text = self.host.read(found.path) or ""
            self.host.replace(found.path, text[: found.span[0]] + value + text[found.span[1] :])

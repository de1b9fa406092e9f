"""Short ways for planners to state a setting."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ...module_utils._settings.file import HEADER
from ...module_utils._settings.model import Setting

_LISTENING_UNIT = """\
[Unit]
Description={description}
After=quietcore.service
ConditionKernelCommandLine=!quietcore.off

[Service]
ExecStart={command}
Restart=on-failure

[Install]
WantedBy=multi-user.target
"""


def sysctl(name: str, value: object, variable: str, why: str, **options: Any) -> Setting:
    return Setting(kind="sysctl", target=name, value=str(value), why=why, variable=variable, options=options)


def sysfs(path: str, value: object, variable: str, why: str, **options: Any) -> Setting:
    return Setting(kind="sysfs", target=path, value=str(value), why=why, variable=variable, options=options)


def file(path: str, text: str, variable: str, why: str, **options: Any) -> Setting:
    return Setting(kind="file", target=path, value=HEADER + text, why=why, variable=variable, options=options)


def unit(name: str, state: str, variable: str, why: str) -> Setting:
    return Setting(kind="unit", target=name, value=state, why=why, variable=variable)


def own_unit(name: str, text: str, state: str | None, variable: str, why: str) -> Iterator[Setting]:
    """A unit of ours. With no state, something else starts it."""
    yield file(
        f"/etc/systemd/system/{name}", text, variable=variable, why=why, **({"restart": name} if state == "on" else {})
    )
    if state:
        yield Setting(
            kind="unit", target=name, value=state, why=why, variable=variable, options={"is_helper": state == "on"}
        )


def listening_unit(description: str, command: str) -> str:
    """The text of a unit whose engine keeps running."""
    return _LISTENING_UNIT.format(description=description, command=command)


def script(path: str, text: str, variable: str, why: str) -> Setting:
    value = f"#!/bin/sh\n{HEADER}{text}"
    return Setting(kind="file", target=path, value=value, why=why, variable=variable, options={"mode": 0o755})

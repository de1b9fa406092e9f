"""Short ways for planners to state a setting."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal

from ...module_utils._settings.file import HEADER
from ...module_utils._settings.model import KindName, Setting

_LISTENING_UNIT = """\
[Unit]
Description={description}
{order}ConditionKernelCommandLine=!quietcore.off

[Service]
ExecStart={command}
Restart=on-failure

[Install]
WantedBy=multi-user.target
"""


def setting(kind: KindName, target: str, value: Any, *, variable: str, why: str, **options: Any) -> Setting:
    """Return a setting of any kind. Further keyword arguments become its options."""
    return Setting(kind=kind, target=target, value=value, why=why, variable=variable, options=options)


def sysctl(name: str, value: object, variable: str, why: str, **options: Any) -> Setting:
    return Setting(kind="sysctl", target=name, value=str(value), why=why, variable=variable, options=options)


def sysfs(path: str, value: object, variable: str, why: str, **options: Any) -> Setting:
    return Setting(kind="sysfs", target=path, value=str(value), why=why, variable=variable, options=options)


def file(path: str, text: str, variable: str, why: str, **options: Any) -> Setting:
    """Return a setting that writes a file, with our header comment before `text`."""
    return Setting(kind="file", target=path, value=HEADER + text, why=why, variable=variable, options=options)


def unit(name: str, state: Literal["on", "enabled", "off"], variable: str, why: str) -> Setting:
    """Return a setting that gives an existing systemd unit a state."""
    return Setting(kind="unit", target=name, value=state, why=why, variable=variable)


def own_unit(
    name: str, text: str, state: Literal["on", "enabled"] | None, variable: str, why: str
) -> Iterator[Setting]:
    """Yield the settings that install a systemd unit and give it a state. With no state, something else starts it."""
    restart = {"restart": name} if state == "on" else {}
    yield file(f"/etc/systemd/system/{name}", text, variable=variable, why=why, **restart)
    if state:
        yield setting("unit", name, state, variable=variable, why=why, is_helper=state == "on")


def listening_unit(description: str, command: str, *, after_boot_run: bool = True) -> str:
    """Return the text of a systemd service that keeps `command` running."""
    order = "After=quietcore.service\n" if after_boot_run else ""
    return _LISTENING_UNIT.format(description=description, command=command, order=order)


def script(path: str, text: str, variable: str, why: str) -> Setting:
    """Return a setting that installs an executable shell script."""
    return setting("file", path, f"#!/bin/sh\n{HEADER}{text}", variable=variable, why=why, mode=0o755)

"""Reading and writing U-Boot's environment."""

from __future__ import annotations

import re

from ..._errors import RtError
from ..._machine.host import Host

CONFIG = "/etc/fw_env.config"


def listing(host: Host) -> str:
    """Return fw_printenv's output. A warning raises RtError: the tool exits 0 on defaults that a write would store."""
    done = host.run("fw_printenv", check=False)
    if done.returncode or done.stderr.strip() or not done.stdout:
        raise RtError(
            f"fw_printenv cannot read U-Boot's environment ({done.stderr.strip() or done.returncode}), "
            f"and a write could wipe it. Check the device, offset and size in {CONFIG}. "
            "A new board needs `saveenv` in U-Boot once."
        )
    return done.stdout


def variables_in(text: str) -> dict[str, str]:
    return dict(re.findall(r"^([^\s=]+)=(.*)", text, re.MULTILINE))


def read_environment(host: Host) -> dict[str, str]:
    return variables_in(listing(host))


def set_variable(host: Host, name: str, value: str | None, *, backup: str) -> None:
    """Set a U-Boot variable, or delete it for None, and read it back. The error names the file `backup`."""
    before = read_environment(host)
    if before.get(name) == value:
        return
    host.run("fw_setenv", "--", name, *([] if value is None else [value]))
    host.run("sync")
    host.writes += 1
    wanted = {key: one for key, one in {**before, name: value}.items() if one}
    if {key: one for key, one in read_environment(host).items() if one} != wanted:
        raise RtError(f"fw_setenv did not store what it was given. Before any reboot, restore it from {backup}.")

"""A trial boot by U-Boot's boot count, as CONFIG_BOOTCOUNT_ENV keeps it.

While upgrade_available is 1, each boot raises bootcount, and one that takes it above bootlimit runs altbootcmd.
Ours gives one variable the value that is known to boot, for that boot alone, and then boots as usual.
"""

from __future__ import annotations

import re

from ..._machine.folders import ORIGINALS
from ..._machine.host import Host
from .u_boot_variables import listing, read_environment, set_variable, variables_in

BEFORE_TRIAL = f"{ORIGINALS}/u-boot-env-before-trial.txt"
# In this order. Without an altbootcmd, a count above the limit would stop U-Boot at its prompt.
_VARIABLES = ("altbootcmd", "bootlimit", "bootcount", "upgrade_available")


def obstacle(host: Host) -> str:
    """Return why U-Boot's boot count cannot be used for a trial boot, or "" if it can."""
    if not (host.which("fw_printenv") and host.which("fw_setenv")):
        return "U-Boot's boot count needs fw_printenv and fw_setenv"
    environment = read_environment(host)
    if "bootcmd" not in environment:
        return "U-Boot's saved environment has no bootcmd"
    is_theirs = environment.get("upgrade_available", "0") != "0" and not host.exists(BEFORE_TRIAL)
    return "another updater is using U-Boot's boot count" if is_theirs else ""


def known_value(host: Host) -> str | None:
    """Return the known-good value that our altbootcmd falls back to, or None outside a trial."""
    command = read_environment(host).get("altbootcmd", "") if host.exists(BEFORE_TRIAL) else ""
    found = re.fullmatch(r"setenv \S+ '(.*)'; run bootcmd", command)
    return found[1] if found else None


def value_before(host: Host, name: str) -> str | None:
    """Return a U-Boot variable's value from before the trial, or its present value outside a trial."""
    return variables_in(host.read(BEFORE_TRIAL) or listing(host)).get(name)


def hold(host: Host, variable: str, known: str) -> None:
    """Make every boot set a U-Boot variable to its known-good value, by way of an exhausted boot count."""
    if not host.exists(BEFORE_TRIAL):
        host.replace(BEFORE_TRIAL, listing(host), 0o600)
    for name, value in zip(_VARIABLES, (f"setenv {variable} '{known}'; run bootcmd", "1", "1", "1")):
        set_variable(host, name, value, backup=BEFORE_TRIAL)


def allow_one_boot(host: Host, variable: str, value: str) -> None:
    """Set a U-Boot variable and reset the boot count, so that the next boot alone uses this value."""
    set_variable(host, variable, value, backup=BEFORE_TRIAL)
    set_variable(host, "bootcount", "0", backup=BEFORE_TRIAL)


def release(host: Host, variable: str, value: str | None) -> None:
    """End a trial: set a U-Boot variable to its lasting value, and restore the boot count's variables."""
    if not host.exists(BEFORE_TRIAL):
        return
    set_variable(host, variable, value, backup=BEFORE_TRIAL)
    for name in reversed(_VARIABLES):
        set_variable(host, name, value_before(host, name), backup=BEFORE_TRIAL)
    host.remove(BEFORE_TRIAL)

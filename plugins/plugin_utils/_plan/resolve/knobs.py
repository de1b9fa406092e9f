"""The user's own sysctl and sysfs knobs, and the sysctl.d file that keeps a concern's sysctls."""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Iterator

from ....module_utils._machine.other_writers import sysctl_path
from ....module_utils._settings.model import Setting
from ..._options import Options, refuse
from ..settings import file, sysctl, sysfs

_WHY = "set the inventory's own knobs"
_MASK = re.compile(r"/(cpumask|[rx]ps_cpus|xps_rxqs|rps_default_mask|flow_limit_cpu_bitmap)$")


def owner(setting: Setting) -> str:
    """Return the name of the concern that applies a user's sysctl or sysfs knob.

    A target always belongs to the same concern, so that no two of them keep an original for it.
    """
    if setting.target.startswith(("vm.", "/sys/kernel/mm/")):
        return "memory"
    return "power" if setting.target.startswith(("/sys/devices/system/cpu/", "/sys/module/pcie_aspm/")) else "scheduler"


def _mask_option(path: str, value: object) -> dict[str, bool]:
    """Return the option that compares a knob by its bits, if it holds a CPU mask. The kernel pads masks with zeros."""
    is_mask = _MASK.search(path) and re.fullmatch(r"[0-9a-fA-F]+(,[0-9a-fA-F]+)*", str(value).strip())
    return {"mask": True} if is_mask else {}


def _value_as_text(variable: str, path: str, value: object) -> str:
    """Return the value of a user's knob as one line of text, and refuse a value that YAML may have misread."""
    # Up to 7, every base agrees.
    if isinstance(value, int) and value > 7 and (_MASK.search(path) or "mask" in os.path.basename(path)):
        problem = "YAML read this mask as a number, and takes one such as 00000030 for octal."
        raise refuse(variable, value, f'{problem} Put it in quotes, as in "00000030".')
    if isinstance(value, bool) or not isinstance(value, (str, int)):
        problem = 'YAML did not read this as a number or text. Write 0 or 1, or use quotes, as in "off".'
        raise refuse(variable, value, problem)
    text = " ".join(str(value).split())
    if not text or not text.isprintable() or "\n" in str(value).strip():
        raise refuse(variable, value, "give the value on one line.")
    return text


def _sysctl_name(given: object) -> str:
    """Check a key of rt_sysctl, and return it in the dotted form."""
    path = sysctl_path(str(given).strip())
    if not re.fullmatch(r"/proc/sys(/\w[\w.:@-]*){2,}", path, re.ASCII):
        problem = "this is not a sysctl's name. Write one such as kernel.hung_task_timeout_secs."
        raise refuse("rt_sysctl", given, problem)
    return path.removeprefix("/proc/sys/").translate(str.maketrans("./", "/."))


def _sysfs_path(given: object) -> str:
    """Return a key of rt_sysfs as a normalised path, and refuse a path outside /sys."""
    path = os.path.normpath(str(given).strip())
    if not path.startswith("/sys/") or not path.isprintable():
        raise refuse("rt_sysfs", given, "this is not a path under /sys. Give one; * stands for any name.")
    return path


def users_knobs(options: Options) -> Iterator[Setting]:
    """Yield the settings of rt_sysctl and rt_sysfs.

    Of two spellings of a key the later counts, and null drops it, so that maps can be laid over each other.
    """
    for name, value in {_sysctl_name(name): value for name, value in options["rt_sysctl"].items()}.items():
        if value is not None:
            text = _value_as_text(f"rt_sysctl.{name}", sysctl_path(name), value)
            yield sysctl(name, text, variable="rt_sysctl", why=_WHY, **_mask_option(sysctl_path(name), value))
    for path, value in {_sysfs_path(path): value for path, value in options["rt_sysfs"].items()}.items():
        if value is not None:
            text = _value_as_text(f"rt_sysfs[{path}]", path, value)
            yield sysfs(path, text, variable="rt_sysfs", why=_WHY, **_mask_option(path, value))


def users_knob_named(options: Options, *names: str, concern: str = "power") -> str | None:
    """Return the first path in rt_sysfs that can reach a concern's knob with one of these file names, or None."""
    paths = (one.target for one in users_knobs(options) if owner(one) == concern)
    return next((path for path in paths if fnmatch.filter(names, os.path.basename(path))), None)


def sysctl_file(concern: str, settings: list[Setting]) -> Iterator[Setting]:
    """Yield the sysctl.d file that keeps a concern's sysctls after a reboot, if it has any.

    The dash before each key keeps systemd-sysctl from failing on a kernel that lacks or refuses it.
    Every kernel reads the file, so a sysctl that is only for an RT kernel is left to the boot-time run.
    """
    sysctls = [one for one in settings if one.kind == "sysctl" and not one.options.get("realtime_only")]
    if lines := [f"-{setting.target} = {setting.value}\n" for setting in sysctls]:
        path = f"/etc/sysctl.d/99-quietcore-{concern}.conf"
        yield file(path, "".join(lines), variable="rt_sysctl", why="keep the sysctls after a reboot")

"""The panic=10 of a trial boot, which must not outlast the trial."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

from ..._machine.host import Host
from ..._machine.kernel import read_kernel, trial_mark
from ..._machine.other_writers import sysctl_lines

PANIC = "/proc/sys/kernel/panic"
_OURS = "10"


def restore_panic(host: Host, before: str | None) -> None:
    """Give kernel.panic the value that this boot would have without the trial's argument.

    `before` is its value in the known boot. A 10 there is the host's own, set by a script, by TuneD or by a kubelet.
    """
    if not trial_mark(host) or host.value(PANIC) != _OURS or before == _OURS:
        return
    if any(fnmatchcase(PANIC, line["what"]) and line["value"] == _OURS for line in sysctl_lines(host)):
        return
    kernel = read_kernel(host)
    config = host.read(f"/boot/config-{kernel['release']}") or ""
    values = ["0", *re.findall(r"^CONFIG_PANIC_TIMEOUT=(-?\d+)", config, re.MULTILINE)]
    # The kernel applies these in this order.
    for key in ("panic=", "sysctl.kernel.panic="):
        values += [one.removeprefix(key) for one in kernel["cmdline"] if one.startswith(key)]
    host.set_value(PANIC, values[-1])

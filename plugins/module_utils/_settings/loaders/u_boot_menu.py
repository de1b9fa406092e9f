"""The extlinux.conf that Debian's u-boot-menu generates: drop-ins in /etc/u-boot-menu/conf.d, and u-boot-update."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from ..._errors import RtError
from ..._machine.kernel import join_arguments
from . import shell
from .base import Edits, Untuned, release_in
from .extlinux import Extlinux
from .lines import edit
from .places import Place

_DROP_IN = "/etc/u-boot-menu/conf.d/zz-quietcore-{}.conf"
# u-boot-update has these fallbacks too, but only for a variable that is still empty after our file.
_FALLBACKS = """\
if [ -z "${U_BOOT_PARAMETERS-}" ] && [ -f /etc/kernel/cmdline ]; then
  U_BOOT_PARAMETERS=$(sed -E 's/(^| +)root=[^ ]*//; s/^ +//' /etc/kernel/cmdline)
  : "${U_BOOT_ROOT:=$(tr ' ' '\\n' </etc/kernel/cmdline | sed -n '/^root=/p')}"
fi
: "${U_BOOT_PARAMETERS:=ro quiet}\""""


class UBootMenu(Extlinux):
    name = "u-boot-menu"

    def is_installed(self) -> bool:
        return self.is_generated()

    def argument_places(self) -> list[Place]:
        return [Place(self.host, _DROP_IN.format("arguments"))]

    def argument_edits(self, add: Sequence[str], remove: Sequence[str], untuned: Untuned) -> Edits:
        text = shell.script(
            _FALLBACKS,
            *shell.removal(remove, "U_BOOT_PARAMETERS"),
            f'U_BOOT_PARAMETERS="$U_BOOT_PARAMETERS "{shlex.quote(join_arguments(add))}',
        )
        return dict.fromkeys(self.argument_places(), text)

    def longest_line(self, add: Sequence[str], remove: Sequence[str], edits: Edits) -> str:
        """Estimate the longest command line after the edit, which is the rescue entry's. Dropped arguments count."""
        return edit(self.default_line(), add, [*remove, *add]) + "  single"

    def kernel_places(self) -> list[Place]:
        return [Place(self.host, _DROP_IN.format("kernel"))]

    def kernel_edits(self, release: str) -> Edits:
        """Return the drop-in that makes a kernel the default. It looks the label up each time, since labels move."""
        if release not in (release_in(label.kernel) for label in self.menu().labels):
            return {}
        find = f"awk -v release={shlex.quote(release)} '$1 == release {{ found = NR - 1 }} END {{ print found + 0 }}'"
        text = shell.script(f"U_BOOT_DEFAULT=l$(linux-version list --paths | linux-version sort --reverse | {find})")
        return dict.fromkeys(self.kernel_places(), text)

    def check(self) -> None:
        paths = ("/usr/sbin/u-boot-update", "/usr/share/u-boot-menu/read-config")
        scripts = [self.host.read(path) or "" for path in paths]
        if any(scripts) and not any("conf.d" in script for script in scripts):
            raise RtError(
                "this u-boot-menu is older than 4.2.0, and reads no drop-ins. Upgrade it, or set "
                "rt_boot_loader: manual and put the printed arguments into U_BOOT_PARAMETERS in /etc/default/u-boot."
            )
        self.host.require_room("/boot/extlinux")

    def generate(self) -> None:
        self.host.run("u-boot-update")
        self.host.flush(self.path)
        self.check_length(self.default_line())

    def rivals(self, path: str) -> list[str]:
        return shell.later_drop_ins(self.host, "/etc/u-boot-menu/conf.d/*.conf", path)

"""What every boot loader can do."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from ..._credentials import mask_argument
from ..._errors import RtError
from ..._machine.host import Host
from ..._machine.kernel import TRIAL_MARK, installed_releases, live_arguments, split_arguments, without_trial
from .lines import edit
from .places import Place
from .table import LOADERS

Edits = dict[Place, str]
# Gives what a place would hold without us.
Untuned = Callable[[Place], "str | None"]
TRIAL_TIMER = "quietcore-trial.timer"
# Without these, dracut waits in a shell after a failure. initramfs-tools goes by panic=.
DRACUT_ARGUMENTS = "rd.shell=0 rd.emergency=reboot"


class Entry(NamedTuple):
    """What a boot entry starts. The release is empty where the entry does not tell."""

    release: str
    arguments: list[str]
    # Those among them that come from a variable that we do not edit, by its name.
    variables: Mapping[str, list[str]] = {}

    @property
    def has_trial_mark(self) -> bool:
        return any(word.startswith(f"{TRIAL_MARK}=") for word in self.arguments)


class Trial(NamedTuple):
    """What a trial boot has, and the loader's own default entry has not."""

    arguments: str
    # A cpio archive to unpack before the entry's initrd.
    initrd: bytes = b""


def trial_arguments(*, watched: bool, timed: bool, for_dracut: bool) -> str:
    """Return the arguments of a trial boot, which make a panic and a failure in the initrd end in a reboot.

    kdump, kexec and kernel-install copy the running kernel's line, so no word may need a file that only the trial has.
    """
    words = [f"{TRIAL_MARK}={'watched' if watched else 'unwatched'}"]
    words += [f"systemd.wants={TRIAL_TIMER}"] if timed else []
    words += ["panic=10"]
    words += [DRACUT_ARGUMENTS] if for_dracut else []
    return " ".join(words)


class Loader:
    """A loader says which places must hold what, and reads back what would boot. It keeps no record itself."""

    name: ClassVar[str]
    # Characters that the loader would not pass on to the kernel as they are.
    special: ClassVar[str] = ""
    # Its generator flushes the disks' caches, which waits for every CPU.
    probes_disks: ClassVar[bool] = False

    def __init__(self, host: Host, options: Mapping[str, Any]) -> None:
        self.host = host
        self.options = options

    def present(self) -> bool:
        """Its files are there, which they may also be for a loader that is no longer used."""
        raise NotImplementedError

    def booted(self) -> bool:
        """The running kernel looks as if this loader had started it."""
        raise NotImplementedError

    def default_entry(self) -> Entry | None:
        raise NotImplementedError

    def argument_places(self) -> list[Place]:
        """All that could hold our arguments, also by having inherited them."""
        raise NotImplementedError

    def argument_edits(self, add: Sequence[str], remove: Sequence[str], untuned: Untuned) -> Edits:
        return {place: edit(untuned(place) or "", add, remove) for place in self.argument_places()}

    def chooses_kernel(self) -> bool:
        """Whether, on this machine, we can say which kernel boots."""
        return LOADERS[self.name].lists_kernels

    def pin_obstacle(self) -> str:
        """Why the loader would ignore our choice of a kernel."""
        return ""

    def has_initrd(self, release: str) -> bool:
        return any(
            self.host.read_bytes(f"/boot/{name}", 1) for name in (f"initrd.img-{release}", f"initramfs-{release}.img")
        )

    def kernel_places(self) -> list[Place]:
        return []

    def kernel_edits(self, release: str) -> Edits:
        """The edits that make this kernel the default. Empty where the loader has no entry for that kernel."""
        return {}

    def remove_copied_trial(self) -> None:
        """Take a trial's arguments out of the entries into which kernel-install has copied the running line."""
        for place in self.argument_places():
            if place.shared and (line := place.read()) and without_trial(line) != line:
                place.write(without_trial(line))

    def check(self) -> None:
        """Raise where no change could be booted."""

    def check_arguments(self, add: Sequence[str], remove: Sequence[str], edits: Edits) -> None:
        for argument in add:
            if signs := sorted(set(argument) & set(self.special)):
                raise RtError(
                    f"rt_boot_extra_args={mask_argument(argument)!r}: {self.name} cannot pass {signs[0]!r} on "
                    "unchanged. Take the argument off the list, and set it in the boot loader yourself."
                )
        if not edits:
            raise RtError(f"the default entry of {self.name} has no arguments to add to. Give it its root= first.")

    def generate(self) -> None:
        """Bring up to date whatever is made from the places."""

    def rivals(self, path: str) -> list[str]:
        """The files that could undo what ours at `path` says."""
        return []

    def withheld(self) -> str:
        """The variable whose consent a write needs and this run lacks."""
        return ""

    def reverted(self) -> None:
        """Nothing of ours is left in the places."""

    def trial_obstacle(self) -> str:
        return "this loader cannot boot an entry just once"

    def entry_like(self, release: str, arguments: Sequence[str]) -> str | None:
        """The text of an entry for that kernel with just those arguments."""
        raise NotImplementedError

    def read_entry(self, text: str) -> Entry:
        """Return what an entry from `entry_like` starts."""
        keys = dict(re.findall(r"^[ \t]*(\w+)[ \t]+(.*)", text, re.MULTILINE))
        image = keys.get("linux") or keys.get("kernel", "")
        return Entry(release_in(image), split_arguments(keys.get("options") or keys.get("append", "")))

    def has_kernel(self, release: str) -> bool:
        return release in installed_releases(self.host)

    def takes_another_initrd(self) -> bool:
        """Whether the default entry has an initrd, before which a trial can put its own."""
        return False

    def stage(self, known: str, trial: Trial | None) -> None:
        """Make the entry `known` the default. With `trial`, the next boot alone is the usual default plus that."""
        raise NotImplementedError

    def spend_trial(self) -> None:
        """Use up a trial that this boot has passed over. Most loaders do that themselves, before their menu."""

    def can_unstage(self) -> bool:
        return self.present()

    def unstage(self) -> None:
        raise NotImplementedError

    def named_its_image(self) -> bool:
        """GRUB always does, and U-Boot, systemd-boot and the Raspberry Pi's firmware never do."""
        return any(argument.startswith("BOOT_IMAGE=") for argument in live_arguments(self.host))


def release_in(path: str) -> str:
    """Return the release in the path of a kernel's image. kernel-install names the image's folder after it."""
    match = re.search(r"(?:vmlinu[xz]|Image)-([^/]+?)(?:\.efi\.signed)?$|/(\d+\.\d[^/]*)/linux$", path)
    return match[1] or match[2] if match else ""


def sealed(what: str) -> RtError:
    return RtError(
        f"{what}, which we cannot rebuild or sign. Set rt_boot_loader: manual, and build the arguments in yourself."
    )

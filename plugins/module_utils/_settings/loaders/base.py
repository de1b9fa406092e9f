"""The interface that every boot loader implements."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from ..._errors import RtError
from ..._machine.host import Host
from ..._machine.kernel import TRIAL_MARK, installed_releases, live_arguments, split_arguments, without_trial
from .lines import edit
from .places import Place
from .table import LOADERS

Edits = dict[Place, str]
# Returns the value that a place would have without our edits.
Untuned = Callable[[Place], "str | None"]
TRIAL_TIMER = "quietcore-trial.timer"
# Without these, dracut waits in a shell after a failure. initramfs-tools goes by panic=.
DRACUT_ARGUMENTS = "rd.shell=0 rd.emergency=reboot"


class Entry(NamedTuple):
    """The kernel release and arguments that a boot entry starts. The release is empty where the entry hides it."""

    release: str
    arguments: list[str]
    # The arguments that come from loader variables that we do not edit, by the variable's name.
    variables: Mapping[str, list[str]] = {}

    @property
    def has_trial_mark(self) -> bool:
        return any(word.startswith(f"{TRIAL_MARK}=") for word in self.arguments)


class Trial(NamedTuple):
    """The arguments and initrd that a trial boot adds to the loader's default entry."""

    arguments: str
    # A cpio archive to unpack before the entry's initrd.
    initrd: bytes = b""


def trial_arguments(*, watched: bool, timed: bool, for_dracut: bool) -> str:
    """Return a trial's arguments, which make failures reboot. kdump and kexec copy them, so none may need a file."""
    words = [f"{TRIAL_MARK}={'watched' if watched else 'unwatched'}"]
    words += [f"systemd.wants={TRIAL_TIMER}"] if timed else []
    words += ["panic=10"]
    words += [DRACUT_ARGUMENTS] if for_dracut else []
    return " ".join(words)


class Loader:
    """The base class of boot loaders, which computes edits and reads back what would boot. It stores no originals."""

    name: ClassVar[str]
    # Characters that the loader would not pass on to the kernel as they are.
    special: ClassVar[str] = ""
    # Its generator flushes the disks' caches, which waits for every CPU.
    probes_disks: ClassVar[bool] = False

    def __init__(self, host: Host, options: Mapping[str, Any]) -> None:
        self.host = host
        self.options = options

    def is_installed(self) -> bool:
        """Whether this loader's files exist. They can also be left over from a loader that is no longer used."""
        raise NotImplementedError

    def started_running_kernel(self) -> bool:
        """Whether the running kernel looks as if this loader had started it."""
        raise NotImplementedError

    def default_entry(self) -> Entry | None:
        raise NotImplementedError

    def argument_places(self) -> list[Place]:
        """Return every place that could hold our kernel arguments, also by having inherited them."""
        raise NotImplementedError

    def argument_edits(self, add: Sequence[str], remove: Sequence[str], untuned: Untuned) -> Edits:
        """Return the new value of each place that must change to add and remove these kernel arguments."""
        return {place: edit(untuned(place) or "", add, remove) for place in self.argument_places()}

    def chooses_kernel(self) -> bool:
        """Whether we can select the default kernel through this loader on this machine."""
        return LOADERS[self.name].lists_kernels

    def pin_obstacle(self) -> str:
        """Return why the loader would ignore our choice of a default kernel, or "" if it would not."""
        return ""

    def has_initrd(self, release: str) -> bool:
        return any(
            self.host.read_bytes(f"/boot/{name}", 1) for name in (f"initrd.img-{release}", f"initramfs-{release}.img")
        )

    def kernel_places(self) -> list[Place]:
        """Return the places in the loader's configuration that select the default kernel."""
        return []

    def kernel_edits(self, release: str) -> Edits:
        """Return the edits that make a kernel the default. Empty where the loader has no entry for that kernel."""
        return {}

    def remove_copied_trial(self) -> None:
        """Take a trial's arguments out of the entries into which kernel-install has copied the running line."""
        for place in self.argument_places():
            if place.shared and (line := place.read()) and without_trial(line) != line:
                place.write(without_trial(line))

    def check(self) -> None:
        """Raise RtError if the loader's configuration cannot be changed at all, as when it is signed."""

    def check_arguments(self, add: Sequence[str], remove: Sequence[str], edits: Edits) -> None:
        """Raise RtError if the loader cannot pass the added arguments on, or has no line to add them to."""
        for argument in add:
            if signs := sorted(set(argument) & set(self.special)):
                from ..._credentials import mask_argument

                raise RtError(
                    f"rt_boot_extra_args={mask_argument(argument)!r}: {self.name} cannot pass {signs[0]!r} on "
                    "unchanged. Take the argument off the list, and set it in the boot loader yourself."
                )
        if not edits:
            raise RtError(f"the default entry of {self.name} has no arguments to add to. Give it its root= first.")

    def generate(self) -> None:
        """Regenerate the boot menu from the edited configuration, for a loader that has a generator."""

    def rivals(self, path: str) -> list[str]:
        """Return the other configuration sources that could override our file at `path`."""
        return []

    def withheld(self) -> str:
        """Return the name of the consent variable that a write needs and this run lacks, or ""."""
        return ""

    def reverted(self) -> None:
        """Clean up after a revert has taken all our edits out of the loader's configuration."""

    def trial_obstacle(self) -> str:
        """Return why this loader cannot boot an entry just once, as a trial, or "" if it can."""
        return "this loader cannot boot an entry just once"

    def entry_like(self, release: str, arguments: Sequence[str]) -> str | None:
        """Return the text of a boot entry for a kernel with exactly these arguments. None if none can be made."""
        raise NotImplementedError

    def read_entry(self, text: str) -> Entry:
        """Parse the text that `entry_like` made into a kernel release and arguments."""
        keys = dict(re.findall(r"^[ \t]*(\w+)[ \t]+(.*)", text, re.MULTILINE))
        image = keys.get("linux") or keys.get("kernel", "")
        return Entry(release_in(image), split_arguments(keys.get("options") or keys.get("append", "")))

    def has_kernel(self, release: str) -> bool:
        return release in installed_releases(self.host)

    def takes_another_initrd(self) -> bool:
        """Whether the default entry has an initrd, before which a trial can put its own."""
        return False

    def stage(self, known: str, trial: Trial | None) -> None:
        """Make the entry text `known` the default. With `trial`, the next boot alone tries the changed entry."""
        raise NotImplementedError

    def spend_trial(self) -> None:
        """Cancel a pending trial entry that this boot skipped. Most loaders do that themselves, before their menu."""

    def can_unstage(self) -> bool:
        """Whether the files that `unstage` needs to end a trial boot are reachable."""
        return self.is_installed()

    def unstage(self) -> None:
        """Remove our trial and fallback entries, so that the loader's own default boots again."""
        raise NotImplementedError

    def named_its_image(self) -> bool:
        """Whether the running command line has BOOT_IMAGE=, which only GRUB adds among our loaders."""
        return any(argument.startswith("BOOT_IMAGE=") for argument in live_arguments(self.host))


def release_in(path: str) -> str:
    """Return the release in the path of a kernel's image. kernel-install names the image's folder after it."""
    match = re.search(r"(?:vmlinu[xz]|Image)-([^/]+?)(?:\.efi\.signed)?$|/(\d+\.\d[^/]*)/linux$", path)
    return match[1] or match[2] if match else ""


def sealed(what: str) -> RtError:
    """Return the error for a signed or prebuilt boot image whose arguments we cannot change."""
    return RtError(
        f"{what}, which we cannot rebuild or sign. Set rt_boot_loader: manual, and build the arguments in yourself."
    )

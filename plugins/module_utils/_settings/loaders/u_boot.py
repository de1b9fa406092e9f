"""What the three ways of booting by U-Boot share."""

from __future__ import annotations

from ..._errors import RtError
from . import u_boot_count
from .base import Loader, trial_arguments

DEVICE_TREE = "/sys/firmware/devicetree/base"
_VERSION = f"{DEVICE_TREE}/chosen/u-boot,version"


def is_pi_firmware(loader: Loader) -> bool:
    """Whether a Raspberry Pi's firmware started the kernel itself, with no U-Boot or GRUB in between."""
    model = loader.host.value(f"{DEVICE_TREE}/model") or ""
    return model.startswith("Raspberry Pi") and not loader.host.exists(_VERSION) and not loader.named_its_image()


class UBoot(Loader):
    special = "$"

    def started_running_kernel(self) -> bool:
        """Whether U-Boot seems to have started the kernel. Judged by exclusion, since an old one leaves no version."""
        return self.host.exists(DEVICE_TREE) and not self.named_its_image() and not is_pi_firmware(self)

    def trial_obstacle(self) -> str:
        if not self.options.get("boot_count"):
            return "U-Boot cannot boot an entry just once without a boot count: see rt_boot_uboot_boot_count"
        return u_boot_count.obstacle(self.host)

    def longest_trial(self) -> str:
        """Return the longest arguments that a trial boot adds, which count towards U-Boot's limits too."""
        has_trial = self.options.get("trial") and self.options.get("boot_count")
        return trial_arguments(watched=True, timed=True, for_dracut=True) if has_trial else ""

    def check_length(self, line: str) -> None:
        if (length := len(line.encode(errors="surrogateescape"))) > (limit := self.options["max_line"]):
            raise RtError(
                f"rt_boot_uboot_max_line={limit}: the arguments would take {length} characters, and U-Boot would "
                "stop at its prompt. Use fewer, or raise the limit to one below its CONFIG_SYS_CBSIZE."
            )

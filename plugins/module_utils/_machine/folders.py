"""Where we keep things on a host."""

PLANS = "/etc/quietcore"
ORIGINALS = "/var/lib/quietcore"
RUN = "/run/quietcore"
ENGINE_FOLDER = "/usr/local/lib/quietcore"
# For a host on which that folder is read-only.
SPARE_ENGINE = f"{ORIGINALS}/engine.pyz"
# Exists from before the first change of an experiment until the host has its inventory's tuning again.
EXPERIMENT = f"{ORIGINALS}/in-experiment"
# Only in a capture: when it was made, and the part of U-Boot's environment that makes the kernel's arguments.
CAPTURED = "/captured"
CAPTURED_U_BOOT = "/u-boot-env.txt"

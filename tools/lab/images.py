"""Cached lab images, built when their recipe is new."""

import fcntl
import hashlib
import subprocess
import sys
import time

from .places import CACHE, PROJECT, SUDO, public_key, run, say
from .recipes import RECIPES


def image(name):
    key = public_key()
    digest = hashlib.sha256(f"{RECIPES[name]}{key}".encode()).hexdigest()[:12]
    path = CACHE / f"{name}-{digest}.img"
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            log, partial, started = CACHE / f"{name}.log", path.with_suffix(".partial"), time.monotonic()
            say(f"building the {name} image, which takes a few minutes, once (log: {log})")
            with open(log, "w") as output:
                run(
                    *[*SUDO, sys.executable, "-B", "-m", "lab.build", name, partial, key],
                    cwd=PROJECT / "tools",
                    stdout=output,
                    stderr=subprocess.STDOUT,
                )
            partial.rename(path)
            say(f"built the {name} image in {time.monotonic() - started:.0f} s")
    return path

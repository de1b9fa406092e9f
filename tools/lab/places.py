"""Where the lab keeps things, and how it runs the few commands that need root."""

import fcntl
import os
import subprocess
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "quietcore-lab"
RUN = PROJECT / ".lab"
SSH_KEY = CACHE / "id_ed25519"
SUDO = [] if os.geteuid() == 0 else ["sudo"]


def say(message):
    print(f"lab: {message}", flush=True)


def run(*argv, **options):
    return subprocess.run([str(word) for word in argv], check=True, **options)


def public_key():
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "key.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not SSH_KEY.exists():
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", SSH_KEY)
    return SSH_KEY.with_suffix(".pub").read_text()

"""`make bench`: starts an unprivileged container, and measures inside it. The last line printed is JSON."""

import subprocess
import sys

from lab import containers
from lab.places import run

NAME = "qc-bench"

try:
    containers.start_sleeper(NAME)
    containers.install_ansible(NAME)
    variables = ["--env=LC_ALL=C.UTF-8", "--env=PYTHONPATH=/project/tests:/project/tools:/project/.collections"]
    argv = [
        containers.PODMAN,
        "exec",
        *variables,
        NAME,
        "/opt/ansible/bin/python",
        "-m",
        "bench.measure",
        *sys.argv[1:],
    ]
    sys.exit(subprocess.run(argv, stdin=subprocess.DEVNULL, check=False).returncode)
finally:
    run(containers.PODMAN, "rm", "--force", "--ignore", "--time=0", NAME, stdout=subprocess.DEVNULL)

"""Run the collection's playbooks as a user would."""

import json
import os
import re
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from .places import PROJECT, RUN, say
from .vms import SSH_CONFIG

BIN = Path(sys.executable).parent
# The INI variables of a host that is a fake machine in a folder.
LOCAL = f"ansible_connection=local ansible_become=false ansible_python_interpreter={sys.executable}"


def environment(**more):
    return {
        **os.environ,
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "ANSIBLE_CONFIG": str(PROJECT / "ansible.cfg"),
        "ANSIBLE_COLLECTIONS_PATH": str(PROJECT / ".collections"),
        "ANSIBLE_SSH_COMMON_ARGS": f"-F {shlex.quote(str(SSH_CONFIG))}",
        "ANSIBLE_TIMEOUT": "180",
        "ANSIBLE_FORCE_COLOR": "0",
        "ANSIBLE_NOCOLOR": "1",
        **more,
    }


@dataclass(repr=False)
class Played:
    status: int
    output: str
    seconds: float

    def __contains__(self, text):
        return text in self.output

    def __repr__(self):
        return f"<exit {self.status}>"

    @property
    def changed(self):
        return sum(map(int, re.findall(r" changed=(\d+) +unreachable=", self.output)))

    @property
    def module_runs(self):
        """Needs -vvv."""
        return self.output.count("Using module file")


def command(playbook, inventory, *arguments, **variables):
    name = playbook if str(playbook).endswith(".yml") else f"quietcore.linux.{playbook}"
    return ["ansible-playbook", "-i", str(inventory), str(name), "-e", json.dumps(variables, default=str), *arguments]


def play(playbook, inventory, *arguments, cwd=RUN, env=None, **variables):
    started = time.monotonic()
    done = subprocess.run(
        command(playbook, inventory, *arguments, **variables),
        cwd=cwd,
        env=environment(**(env or {})),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    played = Played(done.returncode, done.stdout, time.monotonic() - started)
    say(f"{playbook} {' '.join(arguments)} {variables or ''}: exit {played.status} after {played.seconds:.0f} s")
    if played.status:
        print(
            played.output[played.output.rfind("TASK [Report]") :][:4000]
            if "TASK [Report]" in played
            else played.output[-4000:]
        )
    with open(Path(cwd) / "plays.log", "a") as log:
        log.write(played.output)
    assert "DEPRECATION WARNING" not in played, played.output
    return played


def install(source, folder):
    """Install the collection outside the checkout. Returns the environment in which only that copy is seen."""
    (folder / "ansible.cfg").write_text("[connection]\npipelining = true\n")
    only = {"ANSIBLE_CONFIG": str(folder / "ansible.cfg"), "ANSIBLE_COLLECTIONS_PATH": str(folder / "collections")}
    # The collections of the Python package `ansible` would hide a dependency that we have not declared.
    only["ANSIBLE_COLLECTIONS_SCAN_SYS_PATH"] = "false"

    def galaxy(*argv):
        subprocess.run(
            ["ansible-galaxy", "collection", *map(str, argv)],
            cwd=folder,
            env=environment(**only),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
        )

    if source == "tarball":
        galaxy("build", PROJECT, "--output-path", folder)
    galaxy(
        "install",
        next(folder.glob("*.tar.gz")) if source == "tarball" else f"git+file://{PROJECT}",
        "-p",
        folder / "collections",
    )
    return only

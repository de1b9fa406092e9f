"""Follows a page of the manual as its reader would, with the real ansible-playbook and fake machines."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from lab import plays
from lab.places import PROJECT

from .machine import FakeMachine

# These would reach the network, or need containers. The scenario `default` runs the example role's Molecule test.
_NOT_RUN = ("pip ", "ansible-galaxy ", "(cd control_loop && molecule ", "make ")


def steps_of(text):
    """Yield each file to write as (path, content), and each command as (None, (command, its quoted lines))."""
    for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", text):
        if language == "yaml" and (name := re.match(r"# (\S+\.yml)\n", block)):
            yield name[1], block
        elif language == "sh":
            commands = re.findall(r"(?m)^\S.*(?:\n +.*)*", block)
            yield from ((None, (one, [])) for one in commands if not one.startswith(_NOT_RUN))
        elif language == "console":
            for command, quoted in re.findall(r"(?m)^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block):
                yield None, (command, quoted.splitlines())


class Reader:
    """A user's folder, in which every host of an inventory is the fake machine of that name."""

    def __init__(self, folder):
        self.folder, self.machines = folder / "work", folder / "machines"
        installed = self.folder / ".ansible/collections/ansible_collections/quietcore/linux"
        shutil.copytree(PROJECT / "examples", installed / "examples")
        (self.folder / "ansible.cfg").write_text("[connection]\npipelining = true\n")
        self.set_variables(
            "all",
            ansible_connection="fake",
            ansible_become=False,
            ansible_python_interpreter=sys.executable,
            rt_fixture_root=f"{self.machines}/{{{{ inventory_hostname }}}}",
        )
        self.shorten_measurements(1)
        self.add_command("ssh", "exit 255")

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def set_variables(self, group, **variables):
        self.write(f"group_vars/{group}.json", json.dumps(variables))

    def add_command(self, name, script):
        self.write(f"bin/{name}", f"#!/bin/sh\n{script}\n")
        (self.folder / "bin" / name).chmod(0o755)

    def shorten_measurements(self, seconds):
        """Have every measurement last this long, whatever a page says."""
        self.add_command("ansible-playbook", f'exec {plays.BIN}/ansible-playbook "$@" -e rt_verify_duration={seconds}')

    def add_machine(self, name, loader="grub", **shape):
        machine = FakeMachine(self.machines / name).create(**shape)
        machine.use_loader(loader)
        machine.update(cyclictest={"maxima": dict.fromkeys(map(str, range(8)), 14)})
        return machine

    def run(self, command, quoted=()):
        """Run a command, and check that it prints the quoted lines in order. "…" in a line stands for any text."""
        environment = plays.environment(
            HOME=str(self.folder),
            ANSIBLE_CONFIG=str(self.folder / "ansible.cfg"),
            ANSIBLE_CONNECTION_PLUGINS=str(Path(__file__).with_name("connection")),
            PYTHONPATH=f"{PROJECT}/tests:{PROJECT}/tools",
        )
        environment["PATH"] = f"{self.folder}/bin:{environment['PATH']}"
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(command, shell=True, cwd=self.folder, env=environment, text=True, check=False, **pipes)
        output = done.stdout.replace(f"{self.folder}/", "")
        print(f"$ {command}\n{output}")
        assert bool(done.returncode) == any(": FAILED, " in line for line in quoted), command
        printed = iter(output.splitlines())
        for line in quoted:
            pattern = re.compile(re.escape(line).replace("…", ".*"))
            assert any(map(pattern.fullmatch, printed)), f"{command} does not print: {line}"

    def follow(self, page, at_heading=None):
        """Follow a page. `at_heading` has, by a heading's start, what the reader or the world does as it begins."""
        waiting = dict(at_heading or {})
        for section in re.split(r"(?m)^##+ ", (PROJECT / page).read_text()):
            for start in [start for start in waiting if section.startswith(start)]:
                waiting.pop(start)()
            for path, content in steps_of(section):
                self.write(path, content) if path else self.run(*content)
        assert not waiting

"""Runs the roles' steps against a fake machine in this process, which is far quicker than through Ansible."""

import errno
import json
import os
import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from types import SimpleNamespace
from unittest import mock

from ansible_collections.quietcore.linux.plugins.module_utils._engine import requests
from ansible_collections.quietcore.linux.plugins.module_utils._engine.services import unattended, undo
from ansible_collections.quietcore.linux.plugins.module_utils._engine.trial import keeper, kernel_updates
from ansible_collections.quietcore.linux.plugins.module_utils._errors import OWN_FAULT
from ansible_collections.quietcore.linux.plugins.module_utils._machine.fixture import FixtureHost
from ansible_collections.quietcore.linux.plugins.module_utils._machine.host import Host
from ansible_collections.quietcore.linux.plugins.plugin_utils._program import PROGRAM
from ansible_collections.quietcore.linux.plugins.plugin_utils._report.lines import outcome_lines
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.bridge.variables import is_selected
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.dispatch import run_step
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.session.scratch import Scratch
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.session.session import Session
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.table import STEPS

from . import commands, kubelet, sriov, tasks

# A finding that sets a value against itself tells the reader nothing.
NO_DIFFERENCE = re.compile(r": (?:is )?(.+)(?: -> |, should be )\1(?: [(\[]|[,;] )")


@dataclass
class Ran:
    result: dict
    outcome: dict
    requests: list

    @property
    def text(self):
        return "\n".join(outcome_lines(self.outcome))

    @property
    def error(self):
        return self.result.get("reason", self.result["msg"]) if self.result.get("failed") else ""

    @property
    def changed(self):
        return self.result["changed"]

    def state(self, target):
        return next((row["state"] for row in self.outcome["rows"] if target in row["target"]), "ok")


class Driver:
    def __init__(self, machine, folder, monkeypatch):
        self.machine, self.folder = machine, folder
        self.variables = {"rt_isolated_cpus": "5-7", "rt_fixture_root": str(machine.root), "rt_report_dir": str(folder)}
        # Path → the error number with which the kernel turns a write down. The timer's IRQ cannot move.
        self.refused = {"/proc/irq/0/smp_affinity_list": errno.EIO}
        set_value = Host.set_value

        def refusing(host, path, value):
            assert host.root, "a test reached the real machine"
            if path in self.refused:
                raise OSError(self.refused[path], os.strerror(self.refused[path]))
            if path.endswith("/sriov_numvfs"):
                sriov.set_count(machine, int(value))
                vars(host)["_resolved"].clear()
            set_value(host, path, value)

        monkeypatch.setattr(Host, "set_value", refusing)
        monkeypatch.setattr(Host, "run", self._run_in_process())
        # The process that would undo a network change is not started: a test that wants it calls it.
        self.undoers = []
        self.said = []
        # A traceback of ours must not pass for a refusal.
        self.expects_own_fault = False
        # Unless a test says otherwise, each role is in a run of its own, and takes nothing over from the one before.
        self.is_one_play = False
        monkeypatch.setattr(undo, "detach", lambda _host, _name, argv, log: self.undoers.append(argv))
        monkeypatch.setattr(os, "fsync", lambda _descriptor: None)

    def _run_in_process(self):
        real = Host.run

        def run(host, *argv, **options):
            assert host.root, "a test reached the real machine"
            host.locate(argv[0])
            if argv[1:] == ("--version",) and os.path.isabs(argv[0]):
                return real(host, *argv, **options)
            try:
                return subprocess.CompletedProcess(argv, 0, commands.run(self.machine, argv[0], list(argv[1:])), "")
            except commands.FailedError:
                return real(host, *argv, **options)

        return run

    def step(self, do, concerns=(), machine=None, check=False, playbook=None, arguments=None, **variables):
        """One task. Each of `concerns` stands for its role."""
        sent = []
        if not self.is_one_play:
            Scratch(self.folder / "scratch").role_runs["node1"] = []

        def send(request):
            assert not check or request["do"] in requests.READERS, "the module refuses this request in check mode"
            sent.append(request["do"])
            return json.loads(json.dumps(requests.answer(json.loads(json.dumps(request)), PROGRAM)))

        every = {
            "inventory_hostname": "node1",
            "ansible_play_batch": ["node1"],
            "ansible_play_hosts_all": ["node1"],
            "groups": {},
            "__rt_playbook": playbook,
            **self.variables,
            **variables,
        }
        session = Session(
            step=STEPS[do],
            arguments={"roles": [f"rt_{concern}" for concern in concerns], "machine": machine, **(arguments or {})},
            selected=lambda tag: is_selected([tag], every),
            variables=every,
            render=every.__getitem__,
            variable_of=lambda host, name: every.get("hostvars", {}).get(host, {}).get(name),
            send=send,
            run_script=lambda script: subprocess.check_output(["sh", "-c", script], text=True),
            find_file=str,
            say=self.said.append,
            scratch=Scratch(self.folder / "scratch"),
            check_mode=check,
            diff_mode=True,
        )
        ran = Ran(run_step(session), session.outcome, sent)
        assert self.expects_own_fault or OWN_FAULT not in ran.error, ran.error
        for action in ("plan", "audit"):
            for line in outcome_lines({**ran.outcome, "action": action}):
                assert not NO_DIFFERENCE.search(line), line
        return ran

    def walk(self, role, file="main", **variables):
        """A role's task file. Gives the last step that failed, or else the last that did some work."""
        steps = []

        def run(do, arguments):
            ran = self.step(do, arguments=arguments, **variables)
            if do not in ("report", "page"):
                steps.append(ran)
            return ran.result

        walker = tasks.Walker(run, self.reboot)
        with suppress(tasks.TaskFailedError):
            walker.walk(role, tasks.load(role, file))
        self.rt_result = walker.variables.get("rt_result")
        return next((ran for ran in reversed(steps) if ran.error), steps[-1])

    def tune(self, *concerns, **variables):
        ran = self.step("tune", list(concerns), **variables)
        assert not ran.error, ran.error
        if ran.result.get("domains") and not ran.result.get("reboot"):
            first, ran = ran, self.step("tune_domains", list(concerns), **variables)
            assert not ran.error
            ran.result["changed"] |= first.changed
        return ran

    def refusal(self, *concerns, **variables):
        """The message of a tune that must fail before any write."""
        before = self.machine.snapshot()
        ran = self.step("tune", list(concerns), **variables)
        assert ran.error.startswith("node1: ")
        assert self.machine.snapshot() == before
        return ran.error

    def reboot(self):
        self.machine.boot()
        if has_kubelet := "kubelet" in self.machine.state:
            kubelet.boot(self.machine)
        self.boot_run()
        if has_kubelet:
            kubelet.start(self.machine)

    def boot_run(self):
        assert unattended.reapply(FixtureHost(str(self.machine.root)), "boot")

    def roll(self, **variables):
        return self.walk("rt_reboot", "rollout", **variables)

    def event(self):
        assert unattended.reapply(FixtureHost(str(self.machine.root)), "event")

    def wait_for_keeper(self):
        """Its unit's start, on a clock that only its pauses advance. Gives the seconds that it took."""
        pauses = []
        with mock.patch.object(keeper, "time", SimpleNamespace(sleep=pauses.append, monotonic=lambda: sum(pauses))):
            keeper.watch(FixtureHost(str(self.machine.root)))
        return sum(pauses)

    def shut_down(self):
        self.machine.update(system="stopping")
        keeper.at_shutdown(FixtureHost(str(self.machine.root)))
        self.machine.update(system="running")

    def after_packages(self):
        """What the package manager's hook has systemd run."""
        kernel_updates.select_update(FixtureHost(str(self.machine.root)))

    def remove_kernel(self, release):
        """Purge a kernel's package, and run what the hooks in /etc/kernel start."""
        self.machine.command("dpkg", "--purge", "--", f"linux-image-{release}")
        (self.machine.root / f"boot/loader/entries/7a-{release}.conf").unlink(missing_ok=True)
        hooks = [*self.machine.root.glob("etc/kernel/postrm.d/*"), *self.machine.root.glob("etc/kernel/install.d/*")]
        started = "".join(hook.read_text() for hook in hooks)
        if "quietcore-trial-keeper.service" in started:
            self.wait_for_keeper()
        if "quietcore-kernel-update.service" in started:
            self.after_packages()

    def revert(self):
        """With as many reboots as it asks for, and none of the inventory's variables."""
        kept = {
            name: value
            for name, value in self.variables.items()
            if name in ("rt_fixture_root", "rt_report_dir", "rt_domain_uri", "rt_allow_uboot_env")
        }
        self.variables = {**kept, "rt_revert_confirm": True, "rt_allow_reboot": True, "rt_allow_guest_restart": True}
        ran = self.walk("rt_host", "revert")
        assert not ran.error, ran.error
        return ran

    def settle(self, **variables):
        """Tune, reboot and tune again, as an entry role does. Later steps keep the variables."""
        self.variables.update(variables)
        self.tune()
        self.reboot()
        return self.tune()

    def verify(self, **variables):
        return self.walk("rt_verify", "measure", **{"rt_max_latency_us": 70, "rt_verify_duration": 1, **variables})

    def capture(self, **variables):
        ran = self.step("capture", **variables)
        assert not ran.error, ran.error
        return str(self.folder / "node1/machine.tar.gz")

    def report(self, name):
        return json.loads((self.folder / "node1" / f"{name}.json").read_text())

    def play(self, playbook, *steps, **variables):
        """A playbook's beginning, these steps, and its end. Gives the summary."""
        variables = {"groups": {"rt_hosts": ["node1"]}, "rt_max_latency_us": 70, "rt_verify_duration": 1, **variables}
        for do in ("begin", *steps, "publish", "summary"):
            ran = self.step(do, playbook=playbook, **variables)
        summary = ran.result["summary"]
        failed = bool(self.step("verdict", playbook=playbook, **variables).error)
        assert failed == (summary["stats"]["passed"] is False)
        return json.loads((self.folder / "summary.json").read_text())

"""What a new user sees of the installed collection, with Ansible's default settings: the example, and a short plan."""

import json
import re
import subprocess
import sys

import example_server
import pytest
from fake import libvirt
from fake.captures import contents
from fake.machine import FakeMachine
from lab import plays
from lab.places import PROJECT

MOST_LINES = 55
HAND_TUNING = {
    "etc/rc.local": "echo 0 > /proc/sys/kernel/watchdog\necho never > /sys/kernel/mm/transparent_hugepage/enabled",
    "etc/sysctl.d/99-z.conf": "kernel.timer_migration = 1",
}
PLANTED = {"irqs-on-isolated-cpus", "split-smt-core", "nohz-full-missing", "driver-mgag200", "driver-irdma"}
HOUSEKEEPING = [0, 1, 8, 9, 16, 17, 24, 25]
GUEST = {"name": "vnf1", "cpus": "5-6", "xml": libvirt.xml("vnf1")}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The environment of a user who has installed the tarball, and has configured nothing."""
    folder = tmp_path_factory.mktemp("installed")
    only = plays.install("tarball", folder)
    (folder / "ansible.cfg").write_text("")
    return only


def plan(folder, installed, shape, offline, *arguments):
    machine = FakeMachine(folder / "root").create(nodes=2)
    machine.use_loader("grub")
    variables = {"rt_isolated_cpus": "5-7", "rt_sysroot" if offline else "rt_fixture_root": str(machine.root)}
    variables |= {"ansible_connection": "local", "ansible_become": False, "ansible_python_interpreter": sys.executable}
    if shape == "hand-tuned":
        for path, text in HAND_TUNING.items():
            machine[path] = text
    if shape == "hypervisor":
        libvirt.binding()
        machine["run/libvirt/libvirt-sock"] = ""
        variables |= {"rt_domains": [GUEST], "rt_domain_uri": libvirt.URI}
        variables["ansible_python_interpreter"] = "/usr/bin/python3"
    group = "rt_hypervisors" if shape == "hypervisor" else "rt_hosts"
    (folder / "hosts.json").write_text(json.dumps({group: {"hosts": {"node1": variables}}}))
    played = plays.play("plan", folder / "hosts.json", *arguments, cwd=folder, env=installed)
    assert played.status == 0
    return played, json.loads((folder / "rt-reports/node1/plan.json").read_text())


@pytest.mark.parametrize("offline", [True, False], ids=["offline", "live"])
@pytest.mark.parametrize("shape", ["host", "hand-tuned", "hypervisor"])
def test_a_plan_is_short_and_has_every_warning(tmp_path, installed, shape, offline):
    played, document = plan(tmp_path, installed, shape, offline)
    assert len(played.output.splitlines()) <= MOST_LINES, played.output
    assert len(document["warnings"]) >= 3 * (shape == "hand-tuned")
    assert [warning for warning in document["warnings"] if warning not in played] == []
    assert ("domain vnf1" in played) == (shape == "hypervisor")


def test_a_verbose_plan_has_every_reason(tmp_path, installed):
    played, document = plan(tmp_path, installed, "host", True, "-v")
    assert len(document["settings"]) > 30
    assert [one["why"] for one in document["settings"] if one["why"] not in played] == []


@pytest.mark.parametrize("inventory", ["", "[rt_hosts]\nmine.invalid rt_isolated_cpus=1"], ids=["none", "the user's"])
def test_the_readmes_example_leaves_the_page_and_connects_to_nothing(tmp_path, installed, inventory):
    readme = (PROJECT / "README.md").read_text()
    command = re.search(r"^ansible-playbook \S+\.example\b", readme, re.MULTILINE)[0].split()
    ssh = tmp_path / "ssh"
    ssh.write_text(f"#!/bin/sh\ntouch {tmp_path}/connected; exit 255")
    ssh.chmod(0o755)
    (tmp_path / "hosts.ini").write_text(inventory)
    user = plays.environment(**installed, ANSIBLE_SSH_EXECUTABLE=str(ssh), ANSIBLE_INVENTORY="hosts.ini")
    printed = subprocess.check_output(command, cwd=tmp_path, env=user, stdin=subprocess.DEVNULL, text=True)
    assert ((tmp_path / "connected").exists(), "mine.invalid" in printed) == (False, False)
    for line in re.search(r"```text\n(.*?)```", readme, re.DOTALL)[1].splitlines():
        assert line.removesuffix("…") in printed
    reports = tmp_path / "rt-reports"
    findings = json.loads((reports / "example-server/assessment.json").read_text())["findings"]
    assert {one["id"] for one in findings} >= PLANTED
    assert json.loads((reports / "example-server/plan.json").read_text())["housekeeping_cpus"] == HOUSEKEEPING
    assert "The driver mgag200 is loaded" in (reports / "report.html").read_text()


def test_the_shipped_capture_is_what_capture_gives_today(tmp_path):
    shipped, fresh = contents(example_server.ARCHIVE), contents(example_server.capture(tmp_path))
    differing = {name for name in {*shipped, *fresh} if shipped.get(name) != fresh.get(name)}
    assert differing <= {"capture.json", "captured"}, "run: make example"
    assert [name for name, content in shipped.items() if str(PROJECT) in content or "/shm/" in content] == []

"""One host's whole plan, with Ansible's own banners and its default settings, fits on a screen."""

import json
import sys

import pytest
from fake import libvirt
from fake.machine import FakeMachine
from lab import plays

MOST_LINES = 55
HAND_TUNING = {
    "etc/rc.local": "echo 0 > /proc/sys/kernel/watchdog\necho never > /sys/kernel/mm/transparent_hugepage/enabled",
    "etc/sysctl.d/99-z.conf": "kernel.timer_migration = 1",
}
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

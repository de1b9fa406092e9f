"""An experiment on a hypervisor whose guest is measured, through the real ansible-playbook."""

import json

from fake import libvirt
from fake.machine import FakeMachine
from lab import plays

SECRET = "HUSHHUSH"
NAME = "proc/sys/kernel/domainname"


def test_a_guest_is_measured_under_its_hypervisors_candidate_which_fails_and_is_taken_back(tmp_path):
    libvirt.binding()
    kvm, guest, other = (FakeMachine(tmp_path / name).create() for name in ("kvm", "vnf", "other"))
    kvm["run/libvirt/libvirt-sock"], kvm[NAME] = "", "found"
    guest[NAME] = "found"
    for unit in ("libvirtd.socket", "libvirtd.service"):
        kvm.add_unit(unit)
    hypervisor = {
        "rt_fixture_root": str(kvm.root),
        "rt_domain_uri": libvirt.URI,
        "rt_domains": [{"name": "vnf", "cpus": "5-6", "xml": libvirt.xml("vnf")}],
        "rt_isolated_cpus": "5-7",
        "vault_name": SECRET,
        "rt_compare": {"named": {"rt_sysctl": {"kernel.domainname": "{{ vault_name }}"}}},
    }
    shared = {"ansible_connection": "local", "ansible_become": False, "ansible_python_interpreter": "/usr/bin/python3"}
    inventory = {
        "all": {"vars": {**shared, "rt_verify_duration": 1, "rt_compare_seed": 1}},
        "rt_hypervisors": {"hosts": {"kvm": hypervisor}},
        "rt_guests": {"hosts": {"vnf": {"rt_fixture_root": str(guest.root), "rt_isolated_cpus": "1"}}},
        "rt_hosts": {"hosts": {"other": {"rt_fixture_root": str(other.root)}}},
    }
    (tmp_path / "hosts.json").write_text(json.dumps(inventory))
    fails = {"ansible.builtin.fail": {"msg": "it is live"}, "when": f"lookup('file', '{kvm.root}/{NAME}') != 'given'"}
    (tmp_path / "before.yml").write_text(json.dumps([fails]))
    untouched = other.snapshot()

    played = plays.play(
        "compare",
        tmp_path / "hosts.json",
        cwd=tmp_path,
        # The candidate wins over this extra variable. With only the kernel's sysctls, nothing needs a reboot.
        rt_sysctl={"kernel.domainname": "given"},
        rt_skip=["[!k]*", "kernel.sched*"],
        rt_verify_before_tasks="before.yml",
    )
    text = (tmp_path / "rt-reports/vnf/comparison.json").read_text()
    report = json.loads(text)
    assert (played.status, SECRET in played, SECRET in text) == (2, False, False)
    assert [(run["name"], run["figures"]) for run in report["runs"]] == [("baseline", {"cyclictest (idle)": 9})]
    assert report["failures"] == {"named": "vnf: in its measurement: it is live"}
    assert (kvm[NAME], other.snapshot()) == ("given", untouched)
    assert ["var/lib/quietcore/in-experiment" in machine for machine in (kvm, guest)] == [False, False]

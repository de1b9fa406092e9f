"""An entry of rt_domains that has moved to another hypervisor, through the real ansible-playbook."""

import json

import pytest
from fake import libvirt
from fake.machine import FakeMachine
from lab import plays


@pytest.mark.parametrize("tags", [[], ["--tags", "rt_domain"]])
def test_the_new_hypervisor_refuses_before_any_write_until_the_old_one_has_let_go(tmp_path, tags):
    libvirt.binding()
    machines = {name: FakeMachine(tmp_path / name).create() for name in ("new", "old")}
    hosts = {}
    for name, machine in machines.items():
        machine["run/libvirt/libvirt-sock"] = ""
        for unit in ("libvirtd.socket", "libvirtd.service"):
            machine.add_unit(unit)
        # libvirt's test driver reads a host's domains from the file in its URI.
        (tmp_path / f"{name}.xml").write_text(f"<node>{libvirt.xml('vnf') if name == 'old' else ''}</node>")
        hosts[name] = {"rt_fixture_root": str(machine.root), "rt_domain_uri": f"test://{tmp_path}/{name}.xml"}
    hosts["new"]["rt_domains"] = [{"name": "vnf", "cpus": "5-6", "xml": libvirt.xml("vnf")}]
    shared = {"ansible_connection": "local", "ansible_become": False, "ansible_python_interpreter": "/usr/bin/python3"}
    inventory = tmp_path / "hosts.json"
    inventory.write_text(
        json.dumps({"rt_hypervisors": {"hosts": hosts, "vars": {**shared, "rt_isolated_cpus": "5-7"}}})
    )
    before = machines["new"].snapshot()

    # With one fork, the new hypervisor's first task ends before the old one is read.
    played = plays.play("tune", inventory, "--forks", "1", *tags, cwd=tmp_path)
    assert (played.status, "old holds a domain vnf" in played) == (2, True)
    assert machines["new"].snapshot() == before

    (tmp_path / "old.xml").write_text("<node/>")
    assert plays.play("tune", inventory, "--forks", "1", *tags, cwd=tmp_path).status == 0
    assert "domain vnf" in machines["new"]["etc/quietcore/domain.json"]
    assert ("etc/quietcore/irq.json" in machines["new"]) == (not tags)

"""Against a real libvirtd."""

import json
from pathlib import Path

import pytest
import testinfra
from lab import plays
from lab.places import RUN

pytestmark = pytest.mark.xdist_group("converged")
kvm = testinfra.get_host("podman://qc-kvm")
INVENTORY = Path(__file__).parents[1] / "inventory"


def run(tasks, *arguments, **variables):
    (RUN / "own.yml").write_text(json.dumps([{"hosts": "qc-kvm", "gather_facts": False, "tasks": tasks}]))
    collections = {"ANSIBLE_COLLECTIONS_PATH": f"{RUN.parent}/.collections:{RUN}/collections"}
    return plays.play(RUN / "own.yml", INVENTORY, *arguments, env=collections, **variables)


def test_rt_hypervisor_edited_the_domain_and_kept_the_rest():
    xml = kvm.check_output("virsh dumpxml --inactive --security-info existing")
    for wanted in (
        *(
            "<vcpupin vcpu='1' cpuset='5'/>",
            "<iothreadpin iothread='1' cpuset='0-4'/>",
            "<timer name='kvmclock' present='no'/>",
        ),
        *(
            "<memballoon model='none'/>",
            "passwd='dummy1'",
            "<qemu:arg value='-no-reboot'/>",
            '<x:tag xmlns:x="urn:example"/>',
        ),
    ):
        assert wanted in xml
    assert kvm.run("grep -r dummy1 /etc/quietcore /var/lib/quietcore").rc == 1


def test_rt_domain_creates_a_guest_from_an_image_with_every_kind_of_nic():
    nics = [
        {"bridge": "br0", "mac": "52-54-00-AB-00-01"},
        {"vhost_user": "/run/a,b'c.sock", "queues": 2},
        {"sriov": "3b:02.0", "vlan": 7},
        {"pci": "0000:3b:00.1"},
    ]
    domain = {
        "name": "made",
        "cpus": "auto",
        "vcpus": 2,
        "memory": "128M",
        "image": "/var/tmp/blank.img",
        "disk_size": "1G",
        "nics": nics,
        "user_data": {"password": "dummy2"},
    }
    kvm.check_output("cd /sysroot/sys; mkdir -p bus/pci/devices/0000:3b:02.0 bus/pci/devices/0000:3b:00.1")
    # The new IOMMU arguments leave a reboot pending, which keeps the guest from being started.
    roles = [{"ansible.builtin.import_role": {"name": "quietcore.linux.rt_hypervisor"}}]
    played = run(roles, "--diff", rt_domains=[domain], rt_allow_reboot=False)
    assert (played.status, "dummy2" in played, "dummy1" in played) == (0, False, False)
    xml = kvm.check_output("virsh dumpxml made")
    for wanted in (
        "52:54:00:ab:00:01",
        "path='/run/a,b&apos;c.sock'",
        "<access mode='shared'/>",
        "<tag id='7'/>",
        "<hostdev mode='subsystem'",
        "cpuset='7'",
        "cores='2' threads='1'/>",
        "<vmport state='off'/>",
    ):
        assert wanted in xml
    assert "virtual size: 1 GiB" in kvm.check_output("qemu-img info /var/lib/libvirt/images/made.qcow2")
    kvm.check_output("xorriso -osirrox on -indev /var/lib/libvirt/images/made-seed.iso -extract / /tmp/seed")
    assert kvm.file("/tmp/seed/user-data").content_string == '#cloud-config\n{"password": "dummy2"}\n'
    assert (
        run(
            [{"ansible.builtin.import_role": {"name": "quietcore.linux.rt_domain"}}], "--check", rt_domains=[domain]
        ).status
        == 0
    )


def test_the_module_moves_a_running_vcpu_only_with_consent():
    kvm.check_output("sed s/existing/paused/ /project/molecule/default/files/existing.xml | virsh define /dev/stdin")
    kvm.check_output("virsh vcpupin paused 1 0 --config && virsh start --paused paused")

    def pin(expected, **more):
        module = {"quietcore.linux.rt_domain": {"name": "paused", "vcpu_pins": {"1": 1}, **more}, "register": "result"}
        return [
            module,
            {"ansible.builtin.assert": {"that": f"[result.changed, result.restart_required] == {expected}"}},
        ]

    played = run([*pin([True, True]), *pin([False, True]), *pin([True, False], allow_disruption=True)], "--diff", "-v")
    assert (played.status, "dummy1" in played) == (0, False)
    assert "<vcpupin vcpu='1' cpuset='1'/>" in kvm.check_output("virsh dumpxml paused")

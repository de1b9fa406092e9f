"""Read how AppArmor stands in a lab VM, with none of the collection's code."""

import re

from .vms import sh


def assert_enforcing(name):
    assert sh(name, "systemctl is-active apparmor; aa-enabled").split() == ["active", "Yes"]
    assert "(enforce)" in sh(name, "cat /sys/kernel/security/apparmor/profiles")


def assert_confined(name, domain):
    """The guest's QEMU runs as libvirt's own user, under a profile that is enforced."""
    process = f"$(cat /run/libvirt/qemu/{domain}.pid)"
    user, profile = sh(name, f"stat -c %U /proc/{process}; cat /proc/{process}/attr/current").splitlines()
    assert (user, bool(re.fullmatch(r"libvirt-[-0-9a-f]+ \(enforce\)", profile))) == ("libvirt-qemu", True), profile


def denials(name):
    """Return each program, operation and object that AppArmor has denied, in any boot of this machine."""
    lines = sh(name, "journalctl --quiet --output=cat _TRANSPORT=kernel + _TRANSPORT=audit").splitlines()
    assert any('apparmor="STATUS"' in line for line in lines), "the journal does not hear AppArmor"
    fields = [dict(re.findall(r'(\w+)="([^"]*)"', line)) for line in lines if 'apparmor="DENIED"' in line]
    return {(one.get("comm"), one["operation"], one.get("name") or one.get("capname")) for one in fields}

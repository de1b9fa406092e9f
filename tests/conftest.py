import errno

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._machine.host import Host
from fake import libvirt
from fake.driver import Driver
from fake.machine import FakeMachine


@pytest.fixture
def machine(tmp_path, request):
    """Eight CPUs and an ordinary kernel, unless the test is parametrised with other arguments for `create`."""
    return FakeMachine(tmp_path / "root").create(**getattr(request, "param", {}))


@pytest.fixture
def rt(machine, tmp_path, monkeypatch):
    return Driver(machine, tmp_path / "reports", monkeypatch)


@pytest.fixture
def virt(rt, machine):
    """Makes the fake machine a hypervisor."""
    machine["run/libvirt/libvirt-sock"] = ""
    for name in ("libvirtd.socket", "libvirtd.service"):
        machine.add_unit(name)
    rt.variables.update(rt_domain_uri=libvirt.URI, group_names=["rt_hypervisors"])
    return libvirt.Virt()


@pytest.fixture
def lockdown(monkeypatch):
    read = Host.read_bytes

    def locked(host, path, limit=-1):
        if path.startswith("/sys/kernel/debug"):
            raise PermissionError(errno.EPERM, "locked down")
        return read(host, path, limit)

    monkeypatch.setattr(Host, "read_bytes", locked)

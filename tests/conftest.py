import errno
import os
from fnmatch import fnmatchcase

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
def unreadable(monkeypatch):
    """Has the kernel refuse to read the paths that match a pattern."""
    read = Host.read_bytes

    def refuse(pattern, code):
        def refusing(host, path, limit=-1):
            if fnmatchcase(path, pattern):
                raise OSError(code, os.strerror(code))
            return read(host, path, limit)

        monkeypatch.setattr(Host, "read_bytes", refusing)

    return refuse


@pytest.fixture
def lockdown(unreadable):
    unreadable("/sys/kernel/debug*", errno.EPERM)

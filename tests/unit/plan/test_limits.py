"""Input beyond the manual's limits of size is refused by name."""

import pytest
from ansible.errors import AnsibleFilterError
from ansible_collections.quietcore.linux.plugins.filter.cpu_list import cpu_list
from ansible_collections.quietcore.linux.plugins.filter.latency_result import latency_result
from fake import libvirt
from fake.machine import CPU


def nested(depth, width=1):
    value = [1]
    for _level in range(depth):
        value = [value] * width
    return value


def domain(old, new):
    return {"rt_domains": [{"name": "a", "cpus": "4-5", "xml": libvirt.xml("a").replace(old, new)}]}


CASES = {
    "deep": ({"rt_isolated_cpus": nested(2000)}, "32 levels"),
    "aliases": ({"rt_isolated_cpus": nested(7, 10)}, "50000"),
    "arguments": ({"rt_boot_extra_args": "a " * 400_000}, "8192"),
    "text": ({"rt_boot_extra_args": "a " * 2_500_000}, "1 MiB"),
    "entries": ({"rt_sysctl": {f"vm.x{number}": 1 for number in range(1001)}}, "1000"),
    "vcpus": (domain("<vcpu>2", "<vcpu>1000000000"), "4096"),
    "cpuset": (domain("<vcpu>", "<vcpu cpuset='0-999999999'>"), "8192 CPUs"),
    "xml": (domain("<os>", f"<!-- {'x' * 2**23} --><os>"), "1 MiB"),
    "deep xml": (domain("<os>", "<a>" * 5000 + "</a>" * 5000 + "<os>"), "32 levels"),
    "entity": (domain("<domain", '<!DOCTYPE d [<!ENTITY a "b">]><domain'), "entity"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_variable(rt, case):
    variables, limit = CASES[case]
    message = rt.refusal(group_names=["rt_hypervisors"], **variables)
    assert (next(iter(variables)) in message, limit in message, len(message) < 400) == (True, True, True)


def test_a_dump(rt, machine):
    machine[f"{CPU}/online"] = "0-4000000000"
    assert "8192 CPUs" in rt.step("plan", rt_sysroot=str(machine.root)).error


def test_the_filters():
    for call in (
        lambda: cpu_list(nested(2000)),
        lambda: cpu_list(nested(7, 10)),
        lambda: latency_result("[" * 100_000, json_key="a"),
        lambda: latency_result({"a": nested(2000)}, json_key="a"),
    ):
        with pytest.raises(AnsibleFilterError):
            call()

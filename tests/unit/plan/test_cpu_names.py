"""CPUs by name, the filters that write them, and who may share one."""

import pytest
from ansible.errors import AnsibleFilterError
from ansible_collections.quietcore.linux.plugins.filter.cpu_mask import cpu_mask
from ansible_collections.quietcore.linux.plugins.filter.cpu_ranges import cpu_ranges
from fake.network import add_interface


def test_the_filters():
    assert [cpu_ranges(cpus) for cpus in ([8, 2, 3, 4], "2 3;4, 8", [], "None")] == ["2-4,8", "2-4,8", "", ""]
    assert [cpu_mask(cpus) for cpus in ([2, 3, 4, 8], "0,1,40", [])] == ["0x11c", "0x10000000003", "0x0"]
    assert cpu_mask([0, 1, 40], style=" Kernel") == "00000100,00000003"


@pytest.mark.parametrize(("arguments", "cause"), [((None,), "not a CPU list"), (([1], "octal"), "hex, kernel")])
def test_a_filter_names_what_it_cannot_use(arguments, cause):
    with pytest.raises(AnsibleFilterError, match=cause):
        cpu_mask(*arguments)


@pytest.mark.parametrize(
    ("given", "cpus"),
    [
        ("housekeeping", "0-2,4"),
        (" Isolated ", "3,5-7"),
        ("isolated[0]", "3"),
        ("ISOLATED [ 1 - 2 ]", "5-6"),
        ("isolated[0,N]", "3,7"),
        ("reserved", "7"),
        ("isolated, ^reserved", "3,5-6"),
        ("isolated !isolated[0]", "5-7"),
        (["housekeeping[1]", 6], "1,6"),
    ],
)
def test_names_stand_for_this_hosts_cpus(rt, machine, given, cpus):
    add_interface(machine, "lan7")
    links = [{"name": "lan7", "xps_cpus": given}]
    rt.tune("network", rt_isolated_cpus="7,3,5-6", rt_reserved={"cpus": "isolated[3]"}, rt_network_interfaces=links)
    bits = int(machine["sys/class/net/lan7/queues/tx-0/xps_cpus"], 16)
    assert cpu_ranges([cpu for cpu in range(8) if bits >> cpu & 1]) == cpus


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"rt_irq_banned_cpus": "isolated[3]"}, "isolated has 3 CPU(s) on this host, so there is no isolated[3]"),
        ({"rt_irq_banned_cpus": "reserved"}, "it names no CPU"),
        ({"rt_irq_banned_cpus": "reserved[0]"}, "It is empty"),
        ({"rt_isolated_cpus": "housekeeping"}, "the name housekeeping cannot be used in this variable"),
        ({"rt_reserved": {"cpus": "reserved"}}, "the name reserved cannot be used in this variable"),
    ],
)
def test_a_name_that_stands_for_nothing_is_refused(rt, variables, cause):
    assert cause in rt.refusal(**variables)


def test_every_list_takes_names_and_what_nobody_claims_is_free(rt, machine, virt):
    add_interface(machine, "lan7", 2)
    interface = {"name": "lan7", "rps_cpus": "housekeeping", "classes": [{"name": "a", "cpus": "isolated[4]"}]}
    rt.walk(
        "rt_plan",
        rt_isolated_cpus="2-7",
        rt_reserved={"cpus": "isolated[0]"},
        rt_domains=[{"name": "a", "cpus": "isolated[1-2]", "emulator_cpus": "housekeeping[1]"}],
        rt_workload_services=[{"name": "loop", "cpus": "isolated[3]"}],
        rt_network_interfaces=[interface],
    )
    assert (rt.rt_result["reserved_cpus"], rt.rt_result["free_cpus"]) == ([2], [7])
    assert (rt.rt_result["domains"]["a"]["cpus"], rt.rt_result["domains"]["a"]["emulator_cpus"]) == ([3, 4], [1])
    assert rt.report("plan")["free_cpus"] == [7]


def test_a_measurement_takes_names(rt):
    rt.settle()
    assert not rt.verify(rt_verify_cpus="isolated[1]").error
    assert rt.report("latency")["runs"][0]["cpus"] == [6]


def test_a_service_on_a_vcpus_cpu_is_refused_whichever_role_runs(rt, virt):
    variables = {"rt_domains": [{"name": "a", "cpus": "5-6"}], "rt_workload_services": [{"name": "b", "cpus": 6}]}
    assert "rt_workload_services[b.service].cpus=6: CPU 6 runs a vCPU" in rt.refusal("domain", **variables)

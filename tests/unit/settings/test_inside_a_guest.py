"""A guest's idle driver, and the file of chrony's that has to read ours."""

import pytest
from fake import commands
from fake.machine import CPU

DRIVER = f"{CPU}/cpuidle/current_driver"
LIMIT = f"{CPU}/cpu5/power/pm_qos_resume_latency_us"


@pytest.fixture
def ubuntu(rt, machine, monkeypatch):
    """A guest whose haltpoll is a module. As in its haltpoll_init, that loads only with the hypervisor's hint."""
    machine[DRIVER] = "none"
    machine["proc/cpuinfo"] = machine["proc/cpuinfo"].replace("vmx", "hypervisor")
    release = machine["proc/sys/kernel/osrelease"]
    machine[f"usr/lib/modules/{release}/kernel/drivers/cpuidle/cpuidle-haltpoll.ko.zst"] = ""
    run = commands.run

    def with_the_driver(its_machine, name, arguments):
        if name != "modprobe" or machine.state.get("hint"):
            output = run(its_machine, name, arguments)
            machine[DRIVER] = "haltpoll" if "sys/module/cpuidle_haltpoll" in machine else "none"
            return output
        refused.append(arguments)
        return ""

    refused = []
    monkeypatch.setattr(commands, "run", with_the_driver)
    return refused


def test_the_idle_driver_is_loaded_now_and_in_each_boot(rt, machine, ubuntu):
    machine.update(hint=True)
    assert rt.tune("power").changed
    assert (machine[DRIVER], machine[LIMIT], rt.tune("power").changed) == ("haltpoll", "n/a", False)
    del machine["sys/module/cpuidle_haltpoll"]
    machine[DRIVER], machine[LIMIT] = "none", 0
    rt.boot_run()
    assert (machine[DRIVER], machine[LIMIT]) == ("haltpoll", "n/a")
    rt.revert()
    assert (machine[DRIVER], machine[LIMIT]) == ("none", "0")


def test_a_guest_without_the_hint_is_asked_once_in_a_boot(rt, ubuntu):
    assert rt.tune("power").state("pm_qos") == "unsupported"
    assert (rt.tune("power").changed, len(ubuntu)) == (False, 1)


def test_a_physical_machine_is_not_asked(rt, machine, ubuntu):
    machine["proc/cpuinfo"] = machine["proc/cpuinfo"].replace("hypervisor", "vmx")
    rt.tune("power")
    assert ubuntu == []


@pytest.mark.parametrize(
    ("text", "is_read"),
    [
        ("pool pool.example iburst", False),
        ("# confdir /etc/chrony/conf.d\nsourcedir /etc/chrony/conf.d", False),
        ("confdir /etc/chrony/other.d", False),
        ("include /etc/chrony/chrony.conf", False),
        ("confdir /etc/chrony/conf.d", True),
        ("  ConfDir /run/chrony.d /etc/chrony/conf.d/\r", True),
        ("include /etc/chrony/conf.d/*.conf", True),
        ("include /etc/chrony/site.conf", True),
    ],
)
def test_chrony_has_to_read_our_file(rt, machine, text, is_read):
    machine["sys/devices/system/clocksource/clocksource0/available_clocksource"] = "kvm-clock tsc"
    machine["etc/chrony/chrony.conf"] = text
    machine["etc/chrony/site.conf"] = "confdir /etc/chrony/conf.d"
    rt.variables.update(rt_guest_clock="host", group_names=["rt_guests"])
    if is_read:
        assert not rt.step("plan").error
    else:
        assert "/etc/chrony/chrony.conf does not read /etc/chrony/conf.d/quietcore.conf" in rt.refusal()

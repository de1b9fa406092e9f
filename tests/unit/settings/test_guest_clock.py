"""A guest that takes its time from its hypervisor."""

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._settings.guests import host_clock

CLOCKSOURCES = "sys/devices/system/clocksource/clocksource0/available_clocksource"
OURS = "etc/chrony/conf.d/quietcore.conf"


@pytest.fixture(autouse=True)
def kvm_guest(rt, machine):
    machine[CLOCKSOURCES] = "kvm-clock tsc"
    machine.update(host_clock_ns=-2500)
    machine.add_unit("chrony.service")
    for command in ("udevadm", "chronyc"):
        machine.add_command(command)
    rt.variables.update(rt_guest_clock="host", group_names=["rt_guests"])


def test_chrony_follows_the_host_and_verify_gives_the_offset(rt, machine):
    rt.settle()
    assert "refclock PHC /dev/ptp_kvm" in machine[OURS]
    assert "systemctl restart -- chrony.service" in machine.calls()
    assert not rt.tune().changed
    assert "-2.5 us from its hypervisor's" in rt.verify().text
    assert rt.report("latency")["clock_offset_us"] == -2.5
    rt.revert()
    assert OURS not in machine


def test_the_offset_is_read_only_once_chrony_has_corrected_the_clock(rt, machine):
    rt.settle()
    machine.update(chrony_slewing_ns=-548_822_400)
    assert not rt.step("audit").error
    assert sum(call.startswith("chronyc") for call in machine.calls()) == 2


def test_a_chrony_that_follows_another_source_fails_the_audit(rt, machine, monkeypatch):
    monkeypatch.setattr(host_clock, "_PATIENCE_SECONDS", 1)
    rt.settle()
    machine.update(chrony_source="192.0.2.9")
    assert "time of day" in rt.step("audit").error


def test_without_the_device_chrony_is_left_as_it_is(rt, machine):
    machine["stubs/state.json"] = machine["stubs/state.json"].replace("host_clock_ns", "unused")
    assert "clocksource must be the TSC" in rt.step("tune", ["clock"]).error
    assert OURS not in machine


def test_a_machine_without_kvmclock_is_refused(rt, machine):
    machine[CLOCKSOURCES] = "tsc hpet"
    assert "it needs kvmclock" in rt.refusal()


def test_both_sides_refuse_it_beside_kvmclock_false(rt, virt):
    groups = {"rt_hypervisors": ["kvm1"], "rt_guests": ["node1", "vnf"]}
    virt.define("vnf")
    entry = {"name": "vnf", "cpus": "5-6", "kvmclock": False}
    guest_side = {"group_names": ["rt_guests"], "hostvars": {"kvm1": {"rt_domains": [{**entry, "host": "node1"}]}}}
    host_side = {"rt_guest_clock": "keep", "rt_domains": [entry], "hostvars": {"vnf": {"rt_guest_clock": "Host"}}}
    for side in (guest_side, host_side):
        assert "kvmclock: true and invariant_tsc: true" in rt.refusal(groups=groups, **side)

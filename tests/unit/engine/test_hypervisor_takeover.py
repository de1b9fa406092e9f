"""A hypervisor that 2.0.0 left in the middle of a trial is taken over, with its guests where they were."""

import json
import re
from pathlib import Path

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._engine.services import guest_devices
from ansible_collections.quietcore.linux.plugins.module_utils._machine.fixture import FixtureHost
from fake import changes, pooled_host, sriov

# The code of 2.0.0 tuned this machine for guest b, and later for guest a, whose VF 3 it took off VLAN 20.
# It then staged a trial of mitigations=off. Two boots follow, each with its boot-time run: the trial, and the return.
STORED = json.loads((Path(__file__).parents[2] / "samples/hosts/pool-in-a-trial-of-2.0.0.json").read_text())
pytestmark = pytest.mark.parametrize("machine", [pooled_host.SHAPE], indirect=True)


def places(virt):
    """Return each guest's CPUs, and its VFs with their VLANs."""
    pins = {name: re.findall(r"vcpupin vcpu='\d' cpuset='(\d+)'", virt.stored(name)) for name in "ab"}
    return {name: (list(map(int, pins[name])), pooled_host.vlans_of(virt, name)) for name in "ab"}


@pytest.mark.parametrize(("state", "reboots"), [("staged", 1), ("running", 0), ("returned", 1)])
def test_it_needs_no_reboot_or_guest_restart_beyond_the_trials_own(rt, virt, machine, monkeypatch, state, reboots):
    machine.use_loader("grub")
    pooled_host.add_port(machine)
    for name in list(STORED["states"])[: list(STORED["states"]).index(state) + 1]:
        changes.replay(machine, STORED["states"][name])
    assert "var/lib/quietcore/boot.trial" in machine
    assert ("mitigations=off" in machine["proc/cmdline"]) == (state == "running")
    for xml in STORED["domains"]:
        virt.connection.defineXML(xml).create()
    # A fresh choice would give the first CPUs and the first VF to guest a.
    expected = {"a": ([11, 12], [(3, None)]), "b": ([9, 10], [(0, 30)])}
    assert places(virt) == expected
    running = [(virt[name].ID(), virt.stored(name)) for name in "ab"]
    rt.variables.update(STORED["variables"], rt_allow_guest_restart=True, rt_allow_disruption=True)

    rt.tune()
    assert [(virt[name].ID(), virt.stored(name)) for name in "ab"] == running
    assert (sriov.count(machine), machine.state["functions"][0]["trust"]) == (4, True)

    boots = []

    def reboot(boot=rt.reboot):
        boots.append(virt.running())
        sriov.set_count(machine, 0)
        boot()
        assert guest_devices.make_functions(FixtureHost(str(machine.root)))

    monkeypatch.setattr(rt, "reboot", reboot)
    assert not rt.walk("rt_hypervisor", rt_allow_reboot=True).error
    assert (boots, virt.running(), places(virt)) == ([[]] * reboots, ["a", "b"], expected)
    assert "mitigations=off" in machine["proc/cmdline"] and "quietcore.trial" not in machine.next_line()
    if not reboots:
        assert [(virt[name].ID(), virt.stored(name)) for name in "ab"] == running
    ran = rt.tune()
    assert (ran.changed, ran.outcome["result"]["reboot_pending"], rt.step("audit").error) == (False, False, "")

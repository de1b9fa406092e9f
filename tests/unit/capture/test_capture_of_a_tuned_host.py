"""The capture of a host that tune keeps passes an audit on evidence, and names each setting that is wrong."""

import pytest
from fake.captures import contents
from fake.exported import SHELLS, export, run_script
from fake.machine import CPU

pytestmark = pytest.mark.parametrize("machine", [{"realtime": True}], indirect=True)
IRQBALANCE = "[Service]\nEnvironmentFile=-/etc/default/irqbalance\nExecStart=/usr/sbin/irqbalance $IRQBALANCE_ARGS\n"
WISHES = {
    "rt_sysctl": {"kernel.panic": 5},
    "rt_sysfs": {"/sys/kernel/knob": 1},
    "rt_memory_hugepages": [{"size": "2M", "count": 8}],
    "rt_irq_pins": [{"name": "virtio0-*", "cpus": 6}],
    "rt_workload_groups": [{"name": "realtime"}],
}


def settle(rt, machine, **variables):
    machine.add_unit("irqbalance.service", f"# private\n{IRQBALANCE}")
    machine.add_unit("tuned.service", "[Unit]\n")
    machine["etc/default/irqbalance"] = "# private\nOTHER=private\nIRQBALANCE_ARGS=--oneshot\n"
    machine["etc/tuned/active_profile"] = "mine\n"
    machine["etc/tuned/mine/tuned.conf"] = "[main]\nsummary=private\ninclude=base\n"
    machine["etc/group"] = "realtime:x:900:private\n"
    machine["proc/sys/kernel/panic"], machine["sys/kernel/knob"] = 0, 1
    rt.settle(**WISHES, **variables)


def faults(rt, **source):
    rt.step("audit", **source)
    return {(row["target"], row["state"]) for row in rt.report("audit")["settings"] if row["state"] != "ok"}


def as_guest(machine):
    machine["proc/cpuinfo"] = "processor\t: 0\ncpu family\t: 6\nflags\t\t: fpu hypervisor constant_tsc\n"
    machine["sys/class/dmi/id/sys_vendor"] = "QEMU"


@pytest.mark.parametrize(("profile", "is_guest"), [("standard", False), ("aggressive", False), ("aggressive", True)])
def test_a_settled_host_passes_and_its_private_lines_stay_there(rt, machine, profile, is_guest):
    if is_guest:
        as_guest(machine)
        rt.variables["group_names"] = ["rt_guests"]
    idle = "sys/devices/system/cpu/cpuidle"
    machine[f"{idle}/available_governors"], machine[f"{idle}/current_governor"] = "ladder menu", "menu"
    settle(rt, machine, rt_profile=profile)
    assert machine[f"{idle}/current_governor"] == ("menu" if profile == "standard" else "ladder")
    path = rt.capture()
    ran = rt.step("audit", rt_sysroot=path)
    assert (ran.error, ran.outcome["host"]["machine_kind"]) == ("", "guest" if is_guest else "host")
    assert "not the next boot" in ran.text
    assert [name for name, text in contents(path).items() if "private" in text] == []
    assert faults(rt, rt_sysroot=path) == faults(rt)


def test_each_wrong_setting_is_named_as_by_the_hosts_own_audit(rt, machine):
    settle(rt, machine)
    before = faults(rt)
    machine.command("systemctl", "disable", "quietcore.service")
    machine["etc/systemd/system/quietcore-devices.service"] += "# edited\n"
    del machine["etc/systemd/system/quietcore-trial-keeper.service"]
    machine["etc/fstab"] = ""
    (machine.root / "etc/fstab").write_text("/dev/sda2 none swap sw")
    machine["usr/local/lib/quietcore/engine.pyz"] = "another"
    machine["etc/default/irqbalance"] += "\nIRQBALANCE_BANNED_CPULIST=1\n"
    machine["usr/lib/tuned/base/tuned.conf"] = "isolated_cores=1\n"
    machine["etc/group"] = "other:x:900:\n"
    path = rt.capture()
    assert rt.step("audit", rt_sysroot=path).error
    found = faults(rt, rt_sysroot=path)
    assert found == faults(rt)
    names = " ".join(target for target, _state in found - before)
    for name in ("quietcore.service", "devices.service", "keeper", "fstab", "engine", "irqbalance", "TuneD", "limits"):
        assert name in names


@pytest.mark.parametrize("isolation", ["cpuset", "affinity"])
def test_a_host_with_another_isolation_passes_until_systemds_cpus_are_overridden(rt, machine, isolation):
    machine["sys/fs/cgroup/cgroup.controllers"] = "cpuset cpu"
    for name, text in {"partition": "member", "effective": "5-7"}.items():
        machine[f"sys/fs/cgroup/quietcore.slice/cpuset.cpus.{name}"] = text
    rt.settle(rt_isolation=isolation)
    assert rt.step("audit", rt_sysroot=rt.capture()).error == ""
    machine["etc/systemd/system.conf.d/zz.conf"] = "[Manager]\nCPUAffinity=0-7\n"
    assert "CPUs of services" in rt.step("audit", rt_sysroot=rt.capture()).error


def test_a_host_with_another_loader_passes_until_its_kernels_repository_is_off(rt, machine):
    machine.use_loader("systemd-boot")
    machine["etc/yum.repos.d/rt.repo"] = "[rt]\nbaseurl=https://private.example\nenabled=1\n"
    rt.settle(rt_kernel_repository="rt")
    assert "etc/kernel/install.d/99-quietcore.install" in machine
    path = rt.capture()
    assert (rt.step("audit", rt_sysroot=path).error, "private" in contents(path)["etc/yum.repos.d/rt.repo"]) == (
        "",
        False,
    )
    machine["etc/yum.repos.d/rt.repo"] = "[rt]\nenabled=0\n"
    assert ("rt", "drift") in faults(rt, rt_sysroot=rt.capture())


def test_an_engine_that_others_can_change_fails_and_a_missing_tool_is_unknown(rt, machine):
    rt.settle()
    (machine.root / "usr/local/lib").chmod(0o777)
    machine["stubs/systemctl"] = "#!/bin/sh\nexit 1\n"
    found = faults(rt, rt_sysroot=rt.capture())
    assert {("/usr/local/lib/quietcore/engine.pyz", "drift"), ("quietcore.service", "unknown")} <= found


@pytest.mark.parametrize("shell", SHELLS)
def test_an_exports_script_loads_a_guests_idle_driver(rt, machine, tmp_path, shell, monkeypatch):
    as_guest(machine)
    machine[f"{CPU}/cpuidle/current_driver"] = "none"
    release = machine["proc/sys/kernel/osrelease"].strip()
    machine[f"lib/modules/{release}/kernel/drivers/cpuidle/cpuidle-haltpoll.ko.zst"] = ""
    folder = export(rt, tmp_path / "export")
    commands = []
    monkeypatch.setattr(type(machine), "command", lambda _self, *words: commands.append(words))
    run_script(machine, folder, shell)
    assert ("modprobe", "cpuidle_haltpoll") in commands

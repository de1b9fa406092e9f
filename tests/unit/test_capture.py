"""Saving a machine with a shell alone, and planning, exporting and auditing from that archive."""

import errno
import io
import shutil
import subprocess
import tarfile

import pytest
from fake import libvirt, sriov
from fake.captures import as_image, contents
from fake.machine import CPU

two_sockets = pytest.mark.parametrize("machine", [{"cpus": 32, "threads": 2, "nodes": 2}], indirect=True)
realtime = pytest.mark.parametrize("machine", [{"realtime": True}], indirect=True)
PLANNED = ("isolated_cpus", "housekeeping_cpus", "reserved_cpus", "boot_args", "domains")


def planned(rt, **variables):
    ran = rt.step("plan", **variables)
    assert not ran.error
    return {key: rt.report("plan")[key] for key in PLANNED}, ran.requests


@two_sockets
def test_a_capture_plans_as_the_machine_does_with_no_connection(rt, virt, machine):
    sriov.add_port(machine, node=1)
    virt.define("du")
    machine["etc/libvirt/qemu/du.xml"] = virt.stored("du")
    rt.variables.update(
        rt_isolated_cpus="auto",
        rt_sriov={"fronthaul": {"pf": "fh0", "vfs": 2}},
        rt_reserved={"cores": 1, "near": "fh0"},
        rt_domains=[{"name": "du", "cpus": "auto", "nics": [{"sriov": "fronthaul"}]}],
    )
    live, _requests = planned(rt)
    assert (live["domains"]["du"]["cpus"], live["reserved_cpus"]) == ([9, 10], [15, 31])
    assert planned(rt, rt_sysroot=rt.capture()) == (live, [])


def test_a_capture_does_not_deny_the_machine_its_trial_boot(rt):
    text = rt.step("plan", rt_sysroot=rt.capture()).text
    assert ("does not show whether" in text, "no trial boot" in text, "NO WAY BACK" in text) == (True, False, False)
    assert rt.report("plan")["trial_boot"] is None


def test_a_capture_knows_of_a_trial_boot_that_is_switched_off(rt):
    text = rt.step("plan", rt_sysroot=rt.capture(), rt_boot_trial=False).text
    assert ("no trial boot: rt_boot_trial is off" in text, rt.report("plan")["trial_boot"]) == (True, False)


def test_it_holds_no_secret_and_no_absolute_link_and_writes_nothing_on_the_host(rt, machine):
    machine["etc/libvirt/qemu/du.xml"] = libvirt.xml("du").replace("urn:example", "urn:hush")
    machine["etc/sysctl.d/tfo.conf"] = "net.ipv4.tcp_fastopen_key = hush\nvm.stat_interval = 1"
    machine.add_thread(6_000_000, "hush", 1, kernel=False)
    machine.add_device("net/lan7", "igb")
    before = machine.snapshot()
    files = contents(rt.capture())
    assert machine.snapshot() == before
    assert [name for name, text in files.items() if "hush" in text or "dummy1" in text or text.startswith("/")] == []
    assert ("vm.stat_interval" in files["etc/sysctl.d/tfo.conf"], "<name>du<" in files["etc/libvirt/qemu/du.xml"]) == (
        True,
        True,
    )
    assert files["sys/class/net/lan7"] == "../../devices/pci0000:00/igb.0/net/lan7"


@pytest.mark.parametrize(
    "entries", [[("../out", "")], [("/out", "")], [("etc", "/etc")], [("up", "../.."), ("up/out", "")]], ids=str
)
def test_an_archive_cannot_write_outside_its_folder(rt, tmp_path, entries):
    with tarfile.open(tmp_path / "bad.tar.gz", "w:gz") as archive:
        for name, link in entries:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = (tarfile.SYMTYPE if link else tarfile.REGTYPE), link
            archive.addfile(entry, io.BytesIO())
    assert "leads out of it" in rt.step("plan", rt_sysroot=str(tmp_path / "bad.tar.gz")).error
    assert not list(tmp_path.rglob("out"))


def test_a_file_that_is_no_archive_is_refused(rt, machine):
    assert "it is no archive" in rt.step("plan", rt_sysroot=str(machine.root / "etc/fstab")).error


@two_sockets
@pytest.mark.parametrize("lost", [f"{CPU}/cpu0/topology", "sys/devices/system/node"])
def test_a_dump_without_the_layout_is_refused_for_the_choices_that_go_by_it(rt, machine, lost):
    del machine[lost]
    rt.variables["rt_sysroot"] = str(machine.root)
    assert not rt.step("plan").error
    for choice in ({"rt_isolated_cpus": "auto"}, {"rt_reserved": {"cores": 1}}, {"rt_power_smt": False}):
        assert "does not show the machine's cores" in rt.step("plan", **choice).error


def test_only_a_container_is_tuned_for_another_machine(rt):
    rt.variables["rt_sysroot"] = rt.capture()
    assert "this is no container" in rt.refusal()
    assert "this is no container" in rt.step("revert", rt_revert_confirm=True).error


@two_sockets
def test_a_container_gets_productions_values_and_starts_nothing(rt, virt, machine):
    rt.variables.update(rt_sysroot=rt.capture(), rt_isolated_cpus="auto")
    machine["run/.containerenv"] = ""
    machine[f"{CPU}/online"] = "0-1"
    rt.variables.update(
        rt_workload_services=[{"name": "loop", "cpus": "isolated[0]", "priority": 80}],
        rt_domains=[{"name": "du", "cpus": "9-10", "xml": libvirt.xml("du")}],
    )
    rt.tune()
    assert (
        "isolcpus=managed_irq,domain,1-7,9-15,17-23,25-31" in machine["etc/default/grub.d/zz-quietcore-arguments.cfg"]
    )
    assert "kernel.watchdog = 0" in machine["etc/sysctl.d/99-quietcore-scheduler.conf"]
    assert "kernel.sched_rt_runtime_us" in machine["etc/quietcore/scheduler.json"]
    assert "CPUSchedulingPriority=80" in machine["etc/systemd/system/loop.service.d/quietcore.conf"]
    assert "Policy=other" in machine["run/systemd/system/loop.service.d/quietcore_container.conf"]
    assert ("cpuset='10'" in virt.stored("du"), virt.running()) == (True, [])
    assert not rt.tune().changed


def exported(rt, tmp_path, **variables):
    ran = rt.step("plan", rt_sysroot=rt.capture(**variables), rt_export_dir=str(tmp_path / "export"), **variables)
    assert not ran.error, ran.error
    return tmp_path / "export/node1"


def test_an_export_has_the_whole_line_a_valid_script_and_what_it_leaves_out(rt, machine, tmp_path):
    del machine["run/systemd"]
    machine["sys/kernel/odd name"] = 0
    folder = exported(
        rt,
        tmp_path,
        rt_boot_remove_args="quiet",
        rt_sysfs={"/sys/kernel/odd name": "$(id) 'x'"},
        rt_irq_pins=[{"device": "lan7", "queue": 1, "cpus": 6, "priority": 70}, {"name": "tty*; id", "cpus": 1}],
        rt_workload_groups=[{"name": "realtime"}],
    )
    assert (folder / "cmdline").read_text().startswith("root=UUID=1 ro isolcpus=managed_irq,domain,5-7 ")
    script = folder / "rootfs/etc/init.d/S95quietcore"
    subprocess.run(["sh", "-n", script], check=True)
    assert {
        "knobs 0 /proc/sys/kernel/watchdog",
        "knobs '$(id) '\"'\"'x'\"'\"'' '/sys/kernel/odd name'",
        "all_irqs 0-4",
        "pin_irqs 6 /proc/irq/*/lan7-rx-1",
        "irq_threads 70 /proc/irq/*/lan7-rx-1",
        "pin_irqs 1 /proc/irq/*/tty*'; id'",
        "threads 3 rcuc/5",
    } <= set(script.read_text().splitlines())
    left_out = (folder / "not-exported.txt").read_text().splitlines()
    assert [line.partition(",")[0] for line in left_out] == [
        "a kernel with PREEMPT_RT",
        "/etc/security/limits.d/quietcore.conf",
    ]


def test_an_export_edits_u_boots_variable_within_its_limits(rt, machine, tmp_path):
    environment = 'bootcmd=run setargs; bootm\nsetargs=setenv bootargs \\"console=\\${tty} ro\\"\ntty=ttyS0\nwifi=hush'
    machine["stubs/fw_printenv"] = f'#!/bin/sh\necho "{environment}"'
    (machine.root / "stubs/fw_printenv").chmod(0o755)
    folder = exported(rt, tmp_path, rt_boot_uboot_variable="setargs")
    assert (folder / "u-boot.env").read_text().startswith('setargs=setenv bootargs "console=${tty} ro isolcpus=')
    assert "hush" not in contents(rt.folder / "node1/machine.tar.gz")["u-boot-env.txt"]
    short = {"rt_boot_uboot_variable": "setargs", "rt_boot_uboot_max_line": 64, "rt_export_dir": str(tmp_path)}
    assert "stop at its prompt" in rt.step("plan", rt_sysroot=str(rt.folder / "node1/machine.tar.gz"), **short).error


@realtime
@pytest.mark.parametrize(("variables", "fails"), [({}, False), ({"rt_power_aspm": False}, True)])
def test_aspm_that_the_firmware_keeps_fails_an_export_and_its_audit_only_where_it_is_asked_for(
    rt, machine, tmp_path, variables, fails
):
    policy = "sys/module/pcie_aspm/parameters/policy"
    machine[policy] = "[default] performance"
    rt.refused[f"/{policy}"] = errno.EPERM
    rt.variables.update(rt_profile="aggressive", **variables)
    rt.settle()
    as_image(machine)
    script = (exported(rt, tmp_path) / "rootfs/etc/init.d/S95quietcore").read_text()
    # Only the functions and that knob's commands are run, on the fake machine. A folder refuses a write even to root.
    commands = "\n".join(line for line in script.splitlines() if policy in line)
    functions = script[script.index("failed=0") : script.rindex("\n}\n") + 2]
    shutil.move(machine.root / policy, tmp_path / "policy")
    (machine.root / policy).mkdir()
    program = f"{functions}\n{commands}\nexit $failed".replace(" /sys/", " sys/").replace("/run/", "run/")
    assert subprocess.run(["sh", "-c", program], cwd=machine.root, check=False).returncode == fails
    machine["run/quietcore/denied-knobs"] = f"/{machine['run/quietcore/denied-knobs']}"
    (machine.root / policy).rmdir()
    shutil.move(tmp_path / "policy", machine.root / policy)
    ran = rt.step("audit", rt_sysroot=rt.capture())
    assert (bool(ran.error), "Switch ASPM off in the firmware's setup" in ran.text) == (fails, True)

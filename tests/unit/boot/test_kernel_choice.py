"""Which kernel is chosen, that it can run the machine, and that the plan is for that one."""

import gzip
import struct
import subprocess

import pytest
from fake.commands import RPM_VERSION
from fake.loaders import ENTRIES
from fake.machine import ORDINARY, REALTIME

THROTTLING = "proc/sys/kernel/sched_rt_runtime_us"
SECURE_BOOT = "sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"


def boots(machine):
    return machine.next_line().split()[0].partition("vmlinuz-")[2]


def only_kernels(rt, running, *others):
    machine = rt.machine
    for path in machine.root.glob("boot/*-amd64"):
        path.unlink()
    machine.add_kernel(running)
    machine.command("update-grub")
    machine.boot()
    for release in others:
        machine.install_kernel(release)


def rhel(rt, name="rocky"):
    machine = rt.machine
    machine.use_loader("bls")
    machine["etc/os-release"] = f'ID="{name}"\nVERSION_ID="9.4"'
    del machine["stubs/apt-get"]
    for command in ("dnf", "rpm", "kernel-install"):
        machine.add_command(command)
    machine["etc/yum.repos.d/extra.repo"] = (
        "[a]\nenabled=0\n[rt]\nname=RT\nenabled=0\n[rt-debug]\nenabled=0\n[nfv]\nenabled = no"
    )
    machine.update(repository="rt", rpms=[])
    rt.variables["rt_boot_trial"] = False


@pytest.mark.parametrize(
    ("running", "others", "chosen"),
    [
        ("5.14.0-427.el9.x86_64", ["5.14.0-427.el9.x86_64+rt", "5.14.0-427.el9.x86_64+rt-debug"], 0),
        ("5.14.0-427.el9.aarch64", ["5.14.0-427.el9.aarch64+rt", "5.14.0-500.el9.aarch64+rt-64k"], 0),
        ("5.14.0-427.el9.aarch64+64k", ["5.14.0-500.el9.aarch64+rt", "5.14.0-427.el9.aarch64+rt-64k"], 1),
        ("5.14.0-284.11.1.rt14.296.el9_2.x86_64", ["5.14.0-570.12.1.el9_6.x86_64+rt"], 0),
        ("6.12.9+bpo-rt-amd64", ["6.12.43+deb13-rt-amd64"], 0),
        ("4.18.0-553.rt7.342.el8_10.x86_64", ["4.18.0-553.5.1.rt7.346.el8_10.x86_64"], 0),
    ],
)
def test_which_installed_kernel_is_meant(rt, machine, running, others, chosen):
    only_kernels(rt, running, *others)
    for release in (one for one in (running, *others) if ".rt" in one):
        machine[f"boot/config-{release}"] = "CONFIG_PREEMPT_RT=y"
    rt.tune("kernel")
    assert boots(machine) == others[chosen]


def test_a_debug_kernel_alone_does_not_count_as_the_rt_kernel(rt, machine):
    machine.install_kernel("6.1.0-12-rt-amd64-dbg")
    rt.tune("kernel")
    assert boots(machine) == REALTIME


def test_a_newer_kernel_of_another_family_is_named(rt, machine):
    only_kernels(rt, "5.15.1-acme-rt", REALTIME)
    assert f"passed over: {REALTIME} is of another family" in rt.tune("kernel").text
    assert (boots(machine), rt.step("audit", ["kernel"]).error) == ("5.15.1-acme-rt", "")


def test_a_root_on_zfs_keeps_its_kernel(rt, machine):
    only_kernels(rt, "6.0.12-4-pve")
    machine["proc/mounts"] = "rpool/ROOT/pve-1 / zfs rw 0 0"
    ran = rt.step("tune", rt_allow_reboot=True)
    assert ("lacks zfs, which the disk of / needs" in ran.error, "reboot" in ran.result) == (True, False)
    assert (boots(machine), "lacks zfs" in rt.refusal()) == ("6.0.12-4-pve", True)
    machine.add_modules(REALTIME, ["zfs"])
    rt.tune()
    assert boots(machine) == REALTIME


@pytest.fixture
def server(machine):
    machine.add_device("block/sda", "acme_raid")
    machine.add_device("net/lan7", "acme_nic")
    machine["sys/class/net/lan7/operstate"] = "up"
    machine["proc/self/mountinfo"] = "1 0 8:1 / / rw - xfs /dev/sda rw"
    for module in ("kvm", "kvm_intel"):
        machine[f"sys/module/{module}/initstate"], machine[f"sys/module/{module}/refcnt"] = "live", 1
    modules = {"xfs", "acme_raid", "acme_nic", "kvm", "kvm_intel"}
    machine.add_modules(ORDINARY, [*modules, "unused"])
    return modules


@pytest.mark.parametrize("module", ["xfs", "acme_raid", "acme_nic", "kvm_intel"])
@pytest.mark.parametrize("way_out", ["built in", "renamed", "ignored"])
def test_a_kernel_without_a_driver_that_the_machine_needs(rt, machine, server, module, way_out):
    machine.add_modules(REALTIME, server - {module})
    assert f"{REALTIME} lacks {module}, which" in rt.step("tune", ["kernel"]).error
    assert boots(machine) == ORDINARY
    if way_out == "built in":
        machine[f"usr/lib/modules/{REALTIME}/modules.builtin"] = f"kernel/{module.replace('_', '-')}.ko"
    elif way_out == "renamed":
        machine[f"usr/lib/modules/{REALTIME}/modules.alias"] = f"alias {module} newer"
    rt.tune("kernel", rt_kernel_ignored_drivers=[module] * (way_out == "ignored"))
    assert boots(machine) == REALTIME


def test_a_default_kernel_that_cannot_run_the_machine_is_taken_off(rt, machine, server):
    machine.install_kernel(REALTIME)
    machine.add_modules(REALTIME, server - {"xfs"})
    assert boots(machine) == REALTIME
    assert "lacks xfs" in rt.step("tune", ["kernel"]).error
    assert boots(machine) == ORDINARY


def test_a_pinned_ubuntu_kernel_gets_its_further_drivers(rt, machine, server):
    release = "6.8.1-3-realtime"
    machine["etc/os-release"] = 'ID=ubuntu\nVERSION_ID="26.04"'
    machine.add_command("apt-cache")
    machine.add_modules(release, server - {"acme_nic"})
    machine.update(offered={f"linux-modules-extra-{release}": [release, ["acme_nic"]]})
    rt.tune("kernel", rt_kernel_version=release)
    assert boots(machine) == release


@pytest.mark.parametrize("already_runs", [False, True])
def test_a_rhel_hypervisor_gets_kvm_from_the_nfv_repository(rt, machine, already_runs):
    rhel(rt)
    release = f"{RPM_VERSION}+rt"
    machine.add_modules(release, ["xfs"])
    if already_runs:
        rt.tune("kernel")
        rt.reboot()
    rt.variables["group_names"] = ["rt_hypervisors"]
    assert "lacks kvm, which every guest needs" in rt.step("tune", ["kernel"]).error
    packages = {f"kernel-rt-{name}-{RPM_VERSION}": [release, [name]] for name in ("kvm", "modules-extra")}
    machine.update(offered=packages)
    rt.tune("kernel")
    assert (boots(machine), machine[f"usr/lib/modules/{release}/modules.dep"].count(":")) == (release, 3)


def test_the_rt_repository_stays_on_until_revert(rt, machine):
    rhel(rt)
    before = machine["etc/yum.repos.d/extra.repo"]
    rt.tune("kernel")
    assert machine["etc/yum.repos.d/extra.repo"] == before.replace("RT\nenabled=0", "RT\nenabled=1")
    rt.revert()
    assert machine["etc/yum.repos.d/extra.repo"] == before


def test_on_rhel_itself_subscription_manager_switches_it(rt, machine):
    rhel(rt, "rhel")
    machine.add_command("subscription-manager")
    machine.update(repository=(name := "rhel-9-for-x86_64-rt-rpms"))
    machine["etc/yum.repos.d/redhat.repo"] = f"[{name}]\nenabled = 0"
    rt.tune("kernel")
    rt.revert()
    assert machine.calls("subscription") == [
        f"subscription-manager repos --{verb}={name}" for verb in ("enable", "disable")
    ]


def test_a_missing_initramfs_is_made_again(rt, machine):
    rhel(rt)
    machine.install_kernel(release := f"{RPM_VERSION}+rt")
    del machine[f"boot/initramfs-{release}.img"]
    rt.tune("kernel")
    assert (machine.calls("kernel-install")[0].split()[1:3], boots(machine)) == (["add", release], release)
    assert f"{ENTRIES}/7a-{release}.conf" in machine


def test_a_kernel_whose_initrd_cannot_be_made_is_not_chosen(rt, machine):
    machine.add_command("run-parts")
    machine.install_kernel(REALTIME)
    machine.write(f"boot/initrd.img-{REALTIME}", "")
    machine.update(boot_is_full=True)
    assert ("has no initrd" in rt.step("tune").error, boots(machine)) == (True, ORDINARY)
    machine.update(boot_is_full=False)
    rt.tune()
    assert boots(machine) == REALTIME


def image(is_signed):
    """A PE32+ header, whose fifth data directory is that of the certificates."""
    directories = bytes(4 * 8) + struct.pack("<II", 4096 * is_signed, 1472 * is_signed)
    return (
        b"MZ".ljust(0x3C, b"\0")
        + struct.pack("<I", 0x40)
        + b"PE\0\0"
        + bytes(20)
        + b"\x0b\x02".ljust(112, b"\0")
        + directories
    )


@pytest.mark.parametrize("sign", ["variable", "lockdown"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_under_secure_boot_only_a_signed_kernel_is_chosen(rt, machine, sign, pack):
    machine.write(SECURE_BOOT, "\6\0\0\0\1" if sign == "variable" else "")
    machine["sys/kernel/security/lockdown"] = "none [integrity] confidentiality"
    machine["etc/default/grub"] = f"GRUB_DEFAULT='gnulinux-advanced-1>gnulinux-{ORDINARY}-advanced-1'"
    assert "no signature" in rt.refusal(rt_kernel_packages="linux-image-6.1.0-9-rt-amd64-unsigned")
    machine.install_kernel(REALTIME)
    (machine.root / f"boot/vmlinuz-{REALTIME}").write_bytes(pack(image(is_signed=False)))
    assert "has no signature, and Secure Boot is on" in rt.refusal()
    (machine.root / f"boot/vmlinuz-{REALTIME}").write_bytes(pack(image(is_signed=True)))
    rt.tune("kernel")
    assert boots(machine) == REALTIME


@pytest.mark.parametrize("is_signed", [False, True])
def test_a_package_file_is_looked_into_before_any_write(rt, machine, is_signed):
    machine.write(SECURE_BOOT, "\6\0\0\0\1")
    machine["stubs/dpkg-deb"] = '#!/bin/sh\nexec /usr/bin/dpkg-deb "$@"'
    (machine.root / "stubs/dpkg-deb").chmod(0o755)
    machine["root/made/DEBIAN/control"] = (
        "Package: own\nVersion: 1\nArchitecture: all\nMaintainer: lab\nDescription: own"
    )
    machine["root/made/boot/vmlinuz-6.6.1-rt"] = ""
    (machine.root / "root/made/boot/vmlinuz-6.6.1-rt").write_bytes(image(is_signed))
    subprocess.run(
        ["dpkg-deb", "--build", "made", "own.deb"], cwd=machine.root / "root", check=True, capture_output=True
    )
    assert ("no signature" in rt.step("plan", rt_kernel_packages="/root/own.deb").error) != is_signed


def test_raspberry_pi_os_gets_its_rt_kernel_by_tryboot(rt, machine):
    for path in machine.root.glob("boot/*-amd64"):
        path.unlink()
    machine.add_kernel(stock := "6.12.9+rpt-rpi-v8")
    machine.use_loader("raspberry-pi")
    machine.install_kernel(stock)
    before = machine["boot/firmware/config.txt"]
    assert "NO WAY BACK" not in rt.tune().text
    for release in (f"{stock}-rt", stock):
        rt.reboot()
        assert machine["proc/sys/kernel/osrelease"] == release
    rt.tune(rt_allow_reboot=True)
    assert (rt.roll().error, boots(machine), rt.step("audit").error) == ("", f"{stock}-rt", "")
    rt.revert()
    assert (boots(machine), machine["boot/firmware/config.txt"]) == (stock, before)


def test_throttling_goes_with_the_first_boot_of_the_rt_kernel_and_not_before(rt, machine):
    rt.tune()
    assert (machine[THROTTLING], rt.tune().changed) == ("950000", False)
    rt.reboot()
    assert (machine[THROTTLING], rt.tune().changed) == ("-1", False)
    rt.step("revert", rt_revert_confirm=True)
    assert machine[THROTTLING] == "950000"


@pytest.mark.parametrize("variables", [{"rt_kernel_install": False}, {"rt_boot_loader": "manual"}])
def test_throttling_stays_where_no_rt_kernel_is_coming(rt, variables):
    assert "sched_rt_runtime_us" not in str(rt.step("plan", **variables).outcome["rows"])


@pytest.mark.parametrize("is_offline", [False, True])
def test_from_linux_5_4_one_reboot_is_enough(rt, machine, is_offline):
    only_kernels(rt, "5.4.0-3-amd64")
    rt.step("plan", rt_sysroot=str(machine.root) if is_offline else None)
    plan = rt.report("plan")
    assert plan["boot_args"][0] == "isolcpus=managed_irq,domain,5-7"
    assert "kernel.sched_rt_runtime_us" in [one["target"] for one in plan["settings"]]
    rt.tune(rt_allow_reboot=True)
    assert (rt.roll().error, rt.tune().changed) == ("", False)

"""The RT kernels of other distributions, and small boards."""

import json

import pytest
from fake.commands import RPM_VERSION
from fake.machine import CPU

TOKEN = "C1made2up3"
small = pytest.mark.parametrize("machine", [{"cpus": 2, "irqs": {61: "lan7"}}], indirect=True)


def ubuntu(machine, version="24.04", **pro):
    machine["etc/os-release"] = f'ID=ubuntu\nVERSION_ID="{version}"'
    machine.add_command("pro")
    machine.add_command("apt-cache")
    machine.update(pro={"attached": False, "services": [], "token": TOKEN, **pro})


def test_ubuntu_pro_is_attached_without_showing_or_keeping_the_token(rt, machine):
    ubuntu(machine)
    assert "rt_kernel_pro_token" in rt.refusal()
    wrong = rt.step("tune", rt_kernel_pro_token=TOKEN + "x")
    assert "Invalid token (the token)" in wrong.error
    ran = rt.tune(rt_kernel_pro_token=TOKEN)
    assert "-realtime " in machine.next_line()
    files = [path for folder in (machine.root, rt.folder) for path in folder.rglob("*") if path.is_file()]
    assert [path.name for path in files if TOKEN.encode() in path.read_bytes()] == ["state.json"]
    assert TOKEN not in json.dumps([ran.result, ran.outcome, wrong.result]) + rt.refusal(rt_kernel_pro_tkoen=TOKEN)
    rt.reboot()
    rt.revert()
    assert (machine.state["pro"]["services"], [name for name in machine.state["packages"] if "realtime" in name]) == (
        [],
        [],
    )


def test_plan_says_that_tune_attaches_the_machine_until_the_kernel_is_there(rt, machine):
    ubuntu(machine)
    warning = "tune attaches this machine to Ubuntu Pro"
    assert warning in rt.step("plan", rt_kernel_pro_token=TOKEN).text
    rt.tune(rt_kernel_pro_token=TOKEN)
    assert warning not in rt.step("plan", rt_kernel_pro_token=TOKEN).text


@pytest.mark.parametrize("service", ["livepatch", "fips", "fips-updates", "a-future-one"])
def test_no_service_of_ubuntu_pro_is_switched_off_unasked(rt, machine, service):
    ubuntu(machine, attached=True, services=["esm-apps", service])
    assert f"`pro disable {service}`" in rt.refusal()


@pytest.mark.parametrize("version", ["22.04", "25.10"])
def test_a_pi_is_refused_where_ubuntu_has_no_variant_for_it(rt, machine, version):
    machine.use_loader("raspberry-pi")
    ubuntu(machine, version)
    assert "no RT kernel for a Raspberry Pi" in rt.refusal(rt_kernel_pro_token=TOKEN)


def test_a_recent_ubuntu_needs_no_pro(rt, machine):
    ubuntu(machine, "26.04")
    rt.tune("kernel")
    assert ("-realtime " in machine.next_line(), machine.calls("pro")) == (True, [])


def test_a_pi_gets_its_own_variant(rt, machine):
    machine.use_loader("raspberry-pi")
    ubuntu(machine, attached=True)
    assert rt.tune(rt_allow_reboot=True).result["reboot"]
    assert machine.calls("pro enable") == ["pro enable realtime-kernel --assume-yes --variant=raspi"]
    assert not rt.roll().error


@pytest.mark.parametrize(
    ("name", "repository"), [("rhel", "rhel-9-for-x86_64-rt-rpms"), ("almalinux", "rt"), ("rocky", "rt")]
)
def test_the_rhel_family(rt, machine, name, repository):
    machine.use_loader("bls")
    machine["etc/os-release"] = f'ID="{name}"\nVERSION_ID="9.4"'
    del machine["stubs/apt-get"]
    for command in ("dnf", "rpm"):
        machine.add_command(command)
    machine.update(repository=repository, rpms=[f"kernel-core-{RPM_VERSION}"])
    before = machine.snapshot("proc", "sys", "boot/grub2/grubenv"), machine.next_line().split()
    rt.settle()
    assert machine["proc/sys/kernel/osrelease"] == f"{RPM_VERSION}+rt"
    assert not rt.step("audit").error
    rt.revert()
    assert (machine.snapshot("proc", "sys", "boot/grub2/grubenv"), machine.next_line().split()) == before
    assert machine.state["rpms"] == [f"kernel-core-{RPM_VERSION}"]


def test_the_users_own_package_file(rt, machine):
    path = "/root/linux-image-6.6.1-acme-rt_1_amd64.deb"
    assert "no such file" in rt.refusal(rt_kernel_packages=path)
    machine[path[1:]] = "package"
    rt.tune("kernel", rt_kernel_packages=path)
    assert "6.6.1-acme-rt " in machine.next_line()
    rt.revert()
    assert "boot/vmlinuz-6.6.1-acme-rt" not in machine


@pytest.mark.parametrize(("release", "installs"), [("6.1.0-9-arm64", True), ("6.1.75-vendor-rk35xx", False)])
def test_debians_arm_kernel_replaces_only_debians_own(rt, machine, release, installs):
    for path in machine.root.glob("boot/*-amd64"):
        path.unlink()
    machine.add_kernel(release)
    machine.use_loader("u-boot-menu")
    ran = rt.step("tune", ["kernel"])
    assert ("6.1.0-9-rt-arm64" in machine.next_line(), "rt_kernel_packages" in ran.error) == (installs, not installs)


@small
def test_a_small_board_with_an_old_vendor_kernel_and_another_init(rt, machine):
    for path in machine.root.glob("boot/*-amd64"):
        path.unlink()
    machine["boot/vmlinuz-5.4.61-rt37"] = "kernel"
    machine.use_loader("u-boot-env")
    for path in ("run/systemd", "sys/devices/system/node", "stubs/apt-get", "stubs/dpkg-query", "stubs/systemctl"):
        del machine[path]
    machine["proc/meminfo"], machine["etc/os-release"] = "MemTotal: 118000 kB\nMemAvailable: 70000 kB", "ID=buildroot"
    machine["proc/sys/kernel/printk"] = "7\t4\t1\t7"
    rt.variables.update(rt_isolated_cpus=1, rt_boot_uboot_variable="setargs_mmc", rt_allow_uboot_env=True)
    ran = rt.settle(rt_scheduler_console_loglevel=1, rt_memory_overcommit="never")
    assert machine["proc/cmdline"].endswith(
        "=4 isolcpus=domain,1 nohz_full=1 rcu_nocbs=1 irqaffinity=0 skew_tick=1 psi=0"
    )
    assert (machine[f"{CPU}/isolated"], machine["proc/sys/vm/overcommit_memory"]) == ("1", "2")
    assert "Have your init run this at boot" in ran.text
    machine["proc/sys/kernel/printk"] += "\t4\t1\t7"
    assert machine["proc/sys/kernel/printk"] == "1\t4\t1\t7"
    assert not rt.step("audit").error
    assert not rt.verify().error
    del machine["stubs/cyclictest"]
    assert "rt_verify_binary" in rt.verify().error

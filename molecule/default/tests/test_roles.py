import json

import pytest
import testinfra
from lab import containers
from lab.places import RUN

pytestmark = pytest.mark.xdist_group("converged")
entry, roles, plain = (testinfra.get_host(f"podman://{name}") for name in ("qc-host", "qc-roles", "qc-plain"))
faked = pytest.mark.parametrize("box", [entry, roles], ids=["rt_host", "alone"])
CPU = "sys/devices/system/cpu"


def knob(box, path):
    return box.file(f"/sysroot/{path}").content_string.strip()


def latency(name):
    return json.loads((RUN / f"rt-reports/{name}/latency.json").read_text())


@faked
def test_rt_kernel_stays_the_default_when_a_newer_ordinary_one_arrives(box):
    box.check_output("cd /boot; touch vmlinuz-6.1.0-10-amd64 initrd.img-6.1.0-10-amd64; update-grub")
    assert "6.1.0-10-amd64" in box.check_output("grep -m1 vmlinuz /boot/grub/grub.cfg")
    assert box.file("/boot/grub/grub.cfg").contains(
        "set default=.gnulinux-advanced-.*>gnulinux-6.1.0-9-rt-amd64-advanced"
    )


@faked
def test_rt_boot_reaches_normal_entries_only(box):
    box.check_output("grub-script-check /boot/grub/grub.cfg")
    lines = box.check_output("grep vmlinuz /boot/grub/grub.cfg").splitlines()
    assert {("single" in line, "isolcpus=managed_irq,domain,5-7" in line) for line in lines} == {
        (True, False),
        (False, True),
    }


def test_rt_boot_keeps_text_as_text():
    assert knob(entry, "proc/cmdline").endswith(' memmap=4K$0x1000 "dyndbg=module foo +p" x=$(id)')
    assert (" quiet " in knob(entry, "proc/cmdline"), " quiet " in knob(roles, "proc/cmdline")) == (True, False)


@faked
def test_rt_reboot_rebooted_once(box):
    assert len(json.loads(knob(box, "stubs/state.json"))["reboots"]) == 1
    assert knob(box, "proc/sys/kernel/osrelease") == "6.1.0-9-rt-amd64"


@faked
def test_rt_scheduler(box):
    assert knob(box, "proc/sys/kernel/sched_rt_runtime_us") == "-1"
    assert box.file("/etc/systemd/system.conf.d/quietcore.conf").contains("^CPUAffinity=0-4$")
    assert box.service("quietcore-hold").is_running


def test_rt_irq():
    assert [knob(box, "proc/irq/61/smp_affinity_list") for box in (entry, roles)] == ["0-4", "0,2-4"]
    assert roles.file("/etc/default/irqbalance").contains("^IRQBALANCE_BANNED_CPULIST=1,5-7$")


def test_rt_memory():
    assert [knob(box, "proc/sys/vm/overcommit_memory") for box in (entry, roles)] == ["0", "1"]
    assert "/swap2" not in knob(entry, "proc/swaps")
    assert entry.run("systemctl is-enabled swap.target").stdout == "masked\n"


def test_rt_power():
    assert [knob(box, f"{CPU}/intel_pstate/no_turbo") for box in (entry, roles)] == ["0", "1"]
    assert knob(entry, f"{CPU}/cpu6/cpufreq/scaling_governor") == "performance"


def test_rt_workload():
    shown = roles.check_output("systemctl show prometheus -p CPUAffinity,CPUSchedulingPriority,LimitMEMLOCK")
    assert set(shown.split()) == {"CPUAffinity=6", "CPUSchedulingPriority=80", "LimitMEMLOCK=67108864"}


def test_rt_network_stores_its_plan_for_an_interface_that_a_container_lacks():
    assert plain.file("/etc/quietcore/network.json").contains("eth1 rps_cpus")


def test_rt_verify():
    assert (latency("qc-host")["passed"], latency("qc-host")["max_us"]) == (True, 9)


def test_the_units_are_valid_and_systemd_applies_the_settings_at_boot():
    assert entry.run("systemd-analyze verify /etc/systemd/system/quietcore*").stderr == ""
    containers.fake("qc-host", "boot()")
    assert knob(entry, "proc/sys/kernel/watchdog") == "1"
    containers.run(containers.PODMAN, "restart", "--time=0", "qc-host")
    containers.wait_for_systemd("qc-host")
    assert (knob(entry, "proc/sys/kernel/watchdog"), knob(entry, "proc/irq/61/smp_affinity_list")) == ("0", "0-4")


def test_a_plain_container_gets_files_and_no_measurement():
    assert plain.file("/etc/default/grub.d/zz-quietcore-arguments.cfg").contains("isolcpus=managed_irq,domain,1 ")
    assert plain.file("/etc/sysctl.d/99-quietcore-scheduler.conf").contains("kernel.watchdog = 0")
    plain.check_output("systemctl start quietcore")
    assert (latency("qc-plain")["passed"], latency("qc-plain")["max_us"]) == (None, None)


def test_nothing_of_ours_is_writable_by_others():
    found = entry.check_output(
        "find /etc /usr/local /var/lib -path '*quietcore*' ! -type l -printf '%u %M\\n'"
    ).splitlines()
    assert len(found) > 10
    assert [line for line in found if not line.startswith("root ") or "w" in line[-6:]] == []


@pytest.mark.parametrize("name", containers.CONTAINERS)
def test_the_container_cannot_write_to_this_machines_kernel(name):
    assert (
        containers.execute(name, "test ! -w /proc/sys/kernel/watchdog -a ! -w /proc/irq -a ! -w /sys/kernel").returncode
        == 0
    )


@pytest.mark.parametrize("role", containers.ALONE)
def test_a_role_alone_stores_its_own_plan_and_no_other_roles(role):
    stored = {path.stem for path in (RUN / "alone" / role / "etc/quietcore").iterdir()}
    assert stored - {"tuned", "runtime", "sriov", "hugepages", "cache"} == {role.removeprefix("rt_")}

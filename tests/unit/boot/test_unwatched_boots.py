"""What a host does by itself: it keeps a trial, returns from one, and takes kernel updates."""

import fcntl

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._machine import packages
from ansible_collections.quietcore.linux.plugins.module_utils._machine.fixture import FixtureHost
from fake.machine import CPU, ORDINARY, REALTIME, SWAPS

NEWER = "6.1.0-12-rt-amd64"
THROTTLING = "proc/sys/kernel/sched_rt_runtime_us"
ROUTES = "Iface\tDestination\tGateway\nlan7\t00000000\t0100000A\nlan7\t0000000A\t00000000"
every_loader = pytest.mark.parametrize("loader", ["grub", "bls", "systemd-boot"])


@pytest.fixture(autouse=True)
def with_trials(machine, with_loader):
    machine.add_device("net/lan7", "acme")
    machine["sys/class/net/lan7/operstate"], machine["proc/net/route"] = "up", ROUTES


def release(machine):
    return machine["proc/sys/kernel/osrelease"]


def tuning(machine):
    """All but the boot's own files, and our records."""
    found = machine.snapshot(
        "boot", "var", "usr", "etc/quietcore", "etc/kernel", "etc/default/grub", "proc/sys/kernel/random"
    )
    return {path: text for path, text in found.items() if path != "proc/cmdline" and "bless-boot" not in path}


@every_loader
@pytest.mark.parametrize("is_left_up", [True, False])
def test_two_reboots_by_hand_are_both_tuned(rt, machine, is_left_up):
    rt.tune()
    for _boot in range(2):
        rt.reboot()
        assert (release(machine), machine[f"{CPU}/isolated"], machine[THROTTLING]) == (REALTIME, "5-7", "-1")
        assert rt.wait_for_keeper() <= 300 if is_left_up else rt.shut_down() is None
    assert (rt.step("audit").error, rt.tune().changed) == ("", False)


@pytest.mark.parametrize(
    ("path", "text", "reason"),
    [
        ("sys/class/net/lan7/operstate", "down", "it has no default route"),
        ("proc/net/route", "Iface\tDestination", "it has no default route"),
        (f"{CPU}/isolated", "", "isolated is not live"),
        ("proc/irq/61/smp_affinity_list", "0-7", "is not live"),
    ],
)
def test_a_trial_that_is_not_in_order_says_why_it_is_not_kept(rt, machine, capsys, path, text, reason):
    rt.tune()
    rt.reboot()
    machine[path] = text
    assert rt.wait_for_keeper() <= 300
    rt.shut_down()
    assert reason in capsys.readouterr().out.partition("NOT kept")[2]
    assert reason in rt.step("audit").text.partition("has not kept itself")[2]
    rt.reboot()
    assert release(machine) == ORDINARY
    assert reason in rt.step("audit").text.partition("it was abandoned")[2]


def test_a_network_that_comes_late_still_counts_at_the_shutdown(rt, machine):
    rt.tune()
    rt.reboot()
    machine["sys/class/net/lan7/operstate"] = "down"
    rt.wait_for_keeper()
    machine["sys/class/net/lan7/operstate"] = "up"
    rt.shut_down()
    rt.reboot()
    assert release(machine) == REALTIME


def test_a_trial_that_a_play_watches_is_left_to_the_play(rt, machine):
    rt.tune(rt_allow_reboot=True)
    machine.update(cyclictest={"maxima": {"6": 900}})
    assert rt.roll(rt_reboot_verify=True, rt_max_latency_us=70, rt_verify_duration=1).error
    rt.wait_for_keeper()
    rt.shut_down()
    rt.reboot()
    assert release(machine) == ORDINARY


@every_loader
@pytest.mark.parametrize("roles", [[()], [("irq",), ("scheduler",), ("power",), ("kernel",), ("boot",)]])
def test_falling_back_restores_the_old_tuning(rt, machine, roles):
    rt.settle(rt_isolated_cpus="2-3")
    rt.reboot()
    before = tuning(machine)
    rt.variables.update(rt_isolated_cpus="5-7", rt_sysctl={"vm.overcommit_memory": 1} if roles == [()] else {})
    for concerns in roles:
        rt.tune(*concerns)
    machine.boot()
    for _boot in range(2):
        rt.reboot()
        rt.wait_for_keeper()
        rt.event()
        assert (machine["proc/irq/61/smp_affinity_list"], tuning(machine)) == ("0-1,4-7", before)
    rt.tune(rt_allow_reboot=True)
    assert not rt.roll().error
    assert (machine["proc/irq/61/smp_affinity_list"], rt.step("audit").error) == ("0-4", "")


def test_falling_back_from_the_first_tuning_leaves_an_untuned_host(rt, machine):
    before = tuning(machine)
    rt.tune()
    machine.boot()
    rt.reboot()
    machine["proc/swaps"] = before["proc/swaps"].decode().strip()
    assert {path for path, _text in tuning(machine).items() ^ before.items() if "quietcore" not in path} == set()
    assert not [path for path in tuning(machine) if "sysctl.d/" in path or "system.conf.d" in path]


@pytest.mark.parametrize(("earlier", "wanted"), [("2-3", "0,1,4,5,6,7"), (None, "0,1,2,3,4,5,6,7")])
def test_falling_back_moves_the_services_that_have_already_started(rt, machine, earlier, wanted):
    if earlier:
        rt.settle(rt_isolated_cpus=earlier)
    rt.tune(rt_isolated_cpus="5-7")
    machine.boot()
    machine.boot()
    machine["proc/1/status"] = "Cpus_allowed_list:\t0-4"
    for number, cpus in ((6_000_001, "0-4"), (6_000_002, "2")):
        machine.add_thread(number, "service", 0, kernel=False)
        machine[f"proc/{number}/task/{number}/status"] = f"Cpus_allowed_list:\t{cpus}"
    machine.add_command("taskset")
    rt.boot_run()
    assert machine.calls("taskset") == [f"taskset --cpu-list --pid {wanted} 6000001"]


def test_falling_back_puts_a_guest_on_its_old_cpus(rt, machine, virt):
    virt.define("vnf1", vcpus=2)
    rt.settle(rt_isolated_cpus="2-3", rt_domains=[{"name": "vnf1", "cpus": "isolated"}])
    before = virt.stored("vnf1")
    rt.tune(rt_isolated_cpus="6-7")
    rt.step("tune_domains", rt_isolated_cpus="6-7")
    assert virt.stored("vnf1") != before
    machine.boot()
    rt.reboot()
    rt.wait_for_keeper()
    assert virt.stored("vnf1") == before


@every_loader
def test_an_update_gets_its_trial_with_no_tune(rt, machine):
    rt.settle()
    (hook,) = machine.root.glob("etc/kernel/*.d/*quietcore*")
    assert hook.stat().st_mode & 0o111
    machine.install_kernel("6.1.0-12-amd64")
    rt.after_packages()
    assert "quietcore.trial" not in machine.next_line()
    machine.install_kernel(NEWER)
    rt.after_packages()
    rt.reboot()
    assert (release(machine), "quietcore.trial=unwatched" in machine["proc/cmdline"]) == (NEWER, True)
    assert REALTIME in machine.next_line()
    rt.wait_for_keeper()
    assert (NEWER in machine.next_line(), rt.step("audit").error) == (True, "")


@pytest.mark.parametrize("cause", ["pinned", "no trial", "no initrd", "no driver"])
def test_an_update_that_must_wait(rt, machine, cause):
    rt.settle(rt_kernel_version=REALTIME if cause == "pinned" else None)
    machine.install_kernel(NEWER)
    if cause == "no trial":
        machine["proc/mounts"] = "/dev/md0 / ext4 rw"
    elif cause == "no initrd":
        del machine[f"boot/initrd.img-{NEWER}"]
    elif cause == "no driver":
        machine.add_modules(NEWER, ["other"])
    rt.after_packages()
    assert REALTIME in machine.next_line()
    assert bool(rt.step("audit").error) == (cause != "pinned")


def test_the_package_manager_is_busy_while_it_holds_its_lock(machine):
    machine["var/lib/dpkg/lock-frontend"] = ""
    with open(machine.root / "var/lib/dpkg/lock-frontend", "w") as lock:
        for operation, is_busy in ((fcntl.LOCK_EX, True), (fcntl.LOCK_UN, False)):
            fcntl.lockf(lock, operation)
            with open("/proc/locks") as locks:
                machine["proc/locks"] = locks.read()
            assert packages.manager(FixtureHost(str(machine.root))).is_busy() == is_busy


@pytest.mark.parametrize(("uptime", "stays"), [(20, False), (9000, True)])
def test_swap_that_a_service_adds_during_the_boot_goes_again(rt, machine, uptime, stays):
    rt.tune("memory")
    assert "Wants=quietcore-devices.service" in machine["etc/systemd/system/swap.d/quietcore.conf"]
    machine["proc/uptime"], machine["proc/swaps"] = f"{uptime}.5 1.0", f"{SWAPS}/dev/zram0 partition 1024 0 5"
    rt.event()
    assert ("zram0" in machine["proc/swaps"]) == stays


@pytest.mark.parametrize(("path", "text"), [("sys/fs/selinux/enforce", 1), ("etc/selinux/config", "SELINUX=enforcing")])
def test_under_selinux_systemd_opens_no_netlink_socket(rt, machine, path, text):
    machine[path] = text
    rt.tune()
    units = {one.name: one.read_text() for one in machine.root.glob("etc/systemd/system/quietcore*")}
    assert ("quietcore-listen.service" in units, "ListenNetlink" in str(units)) == (True, False)


@pytest.mark.parametrize("unit", ["quietcore-devices.socket", "quietcore-hold.service"])
def test_a_helper_that_does_not_start_stops_no_tuning(rt, machine, unit):
    machine.update(broken_units=[unit])
    assert f"conflict: {unit}: it does not start" in rt.tune(rt_allow_reboot=True).text
    assert not rt.roll().error
    assert (release(machine), unit in rt.step("audit").error) == (REALTIME, True)
    machine.update(broken_units=[])
    rt.tune()
    assert not rt.step("audit").error

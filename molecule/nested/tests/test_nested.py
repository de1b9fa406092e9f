"""From a bare hypervisor to a measured guest, on real KVM. The tests run in order."""

import json
import re
from pathlib import Path

import testinfra
from lab import apparmor, plays, probes, vms
from lab.places import RUN

guest = testinfra.get_host("ssh://nested-guest", ssh_config=str(vms.SSH_CONFIG), timeout=180)


def run(playbook, *arguments, **options):
    return plays.play(playbook, Path(__file__).parents[1] / "inventory", *arguments, **options)


def latency(name):
    return json.loads((RUN / f"rt-reports/{name}/latency.json").read_text())


def qemu():
    return vms.sh("nested", "cat /run/libvirt/qemu/vnf1.pid")


def test_site_creates_tunes_and_measures_the_guest():
    assert run("site", rt_allow_reboot=True).status == 0
    assert (latency("nested")["passed"], latency("nested")["max_us"]) == (None, None)
    assert latency("nested-guest")["passed"] is True
    assert [thread["cpu"] for thread in latency("nested-guest")["runs"][0]["threads"]] == [1]


def test_the_guests_run_has_its_exits_and_the_watch_is_gone():
    report = latency("nested-guest")
    (measured,) = report["runs"]
    exits = measured["exits"]
    assert exits, report["notes"]
    # Without APICv, each wake-up takes about three. The seconds around the run add some.
    print(exits)
    assert 1 <= exits["per_wakeup"] < 30
    assert exits["per_wakeup"] == round(exits["total"] / measured["threads"][0]["samples"], 2)
    assert exits["per_second"] == round(exits["total"] / measured["elapsed"], 1)
    assert "measurement" not in vms.sh("nested", "ls /var/lib/quietcore").split()


def test_the_hypervisor_is_tuned():
    probes.assert_tuned("nested")
    apparmor.assert_enforcing("nested")
    apparmor.assert_confined("nested", "vnf1")
    assert vms.sh("nested", "cat /sys/module/kvm/parameters/kvmclock_periodic_sync") == "N"


def test_each_thread_of_qemu_is_in_its_place():
    script = (
        f"cd /proc/{qemu()}/task; for t in *; "
        'do echo "$(cat $t/comm)|$(grep Cpus_allowed_list $t/status | cut -f2)"; done'
    )
    places = {tuple(line.split("|")) for line in vms.sh("nested", script).splitlines()}
    vcpus = {("CPU 0/KVM", "2"), ("CPU 1/KVM", "3")}
    assert vcpus < places
    assert {cpus for _name, cpus in places - vcpus} == {"0-1"}
    policies = probes.threads("nested", f"-p {qemu()}")
    assert (policies["CPU 0/KVM"][0], policies["CPU 1/KVM"]) == ("TS", ("FF", "1"))


def test_the_threads_of_vhost_and_the_pit_are_on_housekeeping_cpus_and_audit_sees_one_move():
    listed = vms.sh("nested", "ps -eLo tid=,comm= | grep -E ' (vhost-|kvm-pit/)[0-9]+$'").splitlines()
    threads = {re.match("vhost|kvm-pit", name)[0]: number for number, name in map(str.split, listed)}
    places = {name: vms.sh("nested", f"taskset -pc {number}").split()[-1] for name, number in threads.items()}
    assert places == {"vhost": "0,1", "kvm-pit": "0,1"}
    # It sleeps once Linux has booted, so this harms nothing.
    vms.sh("nested", f"taskset -pc 3 {threads['kvm-pit']}")
    try:
        played = run("audit", "--limit", "nested")
    finally:
        vms.sh("nested", f"taskset -pc 0-1 {threads['kvm-pit']}")
    assert (played.status, f"(thread {threads['kvm-pit']}) on CPU 3" in played) == (2, True)


def test_the_guest_has_one_socket_the_hosts_caches_and_no_spare_device():
    assert guest.check_output("cat /sys/devices/system/cpu/cpu0/topology/package_cpus_list") == "0-1"
    assert guest.check_output("cat /sys/devices/system/cpu/cpu0/topology/thread_siblings_list") == "0"
    arguments = vms.sh("nested", f"tr '\\0' ' ' < /proc/{qemu()}/cmdline")
    assert [word for word in ("host-cache-info=on", "vmport=off", "usb=off") if word not in arguments] == []
    assert ("virtio-rng" in arguments) != ("rdrand" in vms.sh("nested", "cat /proc/cpuinfo").split())
    assert "tsc_adjust" not in guest.check_output("cat /proc/cpuinfo").split()
    assert "hpet" not in guest.check_output("cat /sys/devices/system/clocksource/clocksource0/available_clocksource")


def test_brief_tasks_leave_no_tick_running_on_the_idle_real_time_vcpu():
    script = (
        "for i in 1 2 3; do taskset -c 1 sh -c ': & :'; sleep 1; grep tick_stopped /proc/timer_list | tail -1; done"
    )
    assert re.findall(r"\d", vms.sh("nested-guest", script)) == ["1"] * 3


def test_the_guest_polls_for_corrected_errors_once_a_week():
    assert guest.check_output("cat /sys/devices/system/machinecheck/machinecheck0/check_interval") == "604800"


def test_verify_says_whether_the_guest_lacks_the_tsc_deadline_timer():
    has_timer = "tsc_deadline_timer" in guest.check_output("cat /proc/cpuinfo").split()
    assert any("TSC deadline" in note for note in latency("nested-guest")["notes"]) != has_timer


def test_its_memory_is_locked_and_on_huge_pages():
    status = vms.sh("nested", f"cat /proc/{qemu()}/status")
    assert int(re.search(r"VmLck:\s+(\d+)", status)[1]) > 0
    assert int(re.search(r"HugetlbPages:\s+(\d+)", status)[1]) == 512 * 1024
    assert vms.sh("nested", "cat /sys/devices/system/node/node0/hugepages/hugepages-2048kB/nr_hugepages") == "256"


def test_the_guest_is_isolated_and_has_no_kvm_clock():
    clocks = "/sys/devices/system/clocksource/clocksource0"
    assert "kvm-clock" not in guest.check_output(f"cat {clocks}/available_clocksource")
    assert guest.check_output(f"cat {clocks}/current_clocksource") in ("tsc", "tsc-early")
    assert guest.check_output("cat /sys/devices/system/cpu/isolated") == "1"


def test_a_second_site_changes_nothing_and_fails_one_microsecond():
    """Both in one run, since each takes minutes under two layers of emulation."""
    before = qemu()
    played = run("site", rt_allow_reboot=True, rt_allow_guest_restart=True, rt_max_latency_us=1)
    assert (played.status, played.changed, qemu()) == (2, 0, before)
    assert latency("nested-guest")["reasons"] == [
        f"CPU 1: cyclictest measured {latency('nested-guest')['max_us']} us, over the limit of 1 us"
    ]


def test_a_no_change_tune_of_the_hypervisor_is_one_module_run():
    played = run("tune", "-vvv", "--limit", "nested", rt_domain_tasks=None)
    assert (played.status, played.changed, played.module_runs) == (0, 0, 1)


def test_a_confined_guest_starts_with_1g_pages_vhost_user_uefi_and_a_linked_image_elsewhere():
    """The image has a name and a place that libvirt's helper for AppArmor may not read, and another image beneath."""
    socket = "/run/switch/vnf2.sock"
    vms.sh(
        "nested",
        f"""virsh destroy vnf1; virsh undefine vnf1
        mkdir /data; qemu-img create -q -f qcow2 -F raw -b /dev/vdb /data/golden
        install -d -o libvirt-qemu /run/switch
        systemd-run --unit=switch sh -c 'sleep infinity | dpdk-testpmd --no-huge -m 128 --no-pci -l 0-1 \
            --vdev net_vhost0,iface={socket},client=1 -- --interactive --total-num-mbufs=2048'""",
    )
    entry = {"name": "vnf2", "cpus": 2, "memory": "1G", "hugepages": "1G", "uefi": True, "dedicated_cpus": False}
    entry |= {"image": "/data/golden", "linked": True, "nics": [{"vhost_user": socket}]}
    assert run("tune", "--limit", "nested", rt_domains=[entry], rt_allow_reboot=True).status == 0
    apparmor.assert_confined("nested", "vnf2")
    process = "/proc/$(cat /run/libvirt/qemu/vnf2.pid)"
    assert "KernelPageSize:  1048576 kB" in vms.sh("nested", f"grep -h KernelPageSize {process}/smaps | sort -u")
    opened = vms.sh("nested", f"readlink {process}/fd/*").split()
    assert {"/data/golden", "/dev/vdb", "/var/lib/libvirt/qemu/nvram/vnf2_VARS.fd"} <= set(opened)
    assert "VHOST_USER_GET_FEATURES" in vms.sh("nested", "journalctl --unit switch")


def test_qemu_takes_cpu_pm_and_keeps_the_memory_locked():
    """The guest stays paused: the lab's emulator has aborted while such a guest ran, so its halts are not counted."""
    vms.sh("nested", "virsh destroy vnf2")
    entry = {"name": "vnf2", "cpus": 2, "hugepages": "1G", "dedicated_cpus": False, "cpu_pm": True}
    assert run("tune", "--limit", "nested", rt_domains=[entry]).status == 0
    vms.sh("nested", "virsh start --paused vnf2")
    process = "/proc/$(cat /run/libvirt/qemu/vnf2.pid)"
    assert "--overcommit mem-lock=on,cpu-pm=on" in vms.sh("nested", f"tr '\\0' ' ' < {process}/cmdline")
    assert int(re.search(r"VmLck:\s+(\d+)", vms.sh("nested", f"cat {process}/status"))[1]) > 0


def test_we_have_caused_no_denial():
    assert apparmor.denials("nested") == set()

"""A guest whose only NIC is a virtual function, so every command in it proves that packets pass. They run in order."""

import json
import re
from pathlib import Path

from lab import apparmor, plays, vms
from lab.places import RUN

PORT = "$(dirname $(grep -l 52:54:00:00:04:01 /sys/class/net/*/address))"
CONSENT = {"rt_allow_reboot": True, "rt_allow_guest_restart": True}
FAR_PORT = "52:54:00:00:04:02"


def run(playbook, *arguments, **options):
    return plays.play(playbook, Path(__file__).parents[1] / "inventory", *arguments, **options)


def sh(script):
    return vms.sh("sriov", script)


def count():
    return int(sh(f"cat {PORT}/device/sriov_numvfs"))


def starts():
    return int(sh("grep -c 'starting up' /var/log/libvirt/qemu/du1.log"))


def assert_data_path():
    vms.wait_for_ssh("sriov-guest")
    (first, second) = json.loads(sh(f"ip -json link show $(basename {PORT})"))[0]["vfinfo_list"]
    assert (first["vlan_list"], first["trust"], first["spoofchk"]) == ([{"vlan": 100}], True, False)
    assert (second["trust"], second["spoofchk"]) == (False, True)
    assert " 0% packet loss" in sh("ping -c 3 -I far 192.0.2.2")
    where = "cat /proc/irq/$(awk '/vfio-msix.{}/ {{print $1 + 0}}' /proc/interrupts)/smp_affinity_list"
    vms.wait_for_ssh("sriov", f"[ $({where.format(0)}) = 2 ]", seconds=60)
    assert sh(where.format(1)) in ("0-1", "0", "1")


def test_one_site_gives_a_guest_a_vf_on_a_vlan_and_the_hosts_time():
    assert run("site", rt_allow_reboot=True).status == 0
    assert_data_path()
    apparmor.assert_enforcing("sriov")
    apparmor.assert_confined("sriov", "du1")
    report = json.loads((RUN / "rt-reports/sriov-guest/latency.json").read_text())
    print(f"the guest's clock is {report['clock_offset_us']} us off, under emulation")
    assert report["passed"] is True and abs(report["clock_offset_us"]) < 20_000
    assert "#* HOST" in vms.sh("sriov-guest", "chronyc sources")


def test_the_vfs_and_the_guest_come_back_after_a_plain_reboot_and_a_second_site_changes_nothing():
    sh("virsh shutdown du1")
    vms.wait_for_ssh("sriov", "sudo virsh domstate du1 | grep -q 'shut off'", seconds=180)
    vms.reboot("sriov")
    assert_data_path()
    played = run("site", **CONSENT)
    assert (played.status, played.changed, starts()) == (0, 0, 2)


def test_another_spelling_of_the_port_changes_nothing():
    before = (vms.boot_id("sriov"), starts())
    for pf in (sh(f"basename {PORT}"), sh(f"basename $(readlink {PORT}/device)")):
        played = run("tune", "--limit", "sriov", rt_sriov={"fronthaul": {"pf": pf, "vfs": 2}}, **CONSENT)
        assert (played.status, played.changed) == (0, 0)
    assert (vms.boot_id("sriov"), starts()) == before


def test_udev_marks_the_spare_vf_as_unmanaged_and_not_its_port():
    spare = sh(f"udevadm info --query=property {PORT}/device/virtfn1/net/*").split()
    assert {"NM_UNMANAGED=1", "QUIETCORE_POOL=1"} <= set(spare)
    assert "NM_UNMANAGED" not in sh(f"udevadm info --query=property {PORT}")


def test_marks_on_a_port_beneath_a_vlan_and_a_bridge():
    """A second VLAN of the far port joins a bridge, with a network namespace in the place of another guest."""
    link = {"name": FAR_PORT, "classes": [{"name": "control", "ports": ["udp/7"]}]}
    assert run("tune", "--limit", "sriov", "--tags", "rt_network", rt_network_interfaces=[link]).status == 0
    name = sh(f"basename $(dirname $(grep -l {FAR_PORT} /sys/class/net/eth*/address))")
    send = 'python3 -c \'import socket; [socket.socket(2, 2).sendto(b"", ("{}", 7)) for _ in range(5)]\''

    def sent_in_class(command):
        def packets():
            return int(re.search(r"prio 7c00:1 .*\n.* (\d+) pkt", sh(f"tc -stats class show dev {name}"))[1])

        before = packets()
        sh(f"{command}; sleep 2")
        return packets() - before

    sh(
        f"""ip link add link {name} name v7 type vlan id 7; ip link add br7 type bridge; ip netns add other
        ip link add near type veth peer name inside netns other
        for port in v7 near; do ip link set $port master br7 up; done
        ip address add 198.51.100.1/24 dev br7; ip link set br7 up
        ip -n other address add 198.51.100.2/24 dev inside; ip -n other link set inside up
        ip neighbour add 198.51.100.9 lladdr 02:00:00:00:00:09 dev br7
        ip -n other neighbour add 198.51.100.9 lladdr 02:00:00:00:00:09 dev inside"""
    )
    vms.wait_for_ssh("sriov", "sudo nft list table bridge quietcore | grep -q v7", seconds=60)
    for command in (
        send.format("192.0.2.2"),
        send.format("198.51.100.9"),
        f"ip netns exec other {send.format('198.51.100.9')}",
    ):
        assert sent_in_class(command) >= 5, command
    sh("ip link delete br7; ip link delete v7; ip netns delete other")


def test_a_real_driver_takes_our_rss_table_and_its_refusal_of_a_filter_is_a_conflict():
    link = {"name": FAR_PORT, "classes": [{"name": "control", "ports": ["udp/7"], "queue": 2, "receive_filter": True}]}
    played = run(
        "tune", "--limit", "sriov", "--tags", "rt_network", rt_network_interfaces=[link], rt_allow_disruption=True
    )
    assert played.status == 0 and f"conflict: {FAR_PORT} filter control" in played
    table = sh(f"ethtool -x $(basename $(dirname $(grep -l {FAR_PORT} /sys/class/net/eth*/address)))")
    assert set(" ".join(re.findall(r"(?m)^ +\d+:(.*)", table)).split()) == {"0", "1"}


def test_a_run_that_reboots_the_host_and_changes_the_domain_restarts_the_guest_once():
    sh("virsh emulatorpin du1 0 --config")
    before = (vms.boot_id("sriov"), starts())
    more = {"fronthaul": {"pf": "52:54:00:00:04:01", "vfs": 3}}
    assert run("tune", "--limit", "sriov", rt_sriov=more, **CONSENT).status == 0
    assert vms.boot_id("sriov") != before[0]
    assert (starts(), count()) == (before[1] + 1, 3)
    assert "0-1" in sh("virsh emulatorpin du1 --live")
    assert "enable" in sh("virsh dominfo du1 | grep Autostart")
    vms.wait_for_ssh("sriov-guest")
    assert "poweroff.target" in vms.sh("sriov-guest", "journalctl --boot=-1 --lines=40")


def test_revert_removes_the_vfs_only_once_no_guest_uses_them():
    only = ("revert", "--limit", "sriov")
    played = run(*only, rt_revert_confirm=True, rt_allow_disruption=True)
    assert (played.status, count()) == (0, 3)
    assert vms.sh("sriov-guest", "echo still here") == "still here"
    assert run(*only, rt_revert_confirm=True, rt_allow_disruption=True, rt_allow_guest_restart=True).status == 0
    assert (count(), sh("virsh domstate du1")) == (0, "running")


def test_a_reverted_hypervisor_boots_with_nothing_of_ours():
    sh("virsh destroy du1")
    assert run("revert", "--limit", "sriov", rt_revert_confirm=True, **CONSENT).status == 0
    assert "isolcpus" not in sh("cat /proc/cmdline")
    assert sh("find /etc /var/lib /usr/local/lib -name '*quietcore*'") == ""
    assert not any(word in sh("virsh dumpxml du1") for word in ("hostdev", "vcpupin", "hugepages"))


def test_we_have_caused_no_denial():
    assert apparmor.denials("sriov") == set()

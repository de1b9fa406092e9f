"""Qdiscs, workloads and round trips on a real kernel. The tests run in order; no figure speaks for hardware."""

import base64
import json
import re
import time
from pathlib import Path

from lab import plays, probes, vms
from lab.places import PROJECT, RUN

SCENARIO = Path(__file__).parents[1]
REPORTS = RUN / "rt-reports"
LOOP = {"name": "loop", "cpus": 3, "priority": 80}
SLOW_LINK = {"name": "eth1", "rate": "4Mbit", "backlog_ms": 2000}
CLASSES = [
    {"name": "control", "workload": "loop"},
    {"name": "by port", "ports": "udp/7"},
    {"name": "by dscp", "dscp": "af41"},
    {"name": "by service", "services": "loop"},
]
SHAPED = {
    "name": "52:54:00:00:01:01",
    "classes": [
        {"name": "video", "queue": 3, "cpus": 2, "cbs": "idleslope 20000 sendslope -980000 hicredit 30 locredit -1470"},
        {"name": "timed", "etf": {"delta": 300000}},
    ],
    "offloads": {"gro": False},
    "rps_cpus": "0-1",
}
GATED = {
    "name": "eth3",
    "classes": [{"name": "control"}],
    "taprio": "base-time 0 sched-entry S 01 100000000 sched-entry S 02 400000000",
}
WHOLE = {
    "rt_network_interfaces": [{**SLOW_LINK, "classes": CLASSES}, SHAPED, GATED],
    "rt_workload_services": [LOOP],
    "rt_workload_drivers_off": "virtio-rng",
}


def run(playbook, *arguments, **options):
    return plays.play(playbook, SCENARIO / "inventory", *arguments, **options)


def sh(script):
    return vms.sh("network", script)


def runs():
    return json.loads((REPORTS / "robot/latency.json").read_text())["runs"]


def loop_threads():
    """Each one's CPUs, class and priority."""
    script = """p=$(systemctl show -P MainPID loop); until [ $(ls /proc/$p/task | wc -l) = 2 ]; do sleep 1; done
        for t in $(ls /proc/$p/task); do echo $(taskset -cp $t | cut -d: -f2) $(chrt -p $t | cut -d: -f2); done"""
    return sh(script).splitlines()


def packets_by_band():
    return [
        int(count) for count in re.findall(r"class prio .*\n Sent \d+ bytes (\d+) pkt", sh("tc -s class show dev eth1"))
    ]


def test_a_cpuset_isolates_with_no_reboot_takes_a_workload_and_a_measurement_and_reverts():
    code = base64.b64encode((SCENARIO / "files/loop.py").read_bytes()).decode()
    sh(
        f"""echo {code} | base64 -d > /opt/loop.py
        printf '[Service]\\nExecStart=python3 /opt/loop.py\\n[Install]\\nWantedBy=multi-user.target\\n' \\
            > /etc/systemd/system/loop.service
        systemctl enable --now loop"""
    )
    boot, process = vms.boot_id("network"), sh("systemctl show -P MainPID loop")
    cpuset = {
        "rt_isolation": "cpuset",
        "rt_isolated_cpus": "2-3",
        "rt_kernel_install": False,
        "rt_workload_services": [LOOP],
    }
    played = run("tune", **cpuset, rt_allow_reboot=True)
    assert (played.status, "still runs as it was started" in played) == (0, True)
    assert sh("systemctl show -P MainPID loop") == process
    assert sh("cat /sys/fs/cgroup/quietcore.slice/cpuset.cpus.partition") == "isolated"
    assert sh("taskset -c 2 true 2>&1 || echo refused").endswith("refused")
    assert run("tune", **cpuset, rt_allow_disruption=True).status == 0
    assert loop_threads() == ["3 SCHED_FIFO 80"] * 2
    assert run("verify", **cpuset, rt_verify_cpus=2, rt_max_latency_us=5000000, rt_verify_interval_us=1000).status == 0
    assert [thread["cpu"] for thread in runs()[0]["threads"]] == [2]
    assert run("revert", rt_revert_confirm=True, rt_allow_disruption=True).status == 0
    sh("taskset -c 2 true; test ! -e /sys/fs/cgroup/quietcore.slice")
    assert (loop_threads(), vms.boot_id("network")) == (["0-3 SCHED_OTHER 0"] * 2, boot)
    sh("systemctl stop loop; systemctl disable loop")


def test_the_example_ends_with_four_configurations_under_four_loads():
    example = PROJECT / "inventories/network"
    for old in REPORTS.glob("robot/runs/*/latency.json"):
        old.unlink()
    played = plays.play(
        example / "compare.yml",
        SCENARIO / "inventory",
        "-i",
        str(example / "hosts.yml"),
        rt_allow_reboot=True,
        rt_verify_duration=2,
    )
    assert played.status == 0
    table = (REPORTS / "report.html").read_text().partition("figures comparison")[2].partition("</table>")[0]
    assert re.findall(r"<tr><th>([^<]+)<td", table) == ["ordinary kernel", "RT kernel", "RT, pinned", "RT, isolated"]
    assert table.count(" lost, ") == 16
    (REPORTS / "report.html").replace(REPORTS / "comparison.html")


def test_classes_lift_marked_packets_over_a_flood_and_decide_the_gate():
    flooded = {
        "rt_verify_tools": "round-trip",
        "rt_verify_scenarios": "transmit",
        "rt_verify_duration": 8,
        "rt_verify_round_trip": {"limits": {"median_us": 50000}},
    }
    plain = {"rt_network_interfaces": [SLOW_LINK], **flooded}
    played = run("site", **plain)
    assert (played.status, "round trip: the median is" in played) == (2, True)
    queued = runs()[0]["median_us"]
    assert (
        run(
            "site", **{**plain, "rt_network_interfaces": [{**SLOW_LINK, "classes": [{"name": "control", "cpus": 3}]}]}
        ).status
        == 0
    )
    (lifted,) = runs()
    print(
        f"median round trip: {queued} us without classes, {lifted['median_us']} us with them; bands {packets_by_band()}"
    )
    assert queued >= 5 * lifted["median_us"]
    control, rest = packets_by_band()
    assert control >= lifted["threads"][0]["samples"] and rest > 1000
    assert vms.sh("network-peer", "pgrep -l 'iperf3|sockperf' || ls /var/lib/quietcore 2>/dev/null || true") == ""


def test_traffic_is_a_load_for_cyclictest():
    received = "cat /sys/class/net/eth1/statistics/rx_packets"
    before = int(sh(received))
    assert run("verify", rt_verify_gate=False, rt_verify_scenarios="receive", rt_verify_interval_us=1000).status == 0
    assert int(sh(received)) - before > 1000


def assert_whole():
    shown = " ".join(sh("tc qdisc show").split())
    for wanted in (
        r"tbf \w+: dev eth1 root refcnt \d+ rate 4Mbit",
        r"prio \w+: dev eth1 parent \S+ bands 5 priomap 4 4 4 2 4 1 0 4 3 ",
        r"mqprio \w+: dev eth2 root tc 3 map 1 1 1 1 1 0 2 1 .*?queues:\(0:0\) \(1:2\) \(3:3\)",
        r"cbs \w+: dev eth2 parent \w+:4 hicredit 30 locredit -1470 sendslope -980000 idleslope 20000",
        r"etf \w+: dev eth2 parent \w+:1 clockid TAI delta 300000",
        r"taprio \w+: dev eth3 root .*gatemask 0x1 interval 100000000 .*gatemask 0x2 interval 400000000",
    ):
        assert re.search(wanted, shown), (wanted, shown)
    assert "generic-receive-offload: off" in sh("ethtool -k eth2")
    assert set(probes.values("network", "/sys/class/net/eth2/queues/rx-*/rps_cpus").values()) == {"3"}
    irq = sh("awk '/eth2-rxtx-3/ {print $1 + 0}' /proc/interrupts")
    assert sh(f"cat /proc/irq/{irq}/smp_affinity_list; ps -o rtprio= -p $(pgrep ^irq/{irq}-)").split() == ["2", "85"]
    assert "virtio_rng" not in sh("cat /proc/modules")
    before = packets_by_band()
    sh(
        """python3 -c 'import socket, time
s = socket.socket(2, 2)
for n in range(7): s.sendto(b"", ("192.0.2.2", 7))
s.setsockopt(0, socket.IP_TOS, 34 << 2)
for n in range(11): s.sendto(b"", ("192.0.2.2", 9))
time.sleep(2)'"""
    )
    _control, by_port, by_dscp, by_service, _rest = (new - old for new, old in zip(packets_by_band(), before))
    assert (by_port, by_dscp, by_service > 3) == (7, 11, True)


def test_all_six_qdiscs_and_the_marks_install_and_read_back_unchanged():
    sh("nft add table inet theirs; tc qdisc add dev lo root handle 1: pfifo; systemctl enable --now loop")
    assert run("tune", **WHOLE, rt_allow_disruption=True).status == 0
    assert_whole()
    again = run("tune", "-vvv", **WHOLE)
    assert (again.status, again.changed, again.module_runs) == (0, 0, 1)
    assert "pfifo 1:" in sh("nft list table inet theirs; tc qdisc show dev lo")


def wait_for_events():
    time.sleep(5)
    sh("while systemctl is-active quietcore-devices.service | grep -q activating; do sleep 2; done")


def test_they_survive_a_reboot_a_rebound_driver_and_a_restarted_service():
    vms.reboot("network")
    wait_for_events()
    assert_whole()
    sh(
        "d=$(basename $(readlink /sys/class/net/eth2/device)); cd /sys/bus/pci/drivers/vmxnet3; echo $d > "
        "unbind; echo $d > bind"
    )
    sh("systemctl restart loop")
    wait_for_events()
    wait_for_events()
    assert loop_threads() == ["3 SCHED_FIFO 80"] * 2
    assert_whole()
    assert run("audit", **WHOLE).status == 0


def test_audit_names_a_thread_that_left_its_cpu_a_stranger_and_a_changed_qdisc():
    sh("touch /run/escape; systemd-run -q -u stranger -p CPUAffinity=3 sleep 900")
    sh("tc qdisc change dev eth1 root handle 7c00: tbf rate 5Mbit burst 3036 latency 2s")
    played = run("audit", **WHOLE)
    assert played.status == 2
    assert re.search(r"workload loop.service: thread wanderer \(\d+\) may run on CPU 0", played.output)
    left = r"real-time wanderer \(thread \d+\) is left on housekeeping CPU 0"
    assert re.search(rf"strangers on isolated CPUs: {left}, sleep \(thread \d+\) on CPU 3\b(?!,)", played.output)
    assert "drift: eth1 qdisc" in played
    sh("rm /run/escape; systemctl stop stranger; systemctl restart loop")


def test_the_drivers_of_the_root_disk_and_of_ssh_are_refused():
    for driver, user in (("virtio_blk", "the disk of /"), ("virtio_net", "over eth0")):
        played = run("tune", **{**WHOLE, "rt_workload_drivers_off": driver})
        assert (played.status, user in played) == (2, True)


def test_a_change_that_cuts_ssh_is_undone():
    choked = [*WHOLE["rt_network_interfaces"], {"name": "eth0", "rate": "8bit"}]
    played = run("tune", **{**WHOLE, "rt_network_interfaces": choked}, rt_network_undo_timeout=30)
    assert played.status != 0
    assert re.search("was undone|undoes itself", played.output)
    vms.wait_for_ssh("network")
    assert "tbf" not in sh("tc qdisc show dev eth0")
    assert "eth0" not in sh("cat /etc/quietcore/network.json")
    assert_whole()


def test_revert_takes_it_all_away():
    assert (
        run("revert", "--tags", "rt_network,rt_workload", rt_revert_confirm=True, rt_allow_disruption=True).status == 0
    )
    assert set(re.findall(r"qdisc \w+ (\w+):", sh("tc qdisc show"))) == {"0"}
    assert "quietcore" not in sh("nft list ruleset; ls /etc/modprobe.d /etc/systemd/system/loop.service.d 2>&1 || true")
    assert "generic-receive-offload: on" in sh("ethtool -k eth2")
    assert "virtio_rng" in sh("cat /proc/modules")

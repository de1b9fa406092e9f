"""One node with the real kubelet, containerd and static pods, from untuned to reverted. The tests run in order."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest
from lab import node, plays, probes, vms
from lab.places import RUN, say

NAME = "kubernetes"
INVENTORY = Path(__file__).parents[1] / "inventory"
REPORTS = RUN / f"rt-reports/{NAME}"
DROP_IN = "/etc/kubernetes/kubelet.conf.d/90-quietcore.conf"
BAD = {"imageGCHighThresholdPercent": 200}
EVERY_CPU = set(range(5))
# Each pod runs the commands that a test writes into its pipe.
LISTEN = (
    "trap exit TERM; cd /lab; [ -p $0.in ] || mkfifo $0.in; "
    'while :; do read -r line < $0.in || continue; sh -c "$line" > $0.part 2>&1; mv $0.part $0.out; done'
)
SPIN = "sh -c 'while :; do :; done'"
PODS = {"rt": {"limits": {"cpu": 2, "memory": "64Mi"}}, "other": {"requests": {"memory": "16Mi"}}}
found = {}


def sh(script):
    return vms.sh(NAME, script)


def play(playbook, *arguments, **variables):
    return plays.play(playbook, INVENTORY, *arguments, **variables)


def manifest(name):
    container = {
        **{"name": name, "image": node.IMAGE, "imagePullPolicy": "Never", "command": ["sh", "-c", LISTEN, name]},
        **{"resources": PODS[name], "volumeMounts": [{"name": "lab", "mountPath": "/lab"}]},
    }
    volumes = [{"name": "lab", "hostPath": {"path": "/run/lab", "type": "DirectoryOrCreate"}}]
    spec = {"hostNetwork": True, "terminationGracePeriodSeconds": 1, "containers": [container], "volumes": volumes}
    return json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})


def until(condition, seconds=400):
    sh(f"timeout {seconds} sh -c {shlex.quote(f'until {condition}; do sleep 2; done')}")


def in_pod(name, command):
    """Return the output of a command that the pod's own shell has run."""
    until(f"test -p /run/lab/{name}.in")
    write = f"printf '%s\\n' {shlex.quote(command)} > /run/lab/{name}.in"
    sh(f"rm -f /run/lab/{name}.out; timeout 400 sh -c {shlex.quote(write)}")
    until(f"test -e /run/lab/{name}.out")
    return sh(f"cat /run/lab/{name}.out")


def stop_loops():
    """End the endless loops that a test has started in the pods. A time limit could end them before it has looked."""
    loops = "'^sh -c .*while :; do (:|ls .*); done$'"
    sh(f"pkill -f {loops}")
    until(f"! pgrep -f {loops}")


def cpus_in(status):
    return probes.cpus(re.search(r"Cpus_allowed_list:\s*(\S+)", status)[1])


def cpus_of(pod):
    return cpus_in(in_pod(pod, "cat /proc/self/status"))


def kubelet_start():
    return sh("systemctl show --value -p InvocationID kubelet")


def drains():
    return sh("touch /var/log/drains; cat /var/log/drains; : > /var/log/drains").split()


def policy():
    return json.loads(sh("cat /var/lib/kubelet/cpu_manager_state"))["policyName"]


def kubelet_files():
    return sh("find /etc/kubernetes /etc/systemd/system /run/quietcore-kubelet 2>/dev/null | sort")


def assert_pods_are_placed(isolated):
    """Return the Guaranteed pod's CPUs. The kubelet takes them from the other pod within its period of 10 s."""
    own = cpus_of("rt")
    assert len(own) == 2
    assert own <= isolated
    assert any(cpus_of("other") == EVERY_CPU - own or sh("sleep 5") for _try in range(8))
    return own


def interruptions(cpu):
    """Count, over 10 s, the interrupts on a polling pod's CPU and its pre-emptions, while the other pod is busy."""
    in_pod("other", "sh -c 'while :; do ls / > /dev/null; usleep 20000; done' > /dev/null &")
    poller = f"""taskset -c {cpu} sh -c 'printf poller > /proc/self/comm; while :; do :; done'"""
    in_pod("rt", f"{poller} > /dev/null &")
    count = f"""awk 'NR > 1 && NF > 6 {{sum += ${cpu + 2}}} END {{print sum}}' /proc/interrupts
        awk '/^nonvoluntary/ {{print $2}}' /proc/$poller/status"""
    counts = sh(f"sleep 2; poller=$(pgrep -x poller); {count}; sleep 10; {count}").split()
    stop_loops()
    return {"interrupts": int(counts[2]) - int(counts[0]), "pre-emptions": int(counts[3]) - int(counts[1])}


def findings(*arguments):
    assert play("assess", *arguments).status == 0
    report = json.loads((REPORTS / "assessment.json").read_text())
    say("\n".join(f"{one['severity']}: {one['what']} [{one['id']}]" for one in report["findings"]))
    return {one["id"] for one in report["findings"]}


def test_untuned_pods_share_every_cpu():
    until("ctr version > /dev/null")
    sh("ctr --namespace k8s.io images import /srv/lab-image.tar")
    for name in PODS:
        sh(f"echo {shlex.quote(manifest(name))} > /etc/kubernetes/manifests/{name}.json")
    assert cpus_of("rt") == cpus_of("other") == EVERY_CPU
    found.update(untuned=interruptions(2), files=kubelet_files(), command=sh("ps -o args= -C kubelet"))


def test_site_gives_the_guaranteed_pod_isolated_cpus():
    played = play("site", rt_allow_reboot=True)
    assert played.status == 0
    assert drains() == ["drain", "undrain"]
    assert "isolcpus=managed_irq,2-4 nohz_full=2-4" in sh("cat /proc/cmdline")
    found["own"] = assert_pods_are_placed({2, 3, 4})
    assert sh("cat /proc/sys/kernel/timer_migration; ls /proc/pressure/cpu").split()[0] == "1"
    assert json.loads(sh("cat /var/lib/kubelet/memory_manager_state"))["policyName"] == "Static"


def test_the_load_balancer_spreads_its_threads_over_them():
    in_pod("rt", f"for one in 1 2; do {SPIN} > /dev/null & done")
    looks = sh(
        "for look in 1 2 3 4 5; do sleep 1; ps -e -o psr=,stat=,args= | grep -E '^ *[0-9]+ R.*do :; done$'; done"
    )
    assert {int(line.split()[0]) for line in looks.splitlines()} == found["own"]
    stop_loops()


def test_no_service_or_other_pod_may_use_them():
    listing = """for task in /proc/[0-9]*/task/*; do
        [ -e $task/exe ] && echo $(cat $task/comm) $(sed -n 's/^Cpus_allowed_list://p' $task/status); done || true"""
    threads = [line.rsplit(None, 1) for line in sh(listing).splitlines() if " " in line]
    assert {"systemd", "containerd", "kubelet", "sshd"} <= {name for name, _cpus in threads}
    beside = [(name, probes.cpus(cpus)) for name, cpus in threads if probes.cpus(cpus) & found["own"]]
    assert [one for one in beside if one[0] != "pause"] == [("sh", found["own"])]


def test_it_is_interrupted_far_less_than_on_the_untuned_node():
    tuned = interruptions(min(found["own"]))
    say(f"in 10 s, a polling pod has: untuned {found['untuned']}, tuned {tuned}")
    assert tuned["interrupts"] * 10 < found["untuned"]["interrupts"]


def test_a_second_site_changes_nothing_and_measures_the_free_cpu():
    start = kubelet_start()
    played = play("site", rt_allow_reboot=True)
    assert (played.status, played.changed, kubelet_start(), drains()) == (0, 0, start, [])
    report = json.loads((REPORTS / "latency.json").read_text())
    assert {one["cpu"] for run in report["runs"] for one in run["threads"]} == {2, 3, 4} - found["own"]
    assert "the pod default/rt-lab" in (RUN / "rt-reports/report.html").read_text()
    again = play("tune", "-vvv", rt_allow_disruption=True)
    assert (again.status, again.changed, again.module_runs) == (0, 0, 1)


def test_audit_and_assess_see_no_stranger():
    assert play("audit").status == 0
    assert "thread " not in (REPORTS / "audit.json").read_text().partition("strangers on isolated")[2][:300]
    both = findings() | findings("--become")
    assert not [name for name in both if re.search("kubelet|pods|threads|nohz|isolat|timer", name)]


def test_verify_names_the_pod_that_causes_a_spike():
    (free,) = {2, 3, 4} - found["own"]
    burst = f"timeout 1 taskset -c {free} {SPIN}"
    loop = f"printf bursts > /proc/self/comm; while [ ! -e stop ]; do sleep 2; [ -e go ] && {burst}; done"
    in_pod("other", f"taskset -c 0 sh -c {shlex.quote(loop)} > /dev/null &")
    # The pod's busybox has no chrt.
    sh("sleep 1; chrt --fifo --pid 99 $(pgrep -ox bursts)")
    # verify would refuse a CPU on which a burst is under way.
    sh("systemd-run sh -c 'until pgrep -x cyclictest; do sleep 1; done; touch /run/lab/go'")
    played = play("verify", rt_max_latency_us=300_000, rt_verify_duration="10s")
    sh("touch /run/lab/stop")
    assert played.status
    assert "pod default/other-lab" in played


def test_a_key_that_the_kubelet_would_ignore_is_refused():
    played = play("tune", rt_kubelet_config={"maxPodz": 50})
    assert "this kubelet has no key maxPodz" in played
    assert "maxPodz" not in sh(f"cat {DROP_IN}")


def test_a_bad_configuration_is_rolled_back():
    before = sh(f"cat {DROP_IN}")
    played = play("tune", rt_kubelet_config=BAD, rt_allow_disruption=True)
    assert played.status
    assert "must be between 0 and 100" in played
    assert "It has its previous configuration, and runs" in played
    assert (sh(f"cat {DROP_IN}"), sh("systemctl is-active kubelet"), drains()) == (before, "active", ["drain"])
    assert cpus_of("rt") == found["own"]


def test_a_good_one_restarts_the_kubelet_without_a_reboot_and_leaves_the_pods_their_cpus():
    start, boot = kubelet_start(), vms.boot_id(NAME)
    assert play("tune", rt_kubelet_config={"maxPods": 50}, rt_allow_disruption=True).status == 0
    assert (kubelet_start() != start, vms.boot_id(NAME), drains()) == (True, boot, ["drain", "undrain"])
    assert cpus_of("rt") == found["own"]


def test_a_bad_one_is_also_rolled_back_when_no_play_watches():
    before, start = sh(f"cat {DROP_IN}"), kubelet_start()
    assert "the kubelet has to restart" in play("tune", rt_kubelet_config=BAD)
    assert kubelet_start() == start
    sh("systemctl restart kubelet")
    until("systemctl is-failed --quiet quietcore-kubelet")
    assert (sh(f"cat {DROP_IN}"), sh("systemctl is-active kubelet")) == (before, "active")
    assert "must be between 0 and 100" in play("audit", rt_kubelet_config=BAD)


def test_the_isolated_cpus_change_with_a_reboot():
    assert play("tune", rt_isolated_cpus="3-4", rt_allow_reboot=True).status == 0
    assert drains() == ["drain", "undrain"]
    assert_pods_are_placed({3, 4})


def test_they_change_with_a_reboot_by_hand():
    assert play("tune", rt_isolated_cpus="1-3").status == 0
    vms.reboot(NAME)
    assert_pods_are_placed({1, 2, 3})
    until("test ! -e /var/lib/quietcore/kubelet.previous -a ! -e /var/lib/quietcore/boot.trial")
    assert play("audit", rt_isolated_cpus="1-3").status == 0


def test_the_kubelet_starts_after_the_online_cpus_have_changed():
    (free,) = {1, 2, 3} - cpus_of("rt")
    for online in (0, 1):
        sh(f"echo {online} > /sys/devices/system/cpu/cpu{free}/online; systemctl restart kubelet")
        start = kubelet_start()
        until("test -e /var/lib/kubelet/memory_manager_state")
        sh("sleep 12")
        assert (kubelet_start(), policy()) == (start, "static")


def test_it_runs_without_our_drop_in_once_a_reserved_cpu_is_offline():
    sh("echo 0 > /sys/devices/system/cpu/cpu4/online; systemctl restart kubelet")
    until("systemctl is-failed --quiet quietcore-kubelet")
    assert "not a subset of online-cpus" in sh("cat /run/quietcore/kubelet-failure")
    assert (sh("systemctl is-active kubelet"), policy()) == ("active", "none")
    sh("echo 1 > /sys/devices/system/cpu/cpu4/online")
    assert play("tune", "--tags", "rt_kubelet", rt_isolated_cpus="1-3", rt_allow_disruption=True).status == 0
    assert (drains(), policy()) == (["drain", "undrain"], "static")


def test_after_revert_it_runs_as_it_was_found():
    assert play("revert", rt_revert_confirm=True, rt_allow_reboot=True).status == 0
    assert drains() == ["drain", "undrain"]
    assert (kubelet_files(), sh("ps -o args= -C kubelet"), policy()) == (found["files"], found["command"], "none")
    assert cpus_of("rt") == cpus_of("other") == EVERY_CPU
    sh("test ! -e /var/lib/quietcore")


@pytest.mark.skipif(os.environ.get("DEBIAN") != "13", reason="only from Linux 6.2 do containers inherit an affinity")
def test_docker_and_podman_give_a_container_all_its_cpus():
    def cpus_under(program):
        run = f"{program} run --rm --network=none --cpuset-cpus=1-3 {node.IMAGE} cat /proc/self/status"
        return cpus_in(sh(run))

    sh("systemctl disable --now kubelet")
    assert play("tune", rt_allow_reboot=True).status == 0
    assert sh("cat /sys/devices/system/cpu/isolated") == "2-4"
    sh("systemctl start docker; for program in docker podman; do $program load < /srv/lab-image.tar; done")
    assert cpus_under("docker") == cpus_under("podman") == {1, 2, 3}
    assert cpus_in(sh("cat /proc/$(pgrep -x dockerd)/status")) == {0, 1}
    # Without our files, both are left with the one housekeeping CPU among those.
    sh("rm /etc/systemd/system/*.d/00-quietcore-cpus.conf /usr/share/containers/oci/hooks.d/quietcore-cpus.json")
    sh("systemctl daemon-reload; systemctl restart containerd docker")
    assert cpus_under("docker") == cpus_under("podman") == {1}

"""A node's kubelet: its drop-in, its restarts, and that it always comes back."""

import errno
import gzip
import json
import shutil
from pathlib import Path

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._engine.services.kubelet import prove
from ansible_collections.quietcore.linux.plugins.module_utils._errors import RtError
from ansible_collections.quietcore.linux.plugins.module_utils._machine.fixture import FixtureHost
from fake import kubelet

pytestmark = pytest.mark.parametrize("machine", [{"realtime": True}], indirect=True)
CONFIG = "var/lib/kubelet/config.yaml"
FLAGS = "var/lib/kubelet/kubeadm-flags.env"
DROP_IN = "etc/kubernetes/kubelet.conf.d/90-quietcore.conf"
BAD = {"imageGCHighThresholdPercent": 200}
STRICT = {"cpuManagerPolicyOptions": {"strict-cpu-reservation": True}}


@pytest.fixture
def node(rt, machine):
    kubelet.install(machine)
    return rt


@pytest.fixture
def tuned(node):
    ran = site(node, rt_allow_reboot=True)
    assert not ran.error
    return node


def site(rt, **variables):
    shutil.rmtree(rt.folder / "scratch", ignore_errors=True)
    return rt.walk("rt_host", "tune", **variables)


def starts(machine):
    return machine.state["kubelet"]["starts"]


def runs_with(machine):
    assert machine.state["kubelet"]["error"] == ""
    state = json.loads(machine["var/lib/kubelet/cpu_manager_state"])
    return state["policyName"], state["madeFor"] and state["madeFor"][1]


def test_one_cpu_list_gives_the_kernel_line_and_the_drop_in(tuned, machine):
    assert "isolcpus=managed_irq,5-7 nohz_full=5-7" in machine["proc/cmdline"]
    assert "psi=0" not in machine["proc/cmdline"]
    assert machine["proc/sys/kernel/timer_migration"] == "1"
    assert machine["sys/fs/cgroup/system.slice/cpuset.cpus"] == "0-4"
    config = kubelet.configuration(machine)
    assert runs_with(machine) == ("static", "0-4")
    assert (config["topologyManagerPolicy"], config["memoryManagerPolicy"]) == ("single-numa-node", "Static")
    assert config["reservedMemory"] == [{"numaNode": 0, "limits": {"memory": "104857600"}}]
    assert not tuned.step("audit").error


@pytest.mark.parametrize(
    ("minor", "is_asked", "is_set", "warns"),
    [(36, False, False, False), (36, True, True, True), (37, False, True, False), (37, True, True, False)],
)
def test_whole_cores_are_a_default_only_where_a_restart_then_kills_no_pod(rt, machine, minor, is_asked, is_set, warns):
    kubelet.install(machine, minor=minor)
    ran = rt.tune(rt_kubelet_config={"cpuManagerPolicyOptions": {"full-pcpus-only": True}} if is_asked else {})
    options = kubelet.configuration(machine).get("cpuManagerPolicyOptions")
    assert (options, "can kill running pods" in ran.text) == ({"full-pcpus-only": "true"} if is_set else None, warns)


def test_a_second_tune_is_one_request_and_no_restart(tuned, machine):
    before = starts(machine)
    ran = tuned.tune(rt_allow_disruption=True, rt_allow_reboot=True)
    assert (ran.changed, ran.requests, starts(machine), "reboot" in ran.result) == (False, ["survey"], before, False)


def test_one_call_of_systemctl_shows_the_kubelet_with_our_units(tuned, machine):
    before = len(machine.calls("systemctl"))
    assert not tuned.tune().error
    (call,) = machine.calls("systemctl")[before:]
    assert {"show", "kubelet.service"} < set(call.split())


def test_a_host_that_was_tuned_with_domain_changes_over_at_its_next_reboot(rt, machine):
    rt.settle()
    kubelet.install(machine)
    assert rt.step("audit").error
    assert rt.tune().outcome["result"]["reboot_pending"]
    assert not site(rt, rt_allow_reboot=True).error
    assert "domain" not in machine["proc/cmdline"]
    assert runs_with(machine) == ("static", "0-4")


def test_a_restart_needs_consent(tuned, machine):
    before = starts(machine)
    assert "the kubelet has to restart" in site(tuned, rt_kubelet_config={"maxPods": 9}).text
    assert starts(machine) == before
    assert tuned.step("audit", rt_kubelet_config={"maxPods": 9}).error


@pytest.mark.parametrize("consent", ["rt_allow_disruption", "rt_allow_reboot"])
@pytest.mark.parametrize("role", [("rt_host", "tune"), ("rt_kubelet", "main")])
def test_with_consent_it_restarts_without_a_reboot_and_pods_keep_their_cpus(tuned, machine, consent, role):
    kubelet.run_pod(machine, "rt", 6_000_000, "5-6", exclusive="0-4,7")
    before, boot, state = (
        starts(machine),
        machine["proc/sys/kernel/random/boot_id"],
        machine[f"{kubelet.STATE}/cpu_manager_state"],
    )
    assert not tuned.walk(*role, rt_kubelet_config={"maxPods": 9}, **{consent: True}).error
    assert (starts(machine), machine["proc/sys/kernel/random/boot_id"]) == (before + 1, boot)
    assert machine[f"{kubelet.STATE}/cpu_manager_state"] == state
    assert not tuned.step("audit", rt_kubelet_config={"maxPods": 9}).error


def test_consent_to_disrupt_drains_the_node_and_never_reboots_it(node, machine, tmp_path):
    (hook := tmp_path / "drain.yml").write_text("[]")
    variables = {"rt_allow_disruption": True, "rt_reboot_drain_tasks": str(hook)}
    assert node.tune(**variables).outcome["result"]["reboot_pending"]
    node.step("queue", **variables)
    turn = node.step("take_turn", **variables).result
    assert (turn["reboot"], turn["restart_kubelet"], turn["drain"]) == (False, True, str(hook))


@pytest.mark.parametrize("consent", ["rt_allow_disruption", "rt_allow_reboot"])
@pytest.mark.parametrize("was_tuned", [False, True])
def test_a_kubelet_that_does_not_come_up_gets_its_previous_configuration(node, machine, consent, was_tuned):
    if was_tuned:
        site(node, rt_allow_reboot=True)
    error = site(node, rt_kubelet_config=BAD, **{consent: True}).error
    assert "must be between 0 and 100. It has its previous configuration, and runs" in error
    assert "hush" not in error
    assert runs_with(machine) == (("static", "0-4") if was_tuned else ("none", None))
    assert not site(node, **{consent: True}).error
    assert runs_with(machine) == ("static", "0-4")


def test_an_earlier_failure_does_not_fail_the_next_restart(tuned, machine):
    assert site(tuned, rt_kubelet_config=BAD, rt_allow_disruption=True).error
    pages = [{"size": "2M", "count": 4, "node": 0}]
    before = starts(machine)
    assert not site(tuned, rt_memory_hugepages=pages, rt_allow_disruption=True).error
    assert starts(machine) == before + 1


def test_a_bad_configuration_is_also_taken_back_after_a_reboot_by_hand(tuned, machine):
    tuned.tune(rt_kubelet_config={"maxPods": 9})
    tuned.tune(rt_kubelet_config=BAD)
    tuned.reboot()
    with pytest.raises(RtError, match="previous configuration, and runs"):
        watch(machine)
    assert "maxPods" not in machine[DROP_IN]
    assert "between 0 and 100" in tuned.step("audit", rt_kubelet_config=BAD).text


@pytest.mark.parametrize("how", ["reboot", "restart"])
@pytest.mark.parametrize("change", ["isolated", "online", "huge pages", "reserves"])
def test_any_later_start_works_after_a_change(tuned, machine, how, change):
    if change == "isolated":
        tuned.tune(rt_isolated_cpus="4-7")
    elif change == "online":
        machine["sys/devices/system/cpu/online"] = "0-6"
    elif change == "huge pages":
        tuned.tune(rt_memory_hugepages=[{"size": "2M", "count": 4, "node": 0}])
    else:
        machine[CONFIG] += "\nkubeReserved: {memory: 1Gi}\nevictionHard: {memory.available: 1Gi}"
    tuned.reboot() if how == "reboot" else kubelet.start(machine)
    assert runs_with(machine) == ("static", "0-3" if change == "isolated" else "0-4")


def watch(machine):
    prove(FixtureHost(str(machine.root)))


def test_without_a_reserved_cpu_the_kubelet_runs_without_the_drop_in(tuned, machine):
    machine["sys/devices/system/cpu/online"] = "0-3"
    kubelet.start(machine)
    with pytest.raises(RtError, match=r"not a subset of online-cpus.* It runs without our drop-in"):
        watch(machine)
    assert runs_with(machine) == ("none", None)


def test_a_fault_that_is_not_ours_leaves_the_planned_configuration(tuned, machine):
    tuned.tune(rt_isolated_cpus="4-7")
    machine.update(kubelet={**machine.state["kubelet"], "has_joined": False})
    tuned.reboot()
    with pytest.raises(RtError, match="does not with its previous configuration either"):
        watch(machine)
    machine.update(kubelet={**machine.state["kubelet"], "has_joined": True})
    kubelet.start(machine)
    assert runs_with(machine) == ("static", "0-3")


def test_a_kubelet_that_runs_with_another_policy_fails_the_audit_and_is_restarted(tuned, machine):
    machine["var/lib/kubelet/cpu_manager_state"] = '{"policyName": "none", "defaultCpuSet": "", "madeFor": null}'
    assert tuned.step("audit").error
    assert not site(tuned, rt_allow_disruption=True).error
    assert runs_with(machine) == ("static", "0-4")


def test_the_folder_that_we_added_comes_back_after_a_reset(tuned, machine):
    del machine["etc/kubernetes"]
    kubelet.start(machine)
    assert runs_with(machine) == ("none", None)


def test_a_revert_before_the_kubelets_next_start_needs_no_restart(node, machine):
    before = starts(machine), machine.snapshot("proc", "sys", "boot")
    node.tune()
    node.walk("rt_host", "revert", rt_revert_confirm=True)
    assert (starts(machine), machine.snapshot("proc", "sys", "boot")) == before


def test_the_kubelets_merged_default_for_evictions_stays(node, machine):
    machine[CONFIG] += "\nmergeDefaultEvictionSettings: true\nevictionHard: {nodefs.available: 5%}"
    node.tune()
    assert 'evictionHard: {"memory.available": "100Mi"}' in machine[DROP_IN]


def test_the_stand_in_does_not_start_without_the_guard(tuned, machine):
    tuned.tune(rt_isolated_cpus="4-7")
    del machine["etc/systemd/system/kubelet.service.d/quietcore-guard.conf"]
    kubelet.start(machine)
    assert "could not restore state" in machine.state["kubelet"]["error"]


@pytest.mark.parametrize("roles", [(), ("power",)])
def test_a_kubelet_with_its_own_static_policy_starts_with_smt_off(node, machine, roles):
    machine[CONFIG] += "\ncpuManagerPolicy: static\nreservedSystemCPUs: '0'"
    del machine["var/lib/kubelet/cpu_manager_state"]
    kubelet.start(machine)
    node.tune(*roles, rt_isolated_cpus="none", rt_power_smt=False)
    machine["sys/devices/system/cpu/online"] = "0-3"
    kubelet.start(machine)
    assert runs_with(machine) == ("static", "0")


def test_a_failed_trial_boot_gives_the_kubelet_its_old_cpus(node, machine):
    machine.use_loader("grub")
    site(node, rt_allow_reboot=True)
    node.tune(rt_isolated_cpus="4-7")
    node.reboot()
    assert runs_with(machine) == ("static", "0-3")
    node.reboot()
    assert "managed_irq,5-7" in machine["proc/cmdline"]
    assert runs_with(machine) == ("static", "0-4")


def test_after_revert_it_runs_as_it_was_found(node, machine):
    before = machine.snapshot("proc", "sys", "boot")
    site(node, rt_allow_reboot=True)
    node.revert()
    assert machine.snapshot("proc", "sys", "boot") == before
    assert runs_with(machine) == ("none", None)


def test_a_revert_without_consent_leaves_the_guard_until_the_kubelet_has_started(tuned, machine):
    before = starts(machine)
    assert "the kubelet has to restart" in tuned.walk("rt_host", "revert", rt_revert_confirm=True).text
    assert starts(machine) == before
    tuned.reboot()
    assert runs_with(machine) == ("none", None)
    tuned.revert()
    assert "etc/systemd/system/kubelet.service.d" not in machine


def test_a_revert_that_stops_the_kubelet_is_taken_back(tuned, machine):
    site(tuned, rt_kubelet_config={"imageGCHighThresholdPercent": 90}, rt_allow_disruption=True)
    machine[CONFIG] += "\nimageGCHighThresholdPercent: 200"
    ran = tuned.walk("rt_host", "revert", rt_revert_confirm=True, rt_allow_reboot=True)
    assert "previous configuration, and runs" in ran.error
    assert runs_with(machine) == ("static", "0-4")


def test_a_node_that_has_not_joined_gets_its_files_and_is_pending(rt, machine):
    kubelet.install(machine, has_joined=False)
    assert not site(rt, rt_allow_reboot=True).error
    assert rt.tune().state("kubelet") == "pending"
    machine.update(kubelet={**machine.state["kubelet"], "has_joined": True})
    kubelet.start(machine)
    assert runs_with(machine) == ("static", "0-4")
    assert not rt.step("audit").error


def test_without_a_kubelet_its_settings_are_planned_and_pending(rt, machine):
    ran = rt.settle(rt_isolation="kubernetes")
    assert "no kubelet runs. Install it" in ran.text
    assert DROP_IN not in machine
    offline = rt.step("plan", rt_sysroot=rt.capture())
    assert [row["state"] for row in offline.outcome["rows"] if row["kind"] == "kubelet"] == ["pending"]
    assert any('reservedSystemCPUs: "0-4"' in diff["after"] for diff in offline.result["diff"])


@pytest.mark.parametrize(("product", "is_unchecked"), [("k3s", True), ("kubelet", False)])
def test_a_run_says_where_the_users_keys_cannot_be_checked(rt, machine, product, is_unchecked):
    kubelet.install(machine, product)
    assert ("its keys cannot be checked" in rt.tune(rt_kubelet_config={"maxPods": 60}).text) == is_unchecked


@pytest.mark.parametrize("product", ["k3s", "rke2"])
def test_k3s_and_rke2_get_it_in_their_own_folder_and_keep_their_token(rt, machine, product):
    kubelet.install(machine, product)
    machine[f"etc/rancher/{product}/config.yaml"] = (
        "token: K10-hush\nkubelet-arg: [cpu-manager-policy=static, v=2]\nnode-label: [a=b]"
    )
    assert not site(rt, rt_allow_reboot=True).error
    assert runs_with(machine) == ("static", "0-4")
    assert f"var/lib/rancher/{product}/agent/etc/kubelet.conf.d/90-quietcore.conf" in machine
    assert kubelet.configuration(machine)["systemReserved"] == {"memory": "100Mi"}
    assert "managed_irq,5-7" in rt.step("plan", rt_sysroot=(archive := rt.capture())).text
    assert b"K10-hush" not in gzip.decompress(Path(archive).read_bytes())
    holders = {
        path
        for path, content in machine.snapshot("etc/systemd/system/multi").items()
        if b"K10-hush" in (content or b"")
    }
    assert holders == {f"etc/rancher/{product}/config.yaml", f"usr/lib/systemd/system/{product}-agent.service"}


def test_a_kubelets_own_folder_topology_policy_and_reserves_are_used(node, machine):
    machine[FLAGS] = 'KUBELET_KUBEADM_ARGS="--config-dir /etc/mine"'
    machine["etc/mine/10-site.conf"] = "topologyManagerPolicy: restricted\nkubeReserved: {memory: 1Gi}"
    machine[CONFIG] += "\nsystemReserved: {memory: 500M, cpu: '1'}"
    assert not site(node, rt_allow_reboot=True).error
    config = kubelet.configuration(machine)
    assert "etc/mine/90-quietcore.conf" in machine
    assert config["topologyManagerPolicy"] == "restricted"
    assert config["reservedMemory"][0]["limits"] == {"memory": "1678599424"}


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (FLAGS, 'KUBELET_KUBEADM_ARGS="--reserved-cpus=0"'),
        ("etc/default/kubelet", "KUBELET_EXTRA_ARGS=--v=2 --reserved_cpus 0-1\r"),
        ("etc/default/kubelet", "KUBELET_EXTRA_ARGS='--v=2 \\\n --reserved-cpus=0'"),
        (
            "etc/systemd/system/kubelet.service.d/20.conf",
            '[Service]\nEnvironment="KUBELET_EXTRA_ARGS=--reserved-cpus=0"',
        ),
    ],
)
def test_a_flag_that_would_override_the_drop_in_is_refused(node, machine, path, text):
    machine[path] = text
    assert "flag --reserved-cpus would override our reservedSystemCPUs. Take that flag out" in node.refusal()
    assert "--reserved-cpus would override" in node.step("audit").text
    node.tune(rt_skip=["kubelet"])
    assert DROP_IN not in machine


def test_a_flag_that_agrees_is_no_obstacle(node, machine):
    machine[FLAGS] = 'KUBELET_KUBEADM_ARGS="--reserved-cpus=0,1,2-4 --cpu-manager-policy static --feature-gates=A=true"'
    node.tune(rt_kubelet_config={"featureGates": {"B": True}})
    assert DROP_IN in machine


@pytest.mark.parametrize(
    "text", ['kubelet-arg:\n  - "cpu-manager-policy=none"', "kubelet-arg+: [--v=2, --cpu-manager-policy=none]"]
)
def test_so_is_one_in_the_configuration_of_k3s(rt, machine, text):
    kubelet.install(machine, "k3s")
    machine["etc/rancher/k3s/config.yaml.d/site.yaml"] = text
    assert "--cpu-manager-policy would override" in rt.refusal()


@pytest.mark.parametrize(
    ("path", "text", "message"),
    [
        ("etc/kubernetes/kubelet.conf.d/99-mine.conf", "cpuManagerPolicy: none", "99-mine.conf would override"),
        (CONFIG, "kubeReservedCgroup: /kube.slice", "Take kubeReservedCgroup out"),
        (CONFIG, "evictionHard: {memory.available: 5%}", "or set memoryManagerPolicy: None"),
        (CONFIG, "kubeReserved: {memory: 0.3Gi}", "needs a size such as 500Mi"),
        (CONFIG, "a: [", "is no YAML mapping"),
        (FLAGS, 'KUBELET_KUBEADM_ARGS="--root-dir=/a;b"', "special signs"),
        ("usr/bin/kubelet", "#!/bin/sh\necho Kubernetes v1.28.9", "has Kubernetes 1.28, and our drop-in needs 1.29"),
        ("usr/bin/kubelet", "#!/bin/sh\nexit 1", "tells no Kubernetes version"),
    ],
)
def test_a_kubelet_that_would_not_take_the_drop_in_is_refused(node, machine, path, text, message):
    machine[path] = text
    assert message in node.refusal()


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"rt_isolation": "cpuset"}, "its pods cannot enter it. Use kubernetes"),
        ({"rt_kubelet_config": {"reservedSystemCPUs": "0"}}, "the plan has 0-4"),
        ({"rt_kubelet_config": {"cpuManagerPolicy": "none"}}, "the plan has static"),
        ({"rt_kubelet_config": {"topologyManagerPolicy": "none"}}, "rt_kubelet_topology_policy"),
        ({"rt_kubelet_config": {"max-pods": 3}}, "not as a flag"),
        ({"rt_kubelet_config": {"featureGates": "A=true"}}, "not as a flag"),
        ({"rt_kubelet_config": {"maxpods": 3}}, "has no key maxpods"),
        ({"rt_kubelet_config": {"cpuManagerPolicyOptions": {"fast": True}}}, "kubelet 1.34 has no option fast"),
        ({"rt_kubelet_config": {"maxPods": 3}, "rt_isolated_cpus": "none"}, "it needs isolated CPUs"),
        ({"rt_kubelet_config": STRICT, "rt_reserved": {"cpus": "5-7"}}, "no CPU is left for pods"),
        ({"rt_workload_services": [{"name": "docker", "cpus": 5, "priority": 80}]}, "the daemon itself would get it"),
        ({"rt_workload_services": [{"name": "kubelet", "cpus": 5, "priority": 1}]}, "the daemon itself would get it"),
    ],
)
def test_bad_input_is_refused(node, variables, message):
    assert message in node.refusal(**variables)


@pytest.mark.parametrize(
    ("product", "minor", "gate", "message"),
    [
        ("kubelet", 31, True, "has no option"),
        ("kubelet", 32, False, "needs the feature gate"),
        ("kubelet", 32, True, ""),
        ("kubelet", 33, False, ""),
        ("k3s", 31, False, "our drop-in needs 1.32"),
    ],
)
def test_only_options_that_this_version_takes(rt, machine, product, minor, gate, message):
    kubelet.install(machine, product, minor)
    config = {**STRICT, "featureGates": {"CPUManagerPolicyAlphaOptions": gate}}
    error = rt.step("tune", rt_kubelet_config=config).error
    assert message in error
    assert bool(error) == bool(message)


def test_a_guest_and_pods_cannot_claim_the_same_cpus(node, virt, machine):
    virt.define("vnf1")
    variables = {"rt_domains": [{"name": "vnf1", "cpus": "5-6"}], "rt_isolated_cpus": "4-7"}
    assert "ordinary pods also run on CPU 5, which vnf1 has. Run that guest on another" in node.refusal(**variables)
    node.tune(**variables, rt_kubelet_config=STRICT)
    assert kubelet.configuration(machine)["reservedSystemCPUs"] == "0-3,5-6"


def test_no_pod_gets_the_cpus_of_a_service_or_of_rt_reserved(node, machine):
    ran = node.tune(rt_reserved={"cpus": 7}, rt_workload_services=[{"name": "loop", "cpus": 5, "priority": 80}])
    assert kubelet.configuration(machine)["reservedSystemCPUs"] == "0-5,7"
    assert "ordinary pods also run on CPU 5, which loop.service has" in ran.text
    assert "Slice=quietcore.slice" in machine["etc/systemd/system/loop.service.d/quietcore.conf"]


def test_audit_lists_only_a_pod_that_is_on_another_pods_cpus(tuned, machine):
    kubelet.run_pod(machine, "rt", 6_000_000, "5-6", exclusive="0-4,7")
    kubelet.run_pod(machine, "other", 6_000_001, "7")
    assert "(thread" not in tuned.step("audit").text + tuned.step("assess").text
    kubelet.run_pod(machine, "other", 6_000_001, "6")
    for text in (tuned.step("audit").text, tuned.step("assess").text):
        assert "other (thread 6000001) on CPU 6" in text
        assert "rt (thread" not in text


def test_verify_leaves_a_pod_its_cpus_and_the_map_shows_it(tuned, machine):
    kubelet.run_pod(machine, "rt", 6_000_000, "5-6", exclusive="0-4,7")
    assert not tuned.verify().error
    report = tuned.report("latency")
    assert [one["cpu"] for one in report["runs"][0]["threads"]] == [7]
    assert {"kind": "pod", "name": "ran/rt", "cpus": [5, 6]} in report["machine"]["users"]
    assert "a pod has some of these to itself" in tuned.verify(rt_verify_cpus="6-7").error


def test_assess_compares_the_kubelet_with_the_host(rt, machine):
    def findings():
        return {one["id"]: one["what"] for one in rt.step("assess").outcome["findings"] if one["severity"] == "high"}

    rt.settle()
    kubelet.install(machine)
    assert findings().keys() == {"pods-without-load-balancing", "kubelet-cpu-policy"}
    machine[CONFIG] += "\ncpuManagerPolicy: static\nreservedSystemCPUs: 0-1"
    del machine["var/lib/kubelet/cpu_manager_state"]
    kubelet.start(machine)
    assert findings()["kubelet-reserved-cpus"].endswith("lacks housekeeping CPU 2-4")
    site(rt, rt_allow_reboot=True)
    assert not findings()


def test_assess_without_root_does_not_blame_pods_whose_cpus_it_cannot_check(tuned, machine, unreadable):
    kubelet.run_pod(machine, "other", 7_000_000, "0-7")
    kubelet.run_pod(machine, "rt", 7_000_001, "6-7", exclusive="0-5")
    assert "threads-on-isolated-cpus" in tuned.step("assess").text
    unreadable("/var/lib/kubelet/*", errno.EACCES)
    text = tuned.step("assess").text
    assert ("threads-on-isolated-cpus" in text, "not checked: the kubelet and pods" in text) == (False, True)


@pytest.mark.parametrize(("isolation", "is_widened"), [("boot", True), ("cpuset", True), ("affinity", False)])
def test_containers_do_not_inherit_the_housekeeping_cpus(rt, machine, isolation, is_widened):
    machine["sys/fs/cgroup/cgroup.controllers"] = "cpuset"
    for name in ("docker", "podman"):
        machine.add_unit(f"{name}.service", "[Service]")
    files = {diff["after_header"]: diff["after"] for diff in rt.step("plan", rt_isolation=isolation).result["diff"]}
    drop_in = files.get("/etc/systemd/system/docker.service.d/00-quietcore-cpus.conf", "")
    assert drop_in.endswith("CPUAffinity=0-7\nAllowedCPUs=0-4\n") == is_widened
    assert ("taskset -apc 0-7" in files.get("/usr/share/containers/oci/hooks.d/quietcore-cpus.json", "")) == is_widened

"""rt_cache_share and the room for cachetune, on an L3 cache of twelve ways of 1 MiB."""

import fcntl
import os

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._machine import locking
from fake.resctrl import RESCTRL, Resctrl

TARGET = "cache ways"


@pytest.fixture
def kernel(rt, machine, monkeypatch, request):
    return Resctrl(machine, monkeypatch, **getattr(request, "param", {}))


def guest(name, cpus, size):
    return {"name": name, "cpus": cpus, "cachetune": [{"size": size}]}


def ways(kernel, cache=0):
    return {name: masks[cache] for name, masks in kernel.groups.items()}


def audited(rt, **variables):
    return rt.step("audit", **variables).state(TARGET)


def test_a_share_is_set_kept_over_a_boot_audited_and_reverted(rt, machine, kernel):
    assert rt.step("plan", rt_cache_share="50%").state(TARGET) == "drift"
    assert not kernel.writes
    rt.settle(rt_cache_share="50%")
    assert ways(kernel) == {"": 0xFC0, "quietcore": 0x03F}
    assert machine[f"{RESCTRL}/quietcore/cpus_list"] == "5-7"
    rt.reboot()
    assert ways(kernel) == {"": 0xFC0, "quietcore": 0x03F}
    kernel.writes.clear()
    again = rt.tune()
    assert (again.changed, again.requests, audited(rt), kernel.writes) == (False, ["survey"], "ok", [])
    kernel.write_cpus("quietcore", "5-6")
    assert audited(rt) == "drift"
    kernel.writes.clear()
    rt.tune()
    assert kernel.writes == ["quietcore/cpus_list"]
    rt.tune(rt_cache_share="3 ways")
    assert ways(kernel) == {"": 0xFF8, "quietcore": 0x007}
    rt.revert()
    assert not kernel.groups


@pytest.mark.parametrize("share", ["33%", " 33.3 % ", "33,33%", "4 Ways", "4ways\r\n"])
def test_a_share_as_people_write_it(rt, kernel, share):
    rt.tune("memory", rt_cache_share=share)
    assert ways(kernel)["quietcore"] == 0xF


@pytest.mark.parametrize("mounted", [False, True])
@pytest.mark.parametrize(
    ("share", "cause"),
    [
        ("45%", "Choose 42% (5 of 12 ways) or 50% (6 of 12 ways)."),
        ("92%", "Choose 83% (10 of 12 ways)."),
        ("300%", "Choose 83% (10 of 12 ways)."),
        ("0%", "Choose 8% (1 of 12 ways)."),
        (50, "Write one such as 50% or 4 ways"),
        ("-50%", "Write one such as"),
    ],
)
def test_a_bad_share_is_refused_with_the_nearest(rt, kernel, mounted, share, cause):
    if mounted:
        kernel.mount()
    assert cause in rt.refusal(rt_cache_share=share)


def test_a_machine_that_cannot_divide_its_cache_is_refused(rt, machine, kernel):
    assert "no CPU is isolated" in rt.refusal(rt_cache_share="50%", rt_isolated_cpus="none")
    machine["proc/cpuinfo"] = machine["proc/cpuinfo"].replace("cat_l3", "")
    assert "cannot share out its L3 cache" in rt.refusal(rt_cache_share="50%")
    assert audited(rt, rt_cache_share="50%") == "drift"
    assert not rt.step("plan", rt_cache_share="none").error


@pytest.mark.parametrize(
    ("limit", "value", "cause"),
    [
        ("resource", "L3CODE", "without cdp"),
        ("resource", "L3_MON", "rdt=l3cat"),
        ("closids", 1, "room for 1 groups"),
        ("fewest", 2, "Choose 17% (2 of 12 ways)"),
    ],
)
def test_limits_that_only_the_mount_shows(rt, kernel, limit, value, cause):
    setattr(kernel, limit, value)
    assert cause in rt.step("tune", ["memory"], rt_cache_share="1 way").error
    assert kernel.writes == ["mount", "umount"]
    kernel.mount()
    assert cause in rt.refusal("memory", rt_cache_share="1 way")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda kernel: kernel.add_group("dpdk", "L3:0=030"), "/sys/fs/resctrl/dpdk/schemata has L3:0=30"),
        (lambda kernel: kernel.add_group("dpdk", "L3:0=c00", "4-5"), "dpdk/cpus_list has the isolated CPU 5"),
        (lambda kernel: kernel.write_schemata("", "L3:0=0ff"), "someone else has set the default group to L3:0=ff"),
    ],
)
def test_a_clash_with_someone_elses_group_is_named(rt, kernel, change, cause):
    kernel.mount()
    change(kernel)
    assert cause in rt.refusal(rt_cache_share="50%")


@pytest.mark.parametrize("was_mounted", [False, True])
def test_other_peoples_groups_and_mount_outlast_us(rt, kernel, was_mounted):
    if was_mounted:
        kernel.mount()
    rt.tune("memory", rt_cache_share="50%")
    if not was_mounted:
        kernel.add_group("dpdk", "L3:0=c00", "1")
    rt.tune("memory")
    assert ways(kernel) == ({"": 0xFFF} if was_mounted else {"": 0xFFF, "dpdk": 0xC00})


def test_a_revert_keeps_a_default_group_that_someone_has_changed(rt, kernel):
    rt.tune("memory", rt_cache_share="50%")
    kernel.write_schemata("", "L3:0=f00")
    assert "someone else has since set the default group" in rt.revert().text
    assert ways(kernel) == {"": 0xF00}


def test_lost_originals_still_give_the_ways_back(rt, machine, kernel):
    rt.tune("memory", rt_cache_share="50%")
    del machine["var/lib/quietcore/cache.json"]
    rt.revert()
    assert ways(kernel) == {"": 0xFFF}


def test_the_kernels_own_reason_is_shown(rt, kernel):
    rt.tune("memory", rt_cache_share="50%")
    kernel.write_schemata("quietcore", "L3:0=00f")
    kernel.add_group("theirs", "L3:0=030")
    kernel.exclusive.add("theirs")
    assert "Overlaps with exclusive group" in rt.step("tune", ["memory"]).error


def test_ways_that_devices_share_are_named(rt, kernel):
    kernel.shareable = 0xFF0
    for share, note in (("4 ways", ""), ("5 ways", "devices may also fill the ways ff0")):
        rt.tune("memory", rt_cache_share=share)
        assert [row["note"] for row in rt.report("plan")["settings"] if row["target"] == TARGET] == [note]


def test_a_copy_made_by_hand_goes_by_the_cpus_flags(rt, machine, kernel):
    kernel.folder.rmdir()
    assert "a kernel with resctrl" in rt.refusal(rt_cache_share="50%")
    rt.variables.update(rt_sysroot=str(machine.root), rt_cache_share="45%")
    assert "Choose 42%" in rt.step("plan").error
    machine["proc/cpuinfo"] = machine["proc/cpuinfo"].replace("cat_l3", "")
    assert "cannot share out" in rt.step("plan").error


def test_libvirts_lock_is_waited_for(rt, kernel, monkeypatch):
    kernel.mount()
    monkeypatch.setattr(locking, "LOCK_SECONDS", 0)
    descriptor = os.open(kernel.folder, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    assert "another program has been changing" in rt.step("tune", ["memory"], rt_cache_share="50%").error
    os.close(descriptor)
    assert kernel.writes == ["mount"]


@pytest.mark.parametrize("kernel", [{"caches": ["0-1", "2-5", "6-7"]}], indirect=True)
def test_only_a_cache_with_both_kinds_of_cpu_is_divided(rt, kernel):
    rt.tune("memory", rt_cache_share="50%")
    assert kernel.groups == {"": {0: 0xFFF, 1: 0xFC0, 2: 0xFFF}, "quietcore": {0: 0xFFF, 1: 0x03F, 2: 0xFFF}}
    assert "divides no cache" in rt.tune("memory", rt_cache_share="50%", rt_isolated_cpus="2-7").text
    assert ways(kernel, 1) == {"": 0xFFF, "quietcore": 0xFFF}


@pytest.fixture
def guests(rt, virt):
    rt.variables.update(rt_isolated_cpus="2-7", rt_domains=[guest("a_1", "2-3", "2M"), guest("b", "4-5", "3M")])
    for name in ("a_1", "b"):
        virt.define(name)


@pytest.mark.parametrize(("share", "left"), [(None, {"": 0xFE0}), ("8 ways", {"": 0xF00, "quietcore": 0x0E0})])
def test_guests_find_their_ways_after_a_boot(rt, virt, kernel, guests, share, left):
    rt.settle(rt_cache_share=share)
    rt.reboot()
    assert ways(kernel) == left
    for name in ("b", "a_1"):
        kernel.start_guest(virt[name])
        assert not rt.tune().changed
    assert sorted(mask for name, mask in ways(kernel).items() if name not in left) == [0x007, 0x018]
    # A guest that has left the inventory keeps its share.
    rt.tune(rt_domains=[guest("b", "4-5", "3M")])
    assert left.items() <= ways(kernel).items()


def test_a_guest_grows_around_one_that_runs(rt, virt, kernel, guests):
    rt.settle(rt_cache_share="9 ways")
    for name in ("a_1", "b"):
        kernel.start_guest(virt[name])
    rt.variables["rt_domains"][0] = guest("a_1", "2-3", "3M")
    rt.tune()
    assert ways(kernel)["quietcore"] == 0x100
    kernel.rmdir(f"qemu-{virt['a_1'].ID()}-a1-vcpus_1")
    virt["a_1"].destroy()
    kernel.start_guest(virt["a_1"])
    assert not rt.tune().changed


@pytest.mark.parametrize("kernel", [{"caches": ["0-3", "4-7"]}], indirect=True)
def test_guests_on_two_caches_and_one_that_gives_its_share_up(rt, virt, kernel, guests):
    rt.settle()
    for name in ("a_1", "b"):
        kernel.start_guest(virt[name])
    assert (kernel.groups[""], rt.tune().changed) == ({0: 0xFFC, 1: 0xFF8}, False)
    rt.tune(rt_domains=[guest("a_1", "2-3", "2M"), {"name": "b", "cpus": "4-5"}])
    assert kernel.groups[""] == {0: 0xFFC, 1: 0xFFF}


def test_a_group_that_holds_every_way_keeps_guests_out(rt, kernel, guests):
    kernel.mount()
    kernel.mkdir("theirs")
    assert "theirs holds 12" in rt.refusal()


def test_guests_that_do_not_fit_are_refused_before_the_mount(rt, kernel, guests):
    assert "takes 5 of the share. Choose 50% (6 of 12 ways)" in rt.refusal(rt_cache_share="5 ways")
    assert "Choose 1M or 2M" in rt.refusal(rt_domains=[guest("b", "4-5", "1500K")])
    assert "need 12 ways" in rt.refusal(rt_domains=[guest("a_1", "2-3", "6M"), guest("b", "4-5", "6M")])


def test_a_default_group_that_was_shrunk_by_hand_stays(rt, virt, kernel, guests):
    kernel.mount()
    kernel.write_schemata("", "L3:0=07f")
    kernel.writes.clear()
    rt.tune()
    assert not kernel.writes
    kernel.start_guest(virt["b"])
    assert audited(rt) == "ok"
    assert "someone else has set the default group to L3:0=7f" in rt.refusal(rt_cache_share="8 ways")
    virt["b"].destroy()
    # The user's own step comes after ours in a boot, or has been removed.
    rt.reboot()
    assert ways(kernel) == {"": 0xFE0}
    kernel.write_schemata("", "L3:0=07f")
    rt.tune()
    assert (audited(rt), ways(kernel)) == ("ok", {"": 0x07F})


@pytest.mark.parametrize("mounted", [False, True])
def test_a_capture_plans_refuses_and_names_what_an_export_lacks(rt, kernel, mounted, tmp_path):
    if mounted:
        kernel.mount()
    rt.variables["rt_sysroot"] = rt.capture()
    assert "Choose 42%" in rt.step("plan", rt_cache_share="45%").error
    exported = rt.step("plan", rt_cache_share="50%", rt_export_dir=str(tmp_path / "image"))
    assert "not exported: cache ways" in exported.text


def test_a_capture_is_audited(rt, kernel):
    rt.settle(rt_cache_share="50%")
    assert audited(rt, rt_sysroot=rt.capture()) == "ok"
    kernel.add_group("late", "L3:0=fff")
    assert audited(rt, rt_sysroot=rt.capture()) == "drift"


def test_assess_finds_a_shared_cache_until_it_is_divided(rt, kernel):
    def found(**variables):
        rt.step("assess", **variables)
        report = rt.report("assessment")
        assert "shared-cache" not in [one["id"] for one in report["not_checked"]]
        return "shared-cache" in [one["id"] for one in report["findings"]]

    rt.settle()
    assert found()
    rt.tune(rt_cache_share="50%")
    assert not found()
    assert not found(rt_sysroot=rt.capture())

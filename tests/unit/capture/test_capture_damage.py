"""A damaged capture is refused with its file and the cause, and one by 2.0.0 still plans."""

import gzip
import json
import random
import tarfile
from pathlib import Path

import pytest
from ansible_collections.quietcore.linux.plugins.plugin_utils._capture import archive
from fake.captures import as_image, contents, repack
from fake.machine import CPU

BY_2_0_0 = Path(__file__).parents[3] / "examples/control_loop/molecule/default/machine.tar.gz"
realtime = pytest.mark.parametrize("machine", [{"realtime": True}], indirect=True)


def damaged(whole, seed, count):
    """Copies that are cut, and copies with one bit changed. Both ends, where the formats' own fields are, get more."""
    chance = random.Random(seed)
    places = [*chance.sample(range(len(whole)), count), *range(0, 12, 2), *range(len(whole) - 9, len(whole), 2)]
    for place in places:
        yield whole[:place]
        yield whole[:place] + bytes([whole[place] ^ 1 << chance.randrange(8)]) + whole[place + 1 :]


@realtime
@pytest.mark.parametrize("layer", ["gzip", "tar"])
def test_a_capture_that_is_cut_or_has_a_wrong_bit_is_refused_or_gives_the_same_audit(rt, machine, tmp_path, layer):
    rt.settle()
    as_image(machine)
    machine["proc/sys/kernel/watchdog"] = 1
    whole = Path(sound := rt.capture()).read_bytes()
    expected = (rt.step("audit", rt_sysroot=sound).error, rt.report("audit")["settings"])
    assert "kernel.watchdog" in expected[0]
    refused = 0
    for number, content in enumerate(damaged(whole if layer == "gzip" else gzip.decompress(whole), layer, 30)):
        path = tmp_path / f"{number}.tar.gz"
        path.write_bytes(content if layer == "gzip" else gzip.compress(content, 1))
        error = rt.step("audit", rt_sysroot=str(path)).error
        if "rt_sysroot=" in error:
            refused += 1
        else:
            assert (error, rt.report("audit")["settings"]) == expected
    assert refused > 30


def test_a_capture_by_2_0_0_plans_and_is_refused_with_a_wrong_bit(rt, tmp_path):
    assert "capture.json" not in contents(BY_2_0_0)
    assert not rt.step("plan", rt_sysroot=str(BY_2_0_0), rt_isolated_cpus="auto").error
    expected = rt.report("plan")["settings"]
    for number, content in enumerate(damaged(BY_2_0_0.read_bytes(), 1, 20)):
        (path := tmp_path / f"{number}.tar.gz").write_bytes(content)
        error = rt.step("plan", rt_sysroot=str(path), rt_isolated_cpus="auto").error
        assert "no archive that can be read" in error or (error, rt.report("plan")["settings"]) == ("", expected)


@pytest.mark.parametrize("files", [{"proc/sys/kernel/watchdog": "0\n"}, {"proc/cmdline": None}, {"more": ""}], ids=str)
def test_an_edited_capture_does_not_match_its_checksum(rt, tmp_path, files):
    path = repack(rt.capture(), tmp_path / "edited.tar.gz", files)
    assert "does not match its checksum" in rt.step("plan", rt_sysroot=path).error


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"host": "node2"}, "does not match its checksum"),
        ({"time": "yesterday"}, "/capture.json is damaged: it has no valid time"),
        ({"looked": [1]}, "it has no valid looked"),
        ({"sealed": None}, "it has no valid sealed"),
        ({"format_version": 2}, "a newer quietcore.linux"),
    ],
)
def test_a_damaged_manifest_is_named(rt, tmp_path, change, cause):
    manifest = {**json.loads(contents(rt.capture())["capture.json"]), **change}
    path = repack(rt.capture(), tmp_path / "bad.tar.gz", {"capture.json": json.dumps(manifest)})
    assert cause in rt.step("plan", rt_sysroot=path).error


DAMAGED_FILES = {
    "captured": "yesterday",
    f"{CPU}/online": "all of them",
    f"{CPU}/present": "0-99999999",
    "sys/class/net/eth9/device/numa_node": "large",
    "etc/libvirt/qemu/du.xml": "<domain",
}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *DAMAGED_FILES.items(),
        ("proc/7/stat", "7 (x) S 1"),
        ("proc/swaps", "Filename\n/swap"),
        ("captured", "2026-13-01T00:00:00Z"),
    ],
)
@pytest.mark.parametrize("step", ["plan", "audit"])
def test_a_damaged_file_is_named(rt, tmp_path, step, name, text):
    path = repack(BY_2_0_0, tmp_path / "bad.tar.gz", {name: text})
    assert f"its file /{name} is damaged" in rt.step(step, rt_sysroot=path).error


@pytest.mark.parametrize(("name", "text"), DAMAGED_FILES.items())
def test_a_damaged_file_in_a_folder_is_named(rt, machine, name, text):
    machine[name] = text
    ran = rt.step("plan", rt_sysroot=str(machine.root), group_names=["rt_hypervisors"])
    assert f"its file /{name} is damaged" in ran.error


def test_a_loop_of_links_is_named(rt, machine, tmp_path):
    path = repack(BY_2_0_0, tmp_path / "bad.tar.gz", links={"etc/a": "b", "etc/b": "a"})
    assert "its link '/etc/a' is part of a loop" in rt.step("plan", rt_sysroot=path).error
    del machine["proc/cmdline"]
    (machine.root / "proc/cmdline").symlink_to("cmdline")
    assert "/proc/cmdline cannot be read: Too many levels" in rt.step("plan", rt_sysroot=str(machine.root)).error


@pytest.mark.parametrize(("count", "size"), [(200_001, 0), (1, 257 * 2**20)])
def test_an_archive_past_a_limit_is_refused_before_its_entries_are_read(rt, tmp_path, monkeypatch, count, size):
    header = tarfile.TarInfo("entry")
    header.size = size
    (path := tmp_path / "large.tar.gz").write_bytes(gzip.compress(header.tobuf() * count + bytes(1024), 1))
    monkeypatch.delattr(archive, "_read_entries")
    assert "beyond the limits of 200000 entries and 256 MiB" in rt.step("plan", rt_sysroot=str(path)).error

"""A capture's cost must not grow by a process for each CPU or IRQ, and its shortcuts must lose nothing."""

import subprocess
import tarfile

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._errors import RtError
from ansible_collections.quietcore.linux.plugins.plugin_utils._capture import scripts
from ansible_collections.quietcore.linux.plugins.plugin_utils._capture.archive import ArchiveEntry, write_entries
from fake.machine import CPU

COUNTING_CAT = 'cat() { echo "$place" >>"$root/started"; command cat; }\n'


def read(root, pattern, before=""):
    tree = scripts.Tree()
    for script in scripts.further_scripts(str(root), "@mark", [scripts.Look("file", pattern)]):
        scripts.read_output(subprocess.check_output(["sh", "-c", before + script], text=True), "@mark", tree)
    return tree.files


def test_no_process_is_started_for_a_cpu_or_an_irq_but_one_is_for_a_sysctl(machine):
    assert (
        read(machine.root, "/proc/irq/*/smp_affinity_list", COUNTING_CAT)["/proc/irq/61/smp_affinity_list"] == "0-7\n"
    )
    assert len(read(machine.root, f"/{CPU}/cpu*/cpufreq/scaling_governor", COUNTING_CAT)) == 8
    read(machine.root, "/proc/sys/kernel/panic", COUNTING_CAT)
    assert machine["started"] == "/proc/sys/kernel/panic"


@pytest.mark.parametrize("text", ["", "\n", "no end", " a\\b %s \n", "one\ntwo\n", "one\n\n", "one\nno end"])
def test_a_cpus_file_is_captured_exactly(machine, text):
    machine.write(f"{CPU}/odd", text)
    assert read(machine.root, f"/{CPU}/odd") == {f"/{CPU}/odd": text}


def test_a_folder_is_brought_up_to_date_without_writing_through_its_links(tmp_path):
    old, new = (ArchiveEntry(tarfile.REGTYPE, text) for text in (b"old", b"new"))
    link = ArchiveEntry(tarfile.SYMTYPE, b"kept")
    first = {"/a/kept": old, "/a/changed": old, "/a/gone": old, "/a/link": link, "/a/other": link}
    write_entries(first, tmp_path, present={})
    with pytest.raises(RtError, match="below its link '/a/link'"):
        write_entries({**first, "/a/link/b/c": new}, tmp_path, first)
    write_entries({"/a/kept": old, "/a/changed": new, "/a/link": new, "/a/other/b": new}, tmp_path, first)
    found = {str(path.relative_to(tmp_path / "a")): path.read_text() for path in tmp_path.rglob("*") if path.is_file()}
    assert found == {"kept": "old", "changed": "new", "link": "new", "other/b": "new"}

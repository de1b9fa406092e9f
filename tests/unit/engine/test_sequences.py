"""Changes in a row on a hypervisor: random sequences, and the shortest ones that have shown a fault."""

import os

import pytest
from fake.machine import ORDINARY, REALTIME
from hypothesis.configuration import set_hypothesis_home_dir
from sequences import invariants, menu, steps
from sequences.search import search
from sequences.server import LOADERS, Server


@pytest.fixture
def server(rt, virt, monkeypatch):
    return Server(rt, virt, monkeypatch)


def cut_power_so_that_no_guest_runs(server, during, percents):
    before = server.save()
    for percent in percents:
        steps.cut_power(server, during=during, percent=percent)
        if not server.virt.running():
            return
        server.restore(before)
    pytest.fail("every power cut leaves a guest running")


def test_random_sequences_keep_every_invariant(server, tmp_path):
    set_hypothesis_home_dir(tmp_path / "hypothesis")
    first, _dash, last = os.environ.get("QUIETCORE_SEEDS", "0-5").partition("-")
    seeds = range(int(first), int(last or first) + 1)
    assert seeds, "write the seeds as FIRST-LAST"
    search(server, seeds)


def test_a_trial_that_was_passed_over_in_the_menu_is_settled_by_the_next_tune(server):
    steps.install(server)
    steps.tune(server, consents=())
    steps.choose_entry(server, number=0)
    invariants.check(server)


def test_another_spelling_of_a_port_needs_no_reboot(server):
    steps.install(server, guests={"a": ("auto", 1)})
    steps.tune(server)
    steps.edit(server, port_spelling="pci")
    invariants.check(server)
    invariants.tune_does_nothing(server, consents=())


def test_a_vf_that_a_guest_holds_is_not_handed_out_again_after_a_rename(server):
    steps.install(server, guests={"a": ("auto", 1)})
    steps.tune(server)
    steps.rename_port(server)
    steps.edit(server, guests={"b": ("auto", 1)})
    invariants.check(server)


@pytest.mark.parametrize("loader", LOADERS)
def test_revert_leaves_no_pin_where_our_kernel_is_the_only_one(server, loader):
    steps.install(server, loader=loader)
    steps.tune(server)
    steps.remove_kernel(server, number=0)
    assert server.kernels == [REALTIME]
    invariants.check(server)


def test_a_guest_that_is_being_released_does_not_hold_its_cpus_against_the_others(server):
    steps.install(server, guests={"a": ("auto", 0), "b": ("6-7", 0)})
    steps.tune(server)
    steps.edit(server, isolated_cpus="4-7", guests={"a": "unmanaged", "b": ("6-7", 0)})
    invariants.check(server)


def test_the_iommu_goes_in_the_same_reboot_as_the_last_vf(server):
    steps.install(server, guests={"b": ("auto", 1)})
    steps.tune(server)
    steps.edit(server, pool=None, profile="aggressive")
    steps.tune(server)
    assert "iommu" not in server.machine["proc/cmdline"]


def test_a_trial_that_was_passed_over_does_not_start_later_without_its_kernel(server):
    steps.install(server, loader="systemd-boot")
    steps.tune(server, consents=())
    steps.choose_entry(server, number=0)
    steps.remove_kernel(server, number=0)
    assert server.kernels == [ORDINARY]
    invariants.check(server)


def test_a_kernel_that_comes_between_a_revert_and_its_reboot_is_untuned(server):
    steps.install(server, loader="systemd-boot")
    steps.tune(server)
    steps.revert(server, consents=())
    steps.install_kernel(server, release="6.1.0-12-amd64")
    assert not [line for line in menu.lines(server.machine) if "isolcpus" in line or "quietcore" in line]
    invariants.check(server)


def test_a_tune_between_two_reverts_leaves_no_folder_behind(server):
    steps.install(server, loader="systemd-boot")
    steps.tune(server)
    steps.revert(server, consents=())
    steps.tune(server)
    invariants.check(server)


def test_a_refused_tune_only_starts_the_guests_that_a_power_cut_left_down(server):
    steps.install(server, guests={"a": ("4-5", 0)})
    cut_power_so_that_no_guest_runs(server, "tune", range(95, 0, -5))
    steps.edit(server, guests={"a": ("4-5", 0), "b": ("4-5", 0)})
    assert not invariants.tune_ends_well(server, consents=())
    assert server.virt.running() == ["a"]


@pytest.mark.parametrize("then", [steps.tune, steps.revert])
@pytest.mark.parametrize("during", ["tune", "revert"])
def test_a_guest_whose_vf_a_power_cut_took_away_is_started_by_the_next_run(server, during, then):
    steps.install(server, guests={"a": ("auto", 1)})
    steps.tune(server)
    steps.edit(server, pool=None if during == "tune" else "fronthaul")
    cut_power_so_that_no_guest_runs(server, during, range(3, 100, 3))
    invariants.check(server)
    then(server)
    assert server.virt.running() == ["a"]


@pytest.mark.parametrize("loader", ["grub", "systemd-boot"])
def test_a_power_cut_late_in_a_revert_leaves_no_trial_of_the_removed_kernel(server, loader):
    steps.install(server, loader=loader)
    steps.tune(server, consents=())
    for percent in range(80, 100, 5):
        with server.aside():
            steps.cut_power(server, during="revert", percent=percent)
            assert server.running_kernel == ORDINARY
            invariants.revert_gives_back_what_was_found(server)

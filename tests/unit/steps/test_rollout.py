"""A rollout that is cut short leaves no guest down and no timer armed, and loses no second host."""

import errno
import socket
import struct

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._engine import requests
from ansible_collections.quietcore.linux.plugins.module_utils._engine.services import sockets
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.session.scratch import ALL_HOSTS, Scratch
from ansible_collections.quietcore.linux.plugins.plugin_utils._steps.session.session import UnreachableError

TIMER = "etc/systemd/system/quietcore-trial.timer"


@pytest.fixture
def about_to_reboot(rt, machine, virt):
    """The guest is shut down, and the timer armed."""
    machine.use_loader("grub")
    virt.define("a", running=True)
    rt.variables.update(rt_allow_reboot=True, rt_allow_guest_restart=True, rt_reboot_verify=False)
    assert rt.tune().result["reboot"]
    for do in ("queue", "line_up", "take_turn", "before_reboot"):
        ran = rt.step(do)
    assert (virt.running(), "quietcore-trial.timer" in machine.next_line()) == ([], True)
    return ran


def kill_the_controller(rt):
    Scratch(rt.folder / "scratch").clear()


def test_each_hosts_timer_is_stopped_as_it_arrives(about_to_reboot):
    assert "systemctl stop quietcore-trial.timer" in about_to_reboot.result["arrival_command"]


def test_the_role_rt_reboot_starts_the_guests_that_an_earlier_run_left_down(rt, virt, about_to_reboot):
    kill_the_controller(rt)
    rt.reboot()
    assert "guest a" in rt.step("audit").error
    assert "guest a: an interrupted run left it shut down" in rt.verify().error
    assert (rt.step("pending").error, virt.running()) == ("", ["a"])


def test_a_host_beyond_the_cap_gets_its_guests_back_and_is_not_rebooted(rt, machine, virt, about_to_reboot):
    kill_the_controller(rt)
    machine["var/lib/quietcore/in-turn"] = ""
    rt.tune(rt_max_reboots=0)
    assert rt.step("queue", rt_max_reboots=0).result["turns"] == {}
    assert ("reached rt_max_reboots" in rt.step("line_up").text, virt.running()) == (True, ["a"])


def test_a_refused_reboot_starts_the_guests_and_disarms_the_timer(rt, machine, virt, about_to_reboot):
    assert "refused" in rt.step("abort_turn", ansible_failed_result={"msg": "refused"}).error
    assert (virt.running(), TIMER in machine, "systemd.wants" in machine.next_line()) == (["a"], False, False)


def test_a_host_that_is_lost_is_said_to_have_its_guests_down(rt, about_to_reboot, monkeypatch):
    monkeypatch.setattr(requests, "answer", lambda _request, _program: (_ for _ in ()).throw(UnreachableError("gone")))
    assert "Guests that we shut down are still off" in rt.step("abort_turn").error


def test_a_tune_without_consent_disarms_the_timer_of_a_turn_that_was_cut_short(rt, machine, virt, about_to_reboot):
    kill_the_controller(rt)
    rt.tune(rt_allow_reboot=False)
    assert (virt.running(), TIMER in machine) == (["a"], False)
    assert ("quietcore.trial=unwatched" in machine.next_line(), "systemd.wants" in machine.next_line()) == (True, False)


@pytest.mark.parametrize("memory", ["the reports", "the host behind it", None])
def test_running_again_does_not_lose_the_next_host(rt, machine, memory):
    both = {"ansible_play_hosts_all": ["lost", "node1"], "rt_allow_reboot": True}
    scratch = Scratch(rt.folder / "scratch")
    if memory == "the reports":
        (rt.folder / "lost").mkdir(parents=True)
        (rt.folder / "lost/in-turn").touch()
    elif memory:
        rt.tune(**both)
        scratch.run[ALL_HOSTS] = {
            **scratch.run[ALL_HOSTS],
            "batches": [["lost"], ["node1"]],
            "turns": {"lost": 0, "node1": 1},
        }
        rt.step("line_up", **both)
        kill_the_controller(rt)
    scratch.outcomes["lost"] = {**scratch.outcomes["lost"], "unreachable": True, "error": "unreachable"}
    rt.tune(**both)
    assert ("lost went before it in a rollout" in rt.roll(**both).error) == bool(memory)
    assert ("isolcpus" in machine["proc/cmdline"]) != bool(memory)


def test_a_burst_of_events_is_no_error_for_systemd_to_see():
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as events:
        events.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)

        def burst():
            """The kernel answers each of these empty requests, to this socket alone."""
            for number in range(200):
                events.send(struct.pack("IHHII", 16, 1, 5, number, 0))
            return events.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)

        assert burst() == errno.ENOBUFS
        sockets.drain(events)
        assert burst() == 0

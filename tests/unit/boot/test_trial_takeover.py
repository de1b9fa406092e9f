"""A host that 2.0.0 left in the middle of a trial is taken over, in each state."""

import json

import pytest
from fake.machine import CPU
from releases.machines import HERE, files, prepare, restore

pytestmark = pytest.mark.parametrize("machine", [{"realtime": True}], indirect=True)
RECORD = "var/lib/quietcore/boot.trial"
CUSTOM = "boot/grub/custom.cfg"
TIMER = "etc/systemd/system/quietcore-trial.timer"
WATCHDOG = "etc/systemd/system/quietcore-watchdog.service"
WATCHDOG_WORDS = "rdinit=/quietcore/init systemd.wants=quietcore-watchdog.service"


def stage_as_it_did(machine, watched):
    """Give the stored trial what 2.0.0 added on a host with a watchdog, and for a play that waits."""
    text = machine[CUSTOM].replace("rd.emergency=reboot", f"rd.emergency=reboot {WATCHDOG_WORDS}")
    machine[WATCHDOG] = machine["boot/grub/quietcore-trial.img"] = "of 2.0.0"
    if watched:
        text = text.replace("=unwatched", "=watched systemd.wants=quietcore-trial.timer")
        machine[TIMER] = machine["etc/systemd/system/quietcore-trial.service"] = "of 2.0.0"
    machine[CUSTOM] = text
    record = {"watched": watched, "boot_id": machine["proc/sys/kernel/random/boot_id"]}
    machine[RECORD] = json.dumps({**json.loads(machine[RECORD]), **record})


def go_to(state, machine):
    stage_as_it_did(machine, watched=state in ("timed", "watched"))
    if state in ("held", "interrupted"):
        machine[RECORD] = json.dumps({**json.loads(machine[RECORD]), "armed": False})
        machine.command("grub-editenv", f"{machine.root}/boot/grub/grubenv", "unset", "quietcore_trial")
    boots = {"watched": 1, "unwatched": 1, "kept": 1, "interrupted": 1, "returned": 2, "ordinary entry": 1}
    for _boot in range(boots.get(state, 0)):
        machine.boot()
    if state == "ordinary entry":
        machine["proc/cmdline"] = machine["proc/cmdline"].partition(" quietcore.trial")[0]
    if state == "kept":
        for path in (RECORD, CUSTOM, WATCHDOG, "boot/grub/quietcore-trial.img"):
            del machine[path]
        machine.command("grub-editenv", f"{machine.root}/boot/grub/grubenv", "unset", "quietcore_trial")


@pytest.mark.parametrize(
    ("state", "next_boot"),
    [
        ("held", "trial"),
        ("staged", "trial"),
        ("timed", "trial"),
        ("interrupted", "trial"),
        ("watched", "tuned"),
        ("unwatched", "tuned"),
        ("ordinary entry", "tuned"),
        ("kept", "tuned"),
        ("returned", "old"),
    ],
)
def test_a_tune_goes_on_from_where_it_was(rt, machine, state, next_boot):
    kept = json.loads((HERE / "2.0.0/hosts/trial.json").read_text())
    concerns, _variables = prepare(rt, "trial")
    before = files(machine)
    restore(machine, kept)
    go_to(state, machine)
    assert ("a crash leaves no dump" in rt.tune(*concerns).text) == (state in ("watched", "unwatched", "kept"))
    line = machine.next_line()
    assert ("nohz_full=5-7" in line, "quietcore.trial=unwatched" in line) == (next_boot != "old", next_boot == "trial")
    assert ("rdinit" in line, "systemd.wants" in line, TIMER in machine) == (False, False, False)
    assert (RECORD in machine) == (next_boot != "tuned")
    assert not rt.walk("rt_reboot", rt_allow_reboot=True).error
    rt.reboot()
    assert (machine[f"{CPU}/isolated"], "quietcore" in machine["proc/cmdline"]) == ("5-7", False)
    rt.revert()
    assert files(machine) == before

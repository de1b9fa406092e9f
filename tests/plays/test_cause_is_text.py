"""A cause's name on its way through the real ansible-playbook."""

import json
from xml.etree import ElementTree

from fake.machine import FakeMachine


def test_the_name_of_a_thread_is_never_evaluated_and_cannot_steer_the_console(play, tmp_path):
    machine, task = FakeMachine(tmp_path / "a").create(), "proc/7000000/task/7000000"
    machine.add_thread(7_000_000, "{{6*7}}\x1b[2J", 0, 99, kernel=False)
    fields = machine[f"{task}/stat"].split()
    during = {f"{task}/stat": " ".join([*fields[:38], "6", *fields[39:]]), f"{task}/schedstat": "400000 0 1"}
    machine.update(cyclictest={"maxima": {"6": 410}, "meanwhile": during})
    variables = "rt_verify_require_tuning=false rt_verify_cpus=6 rt_max_latency_us=70 rt_verify_duration=1"
    played = play("verify", {"a": f"{variables} rt_verify_explain=0"})
    start = "Cause: thread {{6*7}}?[2J (fifo 99) may have taken 400 us of CPU 6."
    assert (played.status, f"FAILED: {start}" in played, "\x1b[2J" in played) == (2, True, False)
    assert json.loads((tmp_path / "rt-reports/summary.json").read_text())["faults"][0]["fault"].startswith(start)
    assert ElementTree.parse(tmp_path / "rt-reports/junit.xml").find(".//failure").get("message").startswith(start)

"""Every playbook must end, and leave logins and pins working, while two FIFO threads never sleep."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from lab import plays, vms
from lab.places import RUN

from .machine import HERE, NAME


def play(playbook, **variables):
    played = plays.play(playbook, HERE / "hosts.yml", env={"ANSIBLE_TASK_TIMEOUT": "900"}, **variables)
    assert played.status == 0
    return played


def watched():
    return json.loads((RUN / f"rt-reports/{NAME}/audit.json").read_text())["watch"]


@contextmanager
def logging_in():
    done = threading.Event()

    def again_and_again():
        while not done.wait(15):
            assert vms.ssh(NAME, "true", timeout=120).returncode == 0

    with ThreadPoolExecutor() as pool:
        logins = pool.submit(again_and_again)
        try:
            yield
        finally:
            done.set()
    logins.result()


def beside_pollers(probes):
    with logging_in():
        play("plan")
        play("verify", rt_verify_cpus=3, rt_verify_allow_busy=True, rt_verify_gate=False, rt_verify_duration=2)
        # This read waits for every CPU's kworker.
        vms.sh(NAME, "cat /proc/sys/vm/stat_refresh > /dev/null 2>&1 &")
        play("audit", rt_audit_watch="3s")
        assert "kworker/2" in str(watched()["cpus"][0]["starved"])
        assert "which never sleeps" in play("tune", rt_boot_extra_args="audit=0")
        assert play("tune", rt_boot_extra_args="audit=0", rt_allow_disruption=True).changed
        assert probes.ask("repin") == []
        play("revert", rt_revert_confirm=True, rt_allow_disruption=True)

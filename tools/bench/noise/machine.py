"""The VM of the noise benchmark, with its probes."""

import json
import os
import subprocess
import time
from collections import Counter
from pathlib import Path

from lab import vms

from . import activities

NAME = "noise"
HERE = Path(__file__).parent


def ssh(command, **options):
    return subprocess.Popen(["ssh", "-F", vms.SSH_CONFIG, NAME, command], stdin=subprocess.PIPE, **options)


def create():
    vms.create(NAME)
    # The two emulated CPUs that only spin would otherwise take half of a small machine from those that work.
    for thread in Path(f"/proc/{vms.process_id(NAME)}/task").iterdir():
        if (thread / "comm").read_text().startswith(("CPU 2/TCG", "CPU 4/TCG")):
            os.setpriority(os.PRIO_PROCESS, int(thread.name), 5)
    files = subprocess.check_output(["tar", "-c", "-C", HERE / "files", "."])
    ssh("sudo mkdir /opt/noise; sudo tar -x -C /opt/noise").communicate(files)
    vms.sh(NAME, f"sh /opt/noise/prepare.sh; {activities.LOGIN_KEY}")


class Probes:
    def __init__(self):
        self._agent = ssh("sudo python3 /opt/noise/agent.py", stdout=subprocess.PIPE, text=True)
        self.ask("start_tracing")
        self.run(f"{activities.NETWORK}; virsh start busy; systemctl start poller periodic; sleep 5")
        self.ask("find")

    def ask(self, *call):
        print(json.dumps(call), file=self._agent.stdin, flush=True)
        return json.loads(self._agent.stdout.readline())

    def run(self, script):
        """The kernel's stack of each thread that hung until the probes were stopped."""
        done = self.ask("run", script)
        assert done["status"] == 0, (script, done)
        return done["hung"]

    def during(self, activity):
        """What hit each probe while the function ran, and just after."""
        self.ask("causes")
        before, started = self.ask("counts"), time.monotonic()
        hung = activity()
        time.sleep(1)
        after, causes, lost = self.ask("counts"), self.ask("causes"), self.ask("repin")
        time.sleep(3 if lost or hung else 0)
        hits = {probe: dict(Counter(after[probe]) - Counter(before[probe])) for probe in after}
        seconds = round(time.monotonic() - started)
        return {"hits": hits, "causes": causes, "unpinned": lost, "hung": hung or [], "seconds": seconds}

"""The four ways in which the same machine is set up."""

import re
from statistics import median

from lab import vms

from .machine import HERE, NAME
from .playbooks import play, watched

PROFILE = "realtime-virtual-host"
LOG = "/var/log/tuned/tuned.log"


class Untuned:
    # The others have a check, and can be applied again.
    rerun = None

    def apply(self):
        # Left at FIFO 1, these never get past a poller: timers and RCU stop, and with them the whole machine.
        vms.sh(NAME, "pgrep '^(ktimers|rcuc|rcub|irq_work)/' | xargs -n1 chrt --fifo --pid 2")
        return {}


def resident_kib(units):
    """Of every process in those units."""
    script = f"cat /dev/null $(find /sys/fs/cgroup -path '*/{units}/cgroup.procs') | xargs ps -o rss= -p"
    return sum(map(int, vms.sh(NAME, script).split()))


def no_change_seconds(playbook, **variables):
    runs = [play(playbook, **variables) for _run in range(4)][1:]
    assert not any(one.changed for one in runs)
    return round(median(one.seconds for one in runs), 1)


class Tuned:
    def apply(self):
        vms.sh(
            NAME,
            f"""printf 'isolated_cores=2-4\\nisolate_managed_irq=Y\\n' > /etc/tuned/{PROFILE}-variables.conf
            systemctl enable --now tuned; tuned-adm --timeout 600 profile {PROFILE}; : > {LOG}""",
        )
        vms.reboot(NAME)
        log = vms.sh(NAME, f"until grep -q 'tuning from profile.*applied' {LOG}; do sleep 1; done; cat {LOG}")
        assert not re.search("No module named|Unable to initialize plugin|No such plugin", log), log
        assert vms.sh(NAME, "cd /sys/devices/system/cpu; cat isolated nohz_full").split() == ["2-4", "2-4"]
        return {"resident_kib": resident_kib("tuned.service"), "no_change_s": no_change_seconds(HERE / "tuned.yml")}

    def rerun(self, probes):
        return probes.run(f"tuned-adm verify || true; tuned-adm --timeout 600 profile {PROFILE}")


class Ours:
    def __init__(self, profile):
        self.variables = {"rt_profile": profile}

    def apply(self):
        play("tune", rt_allow_reboot=True, **self.variables)
        return {"resident_kib": resident_kib("quietcore*"), "no_change_s": no_change_seconds("tune", **self.variables)}

    def rerun(self, _probes):
        play("audit", rt_audit_watch="1s", **self.variables)
        assert len(watched()["cpus"]) == 3
        assert not play("tune", **self.variables).changed


CONFIGURATIONS = {
    "untuned": Untuned(),
    "tuned": Tuned(),
    "standard": Ours("standard"),
    "aggressive": Ours("aggressive"),
}

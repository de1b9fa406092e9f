"""The ways in which a hypervisor and its guest are set up."""

from dataclasses import dataclass
from pathlib import Path

from ..latency.machine import Setup
from ..latency.setups import IS_NOT_RT, isolation_proof, tuned_proof, tuned_script

# The hypervisor's CPUs that run the guest's two vCPUs. The second vCPU is the real-time one.
GUEST_CPUS = "1-2"
DOMAIN = (Path(__file__).parent / "files/guest.xml").read_text()
# Red Hat's guide to real-time guests, with the pages that this machine has.
RED_HAT_DOMAIN = (
    DOMAIN.replace(
        "<vcpu>2</vcpu>",
        """<vcpu>2</vcpu>
  <memoryBacking><hugepages/><locked/><nosharepages/></memoryBacking>
  <cputune>
    <vcpupin vcpu="0" cpuset="1"/><vcpupin vcpu="1" cpuset="2"/><emulatorpin cpuset="0"/>
    <vcpusched vcpus="0-1" scheduler="fifo" priority="1"/><emulatorsched scheduler="fifo" priority="1"/>
  </cputune>""",
    )
    .replace("<apic/>", '<apic/><pmu state="off"/><vmport state="off"/>')
    .replace('"host-passthrough"/>', '"host-passthrough"><feature policy="require" name="tsc-deadline"/></cpu>')
    .replace("<devices>", '<devices><memballoon model="none"/>')
)
HUGE_PAGES = "echo vm.nr_hugepages=256 > /etc/sysctl.d/guest.conf"


@dataclass(frozen=True)
class Pair:
    """How a hypervisor and its guest are set up. Without a domain's XML, `tune` creates the guest from its disk."""

    hypervisor: Setup
    guest: Setup
    domain: str = ""


def ours(**variables):
    variables = {"rt_boot_trial": False, **variables}
    return Pair(Setup("", variables, isolation_proof(GUEST_CPUS)), Setup("", variables, isolation_proof("1")))


IS_ORDINARY = Setup(proof=IS_NOT_RT)
# The longest come first, so that both cores end together.
PAIRS = {
    "standard": ours(),
    "aggressive": ours(rt_profile="aggressive"),
    "tuned": Pair(
        Setup(f"{HUGE_PAGES}; {tuned_script('realtime-virtual-host', GUEST_CPUS)}", proof=tuned_proof(GUEST_CPUS)),
        Setup(tuned_script("realtime-virtual-guest", "1"), proof=tuned_proof("1")),
        RED_HAT_DOMAIN,
    ),
    "untuned": Pair(IS_ORDINARY, IS_ORDINARY, DOMAIN),
}
TITLES = {
    "untuned": "Untuned",
    "tuned": "TuneD",
    "tuned-polling": "TuneD, and KVM polls",
    "standard": "`standard`",
    "aggressive": "`aggressive`",
}
# With this much polling, KVM never lets a vCPU's thread sleep between two wake-ups. Its default is 200 µs.
LONG_POLLING = "echo 2000000 > /sys/module/kvm/parameters/halt_poll_ns"

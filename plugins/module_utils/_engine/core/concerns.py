"""The table of concerns. A concern is a part of the tuning with its own stored plan and its own originals."""

from __future__ import annotations

from typing import NamedTuple


class ConcernTraits(NamedTuple):
    # It chooses the kernel or its arguments, so a change needs a reboot.
    changes_boot: bool = False
    # All that it sets is on disk, so the boot-time run skips it.
    is_persistent: bool = False
    # From 1 where its plan names the isolated CPUs. The lowest in a run reports the CPUs that stay protected.
    isolation_rank: int = 0
    # A trial boot that no play watches is kept only if its settings are live.
    is_checked_in_trial: bool = True
    # A boot that returns from a trial gets its old plan back.
    is_restored: bool = True
    # It needs TuneD or libvirt, which do not yet run early in a boot.
    needs_daemon: bool = False
    # A guest cannot start without what it sets: huge pages, ways of a cache, VFs or the AppArmor rule.
    supplies_guests: bool = False


# In the order in which they are applied. They are reverted in the opposite order.
CONCERNS = {
    "metrics": ConcernTraits(is_persistent=True, is_checked_in_trial=False, is_restored=False),
    "tuned": ConcernTraits(is_persistent=True, is_checked_in_trial=False, needs_daemon=True),
    "runtime": ConcernTraits(is_persistent=True, is_checked_in_trial=False, is_restored=False),
    "kernel": ConcernTraits(changes_boot=True, is_persistent=True, is_restored=False),
    "boot": ConcernTraits(changes_boot=True, is_persistent=True, is_restored=False),
    "power": ConcernTraits(isolation_rank=3),
    "scheduler": ConcernTraits(isolation_rank=1),
    "sriov": ConcernTraits(supplies_guests=True),
    "network": ConcernTraits(),
    "irq": ConcernTraits(isolation_rank=2),
    "memory": ConcernTraits(),
    "hugepages": ConcernTraits(supplies_guests=True),
    "cache": ConcernTraits(supplies_guests=True),
    "clock": ConcernTraits(is_persistent=True),
    "workload": ConcernTraits(),
    "kubelet": ConcernTraits(is_persistent=True, is_checked_in_trial=False),
    "kvm": ConcernTraits(is_checked_in_trial=False, supplies_guests=True),
    "domain": ConcernTraits(is_persistent=True, is_checked_in_trial=False, needs_daemon=True),
}
BOOT_CONCERNS = tuple(name for name, traits in CONCERNS.items() if traits.changes_boot)
ISOLATING_CONCERNS = sorted(
    (name for name, traits in CONCERNS.items() if traits.isolation_rank), key=lambda name: CONCERNS[name].isolation_rank
)

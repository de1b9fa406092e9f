#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: rt_domain
short_description: Tune a libvirt domain for real time, in place
description:
  - Changes only what it is given, and keeps all the rest of the definition, passwords included.
  - It validates against the domain alone, and records no originals. The role of the same name also checks against
    the machine, creates guests, and can be reverted.
author: quietcore.linux maintainers (!UNKNOWN)
requirements: [libvirt-python]
attributes:
  check_mode:
    description: Says what would change.
    support: full
  diff_mode:
    description: Shows the elements that change.
    support: full
options:
  uri:
    description: Any libvirt URI.
    type: str
    default: qemu:///system
  name:
    description: A domain that exists.
    type: str
    required: true
  vcpu_pins:
    description: vCPU numbers, each with its list of host CPUs.
    type: dict
  emulator_cpus:
    description: The host CPUs of QEMU's own threads.
    type: raw
  iothread_cpus:
    description: The host CPUs of every I/O thread.
    type: raw
  realtime_vcpus:
    description: The vCPUs that run with the FIFO policy. No other keeps a real-time policy.
    type: raw
  priority:
    description: Their FIFO priority.
    type: int
    default: 1
  kvmclock:
    description: Whether an x86 guest has kvmclock.
    type: bool
  native_tsc:
    description: Pass the TSC through to an x86 guest, as invariant. That blocks migration and saving.
    type: bool
  host_passthrough:
    description: When true, the guest gets the host's CPU model.
    type: bool
  dedicated_cpus:
    description: Tell an x86 KVM guest that its vCPUs have CPUs of their own, so that it can poll when idle.
    type: bool
  pmu:
    description: Whether the guest has performance counters.
    type: bool
  balloon:
    description: Whether the guest has a memory balloon.
    type: bool
  locked:
    description: Lock the guest's memory.
    type: bool
  merge_pages:
    description: Whether KSM may merge the guest's pages.
    type: bool
  page_kib:
    description: The size of the guest's huge pages, or 0 for none. With a vhost-user NIC they are also shared.
    type: int
  shared_memory:
    description: Share the guest's memory with other processes, as vhost-user needs.
    type: bool
  hard_limit_kib:
    description: A cap on QEMU's memory. One that is too low gets the guest killed.
    type: int
  memory_nodes:
    description: The NUMA nodes that its memory must come from.
    type: raw
  cachetune:
    description: Shares of the cache, which need resctrl on the host.
    type: list
    elements: dict
    suboptions:
      vcpus:
        description: The vCPUs that get the share.
        type: raw
        required: true
      size_kib:
        description: Its size.
        type: int
        required: true
      level:
        description: The cache's level.
        type: int
        default: 3
      cache_id:
        description: The host's cache.
        type: int
        default: 0
  allow_disruption:
    description: Move the threads of a running domain at once.
    type: bool
    default: false
  allow_restart:
    description: Shut a running domain down and start it, if it needs that. It is never forced.
    type: bool
    default: false
  shutdown_timeout:
    description: Seconds to wait for the shutdown.
    type: int
    default: 300
"""

EXAMPLES = r"""
- name: Give vCPU 1 a host CPU of its own
  quietcore.linux.rt_domain:
    name: plc1
    vcpu_pins: {0: 2, 1: 3}
    emulator_cpus: 0-1
    realtime_vcpus: [1]
    kvmclock: false
"""

RETURN = r"""
restart_required:
  description: The domain runs with other values than it is now defined with.
  type: bool
  returned: success
xml:
  description: The stored definition as it was read back, with secrets redacted.
  type: str
  returned: success
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._domain.edit import tune_domain
from ..module_utils._errors import RtError
from ..module_utils._machine.host import Host
from ..module_utils._machine.topology import meminfo

_SHARE = {
    "vcpus": {"type": "raw", "required": True},
    "size_kib": {"type": "int", "required": True},
    "level": {"type": "int", "default": 3},
    "cache_id": {"type": "int", "default": 0},
}
ARGUMENTS: dict[str, dict[str, Any]] = {
    "uri": {"type": "str", "default": "qemu:///system"},
    "name": {"type": "str", "required": True},
    "vcpu_pins": {"type": "dict"},
    **{name: {"type": "raw"} for name in ("emulator_cpus", "iothread_cpus", "realtime_vcpus", "memory_nodes")},
    "priority": {"type": "int", "default": 1},
    **{
        name: {"type": "bool"}
        for name in ("kvmclock", "native_tsc", "pmu", "balloon", "locked", "merge_pages", "shared_memory")
    },
    "dedicated_cpus": {"type": "bool"},
    "host_passthrough": {"type": "bool", "no_log": False},
    **{name: {"type": "int"} for name in ("page_kib", "hard_limit_kib")},
    "cachetune": {"type": "list", "elements": "dict", "options": _SHARE},
    **{name: {"type": "bool", "default": False} for name in ("allow_disruption", "allow_restart")},
    "shutdown_timeout": {"type": "int", "default": 300},
}


def main() -> None:
    module = AnsibleModule(ARGUMENTS, supports_check_mode=True)
    try:
        lacks_2m_mount = meminfo(Host()).get("Hugepagesize", 2048) != 2048
        module.exit_json(**tune_domain({**module.params, "lacks_2m_mount": lacks_2m_mount}, module.check_mode))
    except RtError as error:
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()

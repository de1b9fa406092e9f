#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: rt_facts
short_description: Read a machine's CPUs, cores, NUMA nodes and kernel
description:
  - Reads what real-time planning needs from C(/proc) and C(/sys). It changes nothing, and needs no privileges.
author: quietcore.linux maintainers (!UNKNOWN)
options:
  sysroot:
    description: A folder on the host with another machine's C(proc/) and C(sys/), to read in place of its own.
    type: path
attributes:
  check_mode:
    description: It never changes anything.
    support: full
  diff_mode:
    description: It never changes anything.
    support: none
"""

EXAMPLES = r"""
- name: Read the machine
  quietcore.linux.rt_facts:

- name: Show its last core
  ansible.builtin.debug:
    var: ansible_facts.rt_machine.cores[-1]
"""

RETURN = r"""
ansible_facts:
  description: The facts.
  type: dict
  returned: success
  contains:
    rt_machine:
      description: The machine.
      type: dict
      contains:
        online_cpus:
          description: The CPUs that are online.
          type: list
          elements: int
        cores:
          description: Each core's online SMT siblings.
          type: list
          elements: list
        numa_nodes:
          description: Each node's number, as a string, with its online CPUs. Nodes without any are left out.
          type: dict
        little_cpus:
          description: The slowest CPUs of a machine that has several types.
          type: list
          elements: int
        architecture:
          description: As C(uname -m) says, or V(unknown).
          type: str
        distribution_version:
          description: The C(VERSION_ID) of C(/etc/os-release), or empty.
          type: str
        model:
          description: The board's name in its device tree, or empty.
          type: str
        kernel:
          description:
            - Its C(release), whether it is C(realtime), and its C(cmdline) as a list. Null where unknown.
            - Passwords and tokens in C(cmdline) are masked.
          type: dict
        container:
          description: Whether this is a container.
          type: bool
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._credentials import mask_argument
from ..module_utils._errors import RtError
from ..module_utils._machine.facts import read_machine
from ..module_utils._machine.fixture import open_host

ARGUMENTS = {"sysroot": {"type": "path"}}


def main() -> None:
    module = AnsibleModule(ARGUMENTS, supports_check_mode=True)
    sysroot = module.params["sysroot"]
    try:
        machine = read_machine(open_host(None if sysroot == "/" else sysroot))
        # Facts are printed and cached.
        if arguments := machine["kernel"]["cmdline"]:
            machine["kernel"]["cmdline"] = [mask_argument(argument) for argument in arguments]
        module.exit_json(ansible_facts={"rt_machine": machine})
    except (RtError, OSError) as error:
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()

---
# The source of this role's README, defaults/ and argument specs. Run `make docs` after a change.
short_description: Give real-time services their CPUs and priorities
description: >-
  Also sets limits for groups of users, and switches services and drivers off.
example: |
  rt_isolated_cpus: 2-3
  rt_workload_services:
    - {name: robot, cpus: "isolated[0]", priority: 80}
options:
  rt_workload_services:
    type: list
    elements: dict
    default: []
    description: Systemd services. One that runs is restarted only with rt_allow_disruption.
    cost: "Security: with a real-time priority it can hang its CPUs, and unless `memlock` is set it can lock all memory"
    options:
      name:
        type: str
        required: true
        description: The service.
      cpus:
        type: raw
        required: true
        description: Its CPUs.
      policy:
        type: str
        choices: [fifo, rr, other]
        description: By default V(fifo) where a priority is given. Without either, the program sets its own.
      priority:
        type: int
        description: From 1 to 98.
      polling:
        type: bool
        default: false
        description: It never sleeps, so it must stay below the kernel's threads.
      memlock:
        type: str
        default: unlimited
        description: How much memory it may lock. V(keep) leaves the limit that it has.
      rtprio:
        type: int
        description: The highest priority that it may take by itself. By default, its own.
      free_threads:
        type: list
        elements: str
        default: []
        description: Names of threads that may have other CPUs and priorities; wildcards work.
  rt_workload_groups:
    type: list
    elements: dict
    default: []
    description: Groups of users, whose limits hold from their next login.
    cost: "Security: these users can hang a CPU and lock all memory"
    options:
      name:
        type: str
        required: true
        description: The group, which is not created.
      rtprio:
        type: int
        default: 90
        description: The highest priority that they may take.
      memlock:
        type: str
        default: unlimited
        description: How much memory they may lock.
  rt_workload_services_off:
    type: list
    elements: str
    default: []
    description: Services, timers and sockets to stop and mask.
    cost: The service is gone
  rt_workload_drivers_off:
    type: list
    elements: str
    default: []
    description: >-
      Kernel modules to keep from loading. A loaded one goes at the next boot, or now with rt_allow_disruption.
    cost: The device is gone

---
# The source of this role's README, defaults/ and argument specs. Run `make docs` after a change.
short_description: Switch off swap and page merging
description: >-
  Both stay off after a reboot. Also sets transparent huge pages, the interval of memory statistics, and overcommit.
example: |
  rt_isolated_cpus: 2-3
  rt_memory_hugepages:
    - {size: 2M, count: 512}
options:
  rt_memory_swap:
    type: bool
    default: false
    description: >-
      Keep swap. Switching it off is refused if memory cannot take what is swapped out. Swap that is added in the first
      ten minutes of a boot goes again at once, and any later at the next `tune`.
    cost: Running out of memory kills a process sooner, and there is no hibernation
    gain: Not by itself
  rt_memory_ksm:
    type: bool
    default: false
    description: Keep kernel samepage merging.
    cost: More memory. It closes a side channel between guests.
    gain: Not by itself
  rt_memory_thp:
    type: str
    default: never
    choices: [never, madvise, always, keep]
    description: Transparent huge pages. RT kernels have none.
    cost: More TLB misses in large programs
    gain: Not by itself
  rt_memory_stat_interval:
    type: raw
    default: 10s
    description: The time between updates of the per-CPU memory statistics.
    cost: Memory statistics are up to that much older
    gain: None seen
  rt_memory_overcommit:
    type: str
    default: keep
    choices: [keep, heuristic, always, never]
    description: The overcommit policy. V(never) can keep guests from starting.
    cost: With `never`, large allocations and guests can fail to start
  rt_memory_hugepages:
    type: list
    elements: dict
    default: []
    description: Pools of huge pages. By default they are sized from rt_domains and rt_reserved.
    cost: That memory serves nothing else
    gain: Hardware
    options:
      size:
        type: raw
        default: 2M
        description: The size of a page.
      count:
        type: int
        required: true
        description: How many.
      node:
        type: int
        description: The NUMA node. By default, each node gets that many.

---
# The source of this role's README, defaults/ and argument specs. Run `make docs` after a change.
short_description: Show what tuning would change, and why
description: >-
  Reads the machine, validates every variable and works out every setting. It writes nothing on the host. Its
  variables are shared by all roles.
also_reads: all
example: |
  rt_isolated_cpus: auto
  rt_profile: aggressive
options:
  rt_isolated_cpus:
    type: raw
    description: >-
      Required. The CPUs for real-time work, as a CPU list such as V(2-5,8), or V(auto) or V(none).
    cost: The housekeeping CPUs do all other work
    cost_is_minor: true
    gain: Not by itself
  rt_isolation:
    type: str
    choices: [boot, kubernetes, cpuset, affinity]
    description: >-
      V(boot) isolates by kernel arguments, and is the quietest. V(kubernetes) does so too, and keeps the load
      balancer, which pods need. V(cpuset) makes a cgroup partition, with no reboot. V(affinity) only pins.
      By default V(kubernetes) where a kubelet is enabled, and else V(boot).
    cost: No other cgroup can use those CPUs
  rt_housekeeping_cores:
    type: int
    description: >-
      For V(auto), the whole cores that each NUMA node keeps for the system. The boot CPU's core is always one of
      them, and little cores come next. By default one, or enough for all little cores, and on x86 as many as have
      vectors for all interrupts, at 190 a CPU.
      Unless it is set, housekeeping also gets the rest of those cores' L3 caches, up to a quarter of a node.
      A host keeps the number that it was first tuned with.
  rt_profile:
    type: str
    default: standard
    choices: [standard, aggressive]
    description: >-
      Picks defaults, each of which its variable overrides. V(aggressive) polls when idle and turns machine checks
      off, at a cost in power and error reporting.
  rt_sysctl:
    type: dict
    default: {}
    description: >-
      Your own sysctls, by name. They are kept, audited and reverted like ours, and override ours. Null drops a key.
  rt_sysfs:
    type: dict
    default: {}
    description: Your own knobs under /sys, by path. A star in a path stands for any name. Null drops a key.
  rt_skip:
    type: list
    elements: str
    default: []
    description: >-
      Settings to leave alone, by the names that plan -v shows; wildcards work. One that was applied before is first
      put back as it was found.
    cost: A Python run of under a second at boot, and after each link or device event
    gain: ""
  rt_allow_reboot:
    type: bool
    default: false
    description: Consent to reboot a host that needs it. Give it for one run, with C(-e).
  rt_allow_guest_restart:
    type: bool
    default: false
    description: >-
      Consent to shut running domains down and start them again, for their own changes or their host's reboot.
  rt_allow_disruption:
    type: bool
    default: false
    description: Consent to changes that interrupt running work. Without it they stay pending.
  rt_allow_uboot_env:
    type: bool
    default: false
    description: Consent to write U-Boot's environment, which a power cut during the write can destroy.
  rt_target:
    type: raw
    description: >-
      For the playbooks, a host pattern such as V(web:&prod:!db), or a list of them, in place of our three groups. Give
      it with C(-e): it is refused in the inventory. A host with O(rt_domains) is then a hypervisor, and one that those
      name is a guest.
  rt_report_dir:
    type: path
    description: >-
      The folder on the controller for reports, the same for all hosts. By default rt-reports in the working
      directory or, under ansible-runner, among the artifacts.
  rt_sysroot:
    type: path
    description: >-
      The archive that the playbook capture writes, or a folder with a machine's proc/ and sys/, on the controller.
      Plan and audit then make no connection. In a container, every role plans for that machine.
  rt_export_dir:
    type: path
    description: >-
      With plan and a capture in O(rt_sysroot), a folder on the controller that gets each host's kernel arguments and
      the files for an image without Python.
  rt_fixture_root:
    type: str
    description: >-
      For tests only, a folder on the host that stands for its root. Commands then come from its stubs/ folder.
  rt_cache_share:
    type: raw
    description: >-
      The part of each L3 cache that only the isolated CPUs use, such as V(50%) or V(4 ways). The guests' cachetune
      comes out of it. It needs a CPU with cache allocation. The roles rt_memory and rt_domain apply it.
    cost: All other work has that much less of the cache
    gain: Hardware
  rt_reserved:
    type: dict
    description: >-
      What something else on the host uses, such as DPDK. It is never given to a guest, and never measured.
    options:
      cpus:
        type: raw
        description: Isolated CPUs.
      cores:
        type: int
        description: In place of cpus, so many whole isolated cores. They are the last ones, and are in C(rt_result).
      near:
        type: str
        description: A pool of O(rt_sriov) or an interface, on whose NUMA node those cores are.
      hugepages:
        type: list
        elements: dict
        default: []
        description: Huge pages, which are added to the guests' own.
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
            description: The NUMA node. By default that of near, and without near each node gets that many.
  rt_tuned:
    type: str
    default: refuse
    choices: [refuse, replace]
    description: What to do where a TuneD profile that isolates CPUs is active. V(replace) is needed only once.
    cost: TuneD's other tuning goes with its profile
    gain: ""
  rt_audit_watch:
    type: raw
    description: >-
      How long audit watches the isolated CPUs while their workload runs, such as V(5s); at most 10 minutes. By
      default it does not.
  rt_audit_max_interruptions:
    type: int
    description: The most interruptions that one CPU may get during that watch. By default they are only reported.
  rt_revert_confirm:
    type: bool
    default: false
    description: Consent to the playbook revert.
  rt_prometheus_dir:
    type: str
    description: >-
      A folder on each host for the node exporter's textfile collector. The playbooks then write their result
      there.

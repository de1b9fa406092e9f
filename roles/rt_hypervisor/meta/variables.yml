---
# The source of this role's README, defaults/ and argument specs. Run `make docs` after a change.
short_description: Tune a KVM hypervisor and its domains
description: >-
  All of rt_host, then the task file rt_domain_tasks, then rt_domain.
also_reads: all
example: |
  rt_isolated_cpus: auto
  rt_domains:
    - {name: vnf1, cpus: auto, vcpus: 2}

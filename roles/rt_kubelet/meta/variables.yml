---
# The source of this role's README, defaults/ and argument specs. Run `make docs` after a change.
short_description: Give a node's pods the isolated CPUs
description: >-
  Writes one drop-in for the kubelet from rt_isolated_cpus: the static CPU policy, the reserved CPUs, whole cores, and
  the topology and memory policies. It installs no kubelet. With rt_allow_disruption or rt_allow_reboot, it restarts
  the kubelet in a drained turn. A kubelet that does not come up gets its previous configuration.
also_reads: all
example: |
  rt_isolated_cpus: 2-N
  rt_kubelet_config: {maxPods: 60}
options:
  rt_kubelet_topology_policy:
    type: str
    choices: [single-numa-node, restricted, best-effort, none]
    description: >-
      How strictly a pod's CPUs, memory and devices share a NUMA node. By default the kubelet's own policy, or
      V(single-numa-node) where it has none. The first two also bring the static memory policy.
  rt_kubelet_config:
    type: dict
    default: {}
    description: Further keys of a KubeletConfiguration for our drop-in. One that contradicts the plan is refused.
    cost: The kubelet rejects a Guaranteed pod that fits on no one NUMA node or, from 1.37, asks for half a core
    gain: Interruptions

---
# Worker nodes whose Guaranteed pods get isolated CPUs. Each works out its own from `auto`.
rt_hosts:
  vars:
    rt_isolated_cpus: auto
    # The default where a kubelet is enabled. Named here, it also holds for a node that has none yet.
    rt_isolation: kubernetes
    rt_kubelet_topology_policy: single-numa-node
    rt_kubelet_config:
      maxPods: 60
    rt_memory_hugepages:
      - {size: 2M, count: 1024}
    rt_max_latency_us: 40
    rt_reboot_drain_tasks: "{{ inventory_dir }}/../../examples/kubernetes/drain.yml"
    rt_reboot_undrain_tasks: "{{ inventory_dir }}/../../examples/kubernetes/undrain.yml"
  hosts:
    worker1:
    worker2:

---
# A controller that talks to a drive over eth1. compare.yml measures what each step of tuning is worth.
rt_hosts:
  hosts:
    robot:
      rt_isolated_cpus: 3
      rt_workload_services:
        - {name: control-loop, cpus: 3, priority: 80}
      rt_network_interfaces:
        - name: eth1
          classes:
            - {name: control, ports: [udp/11111], workload: control-loop}
          coalesce: {rx-usecs: 0}
      rt_verify_tools: [round-trip]
      rt_verify_scenarios: [idle, cpu, transmit, receive]
      rt_verify_peer: drive
      rt_verify_peer_address: 192.0.2.2
      rt_verify_round_trip:
        limits: {max_us: 1000}

# The peer needs only to be in the inventory.
peers:
  hosts:
    drive:

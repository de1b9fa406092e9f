---
- name: Tune the host, and give the loop its CPU
  ansible.builtin.import_role:
    name: quietcore.linux.rt_host
  vars:
    rt_workload_services:  # noqa: var-naming[no-role-prefix]
      - {name: control-loop, cpus: "isolated[0]", priority: 80}

- name: Install the service
  ansible.builtin.copy:
    dest: /etc/systemd/system/control-loop.service
    mode: "0644"
    content: |
      [Service]
      Type=exec
      Environment=SPARE_CPUS={{ rt_result.free_cpus | quietcore.linux.cpu_ranges }}
      ExecStart=/bin/sleep infinity

      [Install]
      WantedBy=multi-user.target

- name: Start it
  ansible.builtin.systemd_service:
    name: control-loop
    state: started
    enabled: true
    daemon_reload: true

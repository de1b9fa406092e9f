---
# What a careful user writes without this collection: one task a setting, and no Ansible loop over CPUs or IRQs.
- name: Read the online CPUs
  ansible.builtin.slurp:
    src: "{{ rt_fixture_root }}/sys/devices/system/cpu/online"
  register: classic_online

- name: Look for an active TuneD profile
  ansible.builtin.stat:
    path: "{{ rt_fixture_root }}/etc/tuned/active_profile"
  register: classic_tuned
  failed_when: classic_tuned.stat.exists

- name: Check that the RT kernel is installed
  ansible.builtin.command: "stubs/dpkg-query --show -- linux-image-*-rt-amd64"
  args: {chdir: "{{ rt_fixture_root }}"}
  register: classic_kernel
  changed_when: false
  failed_when: classic_kernel.stdout | length == 0

- name: Make it the default
  ansible.builtin.lineinfile:
    path: "{{ rt_fixture_root }}/etc/default/grub.d/zz-kernel.cfg"
    regexp: ^GRUB_DEFAULT=
    line: GRUB_DEFAULT="gnulinux-advanced-1>gnulinux-{{ classic_kernel.stdout.split()[0][12:] }}-advanced-1"
    create: true
    mode: "0644"
  notify: Update GRUB

- name: Set the boot arguments
  ansible.builtin.lineinfile:
    path: "{{ rt_fixture_root }}/etc/default/grub.d/zz-rt.cfg"
    regexp: ^GRUB_CMDLINE
    line: GRUB_CMDLINE_LINUX_DEFAULT="$GRUB_CMDLINE_LINUX_DEFAULT {{ classic_arguments }}"
    create: true
    mode: "0644"
  notify: Update GRUB

- name: Read the running command line
  ansible.builtin.slurp:
    src: "{{ rt_fixture_root }}/proc/cmdline"
  register: classic_cmdline

- name: Read the isolated CPUs
  ansible.builtin.slurp:
    src: "{{ rt_fixture_root }}/sys/devices/system/cpu/isolated"
  register: classic_isolated

- name: Keep kernel.sched_rt_runtime_us
  ansible.builtin.lineinfile:
    path: "{{ rt_fixture_root }}/etc/sysctl.d/99-rt.conf"
    regexp: ^kernel.sched_rt_runtime_us
    line: kernel.sched_rt_runtime_us = -1
    create: true
    mode: "0644"

- name: Set kernel.sched_rt_runtime_us
  ansible.builtin.shell: "{{ classic_set }} -1 proc/sys/kernel/sched_rt_runtime_us"  # noqa: command-instead-of-shell
  args: {chdir: "{{ rt_fixture_root }}"}
  register: classic_result
  changed_when: classic_result.stdout | length > 0

- name: Keep kernel.nmi_watchdog
  ansible.builtin.lineinfile:
    path: "{{ rt_fixture_root }}/etc/sysctl.d/99-rt.conf"
    regexp: ^kernel.nmi_watchdog
    line: kernel.nmi_watchdog = 0
    create: true
    mode: "0644"

- name: Set kernel.nmi_watchdog
  ansible.builtin.shell: "{{ classic_set }} 0 proc/sys/kernel/nmi_watchdog"  # noqa: command-instead-of-shell
  args: {chdir: "{{ rt_fixture_root }}"}
  register: classic_result
  changed_when: classic_result.stdout | length > 0

- name: Keep kernel.watchdog
  ansible.builtin.lineinfile:
    path: "{{ rt_fixture_root }}/etc/sysctl.d/99-rt.conf"
    regexp: ^kernel.watchdog
    line: kernel.watchdog = 0
    create: true
    mode: "0644"

- name: Set kernel.watchdog
  ansible.builtin.shell: "{{ classic_set }} 0 proc/sys/kernel/watchdog"  # noqa: command-instead-of-shell
  args: {chdir: "{{ rt_fixture_root }}"}
  register: classic_result
  changed_when: classic_result.stdout | length > 0

- name: Keep kernel.timer_migration
  ansible.builtin.lineinfile:
    path: "{{ rt_fixture_root }}/etc/sysctl.d/99-rt.conf"
    regexp: ^kernel.timer_migration
    line: kernel.timer_migration = 0
    create: true
    mode: "0644"

- name: Set kernel.timer_migration
  ansible.builtin.shell: "{{ classic_set }} 0 proc/sys/kernel/timer_migration"  # noqa: command-instead-of-shell
  args: {chdir: "{{ rt_fixture_root }}"}
  register: classic_result
  changed_when: classic_result.stdout | length > 0

- name: Keep vm.stat_interval
  ansible.builtin.lineinfile:
    path: "{{ rt_fixture_root }}/etc/sysctl.d/99-rt.conf"
    regexp: ^vm.stat_interval
    line: vm.stat_interval = 10
    create: true
    mode: "0644"

- name: Set vm.stat_interval
  ansible.builtin.shell: "{{ classic_set }} 10 proc/sys/vm/stat_interval"  # noqa: command-instead-of-shell
  args: {chdir: "{{ rt_fixture_root }}"}
  register: classic_result
  changed_when: classic_result.stdout | length > 0

- name: Set the governor  # noqa: command-instead-of-shell
  ansible.builtin.shell: >-
    {{ classic_set }} performance sys/devices/system/cpu/cpu*/cpufreq/scaling_governor
  args: {chdir: "{{ rt_fixture_root }}"}
  register: classic_result
  changed_when: classic_result.stdout | length > 0

- name: Limit idle states
  ansible.builtin.shell: "{{ classic_set }} n/a {{ classic_idle_files }}"  # noqa: command-instead-of-shell
  args: {chdir: "{{ rt_fixture_root }}"}
  register: classic_result
  changed_when: classic_result.stdout | length > 0

- name: Raise ksoftirqd
  ansible.builtin.shell: "{{ classic_raise }} ksoftirqd 2"  # noqa: command-instead-of-shell
  args: {chdir: "{{ rt_fixture_root }}"}
  register: classic_result
  changed_when: classic_result.stdout | length > 0

- name: Raise ktimers
  ansible.builtin.shell: "{{ classic_raise }} ktimers 2"  # noqa: command-instead-of-shell
  args: {chdir: "{{ rt_fixture_root }}"}
  register: classic_result
  changed_when: classic_result.stdout | length > 0

- name: Raise rcuc
  ansible.builtin.shell: "{{ classic_raise }} rcuc 3"  # noqa: command-instead-of-shell
  args: {chdir: "{{ rt_fixture_root }}"}
  register: classic_result
  changed_when: classic_result.stdout | length > 0

- name: Move the workqueues  # noqa: command-instead-of-shell
  ansible.builtin.shell: >-
    {{ classic_set }} 0000000f sys/devices/virtual/workqueue/cpumask
  args: {chdir: "{{ rt_fixture_root }}"}
  register: classic_result
  changed_when: classic_result.stdout | length > 0

- name: Move the writeback workqueue  # noqa: command-instead-of-shell
  ansible.builtin.shell: >-
    {{ classic_set }} 0000000f sys/bus/workqueue/devices/writeback/cpumask
  args: {chdir: "{{ rt_fixture_root }}"}
  register: classic_result
  changed_when: classic_result.stdout | length > 0

- name: Set systemd's CPU affinity
  ansible.builtin.lineinfile:
    path: "{{ rt_fixture_root }}/etc/systemd/system.conf"
    regexp: ^#?CPUAffinity=
    line: CPUAffinity=0-3
    create: true
    mode: "0644"

- name: Ban the isolated CPUs in irqbalance
  ansible.builtin.lineinfile:
    path: "{{ rt_fixture_root }}/etc/default/irqbalance"
    regexp: ^IRQBALANCE_BANNED_CPULIST=
    line: IRQBALANCE_BANNED_CPULIST={{ classic_cpus }}
    create: true
    mode: "0644"

- name: Set the default IRQ mask
  ansible.builtin.shell: "{{ classic_set }} 0000000f proc/irq/default_smp_affinity"  # noqa: command-instead-of-shell
  args: {chdir: "{{ rt_fixture_root }}"}
  register: classic_result
  changed_when: classic_result.stdout | length > 0

- name: Move every IRQ
  ansible.builtin.shell: "{{ classic_set }} 0-3 proc/irq/*/smp_affinity_list"  # noqa: command-instead-of-shell
  args: {chdir: "{{ rt_fixture_root }}"}
  register: classic_result
  changed_when: classic_result.stdout | length > 0

- name: Take swap out of fstab
  ansible.builtin.replace:
    path: "{{ rt_fixture_root }}/etc/fstab"
    regexp: ^([^#]\S*\s+\S+\s+swap\s)
    replace: '#\1'

- name: Switch swap off
  ansible.builtin.shell: for one in $(awk 'NR > 1 {print $1}' proc/swaps); do stubs/swapoff $one; echo $one; done
  args: {chdir: "{{ rt_fixture_root }}"}
  register: classic_result
  changed_when: classic_result.stdout | length > 0

- name: Mask swap.target
  ansible.builtin.file:
    src: /dev/null
    dest: "{{ rt_fixture_root }}/etc/systemd/system/swap.target"
    state: link

- name: Mask ksmtuned.service
  ansible.builtin.file:
    src: /dev/null
    dest: "{{ rt_fixture_root }}/etc/systemd/system/ksmtuned.service"
    state: link

- name: Unmerge pages
  ansible.builtin.shell: "{{ classic_set }} 2 sys/kernel/mm/ksm/run"  # noqa: command-instead-of-shell
  args: {chdir: "{{ rt_fixture_root }}"}
  register: classic_result
  changed_when: classic_result.stdout | length > 0

- name: Switch transparent huge pages off  # noqa: command-instead-of-shell
  ansible.builtin.shell: >-
    {{ classic_set }} never sys/kernel/mm/transparent_hugepage/enabled
  args: {chdir: "{{ rt_fixture_root }}"}
  register: classic_result
  changed_when: classic_result.stdout | length > 0

- name: Install the boot script
  ansible.builtin.copy:
    dest: "{{ rt_fixture_root }}/usr/local/lib/rt-boot"
    content: "#!/bin/sh\n{{ classic_set }} 0-3 /proc/irq/*/smp_affinity_list\n"
    mode: "0755"

- name: Install its unit
  ansible.builtin.copy:
    dest: "{{ rt_fixture_root }}/etc/systemd/system/rt-boot.service"
    content: "[Service]\nType=oneshot\nExecStart=/usr/local/lib/rt-boot\n[Install]\nWantedBy=basic.target\n"
    mode: "0644"

- name: Enable it
  ansible.builtin.command: "stubs/systemctl enable rt-boot.service"  # noqa: command-instead-of-module
  args: {chdir: "{{ rt_fixture_root }}"}
  register: classic_result
  changed_when: false

- name: Install the unit that holds a timestamping socket
  ansible.builtin.copy:
    dest: "{{ rt_fixture_root }}/etc/systemd/system/rt-hold.socket"
    content: "[Socket]\nListenDatagram=127.0.0.1:9\nTimestamping=us\n[Install]\nWantedBy=sockets.target\n"
    mode: "0644"

- name: Start it
  ansible.builtin.command: "stubs/systemctl start rt-hold.socket"  # noqa: command-instead-of-module
  args: {chdir: "{{ rt_fixture_root }}"}
  register: classic_result
  changed_when: false

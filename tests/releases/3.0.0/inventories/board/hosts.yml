---
# Two boards with two cores each. CPU 1 is kept for the control loop.
rt_hosts:
  vars:
    rt_isolated_cpus: 1
    rt_scheduler_console_loglevel: 1
    rt_memory_overcommit: always
    rt_max_latency_us: 150
  hosts:
    # Boots by extlinux.conf, which is found by itself.
    board:
    # Boots by a script in U-Boot's environment. Writing that needs -e rt_allow_uboot_env=true.
    board-env:
      rt_boot_uboot_variable: setargs_mmc

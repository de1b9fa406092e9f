---
# The source of this role's README, defaults/ and argument specs. Run `make docs` after a change.
short_description: Set the kernel boot arguments
description: >-
  Adds isolation, power and clock arguments and your own, and checks the generated boot entry. It never reboots.
also_reads: [rt_power_aspm, rt_domain_iommu]
example: |
  rt_isolated_cpus: 2-3
  rt_boot_extra_args: audit=0
  rt_boot_remove_args: [splash]
options:
  rt_boot_loader:
    type: str
    default: auto
    choices: [auto, grub, bls, systemd-boot, u-boot-menu, extlinux, raspberry-pi, u-boot-env, manual]
    description: >-
      V(auto) takes the one that has booted the machine. V(manual) edits nothing: it prints the arguments, and
      checks that they are live.
  rt_boot_trial:
    type: bool
    default: true
    description: >-
      Boot a new kernel or new arguments once, and make them the default only when the host has come back and
      passed its checks. U-Boot needs C(rt_boot_uboot_boot_count) for that.
  rt_boot_trial_watchdog:
    type: bool
    default: true
    description: >-
      During a trial under GRUB or systemd-boot, arm a hardware watchdog that nobody else uses, so that a boot which
      hangs is reset.
  rt_boot_uboot_boot_count:
    type: bool
    default: false
    description: >-
      Says that the board's U-Boot was built with C(CONFIG_BOOTCOUNT_ENV), which Linux cannot see. Changes then get a
      trial boot, for which U-Boot's environment is written, also when no play runs.
  rt_boot_uboot_variable:
    type: str
    description: >-
      The variable of U-Boot's environment that builds C(bootargs), such as V(setargs_mmc). Setting it selects the
      loader V(u-boot-env), and writing it needs C(rt_allow_uboot_env).
  rt_boot_uboot_max_line:
    type: int
    default: 511
    description: The longest line of arguments that the board's U-Boot takes, one below its C(CONFIG_SYS_CBSIZE).
  rt_boot_uboot_max_words:
    type: int
    default: 14
    description: The most words that C(setenv bootargs) takes, two below U-Boot's C(CONFIG_SYS_MAXARGS).
  rt_boot_extra_args:
    type: raw
    description: >-
      Your own arguments, as a string, a list or a map. They keep their order, may repeat, and override the
      profile's.
  rt_boot_remove_args:
    type: raw
    description: Arguments to take off the existing command line, each a name or an exact name=value.
  rt_boot_nohz_full:
    type: bool
    default: true
    description: >-
      Stop the tick on isolated CPUs. It makes each system call dearer, so a loop of many may prefer it off.
  rt_boot_mce:
    type: str
    choices: [ignore_ce, "off", keep]
    description: >-
      x86 machine checks. V(ignore_ce) leaves corrected errors unlogged; V(off) ignores fatal ones too. By profile,
      V(ignore_ce) (V(keep) in guests) or V(off).
  rt_boot_tsc:
    type: str
    choices: [nowatchdog, reliable, keep]
    description: >-
      x86 clock checks. By profile, V(nowatchdog) with a constant, non-stop TSC and in a guest of C(rt_domains)
      with kvmclock, or V(reliable).
  rt_boot_idle_poll:
    type: bool
    description: >-
      Spin when idle, on every CPU. It runs hot, can forfeit turbo, and keeps the tick running while a task sleeps.
      By default false, since C(rt_power_idle_latency_us=0) polls with no tick. Under V(aggressive) it is true in a
      guest that may have no idle driver: one that is not x86, or that no hypervisor of the inventory lists.
  rt_boot_pstate:
    type: bool
    description: >-
      Keep Intel's or AMD's own frequency driver. By profile, true or false; true in guests, and from Intel's Ice
      Lake on.
